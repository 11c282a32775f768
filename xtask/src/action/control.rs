//! The caller's means to steer and follow a run, such as its purpose and cancellation. None of them is an input.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::util::permits::Permits;
use crate::util::streams::Streams;

pub(crate) const SLOW_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct RunControl<'a> {
    pub(crate) purpose: RunPurpose,
    pub(crate) cancelled: &'a AtomicBool,
    /// Called each minute, with the time so far.
    pub(crate) on_slow: &'a (dyn Fn(Duration) + Sync),
    /// Limits how many runs happen at once on this machine. Each local run holds one permit.
    pub(crate) slots: Option<&'a Permits>,
    /// Streams that take the run's output, which is then not captured in the result. Linux only.
    pub(crate) streams: Option<&'a Streams>,
    pub(crate) on_output: Option<OnOutput<'a>>,
    /// True if the run reads the tool's standard input, and gets a terminal if the tool has one. Linux only.
    pub(crate) is_attached: bool,
}

/// A callback that gets each piece of a run's captured output as the run prints it.
pub(crate) type OnOutput<'a> = &'a (dyn Fn(&[u8]) + Sync);

impl RunControl<'static> {
    /// Controls for a run that nobody can cancel. The run ends by itself, by its timeout or with the tool.
    pub(crate) fn unattended(purpose: RunPurpose) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self {
            purpose,
            cancelled: &NEVER,
            on_slow: &|_| {},
            slots: None,
            streams: None,
            on_output: None,
            is_attached: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunPurpose {
    /// An ordinary run, in which undeclared files do not exist.
    Verdict,
    /// Like `Verdict`, but the sandbox also records which host files the run used, so that the result can be cached.
    Keeping,
    /// Like `Verdict`, but no cache answers for the run or stores its pass.
    Afresh,
    /// Like `Verdict`, but what the run wrote in the workspace is kept even if the run passes.
    Updating,
    /// Undeclared files exist, and the run is traced to name all that it uses.
    Discovery,
    /// Like `Discovery`, but this is a target's first run, and not a rerun that explains an earlier one.
    Survey,
}

impl RunPurpose {
    pub(crate) fn is_discovery(self) -> bool {
        matches!(self, Self::Discovery | Self::Survey)
    }
}
