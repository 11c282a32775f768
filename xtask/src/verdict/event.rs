//! What happens in a command, as plain data for the reporters.

use std::path::PathBuf;
use std::time::Duration;

use data_rules::{MadeFile, Site, TargetId};
use serde::Serialize;

use super::written::{Update, Written};
use crate::action::output::Counts;
use crate::action::{ActionResult, Subject, Termination, Touch};
use crate::cache::Traffic;
use crate::plan::Partition;
use crate::sandbox::Backend;

pub(crate) enum Event {
    Warning(String),
    /// A line of Cargo's, with its colours.
    Building(String),
    Staged {
        id: TargetId,
        is_test: bool,
        executable: PathBuf,
        runfiles: PathBuf,
    },
    Partitioned {
        partition: Partition,
        targets: usize,
        left: usize,
    },
    RunStarted {
        targets: usize,
        sandbox: Backend,
    },
    Started(Subject),
    Slow(Subject, Duration),
    Finished(Box<Verdict>),
    Updated(Updated),
    Shared(Traffic),
    RunFinished(Summary),
}

/// What `--update` did with the writes of one target.
pub(crate) struct Updated {
    pub(crate) id: Subject,
    pub(crate) files: Vec<Update>,
    /// Holds those that were refused.
    pub(crate) kept: PathBuf,
}

pub(crate) struct Verdict {
    pub(crate) id: Subject,
    pub(crate) target: Option<String>,
    pub(crate) status: Status,
    pub(crate) sandbox: Backend,
    pub(crate) is_built: bool,
    /// Without its scratch folder.
    pub(crate) result: ActionResult,
    /// From the workspace root, unless in a build folder outside it.
    pub(crate) undeclared: Vec<(PathBuf, Touch)>,
    /// Why it was skipped, or failed whatever its own result.
    pub(crate) reason: Option<String>,
    pub(crate) notes: Vec<String>,
    pub(crate) advice: Vec<Advice>,
    /// Where the files that it left in `TEST_UNDECLARED_OUTPUTS_DIR` are kept.
    pub(crate) saved_outputs: Option<PathBuf>,
    /// What it wrote in the workspace, if it failed or the run is an update.
    pub(crate) written: Option<Written>,
    /// Where each output of a genrule is kept.
    pub(crate) made: Vec<(MadeFile, PathBuf)>,
    /// Whether the fault is with the set-up rather than with the test.
    pub(crate) set_up_failed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    Failed,
    TimedOut,
    Skipped,
}

/// Values to add to one list in a manifest.
pub(crate) struct Advice {
    pub(crate) site: Site,
    pub(crate) key: Key,
    pub(crate) values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Data,
    Srcs,
    Tools,
    Hidden,
    EnvInherit,
    HostPaths,
    Tags,
}

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) passed: usize,
    /// How many of the passes came from the cache.
    pub(crate) cached: usize,
    /// How many of those were answered before they were built.
    pub(crate) unbuilt: usize,
    pub(crate) skipped: usize,
    pub(crate) failed: Vec<(Subject, Status)>,
    pub(crate) tests: Counts,
    pub(crate) duration: Duration,
    pub(crate) set_up_failed: bool,
    pub(crate) interrupted: bool,
}

impl Verdict {
    /// Whether what it wrote is what a run with every file visible would have written.
    pub(crate) fn wrote_soundly(&self) -> bool {
        matches!(self.result.termination, Termination::Exited(_)) && self.undeclared.is_empty() && self.reason.is_none()
    }

    pub(crate) fn title(&self) -> String {
        self.target.iter().fold(self.id.to_string(), |id, target| format!("{id} for {target}"))
    }

    pub(crate) fn counts(&self) -> Option<Counts> {
        self.result.output.counts
    }
}

impl Status {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }
}

impl Key {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::Srcs => "srcs",
            Self::Tools => "tools",
            Self::Hidden => "hidden",
            Self::EnvInherit => "env-inherit",
            Self::HostPaths => "host-paths",
            Self::Tags => "tags",
        }
    }
}

impl Summary {
    /// Whether a filter has left no test to run.
    pub(crate) fn is_all_filtered_out(&self) -> bool {
        self.skipped + self.failed.len() == 0
            && self.tests.tests() == 0
            && (self.tests.filtered_out > 0 || self.passed == 0)
    }

    pub(crate) fn add(&mut self, verdict: &Verdict) {
        match verdict.status {
            Status::Passed => self.passed += 1,
            Status::Skipped => self.skipped += 1,
            status => self.failed.push((verdict.id.clone(), status)),
        }
        self.tests += verdict.counts().unwrap_or_default();
        self.cached += usize::from(verdict.result.is_cached);
        self.unbuilt += usize::from(!verdict.is_built && verdict.status == Status::Passed);
        self.set_up_failed |= verdict.set_up_failed;
    }
}
