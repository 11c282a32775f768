//! Which tests a command asks for.

use anyhow::Result;

use crate::cargo::options::{BuildSelection, CargoArgs};
use crate::cargo::{BuildCommandLine, BuildOutputs, Cargo, CargoTestArgs, Invocation};
use crate::plan::{self, Overrides, Partition, TargetFilter, Test};
use crate::verdict::event::Event;

pub(crate) struct TestRequest<'a> {
    pub(crate) selection: BuildSelection,
    pub(crate) doc_only: bool,
    /// The test name filter and `-- ARGS`.
    pub(crate) rest: CargoArgs,
    pub(crate) wanted: &'a TargetFilter,
    pub(crate) partition: Option<Partition>,
    pub(crate) overrides: Overrides,
    /// Whether the harness has to name each test, though Cargo was told to be quiet.
    pub(crate) names_tests: bool,
}

impl TestRequest<'_> {
    pub(crate) fn line(&self, cargo: &Cargo) -> BuildCommandLine {
        cargo.test_line(self.selection.line(), self.doc_only, self.rest.clone())
    }

    pub(super) fn test_build(&self) -> CargoTestArgs {
        CargoTestArgs { selection: self.selection.clone(), doc_only: self.doc_only, rest: self.rest.clone() }
    }

    /// Builds everything that `cargo test` builds, and returns the build and the commands of its tests.
    pub(crate) fn build(&self, cargo: &Cargo) -> Result<(BuildOutputs, Vec<Invocation>)> {
        cargo.tests(self.selection.line(), self.doc_only, self.rest.clone())
    }

    /// Finds out which test each of the `invocations` runs.
    pub(super) fn identify<'b>(
        &self,
        build: &'b BuildOutputs,
        mut invocations: Vec<Invocation>,
    ) -> Result<Vec<Test<'b>>> {
        invocations.iter_mut().filter(|_| self.names_tests).for_each(have_tests_named);
        plan::identify(build, invocations)
    }

    /// Returns the tests that the request selects. With a partition, also returns an event that describes the share.
    pub(crate) fn choose<'b>(
        &self,
        build: &'b BuildOutputs,
        invocations: Vec<Invocation>,
    ) -> Result<(Vec<Test<'b>>, Option<Event>)> {
        let mut tests = self.identify(build, invocations)?;
        self.wanted.narrow(&mut tests)?;
        let event = self.partition.map(|partition| {
            let left = tests.extract_if(.., |test| !partition.holds(&test.id)).count();
            Event::Partitioned { partition, targets: tests.len(), left }
        });
        Ok((tests, event))
    }
}

/// Removes the `--quiet` that Cargo passes on to the harness. With it, the harness prints dots in place of test names.
fn have_tests_named(invocation: &mut Invocation) {
    if let Some(at) = invocation.command.iter().rposition(|word| word == "--quiet") {
        let is_for_rustdoc = invocation.command[..at].last().is_some_and(|word| word == "--test-args");
        invocation.command.drain(at - usize::from(is_for_rustdoc)..=at);
    }
}
