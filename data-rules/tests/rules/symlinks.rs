//! Symlinks, and other things that only Unix has.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use data_rules::Node;

use crate::fixture::{Fixture, is_whole, leaves};

/// Says that the calling test could not run here, in a way that the harness does not capture.
/// Where `RUNFILES_TEST_MAY_SKIP` is set, as in CI, a test that it does not name fails instead.
#[track_caller]
fn skipped(why: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    if let Ok(excused) = std::env::var("RUNFILES_TEST_MAY_SKIP") {
        assert!(excused.split_whitespace().any(|name| name == test), "this test may not be skipped here, but {why}");
    }
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
}

#[test]
fn a_symlink_brings_what_it_points_to() {
    let fixture = Fixture::new(&[
        "real/a.txt",
        "real/b.bin",
        "side/x",
        "hop -> real",
        "app/dir -> ../real",
        "app/file -> ../real/a.txt",
        "app/chain -> ../hop/a.txt",
        "app/detour -> ../side/../real/a.txt",
        "app/d/broken -> next",
        "app/d/next -> nowhere",
        "app/up -> ..",
        "app/e/out -> ../../target/x",
        "target/x",
        "app/e/kept",
    ]);
    for (entries, expected) in [
        ("'file'", "app/file real/a.txt"),
        ("'dir'", "app/dir/a.txt app/dir/b.bin real/a.txt real/b.bin"),
        ("'dir/a.txt'", "app/dir/a.txt real/a.txt"),
        ("'di?/*.txt'", "app/dir/a.txt real/a.txt"),
        ("'dir', '!dir/b.bin'", "app/dir/a.txt real/a.txt"),
        ("'chain'", "app/chain hop/a.txt real/a.txt"),
        ("'detour'", "app/detour real/a.txt side"),
        ("'d/b*'", "app/d/broken app/d/next"),
        ("'up/side/x'", "app/up/side/x side/x"),
        ("'e'", "app/e/kept"),
    ] {
        assert_eq!(fixture.data(entries), expected, "{entries}");
    }
    let files = fixture.declare("app", "data = ['chain', 'dir']").resolve().unwrap().files;
    assert!(matches!(files.get(Path::new("hop")), Some(Node::Link(link)) if link.target == Path::new("real")));
    assert!(is_whole(&files, "real"));
    fixture.assert_error("data = ['d/next']", &["`app/d/next` points to `nowhere`, which does not exist"]);
    fixture.assert_error("data = ['e/out']", &["is in a build folder"]);
}

#[test]
fn what_is_hidden_or_taken_out_stays_away_by_any_route() {
    let fixture =
        Fixture::new(&["real/a", "real/secret", "app/d/dir -> ../../real", "app/d/x", "app/s -> ../real/secret"]);
    for (declaration, files, hidden) in [
        ("data = ['d']\nhidden = ['//:real/secret']", "app/d/dir/a app/d/x real/a", "real/secret"),
        ("data = ['d', '//:real']\nhidden = ['d/dir/secret']", "app/d/dir/a app/d/x real/a", "real/secret"),
        ("data = ['d']\nhidden = ['d/dir']", "app/d/x", "app/d/dir"),
        ("data = ['s']\nhidden = ['//:real']", "app/s", "real"),
        ("data = [':g', '!d/dir']\nfilegroup.g.srcs = ['d']", "app/d/x", ""),
    ] {
        let resolved = fixture.declare("app", declaration).resolve().unwrap();
        assert_eq!((&*leaves(&resolved.files), &*leaves(&resolved.hidden)), (files, hidden), "{declaration}");
    }
}

#[test]
fn symlinks_that_leave_the_workspace() {
    let fixture = Fixture::new(&[
        "top",
        "../v1/a",
        "../v1/back -> ../shop/top",
        "../v1/same -> a",
        "../current -> v1",
        "app/far -> ../../current",
    ]);
    let resolved = fixture.declare("app", "data = ['far']").resolve().unwrap();
    assert_eq!(leaves(&resolved.files), "app/far/a app/far/back app/far/same top");
    assert_eq!(resolved.outside, ["current", "v1"].map(|name| fixture.layout.root.with_file_name(name)));
}

#[test]
fn a_build_folder_may_be_a_symlink() {
    let fixture = Fixture::new(&["../scratch/x.o", "target -> ../scratch", "app/y.o"]);
    assert_eq!(fixture.data("'//:**/*.o'"), "app/y.o");
}

#[test]
fn loops_are_errors_unless_taken_out() {
    let fixture = Fixture::new(&[
        "app/p/a -> b",
        "app/p/b -> a",
        "app/p/x",
        "app/q/up -> ..",
        "app/q/x",
        "app/r/to -> ../s",
        "app/s/fro -> ../r",
    ]);
    for (entry, link) in [("p", "p/a"), ("p/b", "p/b"), ("q", "q/up"), ("q/**/x", "q/up"), ("r", "r/to")] {
        fixture.assert_error(&format!("data = ['{entry}']"), &[&format!("symlink loop: `app/{link}`")]);
    }
    assert_eq!(fixture.data("'p', 'q', '!p/[ab]', '!//:app/q/up'"), "app/p/x app/q/x");
}

#[test]
fn sockets_are_passed_over() {
    let fixture = Fixture::new(&["app/d/x"]);
    std::os::unix::net::UnixDatagram::bind(fixture.place("app/d/s")).unwrap();
    assert_eq!(fixture.data("'d'"), "app/d/x");
    fixture.assert_error("data = ['d/s']", &["socket, FIFO or device"]);
}

#[test]
fn an_unreadable_folder_is_an_error_unless_it_need_not_be_opened() {
    let fixture = Fixture::new(&["app/d/x", "app/d/locked/"]);
    let locked = fixture.place("app/d/locked");
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o000)).unwrap();
    if fs::read_dir(&locked).is_ok() {
        return skipped("this user can read any folder");
    }
    fixture.assert_error("data = ['d']", &["cannot read `app/d/locked`", "`!//:app/d/locked`"]);
    assert_eq!(fixture.data("'d', '!d/locked/**'"), "app/d/x");
    assert_eq!(fixture.data("'d/x*'"), "app/d/x");
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a file system that takes any bytes")]
fn names_that_toml_cannot_spell() {
    let fixture = Fixture::new(&[]);
    let path = Path::new(OsStr::from_bytes(b"app/a\\\xff\xe2\x82\xc3\xa9"));
    fixture.write(path, "");
    let entry = fixture.load().unwrap().entry_for_path("app", path);
    assert_eq!(entry, r"a[\][\xFF][\xE2][\x82]é");
    fixture.write("app/abcdeé", "");
    for entry in [&entry, r"a[\]*", r"*[\xff]*", r"*[\x82]?"] {
        let resolved = fixture.declare("app", &format!("data = ['{entry}']")).resolve().unwrap();
        assert_eq!(Vec::from_iter(resolved.files.leaves()), [path]);
    }
    for entry in [r"[\x2F]", r"[\xF]", r"[a\]", r"[!\xFF]"] {
        fixture.assert_error(&format!("data = ['{entry}']"), &["has a backslash"]);
    }
}
