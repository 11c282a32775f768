//! `--dry-run`: what a run would build and run, and why. Nothing is compiled, and no test or genrule runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use data_rules::{BuildScope, GenruleId};

use super::Session;
use super::executors::Executors;
use super::outlines::{MOST_REASONS, OutlineMaker};
use super::request::TestRequest;
use super::run::Listener;
use crate::action::{ActionResult, TestOrGenruleId};
use crate::cargo::{Rehearsal, relative};
use crate::files::{PathResolution, slashed};
use crate::plan::{Planner, Test, UnbuiltTask};
use crate::schedule::JobGraph;
use crate::verdict::event::{AffectedTarget, Forecast};

const UNCACHED: &str = "no cached pass is used in this run";

struct Forecaster<'s> {
    session: &'s Session,
    executors: &'s Executors,
    planner: Planner<'s>,
    outliner: OutlineMaker<'s>,
    forecast: Forecast,
}

impl Session {
    /// Predicts what a test run would build and run. When in doubt, the forecast says that a target would run.
    pub(crate) fn forecast(
        &self,
        request: &TestRequest<'_>,
        scope: BuildScope,
        report: Listener<'_>,
    ) -> Result<Forecast> {
        let keys = self.rehearse(&request.line(&self.cargo), report)?;
        let rehearsal = &keys.rehearsal;
        let (tests, share) = request.choose(&rehearsal.build, rehearsal.invocations.clone())?;
        share.into_iter().for_each(&mut *report);
        let executors = self.executors(&Arc::new(rehearsal.build.clone()), report)?;
        let fresh = self.fresh_units(request, &keys)?;
        keys.mark_built(fresh.clone());
        let planner = self.planner_for(request);
        let outliner = OutlineMaker::new(&self.cargo, executors, Arc::clone(&keys));
        let mut forecaster = Forecaster { session: self, executors, planner, outliner, forecast: Forecast::default() };
        let needed = forecaster.tests(rehearsal, tests, &fresh, report)?;

        let builds_all = scope == BuildScope::All || !self.uses_outlines();
        let look_up = keys.look_up();
        let unknown = keys.all_units().into_iter().filter(|unit| builds_all || look_up[*unit].identity().is_none());
        let compiled = &rehearsal.closure(unknown.chain(needed)) - &fresh;
        let is_compiled = |unit: &usize| compiled.contains(unit);
        let mut packages = BTreeMap::new();
        for (artifact, _) in
            rehearsal.build.artifacts.iter().zip(&rehearsal.makers).filter(|(_, unit)| is_compiled(unit))
        {
            packages.entry(artifact.package.clone()).or_insert_with_key(|package| {
                let is_own = |unit: &usize| package.is_local() && rehearsal.units[*unit].package == package.name;
                forecaster.changes(compiled.iter().copied().filter(is_own))
            });
        }
        Ok(Forecast { packages, ..forecaster.forecast })
    }
}

