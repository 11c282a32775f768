//! What unpacking keeps, and what it refuses.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tar::EntryType::{self, Directory, Fifo, GNULongName, Link, Regular, Symlink, XGlobalHeader, XHeader};
use tempfile::TempDir;

use super::limits::Limits;

/// Each entry is a kind, a name, and its content or the text of its link. Files named `*.sh` are executable.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let mut header = tar::Header::new_gnu();
        let (link, content) = if matches!(kind, Link | Symlink) { (text, "") } else { ("", text) };
        // The setters refuse the very names that are to be tested.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(if name.ends_with(".sh") { 0o4755 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn zip(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(kind, name, text) in entries {
        let options = zip::write::SimpleFileOptions::default();
        if kind == Symlink {
            writer.add_symlink(name, text, options).unwrap();
        } else {
            let mode = if name.ends_with(".sh") { 0o755 } else { 0o644 };
            writer.start_file(name, options.unix_permissions(mode)).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
    }
    writer.finish().unwrap().into_inner()
}

/// Also checks that nothing appeared beside the folder.
fn unpack(bytes: &[u8], prefix: Option<&str>, limits: Limits) -> Result<(TempDir, PathBuf), String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap().join("root");
    fs::create_dir(&root).unwrap();
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let result = super::unpack::unpack(file, &root, prefix.map(Path::new), limits);
    assert_eq!(crate::files::names_in(folder.path()).unwrap(), ["root"]);
    result.map(|top| (folder, top)).map_err(|error| format!("{error:#}"))
}

#[track_caller]
fn assert_refused(bytes: &[u8], prefix: Option<&str>, limits: Limits, words: &str) {
    let error = unpack(bytes, prefix, limits).unwrap_err();
    assert!(error.contains(words), "{error}");
}

#[test]
fn files_links_and_executable_bits_are_kept() {
    let entries = [(Regular, "./p/all/run.sh", "a"), (Regular, "p/b", "b"), (Symlink, "p/train/x", "../all/run.sh")];
    for bytes in [tar(&entries), zip(&entries)] {
        let (_folder, top) = unpack(&bytes, Some("p"), Limits::DEFAULT).unwrap();
        let mode = |name| top.join(name).metadata().unwrap().permissions().mode() & 0o7722;
        assert_eq!([mode("all/run.sh"), mode("b")], [0o500, 0o400]);
        assert_eq!(top.join("train/x").read_link().unwrap(), Path::new("../all/run.sh"));
        assert_eq!(fs::read(top.join("train/x")).unwrap(), b"a");
    }
}

#[test]
fn pax_headers_hard_links_and_repeated_names_mean_what_they_do_to_tar() {
    let bytes = tar(&[
        (XGlobalHeader, "pax_global_header", "13 comment=c\n"),
        (Directory, "./", ""),
        (XHeader, "x", "13 path=long\n"),
        (Regular, "short", "old"),
        (Link, "hard", "./long"),
        (Regular, "long", "new"),
    ]);
    let (_folder, top) = unpack(&bytes, None, Limits::DEFAULT).unwrap();
    assert_eq!(crate::files::sorted_names_in(&top).unwrap(), ["hard", "long"]);
    assert_eq!(["hard", "long"].map(|name| fs::read_to_string(top.join(name)).unwrap()), ["old", "new"]);
}

/// The text of a pax header.
fn records(pairs: &[(&str, &str)]) -> String {
    let record = |(key, value): &(&str, &str)| {
        let spelled = |length: usize| format!("{length} {key}={value}\n");
        (1..).find(|length| spelled(*length).len() == *length).map(spelled).unwrap()
    };
    pairs.iter().map(record).collect()
}

