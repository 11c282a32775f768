//! Which exit status an error or a verdict stands for.

use std::process::ExitCode;

/// The documented exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed,
    SetUpFailed,
    BadUsage,
    TestsFailed,
    Interrupted,
    /// The status of the child that `run` started.
    Child(u8),
}

impl Exit {
    pub(crate) fn of_error(error: &anyhow::Error) -> Self {
        if error.is::<Interrupted>() {
            Self::Interrupted
        } else if error.is::<UsageError>() || error.is::<data_rules::Diagnostics>() {
            Self::BadUsage
        } else {
            Self::SetUpFailed
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Passed => 0,
            Exit::SetUpFailed => 1,
            Exit::BadUsage => 2,
            Exit::TestsFailed => 3,
            Exit::Interrupted => 130,
            Exit::Child(code) => code,
        })
    }
}

/// A command line that asks for something impossible.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) String);

/// A signal stopped the command before its tests began.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

/// A line that offers the nearest of `known`, or nothing where none is near.
pub(crate) fn did_you_mean(given: &str, known: impl IntoIterator<Item = String>) -> String {
    let rated = known.into_iter().map(|name| (strsim::jaro_winkler(given, &name), name));
    let nearest = rated.filter(|(likeness, _)| *likeness > 0.7).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, name)| format!("\nhelp: did you mean `{name}`?")).unwrap_or_default()
}
