//! The backend under test, small workspaces, and checks on what was cached.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Project, Said, TOOL, can_trace, namespaces_work};

thread_local! {
/// The backend of the running test: the best that works here, unless it asks for another.
pub(super) static BACKEND: Cell<&'static str> = Cell::new(if namespaces_work() { "namespace" } else { "trace" });
}

/// Asks the machine and not the tool, so that a fault in the tool cannot turn its tests off.
pub(super) fn backend_works() -> bool {
    BACKEND.get() == "namespace" || can_trace()
}

/// The tool's arguments for a report for people.
pub(super) fn human(more: &str) -> String {
    format!("test --sandbox {} {more}", BACKEND.get())
}

/// The tool's arguments for explained JSON events.
pub(super) fn json(more: &str) -> String {
    human(&format!("--explain --message-format json {more}"))
}

/// A package `app` with an empty library, and a test target for each `(name, declarations, body of main)`.
pub(super) fn package(targets: &[(&str, &str, &str)]) -> Project {
    let project = Project::new(
        r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
test = false
doctest = false
[workspace]
[profile.dev]
debug = false
-- src/lib.rs
-- data.txt
first
"#,
    );
    for (name, declared, body) in targets {
        let prelude = "#![allow(unused)]\nuse std::{env, fs, path::Path, process::Command};";
        project.write(&format!("tests/{name}.rs"), format!("{prelude}\nfn main() {{ {body} }}\n"));
        project.append("Cargo.toml", &format!("[[test]]\nname = \"{name}\"\nharness = false"));
        project.append("Cargo.toml", &format!("[package.metadata.runfiles.test.{name}]\n{declared}"));
    }
    project
}

/// The tool as root of a new user and mount namespace, after the shell command `first` has run there.
pub(super) fn in_own_namespace(project: &Project, first: &str, arguments: &str) -> Said {
    let mut command = project.command("unshare");
    command.args(["-rm", "sh", "-c", &format!("{first} && exec \"$@\""), "sh", TOOL]);
    Said::by(command.args(arguments.split_whitespace()))
}

/// The sorted ids of the targets that were not answered from the cache.
#[track_caller]
pub(super) fn ran(said: &Said) -> Vec<String> {
    let verdicts = said.events("test-finished");
    assert!(!verdicts.is_empty(), "no verdict in {said}");
    let fresh = verdicts.iter().filter(|verdict| verdict["cached"] != true);
    let mut ids: Vec<_> = fresh.map(|verdict| verdict["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

#[track_caller]
pub(super) fn expect_ran(said: &Said, ids: &[&str], after: &str) {
    assert_eq!(ran(said), ids, "the targets that ran after {after}: {said}");
}

/// Checks that one line of the explanation of `id` is `pattern`, in which `*` stands for any text.
#[track_caller]
pub(super) fn expect_explained(said: &Said, id: &str, pattern: &str) {
    let fits = |line: &str| {
        let mut parts = pattern.split('*');
        let rest = line.strip_prefix(parts.next().unwrap());
        let rest = parts.fold(rest, |rest, part| Some(rest?.rsplit_once(part)?.1));
        rest == Some("")
    };
    let verdict = said.verdict(id);
    let mut lines = verdict["explain"].as_array().into_iter().flatten();
    assert!(lines.any(|line| fits(line.as_str().unwrap())), "expected {pattern:?} for {id} in {said}");
}

pub(crate) fn cache(project: &Project) -> PathBuf {
    project.outside.join("cache")
}

/// Every file below `folder`, sorted.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// Makes a test wait until [`Held::release`] ends its child. A file as a gate would be an input that changes.
pub(super) const HOLD: &str = r#"Command::new("sleep").arg("300").status().unwrap();"#;

/// A run of the tool whose one test waits in [`HOLD`].
pub(super) struct Held {
    pub(super) tool: Child,
    sleeper: String,
}

impl Held {
    pub(super) fn start(project: &Project, arguments: &str) -> Self {
        let earlier = sleepers(project);
        let mut command = project.tool_command(arguments);
        let mut tool = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let start = Instant::now();
        loop {
            if let Some(sleeper) = sleepers(project).into_iter().find(|id| !earlier.contains(id)) {
                return Self { tool, sleeper };
            }
            assert!(tool.try_wait().unwrap().is_none(), "the test did not run: {}", finish(tool));
            // Only a fault takes this long.
            assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for the test to start");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(super) fn release(&self) {
        Said::by(Command::new("sh").args(["-c", &format!("kill {}", self.sleeper)])).exits(0);
    }

    pub(super) fn finish(self) -> Said {
        finish(self.tool)
    }

    pub(super) fn pass(self) -> Said {
        self.release();
        self.finish().exits(0)
    }
}

fn finish(tool: Child) -> Said {
    let output = tool.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Said { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// The ids of the `sleep` processes of this project's tests: each has the project's path in a variable.
fn sleepers(project: &Project) -> Vec<String> {
    let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let is_ours = |process: &Path| {
        text(process.join("cmdline")).starts_with("sleep\0")
            && text(process.join("environ")).contains(project.root.to_str().unwrap())
    };
    let ours = fs::read_dir("/proc").unwrap().flatten().filter(|entry| is_ours(&entry.path()));
    ours.map(|entry| entry.file_name().into_string().unwrap()).collect()
}
