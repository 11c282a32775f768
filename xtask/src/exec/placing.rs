//! Running an action on a cluster where it can run there, and otherwise here.

use std::sync::atomic::Ordering;

use anyhow::Result;

use super::Executor;
use super::local::LocalExecutor;
use crate::action::{Action, ActionResult, Cure, RemotePlacement, RunControl, Termination, Untracked};
use crate::reapi::RemoteProgress;

/// The reason given for not caching a worker's pass when the remote platform does not pin the workers' image.
const UNPINNED: &str = "the workers may change while their platform stays the same; name their image by its digest in \
                        `--remote-platform`, or pass `--remote-platform-pinned` if the platform changes whenever they do";

pub(crate) struct PlacingExecutor {
    pub(crate) local: LocalExecutor,
    pub(crate) remote: Option<(RemotePlacement, std::sync::Arc<dyn ClusterExecutor>)>,
}

/// An executor on a cluster. It may decline an action, which then runs on this machine.
pub(crate) trait ClusterExecutor: Send + Sync {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult, DeclineReason>;

    fn tally(&self) -> RemoteProgress;

    /// Returns one warning for all remote faults, at most once. `has_ended` says that no worse fault can follow.
    fn take_warning(&self, has_ended: bool) -> Option<String>;
}

#[cfg_attr(not(remote_execution), expect(dead_code))]
pub(crate) enum DeclineReason {
    /// The action can only run on this machine. The text says why.
    NeedsThisMachine(String),
    /// The action failed on a worker, perhaps by its own fault and perhaps for what the text says the worker lacks.
    FailedForWant(String),
    /// The remote executor itself failed. The action may well run there another time.
    Fault(String),
}

impl Executor for PlacingExecutor {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        // A discovery run needs the undeclared files, which a worker does not have.
        let Some((placement, remote)) = self.remote.as_ref().filter(|_| !control.purpose.is_discovery()) else {
            return self.local.execute(action, control);
        };
        let placed = placement.of(action).map_err(DeclineReason::NeedsThisMachine);
        let declined = match placed.and_then(|_| remote.execute(action, control)) {
            Ok(mut result) => {
                if !placement.pins_workers() {
                    Untracked::curable(UNPINNED, Cure::AsTheCauseSays).note_in(&mut result.log.untracked);
                }
                return Ok(self.local.completed(action, control.purpose, result));
            }
            Err(_) if control.cancelled.load(Ordering::Relaxed) => {
                return Ok(ActionResult { termination: Termination::Cancelled, ..Default::default() });
            }
            Err(declined) => declined,
        };
        let mut result = self.local.execute(action, control)?;
        let (DeclineReason::NeedsThisMachine(why) | DeclineReason::FailedForWant(why) | DeclineReason::Fault(why)) =
            &declined;
        result.explanation.push(format!("ran here: {why}"));
        match declined {
            DeclineReason::FailedForWant(why) if result.is_pass() => result.log.hints.notes.push(format!(
                "it failed on a worker and passed here: {why}; if that was the cause, tag it `no-remote`, and else it is flaky"
            )),
            DeclineReason::Fault(_) => {
                result.log.untracked = Some("a pass here says nothing of the remote platform".into());
            }
            _ => {}
        }
        Ok(result)
    }
}
