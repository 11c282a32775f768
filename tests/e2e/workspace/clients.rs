//! Bazel's own runfiles libraries, given the tree alone and the manifest alone; and `data-path` in a child.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{manifest_of, names, project, staged};
use crate::support::{Project, Said, skipped};

/// Each file holds its own runfiles path.
struct Staged {
    project: Project,
    keys: Vec<String>,
    tree: PathBuf,
    /// In a folder with no tree, as the tree is in one with no manifest.
    manifest: PathBuf,
}

fn stage() -> Staged {
    let project = project(
        r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[package.metadata.runfiles]
data = ["whole", "part/*.txt"]
-- src/main.rs
fn main() {}
-- part/left-out.bin
"#,
    );
    let mut files = vec!["plain.txt", "two words.txt", " leading.txt", "名前 ملف é.txt"];
    if cfg!(unix) {
        files.extend(["line\nbreak.txt", "back\\slash.txt", "both \\n\n.txt"]);
    }
    let in_folders = |name| ["whole", "whole/deep er", "part"].map(|folder| format!("_main/{folder}/{name}"));
    let mut keys: Vec<_> = files.into_iter().flat_map(in_folders).collect();
    keys.sort();
    keys.iter().for_each(|key| project.write(&key["_main/".len()..], key));

    let said = project.tool("stage-runfiles --bins --message-format json").exits(0);
    let (_, tree) = staged(&said, "app::bin/app", false);
    assert_eq!(names(&tree)[1..=keys.len()], keys);
    let manifest = project.outside.join("manifest");
    fs::rename(manifest_of(&tree), &manifest).unwrap();
    Staged { project, keys, tree, manifest }
}

#[test]
fn the_rust_client_finds_every_file() {
    let Staged { project: _project, keys, tree, manifest } = stage();
    let check = |client: runfiles::RunfilesBuilder| {
        let client = client.build().unwrap();
        let read = |key: &str| fs::read_to_string(client.rlocation_from(key, "")?).ok();
        keys.iter().for_each(|key| assert_eq!(read(key).as_ref(), Some(key)));
        assert_eq!(read("_main/part/left-out.bin"), None);
    };
    check(runfiles::Runfiles::builder().directory(&tree));
    fs::remove_dir_all(tree.join("_main")).unwrap();
    check(runfiles::Runfiles::builder().manifest(fs::read_to_string(manifest).unwrap()));
}

#[test]
fn the_python_client_finds_every_file() {
    const READ_EACH: &str = "
import json, sys
from runfiles import Runfiles
client = Runfiles.Create()
print(json.dumps([open(client.Rlocation(key, source_repo=''), 'rb').read().decode() for key in sys.argv[1:]]))
";
    let chosen = std::env::var_os("RUNFILES_TEST_PYTHON");
    let python = chosen.clone().unwrap_or_else(|| "python3".into());
    let import = Command::new(&python).args(["-c", "from runfiles import Runfiles"]).output();
    if chosen.is_none() && !import.is_ok_and(|output| output.status.success()) {
        return skipped("python3 lacks the package bazel-runfiles");
    }
    let Staged { project, keys, tree, manifest } = stage();
    let check = |variable: &str, value: &PathBuf| {
        let said = Said::by(project.command(&python).args(["-c", READ_EACH]).args(&keys).env(variable, value)).exits(0);
        assert_eq!(serde_json::from_str::<Vec<String>>(&said.stdout).unwrap(), keys);
    };
    check("RUNFILES_DIR", &tree);
    fs::remove_dir_all(tree.join("_main")).unwrap();
    check("RUNFILES_MANIFEST_FILE", &manifest);
}

#[test]
fn a_child_uses_its_own_tree_unless_a_test_starts_it_from_the_build_folder() {
    let project = project(
        r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[dependencies]
data-path = { path = "$REPOSITORY/data-path" }
[package.metadata.runfiles]
data = ["word.txt"]
-- word.txt
exported
-- src/main.rs
fn main() {
    println!("{}", data_path::find("word.txt").unwrap_err());
    match std::env::args().nth(1) {
        Some(child) => assert!(std::process::Command::new(child).status().unwrap().success()),
        None => println!("{}", std::fs::read_to_string(data_path::find("_main/word.txt").unwrap()).unwrap()),
    }
    println!("{}", data_path::root().unwrap().display());
}
-- tests/starts.rs
#[test]
fn starts() {
    let printed = std::process::Command::new(env!("CARGO_BIN_EXE_app")).output().unwrap().stdout;
    assert_eq!(String::from_utf8(printed).unwrap().lines().last(), std::env::var("RUNFILES_DIR").ok().as_deref());
}
"#,
    );
    project.tool("stage-runfiles --bin app --out ../dist").exits(0);
    project.write("word.txt", "edited");
    project.tool("run -- ../dist/app").exits(0).says("\nexported\n").says("paths start with `_main/`");
    project.tool("test --test starts").exits(0).never_says("app.runfiles");
}
