//! The one reason for which a run starts again.

use anyhow::Result;

/// Something that was looked at before the build may be different after it, so everything has to be built first.
#[derive(Debug, thiserror::Error)]
#[error("everything is built, as {0}")]
pub(super) struct BuildFirst(pub(super) String);

impl BuildFirst {
    /// A test may need what a unit `wrote` in the workspace.
    pub(super) fn if_written(wrote: Option<String>) -> Result<()> {
        wrote.map_or(Ok(()), |wrote| Err(Self(wrote).into()))
    }
}
