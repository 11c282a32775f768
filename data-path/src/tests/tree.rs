use super::*;

#[test]
fn finds_files_folders_and_the_root() {
    let dir = Scratch::new();
    let file = dir.tree("t");
    let runfiles = Runfiles::new(dir.named("t"));
    for path in ["shop/app/a.txt", "./shop//nowhere/../app/a.txt"] {
        assert_eq!(find(&runfiles, path).unwrap(), file);
    }
    assert_eq!(find(&runfiles, "shop/app/").unwrap(), dir.at("t/shop/app"));
    assert_eq!(find(&runfiles, ".").unwrap(), dir.at("t"));
    assert_eq!(runfiles.root().unwrap(), dir.at("t"));
    assert_eq!(runfiles.locate("llvm".as_ref()).unwrap(), dir.at("t/llvm"));
}

#[test]
fn bad_paths_are_not_found_and_quoted_as_given() {
    let dir = Scratch::new();
    let absolute = dir.tree("t");
    let runfiles = Runfiles::new(dir.named("t"));
    let long = "x".repeat(5000);
    let climbing = "../t/shop/app/a.txt";
    let absolute = absolute.to_str().unwrap();
    for path in ["", absolute, climbing, "shop/./b", "shop/app/a.txt/b", "a\0b", &long] {
        let start = format!("No such file or directory: '{path}'");
        assert!(missing(find(&runfiles, path)).starts_with(&start), "{path}");
    }
    missing(runfiles.locate(climbing.as_ref()));
}

#[test]
fn search_order() {
    let dir = Scratch::new();
    let order =
        ["dir", "srcdir", "b.runfiles/exe.runfiles", "a.runfiles/shop/link.runfiles", "a.runfiles", "b.runfiles"];
    for tree in order {
        dir.tree(tree);
    }
    let manifest = dir.write("m", format!("shop {}\n", dir.at("dir").display()));
    let runfiles = || {
        Runfiles::new(Inputs {
            manifest_file: Some(manifest.clone()),
            runfiles_dir: Some(dir.at("dir")),
            test_srcdir: Some(dir.at("srcdir")),
            executable: Some(dir.at("b.runfiles/exe")),
            argv0: Some(dir.at("a.runfiles/shop/link")),
            ..Inputs::default()
        })
    };
    assert_eq!(find(&runfiles(), "shop").unwrap(), dir.at("dir"));
    fs::remove_file(&manifest).unwrap();
    for tree in order {
        assert_eq!(runfiles().root().unwrap(), dir.at(tree));
        fs::remove_dir_all(dir.at(tree)).unwrap();
    }
    assert!(missing(find(&runfiles(), "shop")).contains("cargo xtask stage-runfiles"));
}

#[test]
fn a_tree_of_its_own_beats_another_program_s() {
    let dir = Scratch::new();
    let own = dir.tree("dist/tool.runfiles");
    dir.tree("app.runfiles");
    let manifests = ["app.runfiles_manifest", "app.runfiles/MANIFEST", "lone.runfiles_manifest"];
    let by_manifest = manifests.map(|file| Inputs { manifest_file: Some(dir.write(file, "")), ..Inputs::default() });
    let by_srcdir = Inputs { test_srcdir: Some(dir.at("app.runfiles")), ..Inputs::default() };
    for inherited in by_manifest.into_iter().chain([by_srcdir, dir.named("app.runfiles")]) {
        let executable = Some(dir.at("dist/tool"));
        let notes = Some(dir.at("notes"));
        let runfiles = Runfiles::new(Inputs { executable, notes, ..inherited });
        assert_eq!(find(&runfiles, "shop/app/a.txt").unwrap(), own);
        let child = runfiles.command("shop/app/a.txt".as_ref()).unwrap();
        assert_eq!(passed(&child, "RUNFILES_DIR"), Some(dir.at("dist/tool.runfiles")));
        assert_eq!(passed(&child, "CARGO_RUNFILES_NOTES"), None);
    }
}

