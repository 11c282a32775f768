//! `init`, `completions`, and our commands inside somebody else's xtask.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::support::{self, Project, Said, TOOL, has_namespaces, repository, skipped, succeeds};

const ALIAS: &str = "[alias]\nxtask = \"runfiles\"\n";
const GIT: &str = "--git https://example.org/cargo-runfiles";

fn package(folder: &str, name: &str) -> String {
    let manifest = format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"");
    format!("-- {folder}src/main.rs\nfn main() {{}}\n-- {folder}Cargo.toml\n{manifest}\n")
}

fn lone() -> Project {
    Project::new(&package("", "app"))
}

fn virtual_workspace() -> Project {
    let root = "-- Cargo.toml\n[workspace]\nmembers = [\"crates/*\", \"tool\"]\nresolver = \"2\"\n";
    Project::new(&[root, &package("crates/app/", "app"), &package("tool/", "tool")].concat())
}

/// Every file with its bytes, and every folder.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| tree(&path).into_iter().chain([(path.clone(), fs::read(path).ok())])).collect()
}

#[track_caller]
fn changes_nothing(project: &Project, arguments: &str) -> Said {
    let before = tree(&project.root);
    let said = project.tool(arguments);
    assert!(tree(&project.root) == before, "`{arguments}` changed files {said}");
    said
}

