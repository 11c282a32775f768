//! The data of dependencies that are no members.

use super::fixture::package;
use crate::support::{self, Project, Said, backends};

/// A library that finds its own data, with declarations that only its own workspace could read.
fn library(folder: &str, name: &str, version: &str) -> String {
    format!(
        r#"-- {folder}/Cargo.toml
[package]
name = "{name}"
version = "{version}"
edition = "2024"
[dependencies]
data-path = {{ path = "$REPOSITORY/data-path" }}
[package.metadata.runfiles]
data = [":lists"]
filegroup.lists.srcs = ["list.txt", "more/*.txt"]
test.unpublished.data = ["tests/gone"]
a-later-key = true
-- {folder}/src/lib.rs
pub fn list() -> String {{ std::fs::read_to_string(data_path::here!("list.txt").unwrap()).unwrap() }}
pub fn has_private() -> bool {{ data_path::here!("private.txt").is_ok() }}
-- {folder}/list.txt
{name} {version}
-- {folder}/more/a.txt
-- {folder}/private.txt
"#
    )
}

fn project() -> Project {
    let files = r#"-- src/main.rs
fn main() { print!("{}{}{}{}", words::list(), names::list(), old::list(), new::list()) }
-- tests/finds.rs
#[test] fn finds() {
    assert_eq!([words::list(), names::list(), old::list(), new::list()].concat(), "words 0.1.0\nnames 0.1.0\nverbs 1.0.0\nverbs 2.0.0\n");
    if let Ok(tree) = std::env::var("RUNFILES_DIR") {
        assert!(["words/list.txt", "names/more/a.txt", "verbs+1.0.0/list.txt"].iter().all(|path| std::path::Path::new(&tree).join(path).exists()));
        assert!(!words::has_private());
    }
}
-- .cargo/config.toml
[source.crates-io]
replace-with = "vendored"
[source.vendored]
directory = "../vendor"
"#;
    let project = package("", files);
    let git = format!("file://{}/names", project.outside.display());
    let versions = "old = { package = 'verbs', version = '1' }\nnew = { package = 'verbs', version = '2' }";
    project.append("Cargo.toml", &format!("[dependencies]\nwords.path = '../words'\nnames.git = '{git}'\n{versions}"));
    let data_path = crate::support::repository("data-path");
    project.append("Cargo.toml", &format!("[patch.crates-io]\ndata-path.path = '{}'", data_path.display()));
    let published = |text: String| text.replace(r#"{ path = "$REPOSITORY/data-path" }"#, "'0'");
    project.add(&(library("../words", "words", "0.1.0") + &published(library("../names", "names", "0.1.0"))));
    for version in ["1.0.0", "2.0.0"] {
        let folder = format!("../vendor/verbs-{version}");
        project.add(&format!(
            "{}-- {folder}/.cargo-checksum.json\n{{\"files\": {{}}}}",
            published(library(&folder, "verbs", version))
        ));
    }
    for step in ["init", "add .", "commit -m first"] {
        let mut git = project.command("git");
        Said::by(
            git.args("-C ../names -c user.name=test -c user.email=test@example.org".split(' ')).args(step.split(' ')),
        )
        .exits(0);
    }
    project
}

#[test]
fn a_path_git_or_registry_dependency_finds_its_data_under_its_name() {
    let project = project();
    // The clone of the git dependency goes with the project.
    let at_home =
        |mut command: std::process::Command| Said::by(command.env("CARGO_HOME", project.outside.join("cargo")));
    let tool = |arguments: &str| at_home(project.tool_command(arguments));
    let mut cargo = project.command(support::cargo());
    cargo.arg("test");
    at_home(cargo).exits(0);
    for backend in backends() {
        let test = format!("test app::finds --build needed --sandbox {backend} --explain");
        tool(&test).exits(0).never_says("warning");
        tool(&test).exits(0).says("1 cached");
        project.write("../words/list.txt", "other");
        tool(&test).exits(3).says("words/list.txt changed");
        project.write("../words/list.txt", "words 0.1.0\n");
    }
    tool("query data app::finds").exits(0).says("the `data` of the dependency words\n    words/list.txt\n");

    tool("stage-runfiles --out ../out").exits(0);
    project.append("../words/Cargo.toml", "[package.metadata.runfiles.target.'cfg(unix)']\ndata = ['gone.txt']");
    tool("test app::finds")
        .exits(0)
        .says("a part of the data of the dependency `words` is left out: `gone.txt` matches nothing");
    ["words", "cargo", "vendor"].iter().for_each(|name| std::fs::remove_dir_all(project.outside.join(name)).unwrap());
    Said::by(&mut project.command(project.outside.join("out/app")))
        .exits(0)
        .says("words 0.1.0\nnames 0.1.0\nverbs 1.0.0\nverbs 2.0.0");
}
