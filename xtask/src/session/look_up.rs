//! Learning as much as can be learned of the units before it is decided which to build.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::Session;
use super::build_first::BuildFirst;
use super::request::TestRequest;
use super::run::Listener;
use crate::cache::{UnitKeys, UnitStatus};
use crate::cargo::BuildState;
use crate::verdict::event::Event;

/// How long Cargo is waited for at a time, while nothing else can happen.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

impl Session {
    /// Builds the undecided units that others are waiting for. If those make what they made before, as a dependency from
    /// plain Cargo or a script that is run again often does, the waiting units need not be built.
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
        while build.advance(PATIENCE, &mut |line| report(Event::Building(line)))? == BuildState::Running {}
        keys.mark_built(build.ended());
        BuildFirst::if_written(build.wanted.iter().find_map(|unit| keys.wrote(*unit)))
    }

    /// The units that a build would not run: those that Cargo finds fresh, and whose inputs have not changed.
    pub(super) fn fresh_units(&self, request: &TestRequest<'_>, keys: &UnitKeys) -> Result<BTreeSet<usize>> {
        let units = &keys.rehearsal.units;
        if !self.can_observe() || !units.iter().any(|unit| unit.id.marker.exists()) {
            return Ok(BTreeSet::new());
        }
        let mut build = self.cargo.start_partial(&keys.rehearsal, &request.test_build(), keys.all_units(), false)?;
        while build.advance(PATIENCE, &mut drop)? == BuildState::Running {}
        let mut fresh = BTreeSet::new();
        for unit in build.ended() {
            if !keys.is_outdated(unit) && units[unit].dependencies.iter().all(|other| fresh.contains(other)) {
                fresh.insert(unit);
            }
        }
        Ok(fresh)
    }
}

/// To be called before Cargo builds only the `wanted` units.
pub(super) fn prepare_to_build(keys: &UnitKeys, wanted: &BTreeSet<usize>) -> Result<()> {
    let look_up = keys.look_up();
    let wrote = |unit: &usize| {
        let is_known = look_up[*unit].identity().is_some();
        keys.wrote(*unit).or_else(|| (!is_known).then(|| keys.wrote_anywhere(*unit))?)
    };
    BuildFirst::if_written(wanted.iter().find_map(wrote))?;
    keys.discard_outdated(wanted)
}