/// The names of the packages under this key of Cargo's metadata.
fn listed(project: &Project, key: &str) -> Vec<String> {
    let said = project.cargo("metadata --no-deps --format-version=1").exits(0);
    let metadata: Value = serde_json::from_str(&said.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let packages = packages.filter(|package| metadata[key].as_array().unwrap().contains(&package["id"]));
    let mut names: Vec<_> = packages.map(|package| package["name"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[test]
fn the_alias_reaches_the_installed_tool_and_a_second_run_changes_nothing() {
    let project = virtual_workspace();
    let before = project.read("Cargo.toml");
    Said::by(project.tool_command("init").current_dir(project.root.join("crates/app/src"))).exits(0);
    assert_eq!(
        project.read("Cargo.toml"),
        before + "\n[workspace.metadata.runfiles]\nname = \"w\"\nbuild = \"needed\"\n"
    );
    assert_eq!(project.read(".cargo/config.toml"), ALIAS);
    changes_nothing(&project, "init").exits(0).says("Unchanged").never_says("note");

    let home = project.outside.join("home");
    fs::create_dir_all(home.join("bin")).unwrap();
    let installed = home.join("bin/cargo-runfiles").with_extension(env::consts::EXE_EXTENSION);
    // A copy that this process wrote could be held open by another thread's child, and then not start.
    #[cfg(unix)]
    std::os::unix::fs::symlink(TOOL, installed).unwrap();
    #[cfg(not(unix))]
    fs::copy(TOOL, installed).unwrap();
    let said = Said::by(project.command(support::cargo()).args(["xtask", "check"]).env("CARGO_HOME", home));
    said.exits(0).says("the declarations of 2 packages");
}

#[test]
fn a_lone_package_gains_no_members_and_the_packages_below_it_still_load() {
    let project = lone();
    project.add(&[package("derive/", "derive"), package("tests/cases/one/", "one")].concat());
    project.append("Cargo.toml", "[dependencies]\nderive = { path = \"derive\" }");
    project.write("tests/generates.rs", "const FOLDER: &str = env!(\"CARGO_TARGET_TMPDIR\");");
    project.tool("init").exits(0);
    assert!(
        project.read("Cargo.toml").ends_with("[workspace.metadata.runfiles]\nname = \"app\"\nbuild = \"needed\"\n")
    );
    assert_eq!(listed(&project, "workspace_members"), ["app"]);
    project.add(&package("target/tmp/made/", "made"));
    for folder in ["derive", "tests/cases/one", "target/tmp/made"] {
        project.cargo(&format!("metadata --no-deps --manifest-path {folder}/Cargo.toml")).exits(0);
    }
}

#[test]
fn comments_line_ends_and_the_legacy_config_are_kept() {
    let project = lone();
    let manifest = format!("\u{feff}# mine\n{}", project.read("Cargo.toml")).replace('\n', "\r\n");
    project.write("Cargo.toml", &manifest);
    project.write(".cargo/config", "[alias] # short\r\nb = 'build'");
    project.tool("init").exits(0);
    assert_eq!(
        project.read("Cargo.toml"),
        manifest + "\r\n[workspace.metadata.runfiles]\r\nname = \"app\"\r\nbuild = \"needed\"\r\n"
    );
    assert_eq!(project.read(".cargo/config"), "[alias] # short\r\nb = 'build'\r\nxtask = \"runfiles\"\r\n");
    assert!(!project.root.join(".cargo/config.toml").exists());
}

#[test]
fn an_alias_that_exists_is_explained_and_left() {
    for files in [
        "-- .cargo/config.toml\nalias.xtask = \"run -p chores --\"",
        "-- .cargo/config.toml\ninclude = [\"more.toml\"]\n-- .cargo/more.toml\nalias.xtask = \"run -p chores --\"",
        "-- ../.cargo/config.toml\nalias.xtask = [\"run\", \"-p\", \"chores\", \"--\"]",
    ] {
        let project = lone();
        project.append("Cargo.toml", "[workspace.metadata.runfiles]\nname = \"mine\"");
        project.add(files);
        changes_nothing(&project, "init").exits(0).says("alias, which was left: `run -p chores --`");
    }
}

#[test]
fn an_xtask_crate_that_exists_is_explained_and_left() {
    let project = lone();
    project.append("Cargo.toml", "[workspace]\nmembers = [\"dev/chores\"]");
    project.add(&package("dev/chores/", "xtask"));
    project.tool("init").exits(0).says("`dev/chores` is already an xtask crate").says("`cargo runfiles fix`");
    assert!(!project.root.join(".cargo").exists());
    changes_nothing(&project, &format!("init --xtask-crate {GIT}")).exits(0).says("cargo_runfiles::Command");
}

#[test]
fn the_xtask_crate_takes_over_our_alias_and_is_no_default_member() {
    for (project, defaults) in [(lone(), vec!["app"]), (virtual_workspace(), vec!["app", "tool"])] {
        project.tool("init").exits(0);
        project.tool(&format!("init --xtask-crate {GIT}")).exits(0);
        assert_eq!(project.read(".cargo/config.toml"), "[alias]\nxtask = \"run --quiet --package xtask --\"\n");
        let dependency = "[dependencies]\ncargo-runfiles = { git = \"https://example.org/cargo-runfiles\" }\n";
        assert!(project.read("xtask/Cargo.toml").ends_with(dependency));
        assert_eq!(listed(&project, "workspace_default_members"), defaults);
        assert_eq!(listed(&project, "workspace_members"), [defaults, vec!["xtask"]].concat());
        changes_nothing(&project, &format!("init --xtask-crate {GIT}")).exits(0).never_says("note");
        changes_nothing(&project, "init").exits(0).never_says("note");
    }
}

#[test]
fn a_relative_path_is_written_from_the_manifest_and_a_checkout_inside_stays_no_member() {
    let project = virtual_workspace();
    project.add(&package("vendor/runfiles/xtask/", "cargo-runfiles"));
    project.add(&package("vendor/runfiles/build-info/", "cargo-runfiles-build-info"));
    project.tool("init --xtask-crate --build-info app --path vendor/runfiles").exits(0);
    assert!(project.read("xtask/Cargo.toml").contains("{ path = \"../vendor/runfiles/xtask\" }"));
    assert!(project.read("crates/app/Cargo.toml").contains("{ path = \"../../vendor/runfiles/build-info\" }"));
    project.add(&package("crates/later/", "later"));
    assert_eq!(listed(&project, "workspace_default_members"), ["app", "later", "tool"]);
    assert_eq!(listed(&project, "workspace_members"), ["app", "later", "tool", "xtask"]);
}

#[test]
fn the_stamp_is_wired_once() {
    let project = lone();
    project.write("src/main.rs", "#![deny(warnings)]\r\nfn main() {} // end");
    project.tool(&format!("init --build-info app {GIT}")).exits(0);
    assert_eq!(
        project.read("src/main.rs"),
        "#![deny(warnings)]\r\nfn main() {} // end\r\n\r\nbuild_info::embed!();\r\n"
    );
    assert!(project.read("build.rs").contains("build_info::stamp();"));
    let entry = "cargo-runfiles-build-info = { git = \"https://example.org/cargo-runfiles\"";
    let tables = format!("[dependencies]\n{entry} }}\n\n[build-dependencies]\n{entry}, features = [\"stamp\"] }}\n");
    assert!(project.read("Cargo.toml").contains(&tables), "{}", project.read("Cargo.toml"));
    changes_nothing(&project, &format!("init --build-info app {GIT}")).exits(0).never_says("note");
}

#[test]
fn the_stamp_s_costs_are_told() {
    let init = |keys: &str, more: &str| {
        let project = lone();
        project.write("Cargo.toml", project.read("Cargo.toml").replacen("[package]", &format!("[package]\n{keys}"), 1));
        (project.tool(&format!("init --build-info app {more} {GIT}")).exits(0), project.read("Cargo.toml"))
    };
    let (said, _) = init("rust-version = '1.90'", "");
    let said = said.says("change it to `stamp-lite`").says("warning: `cargo publish` will refuse `app`");
    said.says("warning: `app` has `rust-version = \"1.90\"`, and `stamp` needs Rust 1.95").says("or use `stamp-lite`");
    let (said, manifest) = init("rust-version = '1.90'\npublish = false", "--stamp-lite");
    said.never_says("warning").never_says("note");
    assert!(manifest.contains(r#"features = ["stamp-lite"]"#), "{manifest}");
}

#[test]
fn a_build_script_that_exists_is_explained_and_nothing_is_embedded_until_it_stamps() {
    let project = lone();
    let init = || Said::by(project.tool_command("init --build-info app --path").arg(repository(""))).exits(0);
    project.write("build.rs", "fn main() {}");
    init().says("build.rs exists, and was left").says("call `build_info::stamp();`");
    assert_eq!([project.read("build.rs"), project.read("src/main.rs")], ["fn main() {}", "fn main() {}\n"]);
    project.write("build.rs", "fn main() { build_info::stamp(); }");
    init().never_says("note");
    assert_eq!(project.read("src/main.rs"), "fn main() {}\n\nbuild_info::embed!();\n");
}

#[test]
fn a_bad_request_is_named_and_changes_nothing() {
    let project = virtual_workspace();
    project.write("xtask/notes.txt", "mine");
    fs::rename(project.root.join("tool/src/main.rs"), project.root.join("tool/src/lib.rs")).unwrap();
    for (arguments, cause) in [
        ("--xtask-crate", "--git <URL>|--path <DIR>"),
        ("--git x", "--xtask-crate"),
        ("--xtask-crate --git x --path y", "cannot be used with"),
        ("--xtask-crate --git x", "`xtask` exists and is not a crate"),
        ("--build-info apq --git x", "did you mean `app`"),
        ("--build-info tool --git x", "`tool` has no binary"),
        ("--build-info app --path crates", "no package `cargo-runfiles-build-info` in crates"),
    ] {
        changes_nothing(&project, &format!("init {arguments}")).exits(2).says(cause);
    }
    changes_nothing(&lone(), "init --xtask-crate --git no-url").exits(1).says("nothing was changed").says("no-url");
}

#[test]
fn the_templates_are_packaged() {
    let list = "package --list --allow-dirty --offline --package cargo-runfiles";
    let said = Said::by(lone().command(support::cargo()).args(list.split(' ')).current_dir(repository(""))).exits(0);
    let templates = tree(&repository("templates"));
    let files: Vec<_> = templates.keys().filter(|path| path.is_file()).collect();
    assert!(!files.is_empty());
    for file in files {
        let file = file.strip_prefix(repository("")).unwrap();
        assert!(said.stdout.lines().any(|line| Path::new(line) == file), "{} is not in {said}", file.display());
    }
}

#[test]
fn another_xtask_runs_a_sandboxed_test_through_our_commands() {
    let project = lone();
    let mounted = |arguments: &str| {
        Said::by(project.command(env!("CARGO_BIN_EXE_mounted-under-test")).args(arguments.split(' ')))
    };
    mounted("greet").exits(0).says("hello");
    mounted("--help").exits(0).says("Run tests with their declared data");
    mounted("runfiles init").exits(0);
    if has_namespaces() {
        project.add("-- secret.txt\n-- src/main.rs\n#[test] fn reads() { let _ = std::fs::read(\"secret.txt\"); }");
        mounted("runfiles test").exits(3).says("data = [\"secret.txt\"]");
    }
}

#[test]
fn a_shell_completes_our_commands() {
    let project = lone();
    for shell in ["elvish", "fish", "powershell", "zsh"] {
        project.tool(&format!("completions {shell}")).exits(0).says("stage-runfiles");
    }
    project.tool("completions csh").exits(2).says("bash");
    if !succeeds(project.command("bash").args(["-c", "type complete"])) {
        return skipped("there is no bash with completion");
    }
    let script = project.tool("completions bash").exits(0).stdout
        + r#"read -ra spec < <(complete -p cargo-runfiles)
        COMP_WORDS=(cargo-runfiles init --xt) COMP_CWORD=2
        "${spec[-2]}" cargo-runfiles --xt init; echo "${COMPREPLY[@]}""#;
    project.write("complete.sh", script);
    assert_eq!(Said::by(project.command("bash").arg("complete.sh")).exits(0).stdout, "--xtask-crate\n");
}
