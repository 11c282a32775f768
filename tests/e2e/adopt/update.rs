//! What becomes of a test's writes in the workspace.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Stdio;

use crate::sandbox::fixture::{target, workspace};
use crate::support::{Said, has_namespaces, skipped};

#[test]
fn writes_are_copied_back_only_on_request() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/d/same\nsame\n-- app/d/old\n-- app/d/gone\n-- app/d/sub/a\n-- app/d/sub/b\n-- app/d/sub/local\n-- app/d/dir/x\n-- app/d/emptied/x");
    let body = r#"if fs::read("d/old").unwrap() == b"new" { return }
        fs::write("d/same", "same\n").unwrap(); fs::write("d/old", "new").unwrap(); fs::remove_file("d/gone").unwrap();
        fs::remove_dir_all("d/sub").unwrap(); fs::create_dir("d/sub").unwrap(); fs::write("d/sub/a", "anew").unwrap();
        fs::remove_dir_all("d/dir").unwrap(); fs::write("d/dir", "file").unwrap();
        fs::remove_file("d/emptied/x").unwrap(); fs::write("default_123_0_4.profraw", "").unwrap();
        std::os::unix::fs::symlink("old", "d/link").unwrap();"#;
    target(&project, "writer", "data = [\"d\"]\nhidden = [\"d/sub/local\"]", body);

    let asked = Said::by(project.tool_command("test").env("UPDATE_EXPECT", "1")).exits(0);
    asked.says("UPDATE_EXPECT asks tests to rewrite files, but their writes are thrown away");
    project.tool("test").exits(0).never_says("thrown away");
    assert_eq!(project.read("app/d/old"), "\n");

    let said = project.tool("test --update --message-format json").exits(0).says("Changed app/d/old (app::writer)");
    let files = &said.events("updated")[0]["files"];
    let changes: Vec<_> = files
        .as_array()
        .unwrap()
        .iter()
        .map(|file| format!("{} {}", file["change"], file["path"]).replace('"', ""))
        .collect();
    let expected = [
        "removed app/d/dir/x",
        "removed app/d/emptied/x",
        "removed app/d/gone",
        "removed app/d/sub/b",
        "created app/d/dir",
        "created app/d/link",
        "changed app/d/old",
        "changed app/d/sub/a",
    ];
    assert_eq!(changes, expected);
    assert_eq!(
        ["app/d/link", "app/d/sub/a", "app/d/dir", "app/d/sub/local"].map(|path| project.read(path)),
        ["new", "anew", "file", "\n"]
    );
    assert!(!project.root.join("app/d/gone").exists());
    assert!(project.root.join("app/d/emptied").is_dir(), "a declaration may name it");
}

#[test]
fn what_a_failing_test_wrote_is_kept_until_it_passes() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    target(
        &project,
        "seed",
        "",
        r#"if !Path::new("mended").exists() { fs::write("a.snap.new", "seen").unwrap(); panic!() }"#,
    );
    project.tool("test").exits(3).says("is in target/runfiles/written/app.seed").says("created app/a.snap.new");
    assert_eq!(project.read("target/runfiles/written/app.seed/app/a.snap.new"), "seen");
    assert!(!project.root.join("app/a.snap.new").exists());

    project.write("app/mended", "");
    project.tool("test --update").exits(3).never_says("copies such changes back");
    assert!(!project.root.join("app/a.snap.new").exists(), "it was written while a file was hidden");

    project.tool("fix").exits(0);
    project.tool("test").exits(0);
    assert!(!project.root.join("target/runfiles/written/app.seed").exists());
}