#[test]
fn the_named_tree_serves_its_data_programs_and_those_built_with_its_test() {
    let dir = Scratch::new();
    let named = "build/debug/deps/t.runfiles";
    let worker = format!("{named}/shop/worker");
    let shipped = format!("{named}/shop/dist/tool");
    dir.tree(named);
    for program in ["target/debug/app", "target/debug/examples/e", "elsewhere/worker", &shipped] {
        dir.tree(&format!("{program}.runfiles"));
    }
    for (executable, argv0, is_test, tree) in [
        ("target/debug/app", None, true, named),
        ("target/debug/examples/e", None, true, named),
        ("target/debug/app", None, false, "target/debug/app.runfiles"),
        ("treeless", None, false, named),
        ("elsewhere/worker", Some(&worker), false, named),
        ("elsewhere/worker", Some(&shipped), true, &format!("{shipped}.runfiles")),
    ] {
        let runfiles = Runfiles::new(Inputs {
            executable: Some(dir.at(executable)),
            argv0: argv0.map(|path| dir.at(path)),
            notes: is_test.then(|| dir.at("notes")),
            ..dir.named(named)
        });
        assert_eq!(runfiles.root().unwrap(), dir.at(tree), "{executable} {argv0:?}");
    }
}

#[test]
fn a_path_without_the_workspace_s_name_is_told_so() {
    let dir = Scratch::new();
    dir.tree("t");
    dir.write("t/archive/a", "");
    let runfiles = Runfiles::new(dir.named("t"));
    for (path, lacks) in [("app/a.txt", true), ("a.txt", true), ("shop/b", false), ("archive/b", false)] {
        let message = missing(find(&runfiles, path));
        assert_eq!(message.contains("this workspace's paths start with `shop/`"), lacks, "{message}");
    }
}

#[test]
fn here_reads_the_index() {
    let dir = Scratch::new();
    let file = dir.tree("t");
    let more = "colour is ignored\npackage top .\npackage spaced my crates/x\n";
    dir.write("t/_cargo_runfiles", format!("{INDEX}{more}"));
    let runfiles = Runfiles::new(dir.named("t"));
    assert_eq!(here(&runfiles, "app", "a.txt").unwrap(), file);
    assert_eq!(here(&runfiles, "top", "app/a.txt").unwrap(), file);
    assert_eq!(here(&runfiles, "spaced", "../../app/a.txt").unwrap(), file);
    assert!(missing(here(&runfiles, "app", "b")).starts_with("No such file or directory: 'b'"));
    assert!(missing(here(&runfiles, "other", "a.txt")).contains("`other`"));
    missing(here(&runfiles, "app", ""));
}

