//! `--update`: gathers each target's writes, and applies them at the end, so that no test sees the workspace change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::action::TestOrGenruleId;
use crate::action::written::WorkspaceChanges;
use crate::files::RawPath;
use crate::plan::Task;
use crate::verdict::event::{UpdatedFiles, Verdict};
use crate::verdict::written::FilesBeforeRun;

pub(crate) struct Updater {
    baseline: FilesBeforeRun,
    /// The writes of each test, by the test's id and `--target`.
    writes: BTreeMap<(TestOrGenruleId, Option<String>), TargetWrites>,
}

enum TargetWrites {
    Kept(WorkspaceChanges),
    InPlace(BTreeSet<RawPath>),
}

impl Updater {
    /// Records the state of the files that the `tests` see. It must be called before any of the tests runs.
    pub(crate) fn new<'t>(root: &Path, tests: impl Iterator<Item = &'t Task>) -> Self {
        Self { baseline: FilesBeforeRun::of(root, tests.map(|test| &*test.action)), writes: BTreeMap::new() }
    }

    /// Moves the writes that will be applied out of `verdict`. Writes that cannot be trusted stay, to be reported.
    pub(crate) fn take(&mut self, verdict: &mut Verdict) {
        let is_sound = verdict.wrote_soundly();
        let writes = match verdict.written.take_if(|_| is_sound) {
            Some(written) => TargetWrites::Kept(written),
            // These writes cannot be trusted, and none is left in the workspace: a tracer restores the files.
            None if verdict.written.is_some() => return,
            None => TargetWrites::InPlace(std::mem::take(&mut verdict.result.log.changed)),
        };
        self.writes.insert((verdict.id.clone(), verdict.target.clone()), writes);
    }

    pub(crate) fn finish(mut self) -> Vec<UpdatedFiles> {
        let updated = |((id, _), writes)| match writes {
            TargetWrites::Kept(written) => {
                UpdatedFiles { id, files: self.baseline.apply(&written), kept: written.folder }
            }
            TargetWrites::InPlace(paths) => {
                UpdatedFiles { id, files: self.baseline.observe(&paths), kept: Default::default() }
            }
        };
        self.writes.into_iter().map(updated).filter(|updated| !updated.files.is_empty()).collect()
    }
}
