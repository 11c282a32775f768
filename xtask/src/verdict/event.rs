//! What happens in a command, as plain data for the reporters.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use data_rules::{MadeFile, Site, TargetId};
use serde::Serialize;

use super::note::{Key, Note};
use super::written::Update;
use crate::action::output::Counts;
use crate::action::written::Written;
use crate::action::{ActionResult, Subject, Termination, Touch};
use crate::cache::Traffic;
use crate::cargo::PackageKey;
use crate::plan::Partition;
use crate::reapi::Tally;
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
    /// A piece of what it prints, where that is shown as it comes.
    Printed(Subject, Vec<u8>),
    Finished(Box<Verdict>),
    Updated(Updated),
    Shared(Traffic),
    /// How far the remote executor has got, and in the end how far it got.
    Executing(Tally),
    Executed(Tally),
    RunFinished(Summary),
    Forecast(Forecast),
    /// The run is over, and a change will start another.
    Watching,
    /// From the workspace root, unless outside it.
    Changed(Vec<PathBuf>),
}

/// What a run would do.
#[derive(Default)]
pub(crate) struct Forecast {
    pub(crate) affected: Vec<Affected>,
    /// Each package of which something would be compiled, with what has changed in it.
    pub(crate) packages: BTreeMap<PackageKey, Vec<String>>,
    pub(crate) cached: usize,
    pub(crate) skipped: usize,
}

/// A test or a genrule that would run.
pub(crate) struct Affected {
    pub(crate) id: Subject,
    pub(crate) target: Option<String>,
    pub(crate) needs_build: bool,
    pub(crate) reasons: Vec<String>,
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
    /// The tests that were running when it was stopped.
    pub(crate) unfinished: Vec<String>,
    /// The failures that it was retried after.
    pub(crate) retried: Vec<Verdict>,
    pub(crate) repeats: Option<Repeats>,
    /// The command that runs it alone.
    pub(crate) rerun: Option<String>,
    /// Where the scratch folders of a failed run are kept.
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) notes: Vec<Note>,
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

/// How often a target ran under `--repeat`, and how often it failed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repeats {
    pub(crate) runs: u32,
    pub(crate) failed: u32,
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
#[derive(Clone)]
pub(crate) struct Advice {
    pub(crate) site: Site,
    pub(crate) key: Key,
    pub(crate) values: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) passed: usize,
    /// How many of the passes came from the cache.
    pub(crate) cached: usize,
    /// How many of those were answered before they were built.
    pub(crate) unbuilt: usize,
    /// Those that passed only when they were retried.
    pub(crate) flaky: Vec<Subject>,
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

    pub(crate) fn is_flaky(&self) -> bool {
        self.status == Status::Passed && !self.retried.is_empty()
    }

    /// Whether it failed in a way that says nothing of its next run. A touch is wrong however seldom it happens.
    pub(crate) fn may_be_chance(&self) -> bool {
        let log = &self.result.log;
        self.status.is_failure() && !self.set_up_failed && log.is_clean()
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
        self.flaky.extend(verdict.is_flaky().then(|| verdict.id.clone()));
        self.tests += verdict.counts().unwrap_or_default();
        self.cached += usize::from(verdict.result.is_cached);
        self.unbuilt += usize::from(!verdict.is_built && verdict.status == Status::Passed);
        self.set_up_failed |= verdict.set_up_failed;
    }
}
