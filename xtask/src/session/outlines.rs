//! Turning unbuilt tasks into outlines, with the identities that their units would have or were built with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::executors::Executors;
use super::run::Listener;
use crate::action::{Action, ActionOutline, ActionResult};
use crate::cache::{LOOK_UPS, UnitKeys};
use crate::cargo::options::cpus;
use crate::cargo::{BuildOutputs, Cargo, ProgramBuilder, ProgramKey};
use crate::cas::Digest;
use crate::plan::{Task, UnbuiltTask};
use crate::util::parallel;
use crate::verdict::causes::BUILT_BECAUSE;
use crate::verdict::event::Event;

/// The greatest number of reasons that `--explain` gives for one build.
pub(super) const MOST_REASONS: usize = 8;

pub(super) struct OutlineMaker<'s> {
    cargo: &'s Arc<Cargo>,
    pub(super) executors: &'s Executors,
    /// The cache keys of the units in the build of the tests.
    pub(super) keys: Arc<UnitKeys>,
    /// For each program that is named as data: the unit keys of its build, or why that build cannot be rehearsed.
    programs: BTreeMap<ProgramKey, Result<Arc<UnitKeys>, String>>,
}

impl<'s> OutlineMaker<'s> {
    pub(super) fn new(cargo: &'s Arc<Cargo>, executors: &'s Executors, keys: Arc<UnitKeys>) -> Self {
        Self { cargo, executors, keys, programs: BTreeMap::new() }
    }

