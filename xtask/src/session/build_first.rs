//! The only error that makes a test run start again, with everything built first.

use anyhow::Result;

/// The error that restarts a run with a full build, because what was looked at before the build may differ after it.
#[derive(Debug, thiserror::Error)]
#[error("everything is built, as {0}")]
pub(super) struct FullBuildNeeded(pub(super) String);

impl FullBuildNeeded {
    /// Fails with this error if a unit `wrote` in the workspace, since a test may need the written files.
    pub(super) fn if_written(wrote: Option<String>) -> Result<()> {
        wrote.map_or(Ok(()), |wrote| Err(Self(wrote).into()))
    }
}
