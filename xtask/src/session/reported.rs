//! Keeping a target from being reported twice when a run restarts because its build wrote in the workspace.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use crate::action::TestOrGenruleId;
use crate::verdict::event::{Event, Status};

#[derive(Default)]
pub(super) struct ReportedTargets {
    /// The status of each target that has been reported, by its id and its `--target`.
    verdicts: BTreeMap<(TestOrGenruleId, Option<String>), Status>,
    started: BTreeSet<TestOrGenruleId>,
    has_run_started: bool,
    /// The reason why the run restarted. `None` during the first attempt.
    pub(super) restart: Option<String>,
    /// The title of a target whose verdict after the restart differs from the verdict that was already reported.
    contradicted: Option<String>,
}

impl ReportedTargets {
    /// Returns `event`, or `None` if the attempt before the restart has already reported it.
    pub(super) fn filter(&mut self, event: Event) -> Option<Event> {
        let is_repeat = match &event {
            Event::RunStarted { .. } => std::mem::replace(&mut self.has_run_started, true),
            Event::Started(id) => !self.started.insert(id.clone()) && self.restart.is_some(),
            Event::Printed(id, _) => self.restart.is_some() && self.verdicts.keys().any(|(other, _)| other == id),
            Event::Finished(verdict) => {
                let name = (verdict.id.clone(), verdict.target.clone());
                let earlier = self.verdicts.insert(name, verdict.status).filter(|_| self.restart.is_some());
                if earlier.is_some_and(|status| status != verdict.status) && verdict.status != Status::Skipped {
                    self.contradicted = Some(verdict.title());
                }
                earlier.is_some()
            }
            _ => false,
        };
        (!is_repeat).then_some(event)
    }

    pub(super) fn has_run_started(&self) -> bool {
        self.has_run_started
    }

    /// Returns an error if the restart has changed a verdict that was already reported.
    pub(super) fn finish(self) -> Result<()> {
        if let Some((title, why)) = self.contradicted.zip(self.restart) {
            bail!("the verdict on {title} no longer holds, as {why}; run the tests again, and that is built first");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::Backend;

    #[test]
    fn a_run_starts_once() {
        let mut reported = ReportedTargets::default();
        let mut start = || reported.filter(Event::RunStarted { targets: 1, sandbox: Backend::None }).is_some();
        assert_eq!([start(), start()], [true, false]);
    }
}