#[test]
fn an_edit_made_meanwhile_is_not_lost() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/d/edited\n-- app/d/deleted\n-- app/d/shared\n-- app/d/calm\n-- app/local\nmine");
    let writes = r#"for name in ["d/edited", "d/deleted", "d/added", "d/shared", "d/calm", "local"] { fs::write(name, "first").unwrap() }"#;
    target(&project, "first", "data = [\"d\"]\nhidden = [\"local\"]", writes);
    target(
        &project,
        "second",
        "data = [\"d\"]",
        r#"fs::write("d/shared", "second").unwrap(); fs::write("d/calm", "first").unwrap();"#,
    );
    let edits = r#"fs::write("d/edited", "mine").unwrap(); fs::write("d/added", "mine").unwrap(); fs::remove_file("d/deleted").unwrap();"#;
    target(&project, "user", r#"tags = ["no-sandbox", "exclusive"]"#, edits);

    let said = project.tool("test --update").exits(1).never_says("app/d/calm was not");
    let said = said.says("app/d/edited was not updated: it was changed after the tests started");
    let said = said.says("app/d/shared was not updated: another target wrote something else there");
    said.says("what app::second wrote is in target/runfiles/written/app.second/app/d/shared");
    let now = ["app/d/edited", "app/d/added", "app/local", "app/d/shared", "app/d/calm"].map(|path| project.read(path));
    assert_eq!(now, ["mine", "mine", "mine\n", "first", "first"]);
    assert!(!project.root.join("app/d/deleted").exists());
    assert_eq!(project.read("target/runfiles/written/app.first/app/d/edited"), "first");
}

#[test]
fn a_file_keeps_its_owner_group_and_mode() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/d/snapshot");
    target(
        &project,
        "writer",
        "",
        r#"fs::read("d/snapshot").unwrap(); fs::write("d/next", "new").unwrap(); fs::rename("d/next", "d/snapshot").unwrap();"#,
    );
    let files = ["app/Cargo.toml", "app/d/snapshot", "Cargo.toml"].map(|path| project.root.join(path));
    for file in &files {
        fs::set_permissions(file, fs::Permissions::from_mode(0o664)).unwrap();
        if chown(file, Some(4001), Some(4002)).is_err() {
            return skipped("this user cannot give a file away");
        }
    }
    project.tool("init").exits(0).says("Cargo.toml");
    project.tool("fix").exits(0).says("Added");
    project.write("app/d/snapshot", "old");
    project.tool("test --update").exits(0).says("Changed app/d/snapshot");
    for found in files.map(|file| file.metadata().unwrap()) {
        assert_eq!((found.uid(), found.gid(), found.mode() & 0o7777), (4001, 4002, 0o664));
    }
}

#[test]
fn the_run_after_a_killed_update_finds_no_stray_name() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    let body = r#"for entry in fs::read_dir("d").unwrap() {
            let path = entry.unwrap().path();
            assert_eq!(path.extension().unwrap(), "snap");
            fs::write(path, "new").unwrap();
        }"#;
    target(&project, "writer", r#"data = ["d"]"#, body);
    let names = |folder: &str| fs::read_dir(project.root.join(folder)).unwrap().count();
    let journal = project.root.join(".cargo-runfiles-tmp");
    let was_cut_short = (0..20).any(|_| {
        (0..500).for_each(|number| project.write(&format!("app/d/{number}.snap"), "old"));
        let mut update = project.tool_command("test --update").stderr(Stdio::null()).spawn().unwrap();
        while update.try_wait().unwrap().is_none() && project.read("app/d/0.snap") == "old" {}
        update.kill().unwrap();
        update.wait().unwrap();
        names("app/d") > 500
    });
    if !was_cut_short {
        return skipped("no kill came while a file was being written");
    }
    project.tool("test").exits(0);
    assert_eq!((names("app/d"), journal.exists()), (500, false));
}

#[test]
fn coverage_profiles_of_equal_names_all_arrive() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    let body = r#"let path = env::var("LLVM_PROFILE_FILE").unwrap().replace("%p", &std::process::id().to_string());
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap(); fs::write(path, env::var("TEST_TARGET").unwrap()).unwrap();"#;
    ["one", "two"].iter().for_each(|name| target(&project, name, "", body));
    let folder = project.root.join("target/profiles");
    Said::by(project.tool_command("test").env("LLVM_PROFILE_FILE", folder.join("app-%p.profraw"))).exits(0);
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "profraw")
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    found.sort();
    assert_eq!(found, ["app::one", "app::two"]);
}
