//! A program whose output shows all that its macro, its build script, a native library and a download have read.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Project, Said, can_trace};

/// What the program prints before any edit.
pub(crate) const AT_FIRST: &str = "m0 1 |s0 1 |0|false||none|e0";
/// How many units `cargo build` has: a macro, two build scripts with their runs, two libraries and the program.
pub(crate) const UNITS: u64 = 8;

/// The vendored package `words`, whose build script generates its source.
const WORDS: &str = r#"-- Cargo.toml
[package]
name = "words"
version = "1.0.0"
edition = "2021"
-- .cargo-checksum.json
{"files":{}}
-- build.rs
fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let word = std::env::var("FOR_DOWNLOAD").unwrap_or("none".into());
    let text = format!("pub const WORD: &str = {word:?}; pub fn place() -> &'static str {{ file!() }}");
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/word.rs", text).unwrap();
}
-- src/lib.rs
include!(concat!(env!("OUT_DIR"), "/word.rs"));"#;

/// The workspace, with what it needs beside it. `None` where builds cannot be observed.
pub(crate) fn program() -> Option<Project> {
    let project = can_trace().then(|| Project::new(""))?;
    project.beside("vendor/words").add(WORDS);
    for number in 0..2 {
        let native = project.beside(&format!("native-{number}"));
        native.write("number.c", format!("int number(void) {{ return {number}; }}"));
        Said::by(native.command("sh").args(["-c", "cc -fPIC -c number.c && ar crs libnumber.a number.o"])).exits(0);
    }
    choose_native_library(&project, 0);
    Some(clone_at(&project, "w"))
}

pub(super) fn choose_native_library(project: &Project, number: usize) {
    let library = fs::read(project.outside.join(format!("native-{number}/libnumber.a"))).unwrap();
    project.beside("native").write("libnumber.a", library);
}

/// The workspace as it was at first, with no build folder, in the folder with this `name`.
pub(crate) fn clone_at(project: &Project, name: &str) -> Project {
    let clone = project.beside(name);
    let _ = fs::remove_dir_all(&clone.root);
    clone.add(&include_str!("workspace.txt").replace("$OUTSIDE", project.outside.to_str().unwrap()));
    clone
}

pub(crate) fn remove_build_folder(project: &Project) {
    fs::remove_dir_all(project.root.join("target")).unwrap();
}

/// Runs `cached ARGUMENTS` with these variables, which has to succeed.
pub(crate) fn cached(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Said {
    Said::by(project.tool_command(&format!("cached {arguments}")).envs(variables.iter().copied())).exits(0)
}

/// How many units a run has compiled, and how many it has restored.
#[track_caller]
pub(crate) fn work(said: &Said) -> [u64; 2] {
    let line = said.stderr.lines().find_map(|line| line.trim().strip_prefix("Built "));
    let mut numbers = line.unwrap_or("0 0").split(' ').filter_map(|word| word.parse().ok());
    [numbers.next().unwrap(), numbers.next().unwrap()]
}

/// What the program in the build folder prints.
pub(crate) fn printed(project: &Project) -> String {
    output_of(&project.root.join("target/debug/app"))
}

pub(super) fn output_of(program: &Path) -> String {
    Said::by(&mut Command::new(program)).exits(0).stdout.trim_end().to_owned()
}