    /// Rehearses the builds of the programs that the `unbuilt_tasks` name. Call this before outlining those tasks.
    pub(super) fn rehearse_programs<'d>(
        &mut self,
        unbuilt_tasks: impl IntoIterator<Item = &'d UnbuiltTask>,
        programs: &ProgramBuilder<'_>,
        report: Listener<'_>,
    ) {
        for key @ (id, target) in unbuilt_tasks.into_iter().flat_map(|unbuilt| &unbuilt.programs) {
            self.programs.entry(key.clone()).or_insert_with(|| {
                let line = programs.line(id, target.as_deref());
                let rehearse = || self.cargo.rehearse(&line, &[], &mut |line| report(Event::Building(line)));
                let keys = self.executors.units(self.cargo).keys_of(&line, rehearse);
                keys.map_err(|why| format!("the build of {id} cannot be rehearsed: {why}"))
            });
        }
    }

    /// For each of the `unbuilt_tasks`, returns its cached pass, or else the reasons why the task has to be built.
    pub(super) fn answer(&self, unbuilt_tasks: &[UnbuiltTask]) -> Vec<Result<ActionResult, Vec<String>>> {
        let cached = &self.executors.cached;
        let threads = if cached.caches.len() > 1 { LOOK_UPS } else { cpus() };
        // Look the units up once here. Otherwise each thread would make the same look-up.
        self.programs.values().flatten().chain([&self.keys]).for_each(|keys| drop(keys.look_up()));
        parallel::map(unbuilt_tasks, threads, |unbuilt| {
            let answer = match self.foreseen(unbuilt) {
                _ if unbuilt.task.unmet.is_some() => return Ok(ActionResult::default()),
                Some(outline) => cached.recall(&outline),
                None => Err(Vec::new()),
            };
            answer.map_err(|of_outline| {
                let of_units = if cached.explains { self.changes_in(unbuilt) } else { Vec::new() };
                if of_units.is_empty() { of_outline } else { of_units }
            })
        })
    }

    /// The cached pass of each of the `tasks` that has one, if outlines would add nothing to what the cache knows.
    ///
    /// That is so if the `build` has compiled nothing, and each task has a pass or can never have one.
    pub(super) fn settled(&self, build: &BuildOutputs, tasks: &[Task]) -> Option<Vec<Option<ActionResult>>> {
        let settled =
            |task: &Task| if task.unmet.is_some() { Some(None) } else { self.executors.cached.settled(&task.action) };
        let is_fresh = build.artifacts.iter().all(|artifact| artifact.is_fresh);
        is_fresh.then(|| parallel::map(tasks, cpus(), settled).into_iter().collect())?
    }

    /// The outline that `unbuilt` would have if it were built now. `None` unless all its units are known to compile.
    pub(super) fn foreseen(&self, unbuilt: &UnbuiltTask) -> Option<Action> {
        self.outline(unbuilt, &|keys, unit| keys.look_up()[unit].identity())
    }

    /// The outline of the task `unbuilt`, using the identities that its units have as they were really built.
    pub(super) fn built(&self, unbuilt: &UnbuiltTask) -> Option<Action> {
        self.outline(unbuilt, &|keys, unit| Some(keys.identity_as_built(unit)))
    }

    /// True if `unbuilt` is made from units of the workspace, and none of them has a key.
    pub(super) fn is_keyless(&self, unbuilt: &UnbuiltTask) -> bool {
        let rehearsal = &self.keys.rehearsal;
        let own = unbuilt.artifacts.iter().filter(|position| rehearsal.build.artifacts[**position].package.is_local());
        let mut makers = own.map(|position| rehearsal.makers[*position]).peekable();
        makers.peek().is_some()
            && makers.all(|unit| self.keys.is_unobserved(unit) || self.keys.why_keyless(unit).is_some())
    }

    /// Attaches the outline of `unbuilt` to `task`, which is the same task as planned from the real build. If the build
    /// could have been skipped, `reasons` says why it was not, for `--explain`.
    pub(super) fn attach(&self, unbuilt: &UnbuiltTask, mut task: Task, reasons: Option<&[String]>) -> Task {
        let checked = SystemTime::now();
        let outline = self
            .built(unbuilt)
            .map(|action| Arc::new(ActionOutline { action, checked, is_shared: !self.is_keyless(unbuilt) }));
        if let Some(reasons) = reasons.filter(|_| self.executors.cached.explains) {
            task.explanation = reasons.iter().take(MOST_REASONS).map(|why| format!("{BUILT_BECAUSE}{why}")).collect();
            let keyless = self.units_of(unbuilt).into_iter().filter_map(|unit| self.keys.why_keyless(unit));
            task.explanation.extend(keyless.take(1).map(|why| format!("a fresh checkout has to build: {why}")));
        }
        task.changed(|action| action.outline = outline)
    }

    /// The units that make the artifacts that `unbuilt` needs, and all the dependencies of those units.
    pub(super) fn units_of(&self, unbuilt: &UnbuiltTask) -> BTreeSet<usize> {
        let rehearsal = &self.keys.rehearsal;
        rehearsal.closure(unbuilt.artifacts.iter().map(|artifact| rehearsal.makers[*artifact]))
    }

    /// Stores in the caches what is known of the units so far.
    pub(super) fn publish(&self) {
        self.executors.units(self.cargo).publish();
    }

    fn outline(&self, unbuilt: &UnbuiltTask, identity: &dyn Fn(&UnitKeys, usize) -> Option<Digest>) -> Option<Action> {
        let rehearsal = &self.keys.rehearsal;
        let mut compiled = BTreeMap::new();
        let mut published = Vec::new();
        for &position in &unbuilt.artifacts {
            let artifact = &rehearsal.build.artifacts[position];
            let identity = identity(&self.keys, rehearsal.makers[position])?;
            match artifact.package.is_local() {
                true => compiled.extend(artifact.files.iter().map(|file| (file.clone(), identity))),
                false => published.push(identity),
            }
        }
        compiled.insert(PathBuf::from("its published dependencies"), Digest::of_set(&published));
        for program @ (id, _) in &unbuilt.programs {
            let keys = self.programs[program].as_ref().ok()?;
            let all: Vec<_> = keys.all_units().into_iter().map(|unit| identity(keys, unit)).collect::<Option<_>>()?;
            compiled.insert(id.to_string().into(), Digest::of_set(&all));
        }
        Some(Action { compiled, ..Action::clone(&unbuilt.task.action) })
    }

    /// Describes what has changed for the units that `unbuilt` needs. A unit is listed before its dependencies.
    fn changes_in(&self, unbuilt: &UnbuiltTask) -> Vec<String> {
        let mut units: Vec<_> = self.units_of(unbuilt).into_iter().map(|unit| (&self.keys, unit)).collect();
        let mut lines = Vec::new();
        for program in &unbuilt.programs {
            match &self.programs[program] {
                Ok(keys) => units.extend(keys.all_units().into_iter().map(|unit| (keys, unit))),
                Err(why) => lines.push(why.clone()),
            }
        }
        let mut seen = BTreeSet::new();
        let changes = units.into_iter().rev().flat_map(|(keys, unit)| keys.explain(unit));
        lines.into_iter().chain(changes.filter(|line| seen.insert(line.clone()))).take(MOST_REASONS).collect()
    }
}