#[test]
fn a_newer_or_broken_index_is_an_error() {
    for (index, cause) in
        [("cargo-runfiles 2\n", "format 2"), ("", "does not start with"), ("cargo-runfiles 1\n", "no `workspace` line")]
    {
        let dir = Scratch::new();
        dir.tree("t");
        dir.write("t/_cargo_runfiles", index);
        let error = find(&Runfiles::new(dir.named("t")), "shop").unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn binaries_have_four_spellings() {
    for staged in ["w", "w.exe", ".bin/w", ".bin/w.exe"] {
        let dir = Scratch::new();
        let file = dir.write(&format!("t/shop/{staged}"), "");
        let runfiles = Runfiles::new(dir.named("t"));
        assert_eq!(find(&runfiles, "shop/w").unwrap(), file);
        assert_eq!(runfiles.command("shop/w".as_ref()).unwrap().get_program(), file);
    }
}

#[test]
fn command_passes_over_a_folder_and_hands_on_the_tree() {
    let dir = Scratch::new();
    dir.tree("t");
    let binary = dir.write("t/shop/.bin/app", "");
    let runfiles =
        Runfiles::new(Inputs { manifest_file: Some(dir.at("gone")), notes: Some(dir.at("notes")), ..dir.named("t") });
    assert_eq!(find(&runfiles, "shop/app").unwrap(), dir.at("t/shop/app"));
    let command = runfiles.command("shop/app".as_ref()).unwrap();
    assert_eq!(command.get_program(), binary);
    assert_eq!(passed(&command, "RUNFILES_DIR"), Some(dir.at("t")));
    assert_eq!(passed(&command, "TEST_SRCDIR"), Some(dir.at("t")));
    assert_eq!(passed(&command, "RUNFILES_MANIFEST_FILE"), None);
    assert_eq!(passed(&command, "CARGO_RUNFILES_NOTES"), Some(dir.at("notes")));
    missing(runfiles.command("shop".as_ref()));
}

#[test]
fn each_miss_is_noted_once() {
    let dir = Scratch::new();
    dir.tree("t");
    let notes = dir.write("notes", "earlier\0");
    let runfiles = Runfiles::new(Inputs { notes: Some(notes.clone()), ..dir.named("t") });
    for path in ["shop/./app/b", "shop/app/b", "", "../x", "a\0b"] {
        missing(find(&runfiles, path));
    }
    missing(here(&runfiles, "app", "../c"));
    missing(runfiles.command("shop/tool".as_ref()));
    find(&runfiles, "shop/app/a.txt").unwrap();
    runfiles.locate("llvm".as_ref()).unwrap();
    let notes = fs::read_to_string(notes).unwrap();
    assert_eq!(notes, "earlier\0shop/app/b\0shop/c\0shop/tool\0");
}

#[test]
fn expands_variables_and_home() {
    let dir = Scratch::new();
    let file = dir.tree("t");
    let runfiles = Runfiles::new(dir.named("t"));
    let variable = |name: &str| match name {
        "PKG" => Some("app".into()),
        "RAW" => Some("$PKG".into()),
        _ => None,
    };
    let expand = |text: &str| crate::expand::expand(text.as_ref(), &runfiles, &variable, Some("/home/u".into()));
    assert_eq!(expand("$BAZEL_RUNFILES/shop/$PKG/a.txt").unwrap(), file);
    assert_eq!(expand("${RUNFILES_DIR}").unwrap(), dir.at("t"));
    let flag = format!("-I{}/x", dir.at("t").display());
    for (text, expanded) in [
        ("-I$RUNFILES_DIR/x", flag.as_str()),
        ("~/${PKG}2/~", "/home/u/app2/~"),
        ("~other/$RAW", "~other/$PKG"),
        ("$$PKG costs $5 é$", "$PKG costs $5 é$"),
    ] {
        assert_eq!(expand(text).unwrap(), Path::new(expanded));
    }
    assert!(missing(expand("$UNSET/x")).contains("$UNSET is not set"));
    for text in ["${PKG", "${}", "${PKG:-x}"] {
        assert_eq!(expand(text).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn links_are_followed_but_never_climbed() {
        let dir = Scratch::new();
        dir.tree("t");
        dir.write("ws/assets/logo", "");
        dir.write("ws/secret", "");
        symlink(dir.at("ws/assets"), dir.at("t/shop/assets")).unwrap();
        symlink(dir.at("ws/gone"), dir.at("t/shop/dangling")).unwrap();
        symlink("loop", dir.at("t/shop/loop")).unwrap();
        let runfiles = Runfiles::new(dir.named("t"));
        let logo = find(&runfiles, "shop/assets/logo").unwrap();
        assert_eq!(logo, dir.at("t/shop/assets/logo"));
        missing(find(&runfiles, "shop/assets/../secret"));
        missing(find(&runfiles, "shop/dangling"));
        let error = find(&runfiles, "shop/loop").unwrap_err();
        assert!(error.to_string().starts_with("cannot read"), "{error}");
    }

    #[test]
    fn command_prefers_the_binary_to_a_source_file_of_its_name() {
        let dir = Scratch::new();
        dir.write("t/shop/w", "");
        let binary = dir.write("t/shop/.bin/w", "");
        fs::set_permissions(&binary, fs::Permissions::from_mode(0o755)).unwrap();
        let command = Runfiles::new(dir.named("t")).command("shop/w".as_ref());
        assert_eq!(command.unwrap().get_program(), binary);
    }

    #[test]
    fn package_folders_are_unescaped() {
        let dir = Scratch::new();
        let file = dir.write("t/shop/a\nb\\n\r/x", "");
        dir.write("t/_cargo_runfiles", format!("{INDEX}package odd a\\nb\\bn\r\n"));
        assert_eq!(here(&Runfiles::new(dir.named("t")), "odd", "x").unwrap(), file);
    }
}
