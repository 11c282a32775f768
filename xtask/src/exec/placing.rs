//! Running an action on a cluster where it can run there, and otherwise here.

use std::sync::atomic::Ordering;

use anyhow::Result;

use super::Executor;
use super::local::LocalExecutor;
use crate::action::{Action, ActionResult, Control, Placement, Termination};
use crate::reapi::Tally;

pub(crate) struct PlacingExecutor {
    pub(crate) local: LocalExecutor,
    pub(crate) remote: Option<(Placement, Box<dyn Remote>)>,
}

/// An executor that may decline.
pub(crate) trait Remote: Send + Sync {
    fn execute(&self, action: &Action, control: Control<'_>) -> Result<ActionResult, Declined>;

    fn tally(&self) -> Tally;

    /// The one warning that all faults cost, once it is known. The command `has_ended` when no worse one can come.
    fn take_warning(&self, has_ended: bool) -> Option<String>;
}

#[cfg_attr(not(remote_execution), expect(dead_code))]
pub(crate) enum Declined {
    /// It would be declined again, for this reason.
    NeedsThisMachine(String),
    /// Another time it may run there.
    Fault(String),
}

impl Executor for PlacingExecutor {
    fn execute(&self, action: &Action, control: Control<'_>) -> Result<ActionResult> {
        // A discovery needs the undeclared files.
        let Some((placement, remote)) = self.remote.as_ref().filter(|_| !control.purpose.is_discovery()) else {
            return self.local.execute(action, control);
        };
        let placed = placement.of(action).map_err(Declined::NeedsThisMachine);
        let (why, is_fault) = match placed.and_then(|_| remote.execute(action, control)) {
            Ok(result) => return Ok(self.local.completed(action, result)),
            Err(_) if control.cancelled.load(Ordering::Relaxed) => {
                return Ok(ActionResult { termination: Termination::Cancelled, ..Default::default() });
            }
            Err(Declined::NeedsThisMachine(why)) => (why, false),
            Err(Declined::Fault(why)) => (why, true),
        };
        let mut result = self.local.execute(action, control)?;
        result.explanation.push(format!("ran here: {why}"));
        if is_fault {
            result.log.untracked = Some("a pass here says nothing of the remote platform".to_owned());
        }
        Ok(result)
    }
}
