//! The four ways to run the tests, and what it means that they agree.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::state::State;
use crate::support::{self, Project, Said, TOOL};

/// Each target's id, and how Cargo names it when it has failed.
const TARGETS: [(&str, &str); 6] = [
    ("app::files", "`-p app --test files`"),
    ("host::asks", "`-p host --test asks`"),
    ("host::looks", "`-p host --test looks`"),
    ("words", "`-p words --lib`"),
    (NEW_TEST, "`-p words --test new`"),
    (DOCTEST, "`-p linked --doc`"),
];
/// It exists only after an edit.
pub(super) const NEW_TEST: &str = "words::new";
pub(super) const DOCTEST: &str = "linked::doc/linked";

#[derive(PartialEq)]
pub(super) struct Verdict {
    pub(super) passed: bool,
    pub(super) touched: Vec<Value>,
    /// What the target wrote down. A stale pass shows here even if a fresh run passes too.
    seen: String,
}

pub(super) struct Run {
    /// Empty if the build failed.
    pub(super) verdicts: BTreeMap<&'static str, Verdict>,
    /// How many of them came from the cache.
    pub(super) hits: usize,
    /// And how many of those before they were built.
    pub(super) unbuilt: usize,
    name: &'static str,
    said: Said,
}

pub(super) struct Runner<'a> {
    pub(super) project: &'a Project,
    pub(super) state: &'a State,
    pub(super) backend: &'a str,
    pub(super) with_doctest: bool,
    /// What `--build` gets in the first checkout.
    pub(super) build: &'a str,
    /// A folder for a fresh checkout, if one is to be tried.
    pub(super) fresh: Option<Project>,
}

impl Runner<'_> {
    /// The run with the cache and that in a fresh checkout, if all agree.
    pub(super) fn compare(&self) -> Result<(Run, Option<Run>), String> {
        // First, so that it finds only what earlier states have left in the cache.
        let in_fresh = self.fresh.as_ref().map(|project| {
            self.state.check_out(project);
            let run = self.tool(project, "the run in a fresh checkout", "--build=needed");
            // Where the path matters, only another run at the same path can tell what is right.
            let truth =
                self.state.fixed_checkout.map(|_| self.tool(project, "--no-cache in that checkout", "--no-cache"));
            fs::remove_dir_all(&project.root).unwrap();
            Ok::<_, String>((run?, truth.transpose()?))
        });
        // In this order, as a failure under `--no-cache` evicts a stale pass, and only the tool sees what Cargo would miss.
        let cached = self.tool(self.project, "the run with the cache", &format!("--build={}", self.build))?;
        let uncached = self.tool(self.project, "--no-cache", "--no-cache")?;
        let plain = self.cargo()?;
        let in_fresh = in_fresh.transpose()?;
        for (id, _) in TARGETS {
            cached.agrees(&uncached, id)?;
            in_fresh.iter().try_for_each(|(run, truth)| run.agrees(truth.as_ref().unwrap_or(&uncached), id))?;
            if uncached.verdicts.get(id).is_none_or(|verdict| verdict.touched.is_empty()) {
                uncached.agrees(&plain, id)?;
            }
        }
        Ok((cached, in_fresh.map(|(run, _)| run)))
    }

    fn tool(&self, project: &Project, name: &'static str, flag: &str) -> Result<Run, String> {
        let outputs = project.root.join("target/runfiles/outputs");
        let mut command = self.state.command(project, TOOL);
        command
            .args(["test", "--message-format=json", "--sandbox", self.backend])
            .arg(flag)
            .args(self.last_arguments());
        let said = Said::by(&mut command);
        let events = said.events("test-finished");
        let hits = events.iter().filter(|event| event["cached"] == true).count();
        let unbuilt = events.iter().filter(|event| event["built"] == false).count();
        let run = self.read(name, said, 3, |id, _| {
            let event = events.iter().find(|event| event["id"] == id)?;
            let seen = take_seen(&outputs.join(id.replace("::", ".").replace('/', ".")), id)?;
            Some(Verdict {
                passed: event["status"] == "passed",
                touched: event["undeclared"].as_array()?.clone(),
                seen,
            })
        })?;
        Ok(if run.verdicts.is_empty() { run } else { Run { hits, unbuilt, ..run } })
    }

    fn cargo(&self) -> Result<Run, String> {
        let outputs = self.project.root.join("target/seen");
        fs::create_dir_all(&outputs).unwrap();
        let mut command = self.state.command(self.project, support::cargo());
        command
            .args(["test", "--no-fail-fast"])
            .args(self.last_arguments())
            .env("TEST_UNDECLARED_OUTPUTS_DIR", &outputs);
        let said = Said::by(&mut command);
        let errors = said.stderr.clone();
        self.read("cargo test", said, 101, |id, failure| {
            Some(Verdict { passed: !errors.contains(failure), touched: Vec::new(), seen: take_seen(&outputs, id)? })
        })
    }

    fn last_arguments(&self) -> impl Iterator<Item = &str> {
        let targets = (!self.with_doctest).then_some("--tests");
        targets.into_iter().chain(["--"]).chain(self.state.arguments.split_whitespace())
    }

    /// Unless the build failed, every target must have a verdict, and the exit status must follow from them.
    fn read(
        &self,
        name: &'static str,
        said: Said,
        failure_status: i32,
        verdict: impl Fn(&str, &str) -> Option<Verdict>,
    ) -> Result<Run, String> {
        let mut verdicts = BTreeMap::new();
        if said.code == Some(0) || !said.stderr.contains("could not compile `") {
            let runs =
                |id: &str| (self.with_doctest || id != DOCTEST) && (self.state.has("words/tests") || id != NEW_TEST);
            for (id, failure) in TARGETS.into_iter().filter(|(id, _)| runs(id)) {
                verdicts.insert(id, verdict(id, failure).ok_or_else(|| format!("{name} did not run {id}: {said}"))?);
            }
            if said.code != Some(if verdicts.values().all(|verdict| verdict.passed) { 0 } else { failure_status }) {
                return Err(format!("the exit status of {name} does not follow from its verdicts: {said}"));
            }
        }
        Ok(Run { verdicts, hits: 0, unbuilt: 0, name, said })
    }
}

impl Run {
    fn agrees(&self, other: &Self, id: &str) -> Result<(), String> {
        if self.verdicts.get(id) == other.verdicts.get(id) {
            return Ok(());
        }
        Err(format!("they disagree on {id}:\n{}\n{}", self.against(other, id), other.against(self, id)))
    }

    fn against(&self, other: &Self, id: &str) -> String {
        let Some(Verdict { passed, touched, seen }) = self.verdicts.get(id) else {
            return format!("  under {} the build failed: {}", self.name, self.said);
        };
        let is_shared = |line| other.verdicts.get(id).is_some_and(|theirs| theirs.seen.lines().any(|its| its == line));
        let own: Vec<_> = seen.lines().filter(|line| !is_shared(*line)).collect();
        let status = if *passed { "passed" } else { "failed" };
        format!("  under {} it {status}, touched {touched:?} and saw: {}", self.name, own.join("; "))
    }
}

/// Removes it, so that each run has to write or replay it.
fn take_seen(folder: &Path, id: &str) -> Option<String> {
    let path = folder.join(id.replace('/', "."));
    let seen = fs::read_to_string(&path).ok()?;
    fs::remove_file(path).unwrap();
    Some(seen)
}
