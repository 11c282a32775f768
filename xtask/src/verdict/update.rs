//! `--update`: gathering the writes of each target, and applying them once no test would see the workspace change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::action::Subject;
use crate::action::written::Written;
use crate::files::RawPath;
use crate::plan::Task;
use crate::verdict::event::{Updated, Verdict};
use crate::verdict::written::Baseline;

pub(crate) struct Updater {
    baseline: Baseline,
    /// By the id and `--target` of each test.
    writes: BTreeMap<(Subject, Option<String>), Writes>,
}

enum Writes {
    Kept(Written),
    InPlace(BTreeSet<RawPath>),
}

impl Updater {
    /// To be made before any of the `tests` runs.
    pub(crate) fn new<'t>(root: &Path, tests: impl Iterator<Item = &'t Task>) -> Self {
        Self { baseline: Baseline::of(root, tests.map(|test| &*test.action)), writes: BTreeMap::new() }
    }

    /// Takes from a verdict the writes that are to be applied. The others stay for its report.
    pub(crate) fn take(&mut self, verdict: &mut Verdict) {
        let is_sound = verdict.wrote_soundly();
        let writes = match verdict.written.take_if(|_| is_sound) {
            Some(written) => Writes::Kept(written),
            // The tracer has put those files back.
            None if verdict.written.is_some() => return,
            None => Writes::InPlace(std::mem::take(&mut verdict.result.log.changed)),
        };
        self.writes.insert((verdict.id.clone(), verdict.target.clone()), writes);
    }

    pub(crate) fn finish(mut self) -> Vec<Updated> {
        let updated = |((id, _), writes)| match writes {
            Writes::Kept(written) => Updated { id, files: self.baseline.apply(&written), kept: written.folder },
            Writes::InPlace(paths) => Updated { id, files: self.baseline.observe(&paths), kept: Default::default() },
        };
        self.writes.into_iter().map(updated).filter(|updated| !updated.files.is_empty()).collect()
    }
}
