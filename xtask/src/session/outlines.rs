//! Giving drafts their source keys: those that a build would have, or those of what was built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use super::executors::Executors;
use super::run::{LOOK_UPS, Listener};
use crate::action::{Action, ActionResult, Outline};
use crate::cache::SourceKeys;
use crate::cargo::options::cpus;
use crate::cargo::{Cargo, ProgramKey, Programs, Rehearsal};
use crate::cas::{Digest, Hasher};
use crate::plan::{Draft, Task};
use crate::util::parallel;
use crate::verdict::event::Event;

/// `--explain` gives at most so many reasons for one build.
pub(super) const MOST_REASONS: usize = 8;

pub(super) struct Outliner<'s> {
    cargo: &'s Cargo,
    executors: &'s Executors,
    /// Those of the tests' build.
    pub(super) keys: SourceKeys<'s>,
    /// Those of the build of each program that is named as data, unless it cannot be rehearsed.
    programs: BTreeMap<ProgramKey, Result<SourceKeys<'s>, String>>,
    /// The programs that have been built.
    built: BTreeSet<ProgramKey>,
}

/// The key of a unit, or why there is none.
type Keying<'k> = &'k dyn Fn(&SourceKeys<'_>, usize) -> Result<Digest, String>;

impl<'s> Outliner<'s> {
    pub(super) fn new(cargo: &'s Cargo, executors: &'s Executors, rehearsal: Arc<Rehearsal>) -> Self {
        let keys = SourceKeys::new(cargo, rehearsal, &executors.cached.tracker, &executors.cached.caches);
        Self { cargo, executors, keys, programs: BTreeMap::new(), built: BTreeSet::new() }
    }

    /// Rehearses the builds of the programs that the `drafts` name. To be called before any is outlined.
    pub(super) fn rehearse_programs<'d>(
        &mut self,
        drafts: impl IntoIterator<Item = &'d Draft>,
        programs: &Programs<'_>,
        report: Listener<'_>,
    ) {
        let (cargo, cached) = (self.cargo, &self.executors.cached);
        for key @ (id, target) in drafts.into_iter().flat_map(|draft| &draft.programs) {
            self.programs.entry(key.clone()).or_insert_with(|| {
                let line = programs.line(id, target.as_deref());
                let rehearsal = cargo.rehearse(&line, &[], &mut |line| report(Event::Building(line)));
                let rehearsal =
                    rehearsal.map_err(|error| format!("the build of {id} cannot be rehearsed: {error:#}"))?;
                Ok(SourceKeys::new(cargo, Arc::new(rehearsal), &cached.tracker, &cached.caches))
            });
        }
    }

    /// The cached pass of each of the `drafts`, or else why it has to be built.
    pub(super) fn answer(&self, drafts: &[Draft]) -> Vec<Result<ActionResult, Vec<String>>> {
        let cached = &self.executors.cached;
        let threads = if cached.caches.len() > 1 { LOOK_UPS } else { cpus() };
        parallel::map(drafts, threads, |draft| match self.foreseen(draft) {
            _ if draft.task.unmet.is_some() => Ok(ActionResult::default()),
            Some(outline) => cached.recall(&outline),
            None => Err(if cached.explains { self.unknown_in(draft) } else { Vec::new() }),
        })
    }

    /// The outline that `draft` would have if it were built now, if all of it is known to compile.
    pub(super) fn foreseen(&self, draft: &Draft) -> Option<Action> {
        self.outline(draft, &|keys, unit| keys.foreseen(unit).ok_or_else(String::new)).ok()
    }

    /// The outline of `draft` as it has been built, or why that is not known.
    pub(super) fn built(&self, draft: &Draft) -> Result<Action, String> {
        self.outline(draft, &|keys, unit| keys.built(unit))
    }

    /// Gives the `task` that was planned from the real build the outline of its `draft`. There are `reasons` for that
    /// build if it could have been left out.
    pub(super) fn attach(&mut self, draft: &Draft, mut task: Task, reasons: Option<&[String]>) -> Task {
        self.built.extend(draft.programs.iter().cloned());
        let (checked, outline) = (SystemTime::now(), self.built(draft));
        let reasons = reasons.filter(|_| self.executors.cached.explains);
        task.explanation =
            reasons.into_iter().flatten().take(MOST_REASONS).map(|why| format!("built: {why}")).collect();
        if outline.is_ok() && !task.notes.iter().any(|note| note.contains("cargo clean")) {
            let rehearsal = &self.keys.rehearsal;
            let units = rehearsal.closure(draft.artifacts.iter().map(|at| rehearsal.makers[*at]));
            task.notes.extend(units.into_iter().find_map(|unit| self.keys.outdated(unit)));
        }
        task.changed(|action| match outline {
            Ok(outline) => action.outline = Some(Arc::new(Outline { action: outline, checked })),
            Err(why) => action.unobserved = reasons.map(|_| why),
        })
    }

    /// Tells the caches which units compile. To be called once a build of those that `were_built` has passed.
    pub(super) fn publish(&self, were_built: &dyn Fn(usize) -> bool) {
        self.keys.publish(were_built);
        for (program, keys) in &self.programs {
            keys.iter().for_each(|keys| keys.publish(&|_| self.built.contains(program)));
        }
    }

    fn outline(&self, draft: &Draft, key: Keying<'_>) -> Result<Action, String> {
        let (rehearsal, mut compiled) = (&self.keys.rehearsal, BTreeMap::new());
        let mut published = Vec::new();
        for &at in &draft.artifacts {
            let (artifact, key) = (&rehearsal.build.artifacts[at], key(&self.keys, rehearsal.makers[at])?);
            match artifact.package.is_local() {
                true => compiled.extend(artifact.files.iter().map(|file| (file.clone(), key))),
                false => published.push(key),
            }
        }
        compiled.insert(PathBuf::from("its published dependencies"), of_all(published));
        for program @ (id, _) in &draft.programs {
            let keys = self.programs[program].as_ref().map_err(String::clone)?;
            let all = (0..keys.rehearsal.units.len()).map(|unit| key(keys, unit)).collect::<Result<_, _>>()?;
            compiled.insert(id.to_string().into(), of_all(all));
        }
        Ok(Action { compiled, ..Action::clone(&draft.task.action) })
    }

    /// What has changed for the units of `draft` that are not known to compile.
    fn unknown_in(&self, draft: &Draft) -> Vec<String> {
        let rehearsal = &self.keys.rehearsal;
        let own = rehearsal.closure(draft.artifacts.iter().map(|at| rehearsal.makers[*at]));
        let mut units: Vec<_> = own.into_iter().map(|unit| (&self.keys, unit)).collect();
        let mut lines = Vec::new();
        for program in &draft.programs {
            match &self.programs[program] {
                Ok(keys) => units.extend((0..keys.rehearsal.units.len()).map(|unit| (keys, unit))),
                Err(why) => lines.push(why.clone()),
            }
        }
        // Those nearest to it first.
        let unknown = units.into_iter().rev().filter(|(keys, unit)| keys.foreseen(*unit).is_none());
        let mut seen = BTreeSet::new();
        let changes = unknown.flat_map(|(keys, unit)| keys.explain(unit)).filter(|line| seen.insert(line.clone()));
        lines.into_iter().chain(changes).take(MOST_REASONS).collect()
    }
}

fn of_all(mut keys: Vec<Digest>) -> Digest {
    keys.sort_unstable();
    keys.into_iter().fold(&mut Hasher::default(), Hasher::digest).finish()
}
