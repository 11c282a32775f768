//! The progress reports that a fetch sends to its listener.

use std::time::Duration;

/// What is happening to an archive.
pub(crate) struct Progress {
    pub(crate) archive: String,
    pub(crate) step: FetchStep,
}

/// A step in fetching an archive. No `url` in a step holds credentials or a query.
pub(crate) enum FetchStep {
    /// The archive is deprecated. The text says what to use instead.
    Deprecated(String),
    /// A warning. Each distinct text is shown once in a run.
    Warning(String),
    /// Another process is installing the archive, and this one waits.
    Waiting,
    Downloading {
        url: String,
        size: Option<u64>,
    },
    /// The total number of bytes that the current attempt has received.
    Received(u64),
    /// An attempt failed, and another follows after `wait`.
    Retrying {
        url: String,
        why: String,
        wait: Duration,
    },
    Unpacking,
    /// The fetch is over, whether or not it succeeded.
    Ended,
}