impl Forecaster<'_> {
    /// Adds the `tests` to the forecast. Returns the units of those that would run. `fresh` units need no build.
    fn tests(
        &mut self,
        rehearsal: &Rehearsal,
        tests: Vec<Test<'_>>,
        fresh: &BTreeSet<usize>,
        report: Listener<'_>,
    ) -> Result<Vec<usize>> {
        let needs = tests.iter().map(|test| self.planner.needs_of(std::slice::from_ref(test)));
        let needs = needs.collect::<Result<Vec<_>>>()?;
        let pending = self.genrules(needs.concat(), report)?;
        let mut plannable = Vec::new();
        let mut needed = Vec::new();
        let is_fresh = |unit: usize| fresh.contains(&unit);
        for (test, needs) in tests.into_iter().zip(needs) {
            match waits_for(&needs, &pending) {
                reasons if reasons.is_empty() => plannable.push(test),
                reasons => {
                    let (id, target) = test.name();
                    let unit = rehearsal.makers[test.artifact_in(&rehearsal.build)];
                    let id = TestOrGenruleId::Test(id.clone());
                    let target = target.map(str::to_owned);
                    self.forecast.affected.push(AffectedTarget { id, target, needs_build: !is_fresh(unit), reasons });
                    needed.push(unit);
                }
            }
        }
        let unbuilt_tasks = self.planner.unbuilt_tests(&rehearsal.build, &plannable)?;
        self.outliner.rehearse_programs(&unbuilt_tasks, &self.planner.programs, report);
        for (answer, unbuilt) in self.outliner.answer(&unbuilt_tasks).into_iter().zip(&unbuilt_tasks) {
            let units = Vec::from_iter(unbuilt.artifacts.iter().map(|at| rehearsal.makers[*at]));
            if unbuilt.task.unmet.is_some() {
                self.forecast.skipped += 1;
                continue;
            }
            let answer = if self.session.uses_outlines() { answer } else { Err(vec![UNCACHED.to_owned()]) };
            match answer {
                Ok(_) => self.forecast.cached += 1,
                Err(mut reasons) => {
                    let stale =
                        rehearsal.closure(units.iter().copied()).into_iter().rev().filter(|unit| !is_fresh(*unit));
                    if let changes @ [_, ..] = &self.changes(stale)[..] {
                        reasons = changes.to_vec();
                    }
                    self.affect(unbuilt, !units.iter().all(|unit| is_fresh(*unit)), reasons);
                    needed.extend(units);
                }
            }
        }
        Ok(needed)
    }

    /// Takes the outputs of the `needed` genrules from the cache, and returns those that would have to run.
    fn genrules(&mut self, needed: Vec<GenruleId>, report: Listener<'_>) -> Result<BTreeSet<GenruleId>> {
        let all = self.planner.genrules(needed, false)?;
        let mut waiting: BTreeMap<_, _> = all.iter().map(|(id, (after, _))| (id.clone(), after.clone())).collect();
        let mut graph = JobGraph::new(all);
        let mut pending = BTreeSet::from_iter(waiting.keys().cloned());
        while let ready @ [_, ..] = &graph.take_ready()[..] {
            for (id, genrule) in ready {
                let unbuilt = self.planner.unbuilt_genrule(id, genrule.clone())?;
                waiting.remove(id);
                match self.recall_genrule(id, genrule, &unbuilt, report)? {
                    Ok(result) => {
                        let judge = self.session.judge(self.executors);
                        self.planner
                            .received(&judge.judge_again(&unbuilt.task, &unbuilt.task.action, || Ok(result)).made);
                        pending.remove(id);
                        graph.finish(id);
                    }
                    Err(reasons) => {
                        let needs_build = !unbuilt.programs.is_empty() && self.outliner.foreseen(&unbuilt).is_none();
                        self.affect(&unbuilt, needs_build, reasons);
                    }
                }
            }
        }
        self.forecast.affected.extend(waiting.into_iter().map(|(id, after)| AffectedTarget {
            id: TestOrGenruleId::Genrule(id),
            target: None,
            needs_build: false,
            reasons: waits_for(&after, &pending),
        }));
        Ok(pending)
    }

    fn recall_genrule(
        &mut self,
        id: &GenruleId,
        genrule: &data_rules::Genrule,
        unbuilt: &UnbuiltTask,
        report: Listener<'_>,
    ) -> Result<Result<ActionResult, Vec<String>>> {
        if self.session.options.no_cache || !self.session.can_cache() {
            return Ok(Err(vec![UNCACHED.to_owned()]));
        } else if unbuilt.programs.is_empty() {
            return Ok(self.executors.cached.recall(&self.planner.genrule(id, genrule.clone())?.action));
        }
        self.outliner.rehearse_programs([unbuilt], &self.planner.programs, report);
        Ok(self.outliner.answer(std::slice::from_ref(unbuilt)).remove(0))
    }

    /// Describes the changed inputs of each of the `units` that is not already known to compile.
    fn changes(&self, units: impl Iterator<Item = usize>) -> Vec<String> {
        let keys = &self.outliner.keys;
        let root = &self.session.cargo.workspace.root;
        let look_up = keys.look_up();
        let lines = units.filter(|unit| look_up[*unit].identity().is_none()).flat_map(|at| {
            // If plain Cargo compiled the unit, only the modification times of its sources show what has changed.
            let unit = &keys.rehearsal.units[at];
            let time = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
            let mut sources = if keys.paths(at).is_empty() { unit.known_sources() } else { Vec::new() };
            sources.retain(|path| time(path).is_none_or(|changed| Some(changed) > time(&unit.id.marker)));
            let line =
                |path: &PathBuf| format!("source {} changed", slashed(&relative(&PathResolution::of(path).end, root)));
            if sources.is_empty() { keys.explain(at) } else { sources.iter().map(line).collect() }
        });
        let mut seen = BTreeSet::new();
        lines.filter(|line| seen.insert(line.clone())).take(MOST_REASONS).collect()
    }

    fn affect(&mut self, UnbuiltTask { task, .. }: &UnbuiltTask, needs_build: bool, reasons: Vec<String>) {
        let id = task.subject.clone();
        let target = task.target.clone();
        self.forecast.affected.push(AffectedTarget { id, target, needs_build, reasons });
    }
}

/// Returns a reason to run for each genrule in `needs` that is also in `pending`, the genrules that would run.
fn waits_for(needs: &[GenruleId], pending: &BTreeSet<GenruleId>) -> Vec<String> {
    let awaited: BTreeSet<_> = needs.iter().filter(|id| pending.contains(id)).collect();
    awaited.into_iter().map(|id| format!("it needs the outputs of {id}, which would run")).collect()
}