#[test]
fn a_pax_record_is_bounded_by_its_length() {
    let decoy = ("comment", "a line\n\n14 path=decoy\n");
    let mut bytes = tar(&[
        (XGlobalHeader, "g", &records(&[decoy, ("mtime", "7.25")])),
        (GNULongName, "n", "weaker"),
        (XHeader, "x", &records(&[("path", "earlier"), decoy, ("path", "two\nlines=")])),
        (Regular, "short", "a"),
        (XHeader, "x", &(records(&[decoy, ("linkpath", "two\nlines=")]) + "\0\0")),
        (Symlink, "link", "short"),
        (XHeader, "x", &records(&[decoy, ("size", "3"), ("mtime", ""), ("path", "")])),
        (Regular, "sized", ""),
    ]);
    let end = bytes.len() - 1024;
    bytes[end..end + 3].copy_from_slice(b"abc");
    let (_folder, top) = unpack(&bytes, None, Limits::DEFAULT).unwrap();
    assert_eq!(crate::files::sorted_names_in(&top).unwrap(), ["link", "sized", "two\nlines="]);
    assert_eq!(["link", "sized"].map(|name| fs::read_to_string(top.join(name)).unwrap()), ["a", "abc"]);
    let time = |name| top.join(name).metadata().unwrap().modified().unwrap().duration_since(std::time::UNIX_EPOCH);
    assert_eq!(["link", "sized"].map(|name| time(name).unwrap().as_millis()), [7250, 0]);

    let sparse = records(&[decoy, ("GNU.sparse.major", "1")]);
    for (text, words) in [
        ("99 path=a\n", "malformed"),
        ("9 path=ab\n", "malformed"),
        ("0 path=a\n", "malformed"),
        ("7 path\n", "malformed"),
        ("9 size=x\n", "no number"),
        (&sparse, "sparse"),
    ] {
        assert_refused(&tar(&[(XHeader, "x", text), (Regular, "a", "")]), None, Limits::DEFAULT, words);
    }
    assert_refused(&tar(&[(XHeader, "x", "9 path=a\n")]), None, Limits::DEFAULT, "ends after");
}

#[test]
fn a_volume_s_label_is_passed_over_and_a_wrong_checksum_is_not() {
    let mut label = tar::Header::new_old();
    label.as_old_mut().size = [0; 12];
    label.set_entry_type(EntryType::new(b'V'));
    label.set_cksum();
    let mut bytes = [label.as_bytes().to_vec(), tar(&[(Regular, "a", "")])].concat();
    let (_folder, top) = unpack(&bytes, None, Limits::DEFAULT).unwrap();
    assert_eq!(crate::files::names_in(&top).unwrap(), ["a"]);
    bytes[512] = b'b';
    assert_refused(&bytes, None, Limits::DEFAULT, "wrong checksum");
}

#[test]
fn the_holes_of_a_sparse_file_are_filled() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(EntryType::GNUSparse);
    header.set_size(2);
    let gnu = header.as_gnu_mut().unwrap();
    gnu.set_real_size(1026);
    gnu.sparse[0].set_offset(1024);
    gnu.sparse[0].set_length(2);
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_data(&mut header, "holes", &b"ab"[..]).unwrap();
    let bytes = [builder.get_ref().clone(), tar(&[(Regular, "next", "c")])].concat();
    let (_folder, top) = unpack(&bytes, None, Limits::DEFAULT).unwrap();
    assert_eq!(fs::read(top.join("holes")).unwrap(), [&[0; 1024][..], b"ab"].concat());
    assert_eq!(fs::read(top.join("next")).unwrap(), b"c");
}

