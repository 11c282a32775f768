//! What paths, globs and labels name.

use std::path::Path;

use data_rules::TargetKind::{Bin, Example, Lib};

use crate::fixture::{Fixture, id, is_whole, leaves};

#[test]
fn paths_and_globs() {
    let fixture = Fixture::new(&[
        "app/d/.dot",
        "app/d/a.json",
        "app/d/empty/",
        "app/d/sub/b.json",
        "app/d/sub/c.txt",
        "app/d/.git/x.json",
        "app/!x",
        "app/@x",
        "app/[x]",
        "app/{a,b}",
        "app/café.txt",
        "shared/s.txt",
    ]);
    let all = "app/d/.dot app/d/a.json app/d/empty app/d/sub/b.json app/d/sub/c.txt";
    for (entries, expected) in [
        ("'d/a.json'", "app/d/a.json"),
        ("'d'", all),
        ("'./d/'", all),
        ("'d/*'", all),
        ("'d/**'", all),
        ("'d/*/'", "app/d/empty app/d/sub/b.json app/d/sub/c.txt"),
        ("'d/*.json'", "app/d/a.json"),
        ("'**/*.json'", "app/d/a.json app/d/sub/b.json"),
        ("'d/*/[!b].*'", "app/d/sub/c.txt"),
        ("'d/.git'", "app/d/.git/x.json"),
        ("'caf?.txt'", "app/café.txt"),
        ("'caf[èé].txt'", "app/café.txt"),
        ("'./!x', './@x', '[[]x]', '{a,b}'", "app/!x app/@x app/[x] app/{a,b}"),
        ("'../shared', '//shared', '//:shared/*.txt', '//shared:s.txt'", "shared/s.txt"),
        ("'!d/sub/**', 'd/**/*.json'", "app/d/a.json"),
        ("'d', '!**/*.json', '!d/empty', '!nothing'", "app/d/.dot app/d/sub/c.txt"),
        ("'d', '!d/*/**'", "app/d/.dot app/d/a.json"),
        ("'d/sub', '!d/sub/*'", "app/d/sub"),
        ("'d/a.json', '!d'", ""),
        ("'d/a.json', '!//:.'", ""),
    ] {
        assert_eq!(fixture.data(entries), expected, "{entries}");
    }
}

#[test]
fn labels() {
    let fixture = Fixture::new(&[
        "app/cli/x",
        "corpus/samples/a.cl",
        "corpus/samples/b.cl",
        "corpus/samples/notes",
        "corpus/corpus/y",
        "top.txt",
    ]);
    fixture.declare("", "filegroup.top.srcs = ['top.txt']");
    fixture.declare(
        "corpus",
        "[.filegroup]\nsamples.srcs = ['samples/*.cl']\nall.srcs = [':samples', '//:top', '//tools/worker']",
    );
    let worker = "worker::bin/worker=tools/worker/worker";
    for (entries, expected) in [
        ("'//corpus:samples'", "corpus/samples/a.cl corpus/samples/b.cl"),
        ("'//corpus:./samples', '!//corpus:samples'", "corpus/samples/notes"),
        ("'//corpus:samples', '!//corpus:samples/a.*'", "corpus/samples/b.cl"),
        ("'//corpus:all', '!//:**/*.cl'", &format!("top.txt {worker}")),
        ("'//corpus:all', '!//corpus:samples', '!//tools/worker'", "top.txt"),
        ("'//corpus'", "corpus/corpus/y"),
        ("'//tools/worker', '//tools/worker:worker'", worker),
        ("':cli'", "app::bin/cli=app/.bin/cli"),
        ("':./cli'", "app/cli/x"),
        ("':demo'", "app::example/demo=app/examples/demo"),
        ("':bin/twin', '//app:example/twin'", "app::bin/twin=app/twin app::example/twin=app/examples/twin"),
    ] {
        assert_eq!(fixture.data(entries), expected, "{entries}");
    }
}

#[test]
fn build_folders_are_passed_over() {
    let fixture = Fixture::new(&["target/debug/x.o", "app/fuzz/target/y.o", "app/cache/z.o"]);
    fixture.write("app/fuzz/target/CACHEDIR.TAG", "# This file is a cache directory tag created by cargo.");
    fixture.write("app/cache/CACHEDIR.TAG", "# From another tool.");
    assert_eq!(fixture.data("'//:**/*.o'"), "app/cache/z.o");
    assert_eq!(fixture.data("'fuzz'"), "app/fuzz");
    for entry in ["../target/debug/x.o", "//:target/*.missing", "fuzz/target", "fuzz/target/y.o"] {
        fixture.assert_error(&format!("data = ['{entry}']"), &["is in a build folder", "label"]);
    }
}

