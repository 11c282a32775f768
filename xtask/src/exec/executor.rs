//! The trait that every executor implements.

use anyhow::Result;

use crate::action::{Action, ActionResult, RunControl};

pub(crate) trait Executor: Send + Sync {
    /// Returns an error only if the action could not be set up. An action that ran and failed gives an `Ok` result.
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult>;
}
