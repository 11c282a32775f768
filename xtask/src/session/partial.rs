//! Holding tests back while Cargo builds some of the units, and releasing each test as soon as it is linked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use data_rules::Tag;

use super::build_first::FullBuildNeeded;
use super::look_up::PATIENCE;
use super::request::TestRequest;
use super::run::Listener;
use crate::cache::UnitKeys;
use crate::cargo::script_output::reaches_tests;
use crate::cargo::{BuildOutputs, Cargo, Invocation, PartialBuild, PartialBuildStatus};
use crate::plan::{Task, Test, UnbuiltTask};
use crate::verdict::event::Event;

/// A test for which the cache had no pass before the build.
pub(super) struct UncachedTest<'s> {
    pub(super) test: Test<'s>,
    pub(super) unbuilt: UnbuiltTask,
    /// Why the test has to be built.
    pub(super) reasons: Vec<String>,
}

pub(super) struct WaitingTests<'s> {
    cargo: &'s Cargo,
    request: &'s TestRequest<'s>,
    keys: &'s UnitKeys,
    build: PartialBuild<'s>,
    tests: Vec<UncachedTest<'s>>,
    /// The command of each rehearsed test, including the effects of what the build scripts printed.
    invocations: Vec<Invocation>,
    /// True if the workspace has a procedural macro that is not known from an earlier build.
    has_new_macro: bool,
}

/// The tests that Cargo has linked since the last call of `advance`.
pub(super) struct LinkedTests<'s> {
    pub(super) tests: Vec<UncachedTest<'s>>,
    /// The command of each of the `tests`.
    pub(super) invocations: Vec<Invocation>,
    /// The artifacts and build script results that Cargo has made for the `tests`.
    pub(super) build: Arc<BuildOutputs>,
    /// True if Cargo has ended. `build` then holds the results of all the wanted units.
    pub(super) is_last: bool,
}

impl<'s> WaitingTests<'s> {
    pub(super) fn start(
        cargo: &'s Cargo,
        request: &'s TestRequest<'s>,
        keys: &'s UnitKeys,
        wanted: BTreeSet<usize>,
        tests: Vec<UncachedTest<'s>>,
    ) -> Result<Self> {
        let look_up = keys.look_up();
        let mut units = keys.rehearsal.units.iter().zip(look_up.iter());
        let has_new_macro =
            units.any(|(unit, known)| unit.is_macro() && !unit.is_downloaded && known.identity().is_none());
        let build = cargo.start_partial(&keys.rehearsal, &request.test_build(), wanted, true)?;
        Ok(Self { cargo, request, keys, build, tests, invocations: Vec::new(), has_new_macro })
    }

    pub(super) fn len(&self) -> usize {
        self.tests.len()
    }

    /// True if a new procedural macro is being built. It may write a cached test's data, so cached results must wait.
    pub(super) fn has_new_macro(&self) -> bool {
        self.has_new_macro
    }

    /// Waits for the wanted build scripts, before any test is reported. They decide tests' commands and may write data.
    pub(super) fn await_scripts(&mut self, report: Listener<'_>) -> Result<()> {
        let tell = &mut |line| report(Event::Building(line));
        while !(self.build.is_intercepted() && self.build.have_scripts_run()) {
            let has_ended = self.build.advance(PATIENCE, tell)? != PartialBuildStatus::Running;
            if has_ended && !self.build.is_intercepted() {
                return Err(FullBuildNeeded("the build cannot be observed".to_owned()).into());
            } else if has_ended && !self.build.have_scripts_run() {
                return Err(FullBuildNeeded("Cargo left a needed build script out".to_owned()).into());
            }
        }
        let rehearsal = &self.keys.rehearsal;
        let scripts = self.build.wanted.iter().filter(|unit| rehearsal.units[**unit].id.is_script());
        FullBuildNeeded::if_written(scripts.clone().find_map(|unit| self.keys.wrote(*unit)))?;
        let scripts: Vec<_> = scripts.map(|unit| &rehearsal.units[*unit]).collect();
        let tested: BTreeSet<_> = self.tests.iter().map(|waiting| &waiting.test.id.package).collect();
        self.invocations = if scripts.iter().any(|script| reaches_tests(&script.id, tested.contains(&script.package))) {
            let played: Vec<_> = scripts.iter().map(|script| &script.id).collect();
            let again = self.cargo.rehearse(&self.request.line(self.cargo), &played, tell);
            again
                .map_err(|error| FullBuildNeeded(format!("what its scripts printed cannot be rehearsed: {error:#}")))?
                .invocations
        } else {
            rehearsal.invocations.clone()
        };
        Ok(())
    }

    /// Returns the newly linked tests. `None` if Cargo ended with a wanted unit unbuilt, so a plain build is needed.
    pub(super) fn advance(&mut self, report: Listener<'_>) -> Result<Option<LinkedTests<'s>>> {
        let state = self.build.advance(Duration::ZERO, &mut |line| report(Event::Building(line)))?;
        let is_last = state != PartialBuildStatus::Running;
        if is_last {
            self.mark_built();
            // A procedural macro can write in the workspace too. A first run learns that here; later runs know it.
            FullBuildNeeded::if_written(self.build.wanted.iter().find_map(|unit| self.keys.wrote(*unit)))?;
        }
        if state == PartialBuildStatus::Incomplete {
            return Ok(None);
        }
        let rehearsal = &self.keys.rehearsal;
        let made = |artifact: &usize| self.build.made(rehearsal.makers[*artifact]);
        let is_linked = |UncachedTest { unbuilt, .. }: &mut UncachedTest<'_>| {
            let waits_for_all = unbuilt.sees_whole_build() || unbuilt.task.action.has(Tag::Exclusive);
            is_last || (!waits_for_all && unbuilt.artifacts.iter().rev().all(|artifact| made(artifact).is_some()))
        };
        let mut tests: Vec<_> = self.tests.extract_if(.., is_linked).collect();
        for test in &mut tests {
            if test.unbuilt.artifacts.iter().all(|artifact| made(artifact).is_some_and(|made| made.is_fresh)) {
                test.reasons.clear();
            }
        }
        let roots = tests.iter().flat_map(|test| &test.unbuilt.artifacts).map(|artifact| rehearsal.makers[*artifact]);
        let units = if is_last { self.build.wanted.clone() } else { rehearsal.closure(roots) };
        let build = Arc::new(self.build.made_by(&units));
        self.keys.mark_built(units);
        let invocations = tests.iter().map(|test| self.invocations[test.test.position].clone()).collect();
        Ok(Some(LinkedTests { tests, invocations, build, is_last }))
    }

    /// Records in the unit keys which units Cargo has built so far.
    pub(super) fn mark_built(&self) {
        self.keys.mark_built(self.build.ended());
    }

    /// Ends the build, and returns the tasks of the tests that were still waiting.
    pub(super) fn give_up(self) -> impl Iterator<Item = Task> {
        self.tests.into_iter().map(|waiting| waiting.unbuilt.task)
    }
}
