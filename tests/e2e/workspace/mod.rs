//! The commands on whole workspaces: staging, Cargo's options, inheritance and questions.

mod build_info;
mod clients;
mod inheritance;
mod options;
mod orphans;
mod privacy;
mod questions;
mod selection;
mod staging;
mod surroundings;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Project, Said};

/// Like [`Project::new`], where a line `$PACKAGE NAME` stands for the head of a manifest.
fn project(files: &str) -> Project {
    let expand = |line: &str| match line.strip_prefix("$PACKAGE ") {
        Some(name) => format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n"),
        None => format!("{line}\n"),
    };
    Project::new(&files.lines().map(expand).collect::<String>())
}

fn host(project: &Project) -> String {
    let version = project.cargo("-vV").exits(0).stdout;
    version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap().to_owned()
}

/// The executable and the tree that a `staged` event names.
#[track_caller]
fn staged(said: &Said, id: &str, is_test: bool) -> (PathBuf, PathBuf) {
    let event = said.events("staged").into_iter().find(|event| event["id"] == id && event["test"] == is_test);
    let event = event.unwrap_or_else(|| panic!("{id} was not staged in {said}"));
    (event["executable"].as_str().unwrap().into(), event["runfiles"].as_str().unwrap().into())
}

fn manifest_of(tree: &Path) -> PathBuf {
    tree.with_extension("runfiles_manifest")
}

/// The bytes of each file below a folder, through links, by its path from there.
fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if path.is_dir() {
            found.extend(contents(&path).into_iter().map(|(rest, bytes)| (format!("{name}/{rest}"), bytes)));
        } else {
            found.insert(name.to_owned(), fs::read(&path).unwrap_or_default());
        }
    }
    found
}

/// The sorted paths of the files below a folder.
fn names(folder: &Path) -> Vec<String> {
    contents(folder).into_keys().collect()
}

/// The sorted ids of the targets that ran.
fn ids(said: &Said) -> Vec<String> {
    let events = said.events("test-finished");
    let mut ids: Vec<_> = events.iter().map(|event| event["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

/// How many tests passed, by the summary.
fn passed(said: &Said) -> u64 {
    said.events("run-finished")[0]["tests"]["passed"].as_u64().unwrap()
}