#[test]
fn a_folder_is_whole_only_if_nothing_is_left_out() {
    let fixture = Fixture::new(&["app/d/a/x", "app/d/b/x", "app/d/b/y", "app/e/.git/HEAD"]);
    for (declaration, expected) in [
        ("data = ['d', 'd/b/x']", [true, true, true]),
        ("data = ['d', '!d/none']", [true, true, true]),
        ("data = ['d', '!d/b/y']", [false, true, false]),
        ("data = ['d']\nhidden = ['d/b/y']", [false, true, false]),
        ("data = [':g', '!d/b/y']\nfilegroup.g.srcs = ['d']", [false, true, false]),
        ("data = ['d/a', 'd/b/x']", [false, true, false]),
    ] {
        let files = fixture.declare("app", declaration).resolve().unwrap().files;
        let whole = ["app/d", "app/d/a", "app/d/b"].map(|path| is_whole(&files, path));
        assert_eq!(whole, expected, "{declaration}");
    }
    assert!(!is_whole(&fixture.declare("app", "data = ['e']").resolve().unwrap().files, "app/e"));
}

#[test]
fn hidden_paths() {
    let fixture = Fixture::new(&[".git/HEAD", "app/d/a.log", "app/d/b.txt", "app/d/sub/c.log", "app/d/sub/e"]);
    for (hidden, files, matches) in [
        ("'missing', '//:.git'", "app/d/a.log app/d/b.txt app/d/sub/c.log app/d/sub/e", ".git"),
        ("'**/*.log'", "app/d/b.txt app/d/sub/e", "app/d/a.log app/d/sub/c.log"),
        ("'d/sub/e', 'd/sub'", "app/d/a.log app/d/b.txt", "app/d/sub"),
        ("'d', '!d/b.txt'", "app/d/b.txt", "app/d/a.log app/d/sub"),
    ] {
        let resolved = fixture.declare("app", &format!("data = ['d']\nhidden = [{hidden}]")).resolve().unwrap();
        assert_eq!((&*leaves(&resolved.files), &*leaves(&resolved.hidden)), (files, matches));
    }
}

#[test]
fn a_member_outside_the_root_loads_but_its_paths_leave_the_workspace() {
    let mut fixture = Fixture::new(&["../far/x", "top.txt"]);
    fixture.package("far", "../far", &[(Bin, "far")]);
    fixture.declare("../far", "data = ['//:top.txt', '../shop/top.txt']");
    fixture.load().unwrap().check(&crate::fixture::linux()).unwrap();
    fixture.assert_error("data = ['//../far']", &["leaves the workspace"]);
    fixture.declare("../far", "data = ['x']").assert_error("", &["`x` leaves the workspace"]);
}

#[test]
fn entries_are_written_as_a_person_would() {
    let mut fixture = Fixture::new(&[]);
    fixture.package("inner", "app/inner", &[(Lib, "inner")]);
    let rules = fixture.declare("corpus", "filegroup.samples.srcs = []").load().unwrap();
    for (path, entry) in [
        ("app/tests/x.json", "tests/x.json"),
        ("app", "."),
        ("app/cli", "cli"),
        ("app/!a[1]*", "./!a[[]1][*]"),
        ("app/~/x", "./~/x"),
        ("app/inner/x", "//app/inner:x"),
        ("corpus/samples", "//corpus:./samples"),
        ("corpus", "//:corpus"),
        ("shared/x", "//:shared/x"),
        ("", "//:."),
    ] {
        assert_eq!(rules.entry_for_path("app", Path::new(path)), entry);
    }
    for (package, program, entry) in [
        ("app", id("worker", Bin, "worker"), "//tools/worker"),
        ("app", id("app", Bin, "cli"), ":cli"),
        ("core", id("app", Example, "demo"), "//app:demo"),
        ("core", id("app", Example, "twin"), "//app:example/twin"),
    ] {
        assert_eq!(rules.entry_for_program(package, &program), entry);
    }
}
