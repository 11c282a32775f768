//! What happens in a command, as plain data for the reporters.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use data_rules::{KeyLocation, MadeFile, TargetId};
use serde::Serialize;

use super::note::{ManifestListKey, Note};
use super::written::FileUpdateOutcome;
use crate::action::output::TestCounts;
use crate::action::written::WorkspaceChanges;
use crate::action::{Action, ActionResult, Termination, TestOrGenruleId, TouchKind, Untracked};
use crate::cache::{BuildSummary, RemoteTraffic};
use crate::cargo::PackageKey;
use crate::plan::Partition;
use crate::reapi::RemoteProgress;
use crate::sandbox::Backend;

pub(crate) enum Event {
    Warning(String),
    /// A warning that results or compiled units are not being kept at all.
    CacheFault(String),
    /// A line of Cargo's build output, with its colours.
    Building(String),
    BuildFinished(BuildSummary),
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
    Started(TestOrGenruleId),
    Slow(TestOrGenruleId, Duration),
    /// A piece of a target's output, sent when output is shown live.
    Printed(TestOrGenruleId, Vec<u8>),
    Finished(Box<Verdict>),
    Updated(UpdatedFiles),
    Shared(RemoteTraffic),
    /// The remote executor's progress so far. `Executed` carries its final totals.
    Executing(RemoteProgress),
    Executed(RemoteProgress),
    RunFinished(Summary),
    Forecast(Forecast),
    /// Under `--watch`, the run is over, and the next change will start another.
    Watching,
    /// The files whose change starts a new run. Paths are from the workspace root, unless they lie outside it.
    Changed(Vec<PathBuf>),
}

/// What a run would build and run, as `--dry-run` reports it.
#[derive(Default)]
pub(crate) struct Forecast {
    pub(crate) affected: Vec<AffectedTarget>,
    /// Each package in which something would be compiled, with what has changed in the package.
    pub(crate) packages: BTreeMap<PackageKey, Vec<String>>,
    pub(crate) cached: usize,
    pub(crate) skipped: usize,
}

/// A test or a genrule that would run.
pub(crate) struct AffectedTarget {
    pub(crate) id: TestOrGenruleId,
    pub(crate) target: Option<String>,
    pub(crate) needs_build: bool,
    pub(crate) reasons: Vec<String>,
}

/// What `--update` did with the writes of one target.
pub(crate) struct UpdatedFiles {
    pub(crate) id: TestOrGenruleId,
    pub(crate) files: Vec<FileUpdateOutcome>,
    /// The folder that keeps the written files that were not copied back.
    pub(crate) kept: PathBuf,
}

pub(crate) struct Verdict {
    pub(crate) id: TestOrGenruleId,
    pub(crate) target: Option<String>,
    pub(crate) status: Status,
    pub(crate) sandbox: Backend,
    pub(crate) is_built: bool,
    /// The result of the run, with its scratch folder taken out.
    pub(crate) result: ActionResult,
    /// The undeclared paths that the run touched, from the workspace root unless in a build folder outside it.
    pub(crate) undeclared: Vec<(PathBuf, TouchKind)>,
    /// Why the target was skipped, or why it failed regardless of its exit status.
    pub(crate) reason: Option<String>,
    /// The tests that were still running when the target was stopped.
    pub(crate) unfinished: Vec<String>,
    /// The verdicts of the earlier attempts, which failed and were retried.
    pub(crate) retried: Vec<Verdict>,
    /// True if the target passed only when it was retried. Under `--flaky-result fail`, its `status` is a failure.
    pub(crate) is_flaky: bool,
    pub(crate) action: Arc<Action>,
    /// When the target started and ended. `None` if it never started.
    pub(crate) span: Option<Range<Instant>>,
    /// Why no later command can reuse this pass, if the user can cure that, and the target's table in its manifest.
    pub(crate) uncacheable: Option<(Untracked, KeyLocation)>,
    pub(crate) repeats: Option<RepeatCounts>,
    /// The command that reruns only this target.
    pub(crate) rerun: Option<String>,
    /// Where the scratch folders of a failed run are kept.
    pub(crate) scratch: Option<PathBuf>,
    pub(crate) notes: Vec<Note>,
    pub(crate) advice: Vec<ManifestAdvice>,
    /// The folder that keeps the files that the test left in `TEST_UNDECLARED_OUTPUTS_DIR`.
    pub(crate) saved_outputs: Option<PathBuf>,
    /// What the test wrote in the workspace. It is kept only if the test failed or `--update` was given.
    pub(crate) written: Option<WorkspaceChanges>,
    /// Where each output of a genrule is kept.
    pub(crate) made: Vec<(MadeFile, PathBuf)>,
    /// True if the run failed because it could not be set up, and not because of the test.
    pub(crate) set_up_failed: bool,
}

/// How often a target ran under `--repeat`, and how often it failed.
#[derive(Clone, Copy, Default)]
pub(crate) struct RepeatCounts {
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
pub(crate) struct ManifestAdvice {
    pub(crate) site: KeyLocation,
    pub(crate) key: ManifestListKey,
    pub(crate) values: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Summary {
    pub(crate) passed: usize,
    /// How many of the passes came from the cache.
    pub(crate) cached: usize,
    /// How long those passes took when they ran, added up.
    pub(crate) saved: Duration,
    /// How many of the cached passes were found without building the target.
    pub(crate) unbuilt: usize,
    /// The targets that passed only when they were retried.
    pub(crate) flaky: Vec<TestOrGenruleId>,
    pub(crate) skipped: usize,
    pub(crate) failed: Vec<(TestOrGenruleId, Status)>,
    pub(crate) tests: TestCounts,
    pub(crate) duration: Duration,
    pub(crate) set_up_failed: bool,
    pub(crate) interrupted: bool,
}

impl Verdict {
    /// True if the test's writes can be trusted: it wrote what it would have written with every file visible.
    pub(crate) fn wrote_soundly(&self) -> bool {
        matches!(self.result.termination, Termination::Exited(_)) && self.undeclared.is_empty() && self.reason.is_none()
    }

    /// True if the failure may be a flake, so that a retry may pass. A touch never is: it is wrong however rare.
    pub(crate) fn may_be_chance(&self) -> bool {
        let log = &self.result.log;
        self.status.is_failure() && !self.set_up_failed && log.is_clean()
    }

    pub(crate) fn title(&self) -> String {
        self.target.iter().fold(self.id.to_string(), |id, target| format!("{id} for {target}"))
    }

    pub(crate) fn counts(&self) -> Option<TestCounts> {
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
        self.flaky.extend(verdict.is_flaky.then(|| verdict.id.clone()));
        self.tests += verdict.counts().unwrap_or_default();
        self.cached += usize::from(verdict.result.is_cached);
        self.saved += if verdict.result.is_cached { verdict.result.duration } else { Duration::ZERO };
        self.unbuilt += usize::from(!verdict.is_built && verdict.status == Status::Passed);
        self.set_up_failed |= verdict.set_up_failed;
    }
}
