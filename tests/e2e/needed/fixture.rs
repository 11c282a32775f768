//! A repository, its fresh clones at new paths, and what a run in one has built.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Project, Said, can_trace};

pub(super) const SEVEN: &str = include_str!("workspace.txt");
pub(super) const TEST: &str = "test --explain --message-format json";

/// All its clones share one cache.
pub(super) struct Origin {
    pub(super) project: Project,
    clones: Cell<usize>,
}

impl Origin {
    /// With one commit, which has passed once. `None` where builds cannot be observed.
    pub(super) fn passed(files: &str) -> Option<Self> {
        let origin = can_trace().then(|| Self::new(files))?;
        origin.clone_with("").tool(TEST).exits(0);
        Some(origin)
    }

    pub(super) fn new(files: &str) -> Self {
        let project = Project::new(files);
        project.cargo("generate-lockfile").exits(0);
        ["init", "add .", "commit -m first"].into_iter().for_each(|step| git(&project, step));
        Self { project, clones: Cell::new(0) }
    }

    /// A fresh clone, deeper than the one before, with these files written into it.
    pub(super) fn clone_with(&self, files: &str) -> Project {
        let number = self.clones.replace(self.clones.get() + 1);
        let path = format!("{}clone-{number}", "deep/".repeat(number % 3));
        git(&self.project, &format!("clone . ../{path}"));
        let clone = self.project.beside(&path);
        clone.add(files);
        clone
    }
}

pub(super) fn git(project: &Project, arguments: &str) {
    let mut git: Command = project.command("git");
    Said::by(git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]).args(arguments.split(' ')))
        .exits(0);
}

/// The sorted names of the crates that have been compiled in the build folder.
pub(super) fn compiled(project: &Project) -> Vec<String> {
    // Of a unit that is refused, Cargo leaves nothing here.
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let [deps, examples, build] =
        ["deps", "examples", "build"].map(|name| project.root.join("target/debug").join(name));
    let in_new_layout = inside(build).flat_map(inside).map(|unit| unit.join("out"));
    let files = [deps, examples].into_iter().chain(in_new_layout).flat_map(inside);
    let name = |file: PathBuf| Some(file.file_name()?.to_str()?.strip_suffix(".d")?.split('-').next()?.to_owned());
    BTreeSet::from_iter(files.filter_map(name).filter(|name| name != "build_script_build")).into_iter().collect()
}

/// The sorted ids of the targets whose `field` is `value`.
#[track_caller]
pub(super) fn targets(said: &Said, field: &str, value: bool) -> Vec<String> {
    let verdicts = said.events("test-finished");
    assert!(!verdicts.is_empty(), "no verdict in {said}");
    let chosen = verdicts.iter().filter(|verdict| verdict[field] == value);
    BTreeSet::from_iter(chosen.map(|verdict| verdict["id"].as_str().unwrap().to_owned())).into_iter().collect()
}

/// Checks that a run has passed, has compiled just these crates, and has built and run just these targets.
#[track_caller]
pub(super) fn expect_work(project: &Project, said: Said, crates: &[&str], ids: &[&str]) -> Said {
    let said = said.exits(0);
    assert_eq!(compiled(project), crates, "the crates that were compiled: {said}");
    assert_eq!(targets(&said, "cached", false), ids, "the targets that ran: {said}");
    assert_eq!(targets(&said, "built", true), ids, "the targets that were built: {said}");
    said
}
