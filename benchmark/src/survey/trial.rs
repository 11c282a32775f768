//! Adopting the tool in a copy of one project.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::names::Passed;
use super::snapshot::Snapshots;
use crate::shell::{self, Shell};
use crate::work::events;
use crate::{disk, measure};

/// The flags of every test run. `rust-version` is ignored, as a project may ask for a newer Rust than it needs.
const SELECTION: &str = "--workspace --ignore-rust-version";

pub(crate) enum Trial {
    LeftOut(&'static str),
    Adopted(Adoption),
}

#[derive(Default)]
pub(crate) struct Adoption {
    pub(super) targets: usize,
    /// How many of the targets were cached on the second run.
    pub(super) cached: usize,
    pub(super) tests: usize,
    pub(super) lines_added: usize,
    pub(crate) notes: BTreeSet<String>,
    /// The reasons why the adoption does not count as green.
    pub(super) faults: Vec<String>,
    cargo_time: Duration,
    /// The times of the tool's first and second test run.
    times: [Duration; 2],
    /// The folder with the project's copy and the logs. It is kept only after a fault, or if a target was not cached.
    pub(crate) kept: Option<PathBuf>,
}

/// The folder of one trial. It holds the project's copy, its cache, and a log of what each step printed.
struct Bench<'a> {
    shell: &'a Shell,
    folder: &'a Path,
    root: PathBuf,
}

struct Step {
    is_green: bool,
    time: Duration,
    stdout: String,
}

impl Trial {
    pub(crate) fn run(shell: &Shell, project: &Path) -> Result<Self> {
        // The copy goes outside our workspace, which Cargo would otherwise take for the copy's workspace.
        let folder = tempfile::tempdir()?;
        let root = folder.path().join("copy").join(project.file_name().unwrap_or_default());
        fs::create_dir(folder.path().join("copy"))?;
        shell::stdout(shell.command("cp").arg("-a").arg(project).arg(&root))?;
        let bench = Bench { shell, folder: folder.path(), root };
        if !bench.step("build", &format!("test --no-run {SELECTION}"))?.is_green {
            return Ok(Self::LeftOut("its tests do not build"));
        }
        let plain = bench.step("cargo-test", &format!("test {SELECTION}"))?;
        let passed = Passed::under_cargo(&plain.stdout);
        if !plain.is_green || passed.count() == 0 {
            return Ok(Self::LeftOut(if plain.is_green {
                "no test is reported as passed"
            } else {
                "`cargo test` fails"
            }));
        }
        let mut adoption = Adoption { cargo_time: plain.time, tests: passed.count(), ..Adoption::default() };
        bench.adopt(&passed, &mut adoption)?;
        if !adoption.faults.is_empty() || adoption.cached < adoption.targets {
            adoption.kept = Some(folder.keep());
        }
        Ok(Self::Adopted(adoption))
    }

    pub(crate) fn adoption(&self) -> Option<&Adoption> {
        if let Self::Adopted(adoption) = self { Some(adoption) } else { None }
    }
}

impl Adoption {
    pub(crate) fn is_green(&self) -> bool {
        self.faults.is_empty()
    }

    /// The times of the tool's first and second run, each divided by the time of `cargo test`.
    pub(super) fn ratios(&self) -> [f64; 2] {
        self.times.map(|time| time.div_duration_f64(self.cargo_time))
    }

    fn expect(&mut self, holds: bool, fault: impl Into<String>) {
        self.faults.extend((!holds).then(|| fault.into()));
    }
}

impl Bench<'_> {
    fn adopt(&self, under_cargo: &Passed, found: &mut Adoption) -> Result<()> {
        let snapshots = Snapshots::of(self.shell, &self.root, &self.folder.join("snapshots"))?;
        let before = snapshots.take()?;
        let fix = format!("runfiles fix {SELECTION}");
        found.expect(self.step("init", "runfiles init")?.is_green, "`init` fails");
        found.expect(self.step("fix", &fix)?.is_green, "`fix` fails");
        let declared = snapshots.take()?;
        for change in snapshots.changes(&before, &declared)? {
            let is_ours = change.path.ends_with("Cargo.toml") || change.path.starts_with(".cargo");
            found.expect(is_ours, format!("{} was changed", change.path.display()));
            found.lines_added += change.lines_added;
        }

        let test = format!("runfiles test {SELECTION} --message-format=json --explain");
        let first = self.step("first", &format!("{test} --junit ../../junit.xml"))?;
        found.expect(first.is_green, "`test` fails");
        let verdicts = events(&first.stdout, "test-finished")?;
        found.expect(verdicts.iter().all(|verdict| verdict["sandbox"] != "none"), "a target has no sandbox");
        let notes = verdicts.iter().filter_map(|verdict| verdict["notes"].as_array()).flatten();
        found.notes = notes.filter_map(Value::as_str).map(str::to_owned).collect();
        if first.is_green {
            let ours = Passed::in_junit(&fs::read_to_string(self.folder.join("junit.xml"))?)?;
            for (names, side) in [(under_cargo.beyond(&ours), "under Cargo"), (ours.beyond(under_cargo), "here")] {
                found
                    .faults
                    .extend(names.first().map(|name| format!("{} passed only {side}, as `{name}`", names.len())));
            }
        }

        let second = self.step("second", &test)?;
        found.expect(second.is_green || !first.is_green, "the second run fails");
        found.cached = events(&second.stdout, "test-finished")?.iter().filter(|it| it["cached"] == true).count();
        (found.targets, found.times) = (verdicts.len(), [first.time, second.time]);

        found.expect(self.step("second-fix", &fix)?.is_green, "the second `fix` fails");
        found.expect(snapshots.take()? == declared, "a run or a second `fix` changes a file");
        Ok(())
    }

    fn step(&self, name: &str, arguments: &str) -> Result<Step> {
        let mut cargo = self.shell.command("cargo");
        cargo.args(arguments.split(' ')).current_dir(&self.root);
        cargo.env("CARGO_RUNFILES_CACHE_DIR", self.folder.join("cache"));
        let (status, time, [stdout, stderr]) = measure::run_to_files(&mut cargo, self.shell, measure::time)?;
        disk::write(&self.folder.join(name).with_extension("log"), &format!("{stdout}{stderr}"))?;
        Ok(Step { is_green: status.success(), time, stdout })
    }
}
