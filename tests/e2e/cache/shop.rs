//! A workspace with one of each kind of input, and a test that writes down all that it sees.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::fixture::json;
use crate::support::{self, Project, Said, TOOL};

pub(super) const DOC: &str = "app::doc/app";
pub(super) const PROBE: &str = "app::probe";
pub(super) const OTHER: &str = "other::bin/other";

const FILES: &str = r#"-- Cargo.toml
[workspace]
members = ["app", "dep", "other", "worker"]
resolver = "3"
[profile.dev]
debug = false
-- .cargo/config.toml
alias.xtask = "run -q -p other --"
-- notes.txt
-- app/Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
test = false
[features]
extra = []
[dependencies]
dep.path = "../dep"
[[test]]
name = "probe"
harness = false
[package.metadata.runfiles.test.probe]
data = ["inputs/*.txt", "cases/*.txt", "links", "//worker"]
env.WORKER = "$(location //worker)"
env-inherit = ["MODE"]
host-paths = ["../../models"]
-- app/README.md
```
assert!(app::word().len() > 1);
```
-- app/src/lib.rs
#![doc = include_str!("../README.md")]
/// ```
/// assert_ne!(app::word(), "doc-one");
/// ```
pub fn word() -> String { format!("{} {}", dep::word(), cfg!(feature = "extra")) }
-- app/inputs/a.txt
one
-- app/inputs/b.txt
two
-- app/inputs/undeclared.md
one
-- app/cases/1.txt
-- app/cases/2.txt
-- app/links/.keep
-- app/tests/probe.rs
use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};
fn main() {
    let read = |path: &str| fs::read_to_string(path).ok();
    let run = |program: &str| Command::new(program).output().map(|output| String::from_utf8(output.stdout)).ok();
    let list = |folder| {
        let mut names: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    };
    let files = (read("inputs/a.txt"), read("links/link"), list("cases"), Path::new("inputs/local.toml").exists());
    let executable = fs::metadata("inputs/b.txt").unwrap().permissions().mode() & 0o100;
    let programs = (run(&env::var("WORKER").unwrap()), run("host-tool"), run("host-extra"));
    let host = (read("../../models/deep/model.txt"), list("../../models"));
    let given = (env::var("MODE").ok(), env::args().skip(1).collect::<Vec<_>>(), app::word());
    assert!(programs.0.is_some() && programs.1.is_some() && host.0.is_some());
    let seen = format!("{:?}", (files, executable, programs, host, given));
    fs::write(env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap() + "/seen", &seen).unwrap();
    assert!(!seen.contains("bad"), "{seen}");
}
-- dep/Cargo.toml
[package]
name = "dep"
edition = "2024"
[lib]
test = false
doctest = false
-- dep/src/lib.rs
pub fn word() -> &'static str { "one" }
-- worker/Cargo.toml
[package]
name = "worker"
edition = "2024"
[[bin]]
name = "worker"
test = false
-- worker/src/main.rs
fn main() { println!("one") }
-- other/Cargo.toml
[package]
name = "other"
edition = "2024"
-- other/src/main.rs
// Stands in for an xtask crate: Cargo starts it, and the tool runs from Cargo's build folder.
use std::{env, fs, os::unix::process::CommandExt, process::Command};
fn main() {
    let tool = env::current_exe().unwrap().with_file_name("tool");
    fs::copy(env::var("TOOL").unwrap(), &tool).unwrap();
    panic!("{}", Command::new(tool).args(env::args().skip(1)).exec());
}
#[test]
fn unit() { println!("one") }
-- ../models/deep/model.txt
one
-- ../host/bin/unused
one
-- ../host/tool.c
int puts(const char *);
const char *word(void);
int main(void) { puts("program-one"); puts(word()); return 0; }
-- ../host/word.c
const char *word(void) { return "library-one"; }
"#;

pub(super) struct Shop {
    pub(super) project: Project,
    /// What the next runs get besides the usual.
    pub(super) variables: Vec<(&'static str, &'static str)>,
    pub(super) arguments: Vec<&'static str>,
}

