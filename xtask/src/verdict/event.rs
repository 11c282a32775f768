//! What happens in a command, as plain data for the reporters.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use data_rules::{GenruleId, MadeFile, Site, TargetId};
use serde::Serialize;

use crate::action::output::{Counts, Output};
use crate::cache::remote::Traffic;
use crate::cas::Digest;
use crate::files::RawPath;
use crate::plan::partition::Partition;
use crate::sandbox::{Backend, Termination, Touch};
use crate::verdict::written::{Update, Written};

pub(crate) enum Event {
    Warning(String),
    Staged { id: TargetId, is_test: bool, executable: PathBuf, runfiles: PathBuf },
    Partitioned { partition: Partition, targets: usize, left: usize },
    RunStarted { targets: usize, sandbox: Backend },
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

/// What an action is run for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Test(TargetId),
    Genrule(GenruleId),
}

pub(crate) struct Verdict {
    pub(crate) id: Subject,
    pub(crate) target: Option<String>,
    pub(crate) status: Status,
    pub(crate) sandbox: Backend,
    /// For a cached verdict, that of the run which it comes from.
    pub(crate) duration: Duration,
    pub(crate) is_cached: bool,
    /// The lines of `--explain`.
    pub(crate) explanation: Vec<String>,
    /// `None` if it did not run.
    pub(crate) termination: Option<Termination>,
    pub(crate) output: Option<Output>,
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
    /// The absolute paths in the workspace that it wrote in place.
    pub(crate) changed: BTreeSet<RawPath>,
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
    pub(crate) skipped: usize,
    pub(crate) failed: Vec<(Subject, Status)>,
    pub(crate) tests: Counts,
    pub(crate) duration: Duration,
    pub(crate) set_up_failed: bool,
    pub(crate) interrupted: bool,
}

impl Subject {
    /// Tells it from all others in the workspace, and can be a file's name.
    pub(crate) fn file_name(&self) -> String {
        match self {
            // No package or target has a dot in its name.
            Self::Test(id) => id.to_string().replace("::", ".").replace('/', "."),
            Self::Genrule(id) => {
                format!("{}~{:.16}", id.name, Digest::of_bytes(format!("{id:?}").as_bytes()).to_string())
            }
        }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Test(id) => id.fmt(f),
            Self::Genrule(id) => id.fmt(f),
        }
    }
}

impl Verdict {
    /// The verdict on a target that has not run.
    pub(crate) fn new(id: &Subject, target: Option<&str>, sandbox: Backend, status: Status) -> Self {
        Self {
            id: id.clone(),
            target: target.map(str::to_owned),
            status,
            sandbox,
            duration: Duration::ZERO,
            is_cached: false,
            explanation: Vec::new(),
            termination: None,
            output: None,
            undeclared: Vec::new(),
            reason: None,
            notes: Vec::new(),
            advice: Vec::new(),
            saved_outputs: None,
            written: None,
            changed: BTreeSet::new(),
            made: Vec::new(),
            set_up_failed: false,
        }
    }

    /// Whether what it wrote is what a run with every file visible would have written.
    pub(crate) fn wrote_soundly(&self) -> bool {
        matches!(self.termination, Some(Termination::Exited(_))) && self.undeclared.is_empty() && self.reason.is_none()
    }

    pub(crate) fn counts(&self) -> Option<Counts> {
        self.output.as_ref()?.counts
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
    pub(crate) fn add(&mut self, verdict: &Verdict) {
        match verdict.status {
            Status::Passed => self.passed += 1,
            Status::Skipped => self.skipped += 1,
            status => self.failed.push((verdict.id.clone(), status)),
        }
        self.tests += verdict.counts().unwrap_or_default();
        self.cached += usize::from(verdict.is_cached);
        self.set_up_failed |= verdict.set_up_failed;
    }
}
