//! Genrules: what they make, when they rerun, and how they fail.
#![cfg(unix)]

mod failures;
mod outputs;
mod reruns;

use serde_json::Value;

use crate::support::{Project, Said};

const JSON: &str = "test --sandbox namespace --explain --message-format json";

/// A workspace with these files. Its test `app::reads` saves the text of the files that its variable `SHOW` names.
fn workspace(declared: &str, files: &str) -> Project {
    let project = Project::new(
        r#"-- Cargo.toml
[workspace]
members = ["app"]
resolver = "3"
[profile.dev]
debug = false
-- app/src/lib.rs
-- app/tests/reads.rs
use std::{env, fs};
fn main() {
    let mut seen = String::new();
    for name in env::var("SHOW").unwrap_or_default().split_terminator(',') {
        seen += &fs::read_to_string(format!("{}/_main/app/{name}", env::var("RUNFILES_DIR").unwrap())).expect(name);
    }
    fs::write(env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap() + "/seen", seen).unwrap();
}
"#,
    );
    declare(&project, declared);
    project.add(files);
    project
}

/// Replaces what stands under `app`'s `[package.metadata.runfiles]`.
fn declare(project: &Project, declared: &str) {
    let head = "[package]\nname = 'app'\nedition = '2024'\n[lib]\ntest = false\ndoctest = false\n";
    let test = "[[test]]\nname = 'reads'\nharness = false\n";
    project.write("app/Cargo.toml", format!("{head}{test}[package.metadata.runfiles]\n{declared}\n"));
}

/// What `app::reads` last read.
fn seen(project: &Project) -> String {
    project.read("target/runfiles/outputs/app.reads/seen")
}

#[track_caller]
fn finished(said: &Said, id: &str) -> Value {
    let found = said.events("genrule-finished").into_iter().find(|event| event["id"] == id);
    found.unwrap_or_else(|| panic!("{id} did not finish in {said}"))
}

/// Checks the sorted ids of the genrules and tests that were not answered from the cache.
#[track_caller]
fn expect_ran(said: &Said, ids: &[&str]) {
    let events = [said.events("genrule-finished"), said.events("test-finished")].concat();
    assert!(!events.is_empty(), "{said}");
    let fresh = events.iter().filter(|event| event["cached"] != true);
    let mut ran: Vec<_> = fresh.map(|event| event["id"].as_str().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, ids, "{said}");
}
