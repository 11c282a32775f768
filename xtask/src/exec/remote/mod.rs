//! Running an action on a worker, through the Remote Execution API.

mod input_root;
mod private_files;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use super::built_values::BuiltInValueDetector;
use super::placing::{ClusterExecutor, DeclineReason};
use crate::action::{Action, ActionResult, RunControl};
use crate::cache::InputTracker;
use crate::reapi::{Cluster, RemoteCommand, RemoteProgress};
use crate::sandbox::Sandbox;
use crate::sandbox::shipped::{self, WorkerOutcome};
use crate::util::permits::Permits;

/// The time that a worker gets to fetch the inputs and send the outputs, on top of the time for the run itself.
const MARGIN: Duration = Duration::from_secs(60);
/// A server may never notice a lost worker. So an action with no `timeout` is given up after `SLOWER` times its last
/// duration, or after `UNKNOWN` if no duration is known.
const SLOWER: u32 = 4;
const UNKNOWN: Duration = Duration::from_secs(600);

pub(crate) struct RemoteExecutor {
    pub(crate) cluster: Cluster,
    pub(crate) slots: Permits,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) tracker: Arc<InputTracker>,
    pub(crate) built_values: BuiltInValueDetector,
    /// The user's variables whose values may leave this machine.
    pub(crate) sent_variables: BTreeSet<OsString>,
}

impl ClusterExecutor for RemoteExecutor {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult, DeclineReason> {
        let _slot = self.slots.take();
        let history = &self.tracker.history;
        self.cluster.connect().map_err(failed)?;
        let unsent = |error| DeclineReason::NeedsThisMachine(format!("it cannot be sent to a worker: {error:#}"));
        let shipment = self.sandbox.ship(action, control.purpose, &self.sent_variables).map_err(unsent)?;
        let layout = &self.sandbox.layout;
        let (inputs, paths) = input_root::of(&shipment, layout, history).map_err(unsent)?;
        let (built, sources): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| layout.is_built(path));
        private_files::check(action, &layout.root, &sources).map_err(DeclineReason::NeedsThisMachine)?;
        self.built_values.check(action, &built, &shipment.helper).map_err(DeclineReason::NeedsThisMachine)?;
        let last = history.duration_of(&action.name).map(|last| last.saturating_mul(SLOWER));
        let limit = action.timeout.or(last).unwrap_or(UNKNOWN).saturating_add(MARGIN);
        let work = RemoteCommand { arguments: &shipped::COMMAND, output: shipped::RESULT, inputs, limit };
        let result = self.cluster.run(work, control, self.sandbox.spool()).map_err(failed)?;
        match self.sandbox.receive(&shipment, action, result) {
            Ok(WorkerOutcome::Ran(result)) => Ok(*result),
            Ok(WorkerOutcome::NeedsThisMachine { why, has_failed: true }) => Err(DeclineReason::FailedForWant(why)),
            Ok(WorkerOutcome::NeedsThisMachine { why, .. }) => Err(DeclineReason::NeedsThisMachine(why)),
            Err(error) => Err(failed(self.cluster.blame(format!("its result cannot be read: {error:#}")))),
        }
    }

    fn tally(&self) -> RemoteProgress {
        self.cluster.tally()
    }

    fn take_warning(&self, has_ended: bool) -> Option<String> {
        self.cluster.take_warning(has_ended)
    }
}

fn failed(why: String) -> DeclineReason {
    DeclineReason::Fault(format!("the remote executor failed: {why}"))
}
