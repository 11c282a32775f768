//! What every way of getting a result has in common.

use anyhow::Result;

use crate::action::{Action, ActionResult, Control};

pub(crate) trait Executor: Send + Sync {
    /// An error means that the action could not be set up. That it failed is a result.
    fn execute(&self, action: &Action, control: Control<'_>) -> Result<ActionResult>;
}
