//! Formats, and archives that are refused.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::fixture::Entry::{File, HardLink, Program, Symlink};
use super::fixture::{command, compressed, installations, member, named, package, pin, tar, text, tool};
use crate::support::{Project, Said, skipped};

/// A package that pins these bytes, which lie in its workspace.
fn holding(file: &str, bytes: &[u8], more: &str) -> Project {
    let project = package(&(pin("set", &[&format!("file://{file}")], bytes) + more));
    project.write(file, bytes);
    project
}

fn is_executable(path: PathBuf) -> bool {
    fs::metadata(path).unwrap().permissions().mode() & 0o100 != 0
}

#[track_caller]
fn expect_dataset(file: &str, bytes: &[u8]) {
    let project = holding(file, bytes, "strip-prefix = 'v1'");
    tool(&project, "fetch").exits(0);
    assert_eq!(text(&project, "first"), "one", "{file}");
    assert_eq!(fs::read_link(member(&project, "first")).unwrap(), Path::new("../all/1.txt"), "{file}");
    assert!(is_executable(member(&project, "run")) && !is_executable(member(&project, "1.txt")), "{file}");
    let members = tool(&project, "query archives set").exits(0).stdout;
    assert_eq!(members.lines().collect::<Vec<_>>(), ["all/1.txt", "run", "train/first"], "{file}");
}

#[test]
fn each_kind_of_tar_keeps_links_and_executable_bits() {
    let plain = tar(&[Symlink("v1/train/first", "../all/1.txt"), File("v1/all/1.txt", "one"), Program("./v1/run", "")]);
    expect_dataset("set.tar", &plain);
    for (program, suffix) in [("gzip", "gz"), ("bzip2", "bz2"), ("xz", "xz"), ("zstd", "zst")] {
        // Two streams in a row, as parallel compressors write them.
        let halves = [&plain[..700], &plain[700..]].into_iter().map(|half| compressed(program, half));
        if let Some(halves) = halves.collect::<Option<Vec<_>>>() {
            expect_dataset(&format!("set.tar.{suffix}"), &halves.concat());
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn without_symlinks_only_a_link_to_a_file_inside_is_unpacked() {
    let fetch = |links: [(&'static str, &'static str); 2]| {
        let [first, second] = links.map(|(name, text)| Symlink(name, text));
        let project = holding(
            "set.tar",
            &tar(&[first, second, File("v1/all/1.txt", "one"), File("x", "")]),
            "strip-prefix = 'v1'",
        );
        let mut command = project.command(env!("CARGO_BIN_EXE_without-symlinks"));
        (Said::by(command.args([crate::support::TOOL, "fetch"])), project)
    };
    let (said, project) = fetch([("v1/train/first", "../z"), ("v1/z", "all/1.txt")]);
    said.exits(0);
    assert!(text(&project, "first") == "one" && !member(&project, "first").is_symlink());
    for end in ["all", "nowhere", "../x", "../v1/all/1.txt", "/etc/passwd", "a"] {
        let (said, project) = fetch([("v1/a", "b"), ("v1/b", end)]);
        said.exits(1).says("cannot unpack the link \"v1/a\"");
        assert!(installations(&project).is_empty(), "{end}");
    }
}

#[test]
fn a_zip_keeps_them_too_and_stays_in_its_folder() {
    let source = Project::new("-- v1/train/.keep\n-- v1/run\n-- xx/escaped");
    source.write("v1/all/1.txt", "one");
    symlink("../all/1.txt", source.root.join("v1/train/first")).unwrap();
    fs::set_permissions(source.root.join("v1/run"), PermissionsExt::from_mode(0o755)).unwrap();
    let zip = |arguments: &str| source.command("zip").args(arguments.split(' ')).output();
    if zip("-ry good.zip v1 -x v1/train/.keep").and(zip("bad.zip xx/escaped")).is_err() {
        return skipped("`zip` is not installed");
    }
    expect_dataset("set.zip", &fs::read(source.root.join("good.zip")).unwrap());

    let mut bad = fs::read(source.root.join("bad.zip")).unwrap();
    while let Some(at) = bad.windows(10).position(|window| window == b"xx/escaped") {
        bad[at..at + 2].copy_from_slice(b"..");
    }
    let project = holding("set.zip", &bad, "");
    tool(&project, "fetch").exits(1).says("../escaped");
    assert!(named(&project.outside, "escaped").is_empty());
}

#[test]
fn a_single_file_is_kept_as_it_is() {
    for executable in [false, true] {
        let project = holding("tool.sh", b"echo", &format!("extract = false\nexecutable = {executable}"));
        tool(&project, "fetch").exits(0);
        assert_eq!((&*text(&project, "tool.sh"), is_executable(member(&project, "tool.sh"))), ("echo", executable));
    }
    tool(&holding("notes.txt", b"no archive", ""), "fetch").exits(1).says("extract = false");
}

#[test]
fn an_entry_outside_its_folder_is_refused() {
    let bystander = Project::new("-- precious\nmine");
    let folder = bystander.root.to_str().unwrap();
    let absolute = format!("{folder}/escaped");
    let precious = format!("{folder}/precious");
    for (entries, culprit) in [
        (vec![File("../escaped", "")], "../escaped"),
        (vec![File("a/../../escaped", "")], "a/../../escaped"),
        (vec![File(&absolute, "")], &*absolute),
        (vec![Symlink("door", folder), File("door/escaped", "")], "door"),
        (vec![Symlink("door", ".."), File("door/escaped", "")], "door"),
        (vec![Symlink("a/up", ".."), Symlink("door", "a/up/.."), File("door/escaped", "")], "door"),
        (vec![Symlink("door", "a/up/.."), Symlink("a/up", "..")], "door"),
        (vec![Symlink("door", &precious), File("door", "theirs")], "door"),
        (vec![HardLink("door", &precious), File("door", "theirs")], "door"),
    ] {
        let project = holding("set.tar", &tar(&entries), "");
        tool(&project, "fetch").exits(1).says(culprit);
        assert!(installations(&project).is_empty(), "{culprit}");
        assert!(named(&project.outside, "escaped").is_empty() && named(&bystander.root, "escaped").is_empty());
        assert_eq!(bystander.read("precious"), "mine\n");
    }
}

#[test]
fn an_archive_past_a_limit_is_refused() {
    let big = "0".repeat(400_000);
    let Some(bytes) = compressed("gzip", &tar(&[File("a", &big), File("b", &big), File("c", &big)])) else { return };
    for (variable, low, enough) in
        [("CARGO_RUNFILES_ARCHIVE_LIMIT", "1M", "2M"), ("CARGO_RUNFILES_ARCHIVE_ENTRIES", "2", "3")]
    {
        let project = holding("set.tar.gz", &bytes, "");
        Said::by(command(&project, "fetch").env(variable, low)).exits(1).says(variable);
        assert!(named(&project.outside, "a").is_empty());
        Said::by(command(&project, "fetch").env(variable, enough)).exits(0);
    }
}

#[test]
fn a_wrong_prefix_lists_those_that_exist() {
    let project = holding("set.tar", &tar(&[File("set-1.0/a", ""), File("extras/b", "")]), "strip-prefix = 'set-2.0'");
    for _ in 0..2 {
        let said = tool(&project, "fetch").says("set-2.0").says("set-1.0").says("extras");
        assert_ne!(said.code, Some(0), "{said}");
    }
}
