//! What a fetch tells its listener.

use std::time::Duration;

/// What is happening to an archive.
pub(crate) struct Progress {
    pub(crate) archive: String,
    pub(crate) step: Step,
}

/// No `url` here holds credentials or a query.
pub(crate) enum Step {
    /// What to use instead.
    Deprecated(String),
    /// Is shown once in a run.
    Warning(String),
    /// Another run is installing it.
    Waiting,
    Downloading {
        url: String,
        size: Option<u64>,
    },
    /// How many bytes this try has received in all.
    Received(u64),
    /// A try failed, and another follows after `wait`.
    Retrying {
        url: String,
        why: String,
        wait: Duration,
    },
    Unpacking,
    /// The work is over, whether or not it succeeded.
    Ended,
}