impl Shop {
    pub(super) fn new() -> Self {
        let project = Project::new(FILES);
        symlink("../inputs/a.txt", project.root.join("app/links/link")).unwrap();
        for line in
            ["-shared -fPIC word.c -o bin/libword.so", "tool.c -Lbin -lword -Wl,-rpath,$ORIGIN -o bin/host-tool"]
        {
            Said::by(project.command("cc").current_dir(project.outside.join("host")).args(line.split(' '))).exits(0);
        }
        symlink(TOOL, project.outside.join("host/bin/cargo-runfiles")).unwrap();
        Self { project, variables: Vec::new(), arguments: Vec::new() }
    }

    /// A command in the workspace, with the host's programs on its `PATH`.
    pub(super) fn command(&self, program: impl AsRef<std::path::Path>, arguments: &str) -> Command {
        let mut command = self.project.command(program);
        let path = format!("{}/host/bin:{}", self.project.outside.display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("TOOL", TOOL).env("MODE", "one").envs(self.variables.iter().copied());
        command.args(arguments.split_whitespace());
        command
    }

    pub(super) fn test(&self, more: &str) -> Said {
        Said::by(self.command(TOOL, &json(more)).args(&self.arguments))
    }

    pub(super) fn cargo(&self, arguments: &str) -> Said {
        Said::by(&mut self.command(support::cargo(), arguments)).exits(0)
    }

    /// Takes what the probe saw, as its last run or the cache saved it.
    pub(super) fn take_seen(&self) -> String {
        let path = self.project.root.join("target/runfiles/outputs/app.probe/seen");
        let seen = fs::read_to_string(&path).unwrap();
        fs::remove_file(path).unwrap();
        seen
    }

    /// Replaces the bytes `old` by `new` in place if `on`, and else the other way round.
    #[track_caller]
    pub(super) fn swap(&self, on: bool, path: &str, old: &str, new: &str) {
        let (from, to) = if on { (old, new) } else { (new, old) };
        let mut bytes = fs::read(self.project.root.join(path)).unwrap();
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).expect(path);
        bytes.splice(at..at + from.len(), to.bytes());
        if path.starts_with("../host/bin") {
            // Written by another process: a fork of this one could hold the program open for writing.
            self.project.write("../host/next", bytes);
            Said::by(self.project.command("cp").args(["../host/next", path])).exits(0);
        } else {
            self.project.write(path, bytes);
        }
    }

    /// The same, and the file keeps its size, inode and modification time.
    #[track_caller]
    pub(super) fn swap_quietly(&self, on: bool, path: &str, old: &str, new: &str) {
        assert_eq!(old.len(), new.len());
        let file = File::open(self.project.root.join(path)).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        self.swap(on, path, old, new);
        file.set_modified(modified).unwrap();
    }

    pub(super) fn exists(&self, on: bool, path: &str) {
        if on { self.project.write(path, "\n") } else { fs::remove_file(self.project.root.join(path)).unwrap() }
    }

    pub(super) fn executable(&self, on: bool, path: &str) {
        let mode = PermissionsExt::from_mode(if on { 0o755 } else { 0o644 });
        fs::set_permissions(self.project.root.join(path), mode).unwrap();
    }

    pub(super) fn link(&self, path: &str, to: Option<&str>) {
        let path = self.project.root.join(path);
        if path.is_symlink() {
            fs::remove_file(&path).unwrap();
        }
        to.into_iter().for_each(|to| symlink(to, &path).unwrap());
    }

    pub(super) fn variable(&mut self, on: bool, name: &'static str, value: &'static str) {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.extend(on.then_some((name, value)));
    }

    /// Words after `--` go last, and others first.
    pub(super) fn argument(&mut self, on: bool, words: &[&'static str]) {
        self.arguments.retain(|word| !words.contains(word));
        let at = if words[0] == "--" { self.arguments.len() } else { 0 };
        self.arguments.splice(at..at, words.iter().copied().filter(|_| on));
    }
}
