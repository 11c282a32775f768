//! One timed run of all the tests of a checkout, and what it found.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::measure;
use crate::shell::Shell;
use crate::work::events;

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) time: Duration,
    pub(super) is_green: bool,
    /// How many tests passed, and how many failed.
    pub(super) tests: [u64; 2],
    pub(super) targets: usize,
    pub(super) unbuilt: usize,
    /// How many units the tool compiled, and how many it restored.
    pub(super) units: [u64; 2],
    pub(super) lacks_declarations: bool,
}

impl Outcome {
    /// Times `command`. If it `prints_events`, they are read, and otherwise the summaries of libtest are.
    pub(super) fn of(command: &mut Command, prints_events: bool, shell: &Shell) -> Result<Self> {
        let (status, time, [stdout, _]) = measure::run_to_files(command, shell, measure::time)?;
        let outcome = Outcome { time, is_green: status.success(), ..Outcome::default() };
        if !prints_events {
            return Ok(Outcome { tests: counted_by_cargo(&stdout), ..outcome });
        }
        let builds = events(&stdout, "build-finished")?;
        let verdicts = events(&stdout, "test-finished")?;
        let count = |kind: &str| verdicts.iter().filter_map(|verdict| verdict["tests"][kind].as_u64()).sum();
        let has_touched = verdicts.iter().any(|verdict| verdict["undeclared"].get(0).is_some());
        Ok(Outcome {
            tests: ["passed", "failed"].map(count),
            targets: verdicts.len(),
            unbuilt: verdicts.iter().filter(|verdict| verdict["built"] == false).count(),
            units: ["compiled", "restored"].map(|kind| builds.iter().filter_map(|build| build[kind].as_u64()).sum()),
            lacks_declarations: has_touched,
            ..outcome
        })
    }
}

/// Adds up the lines such as `test result: ok. 3 passed; 0 failed; 1 ignored`.
fn counted_by_cargo(stdout: &str) -> [u64; 2] {
    let summaries = || stdout.lines().filter_map(|line| Some(line.strip_prefix("test result: ")?.split_once(". ")?.1));
    let counts = || summaries().flat_map(|summary| summary.split("; "));
    [" passed", " failed"].map(|kind| counts().filter_map(|count| count.strip_suffix(kind)?.parse::<u64>().ok()).sum())
}

impl Outcome {
    /// True if both runs had the same result. The counts may differ if the build failed, as Cargo then runs no test.
    pub(super) fn agrees_with(&self, cargos: &Self) -> bool {
        self.is_green == cargos.is_green && (self.tests == cargos.tests || (!cargos.is_green && cargos.tests == [0, 0]))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, tests: [passed, failed], targets, unbuilt, units: [compiled, restored], .. } = self;
        write!(out, "{:.1} s, {passed} passed, {failed} failed", time.as_secs_f64())?;
        if *targets > 0 {
            write!(out, ", {unbuilt} of {targets} targets not built, {compiled} units compiled, {restored} restored")
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_test_or_a_false_green_is_a_difference() {
        let stdout = "test a ... ok\ntest result: ok. 3 passed; 0 failed; 1 ignored\ntest result: FAILED. 2 passed; 1 failed; 0 ignored\n";
        let cargos = Outcome { tests: counted_by_cargo(stdout), ..Outcome::default() };
        let agrees = |is_green, tests| Outcome { is_green, tests, ..Outcome::default() }.agrees_with(&cargos);
        assert_eq!([agrees(false, [5, 1]), agrees(false, [4, 1]), agrees(true, [5, 1])], [true, false, false]);
    }
}
