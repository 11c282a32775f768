//! The caller's hold on a run. None of it is an input.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::util::permits::Permits;
use crate::util::streams::Streams;

pub(crate) const SLOW_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) struct Control<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) cancelled: &'a AtomicBool,
    /// Called each minute, with the time so far.
    pub(crate) on_slow: &'a (dyn Fn(Duration) + Sync),
    /// One of them is held for each run on this machine.
    pub(crate) slots: Option<&'a Permits>,
    /// Where the run prints, instead of into its result. Linux only.
    pub(crate) streams: Option<&'a Streams>,
    pub(crate) on_output: Option<OnOutput<'a>>,
    /// Whether the run reads our standard input, and gets a terminal if we have one. Linux only.
    pub(crate) is_attached: bool,
}

/// Is given what a run prints into its result, as it comes.
pub(crate) type OnOutput<'a> = &'a (dyn Fn(&[u8]) + Sync);

impl Control<'static> {
    /// For a run that ends only by itself, by its timeout or with the tool.
    pub(crate) fn unattended(purpose: Purpose) -> Self {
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
pub(crate) enum Purpose {
    /// Undeclared files do not exist.
    Verdict,
    /// The same, and the run tells which files of the host it used, so that its result can be kept.
    Keeping,
    /// The same as `Verdict`, and no cache answers for it or keeps its pass.
    Afresh,
    /// The same as `Verdict`, and what the run wrote in the workspace is kept even if it passes.
    Updating,
    /// Undeclared files exist, and the run is traced to name all that it uses.
    Discovery,
    /// The same, as the first run of a target and not to explain another.
    Survey,
}

impl Purpose {
    pub(crate) fn is_discovery(self) -> bool {
        matches!(self, Self::Discovery | Self::Survey)
    }
}
