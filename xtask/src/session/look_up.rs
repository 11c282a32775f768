//! Finding out which units are fresh or unchanged, before the tool decides which units to build.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::Session;
use super::build_first::FullBuildNeeded;
use super::request::TestRequest;
use super::run::Listener;
use crate::cache::{UnitKeys, UnitStatus};
use crate::cargo::PartialBuildStatus;
use crate::verdict::event::Event;

/// The longest single wait for Cargo's output, when the tool has nothing else to do.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    /// Builds the undecided units that other units are waiting for. If their outputs are unchanged, the waiting units
    /// need no build. That is common for a dependency that plain Cargo built, and for a build script that runs again.
    pub(super) fn decide_units(&self, request: &TestRequest<'_>, keys: &UnitKeys, report: Listener<'_>) -> Result<()> {
        let look_up = keys.look_up();
        let having =
            |status| Vec::from_iter(keys.all_units().into_iter().filter(|unit| look_up[*unit].status == status));
        let below_waiting = keys.rehearsal.closure(having(UnitStatus::Waiting));
        let wanted = keys
            .rehearsal
            .closure(having(UnitStatus::Undecided).into_iter().filter(|unit| below_waiting.contains(unit)));
        if wanted.is_empty() {
            return Ok(());
        }
        prepare_to_build(keys, &wanted)?;
        let mut build = self.cargo.start_partial(&keys.rehearsal, &request.test_build(), wanted, true)?;
        while build.advance(PATIENCE, &mut |line| report(Event::Building(line)))? == PartialBuildStatus::Running {}
        keys.mark_built(build.ended());
        FullBuildNeeded::if_written(build.wanted.iter().find_map(|unit| keys.wrote(*unit)))
    }

    /// Reports the recorded warnings of the units that are not `wanted`, as Cargo would if it built them.
    /// Returns the units whose warnings are lost, and which Cargo so has to build.
    pub(super) fn replay_warnings(
        &self,
        keys: &UnitKeys,
        wanted: &BTreeSet<usize>,
        report: Listener<'_>,
    ) -> Vec<usize> {
        let mut lost = Vec::new();
        for &unit in keys.all_units().difference(wanted) {
            let warnings = keys.warnings_of(unit);
            lost.extend(warnings.is_none().then_some(unit));
            for warning in warnings.iter().flatten() {
                let lines = self.cargo.shown_warnings.once(warning.lines().map(str::to_owned).collect());
                lines.into_iter().map(Event::Building).for_each(&mut *report);
            }
        }
        lost
    }

    /// The units that a build would not run: those that Cargo finds fresh, and whose inputs have not changed.
    pub(super) fn fresh_units(&self, request: &TestRequest<'_>, keys: &UnitKeys) -> Result<BTreeSet<usize>> {
        let units = &keys.rehearsal.units;
        if !self.can_observe() || !units.iter().any(|unit| unit.id.marker.exists()) {
            return Ok(BTreeSet::new());
        }
        let mut build = self.cargo.start_partial(&keys.rehearsal, &request.test_build(), keys.all_units(), false)?;
        while build.advance(PATIENCE, &mut drop)? == PartialBuildStatus::Running {}
        let mut fresh = BTreeSet::new();
        for unit in build.ended() {
            if !keys.is_outdated(unit) && units[unit].dependencies.iter().all(|other| fresh.contains(other)) {
                fresh.insert(unit);
            }
        }
        Ok(fresh)
    }
}

/// Call before building only `wanted`. Removes outdated outputs, and fails if a unit is known to write the workspace.
pub(super) fn prepare_to_build(keys: &UnitKeys, wanted: &BTreeSet<usize>) -> Result<()> {
    let look_up = keys.look_up();
    let wrote = |unit: &usize| {
        let is_known = look_up[*unit].identity().is_some();
        keys.wrote(*unit).or_else(|| (!is_known).then(|| keys.wrote_anywhere(*unit))?)
    };
    FullBuildNeeded::if_written(wanted.iter().find_map(wrote))?;
    keys.discard_outdated(wanted)
}
