//! A package with many small test targets, and ways to start the tool on it.

use std::process::Command;

use crate::support::{Project, Said, TOOL};

/// A workspace whose member `app` has no targets yet but an empty library.
pub(crate) fn workspace() -> Project {
    Project::new(
        r#"-- Cargo.toml
[workspace]
members = ["app"]
resolver = "3"
[profile.dev]
debug = false
-- app/Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
test = false
doctest = false
-- app/src/lib.rs
"#,
    )
}

/// Adds the target `app::NAME`, whose `main` is `body`, with these lines in its table of declarations.
pub(crate) fn target(project: &Project, name: &str, declared: &str, body: &str) {
    let prelude = "#![allow(unused)]\nuse std::{env, fs, path::Path, process::Command};";
    project.write(&format!("app/tests/{name}.rs"), format!("{prelude}\nfn main() {{ {body} }}\n"));
    project.append("app/Cargo.toml", &format!("[[test]]\nname = \"{name}\"\nharness = false"));
    if !declared.is_empty() {
        project.append("app/Cargo.toml", &format!("[package.metadata.runfiles.test.{name}]\n{declared}"));
    }
}

/// The tool as root of a new user and mount namespace, after the shell command `first` has run there.
pub(crate) fn in_own_namespace(project: &Project, first: &str, arguments: &str) -> Command {
    let mut command = project.command("unshare");
    command.args(["-rm", "sh", "-c", &format!("{first} && exec \"$@\""), "sh", TOOL]);
    command.args(arguments.split_whitespace());
    command
}

/// Checks the status of `id`, and all the paths that it is said to have touched.
#[track_caller]
pub(crate) fn expect(said: &Said, id: &str, status: &str, undeclared: &[&str]) {
    let verdict = said.verdict(id);
    let found = (&verdict["status"], &verdict["undeclared"]);
    assert_eq!(found, (&status.into(), &undeclared.into()), "{id} in {said}");
}

/// Appends to each manifest the lines that a report for people says to add to it.
pub(crate) fn follow_advice(project: &Project, report: &Said) {
    for help in report.stderr.split("help: add to ").skip(1) {
        let (manifest, rest) = help.split_once(":\n\n").unwrap();
        project.append(manifest.split(',').next().unwrap(), rest.split_once("\n\n").unwrap().0);
    }
}