#[test]
fn entries_that_reach_outside_are_refused() {
    let elsewhere = tempfile::tempdir().unwrap();
    let away = elsewhere.path().to_str().unwrap();
    let absolute = format!("{}/x", elsewhere.path().display());
    let cases: [(&[_], _); 9] = [
        (&[(Regular, "../x", "")], "`..`"),
        (&[(Regular, "a/../../x", "")], "`..`"),
        (&[(Regular, &absolute, "")], "absolute"),
        (&[(Symlink, "l", away), (Regular, "l/x", "")], "through the link \"l\""),
        (&[(Symlink, "l", away)], "leads outside"),
        (&[(Symlink, "a/l", "../..")], "leads outside"),
        (&[(Symlink, "l", "../root")], "leads outside"),
        (&[(Symlink, "l", "missing/../../x")], "leads outside"),
        (&[(Symlink, "a/l", "up/.."), (Symlink, "a/up", "..")], "leads outside"),
    ];
    for (entries, words) in cases {
        assert_refused(&tar(entries), None, Limits::DEFAULT, words);
        assert_refused(&zip(entries), None, Limits::DEFAULT, words);
    }
    let tar_only: [(&[_], _); 6] = [
        (&[(Symlink, "l", &*absolute), (Regular, "l", "")], "through the link"),
        (&[(Link, "h", "../x")], "`..`"),
        (&[(Link, "h", &absolute)], "absolute"),
        (&[(Symlink, "l", away), (Link, "h", "l/x")], "through the link"),
        (&[(Symlink, "a/l", ".."), (Link, "h", "a/l")], "leads outside"),
        (&[(Fifo, "f", "")], "a pipe"),
    ];
    for (entries, words) in tar_only {
        assert_refused(&tar(entries), None, Limits::DEFAULT, words);
    }
    assert_refused(&tar(&[(Regular, "x", ""), (Symlink, "p/l", "../x")]), Some("p"), Limits::DEFAULT, "leads outside");
    assert!(crate::files::names_in(elsewhere.path()).unwrap().is_empty());
}

#[test]
fn the_limits_are_exact() {
    let entries = [(Regular, "a", "12345"), (Regular, "b", "67890")];
    for bytes in [tar(&entries), zip(&entries)] {
        unpack(&bytes, None, Limits { bytes: 10, entries: 2 }).unwrap();
        assert_refused(&bytes, None, Limits { bytes: 9, entries: 2 }, "CARGO_RUNFILES_ARCHIVE_LIMIT");
        assert_refused(&bytes, None, Limits { bytes: 10, entries: 1 }, "CARGO_RUNFILES_ARCHIVE_ENTRIES");
    }
    let deep = tar(&[(Regular, "a/b/c/d", "")]);
    assert_refused(&deep, None, Limits { bytes: 10, entries: 2 }, "CARGO_RUNFILES_ARCHIVE_ENTRIES");
    let long_name = tar(&[(GNULongName, "n", &"a".repeat(17 << 20)), (Regular, "a", "")]);
    assert_refused(&long_name, None, Limits::DEFAULT, "header is too large");
}

#[test]
fn a_wrong_prefix_lists_those_that_exist() {
    let bytes = tar(&[(Regular, "v2/lib/a", ""), (Regular, "doc/b", ""), (Symlink, "v1", "v2")]);
    assert_refused(&bytes, Some("v1"), Limits::DEFAULT, r#"are "doc", "v2""#);
    assert_refused(&bytes, Some("v2/bin"), Limits::DEFAULT, r#"are "v2/lib""#);
    assert_refused(&tar(&[(Regular, "a", "")]), Some("a"), Limits::DEFAULT, "no folders at all");
}

#[test]
fn every_stream_of_a_compressed_file_is_read() {
    fn gz(part: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(part).and_then(|()| encoder.finish()).unwrap()
    }
    fn bz2(part: &[u8]) -> Vec<u8> {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(part).and_then(|()| encoder.finish()).unwrap()
    }
    fn zstd(part: &[u8]) -> Vec<u8> {
        let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab".to_vec();
        [skippable, zstd::encode_all(part, 1).unwrap()].concat()
    }
    let plain = tar(&[(Regular, "BZh1", "a"), (Regular, "b", "b")]);
    for compress in [gz, bz2, zstd, <[u8]>::to_vec] {
        let bytes: Vec<_> = plain.chunks(1024).flat_map(compress).collect();
        let (_folder, top) = unpack(&bytes, None, Limits::DEFAULT).unwrap();
        assert_eq!(fs::read(top.join("b")).unwrap(), b"b");
    }
}

#[test]
fn what_is_no_whole_archive_is_an_error() {
    assert_refused(b"", None, Limits::DEFAULT, "extract = false");
    assert_refused(&b"<html>".repeat(200), None, Limits::DEFAULT, "extract = false");
    assert_refused(&tar(&[(Regular, "a", "12345")])[..514], None, Limits::DEFAULT, "ends in the middle");
    assert_refused(&zip(&[(Regular, "a", "12345")])[..40], None, Limits::DEFAULT, "damaged");
}
