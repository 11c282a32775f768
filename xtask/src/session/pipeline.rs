//! The steps from a test request to verdicts: rehearse, look up, build what is wanted, plan, and run.
//!
//! Under `--build needed` the cache answers what it can, and each other test runs as soon as it is linked. Under
//! `--build all`, and where nothing can be known before the build, every unit is wanted and tests start when all are built.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use data_rules::{BuildScope, TargetId, TargetKind};

use super::build_first::FullBuildNeeded;
use super::executors::Executors;
use super::look_up::prepare_to_build;
use super::outlines::OutlineMaker;
use super::partial::{UncachedTest, WaitingTests};
use super::reported::ReportedTargets;
use super::request::TestRequest;
use super::run::{Listener, ScheduledTask, TaskSource};
use super::{Session, ToolBuildPolicy};
use crate::action::TestOrGenruleId;
use crate::cache::UnitKeys;
use crate::plan::{Planner, Task, Test, UnbuiltTask};
use crate::sandbox::Backend;
use crate::verdict::event::{Event, Summary, Verdict};
use crate::verdict::update::Updater;

struct Pipeline<'s> {
    session: &'s Session,
    request: &'s TestRequest<'s>,
    /// The cache keys of the build's units. `None` if the build cannot be rehearsed, or this run caches no results.
    keys: Option<&'s Arc<UnitKeys>>,
    planner: Planner<'s>,
    /// Makes the outlines of tasks. It is `None` until first needed, and always if `keys` is `None`.
    outliner: Option<OutlineMaker<'s>>,
    /// The tests that can start, and the tests that already have a result from the cache.
    ready: Vec<ScheduledTask>,
    /// The tests that wait for Cargo.
    waiting: Option<WaitingTests<'s>>,
    /// The id and the `--target` of each test that has been added to `ready`.
    planned: BTreeSet<(TargetId, Option<String>)>,
    /// The integration tests that have been handed out to run.
    integration_tests: Vec<Task>,
}

impl Session {
    /// Builds and runs the tests that `request` asks for. Restarts with a full build if one turns out to be needed.
    pub(crate) fn test(
        &mut self,
        request: &TestRequest<'_>,
        scope: BuildScope,
        report: Listener<'_>,
    ) -> Result<Summary> {
        let mut reported = ReportedTargets::default();
        let error = match self
            .test_once(request, scope, &mut |event| reported.filter(event).into_iter().for_each(&mut *report))
        {
            Err(error) => error.downcast::<FullBuildNeeded>()?,
            summary => return summary,
        };
        if self.options.explain || reported.has_run_started() {
            report(Event::Warning(error.to_string()));
        }
        self.renew(report)?;
        reported.restart = Some(error.0);
        let summary = self.test_once(request, BuildScope::All, &mut |event| {
            reported.filter(event).into_iter().for_each(&mut *report)
        })?;
        reported.finish().map(|()| summary)
    }

    /// Builds all that the tests need, runs their genrules and stages their runfiles.
    pub(crate) fn build_tests(&self, request: &TestRequest<'_>, report: Listener<'_>) -> Result<()> {
        let keys = self.observe(&request.line(&self.cargo), report).ok();
        Pipeline::new(self, request, keys.as_ref()).build_all(false, report).map(drop)
    }

    /// Makes one attempt at the test run. A [`FullBuildNeeded`] error asks the caller to try again with a full build.
    fn test_once(&self, request: &TestRequest<'_>, scope: BuildScope, report: Listener<'_>) -> Result<Summary> {
        let observed = self.observe(&request.line(&self.cargo), report);
        // Under `build.warnings = "deny"`, Cargo can fail a unit that compiled or is fresh. So no unit is skipped.
        let denies_warnings = self.cargo.launcher.config.scalar(&["build", "warnings"]).is_some_and(|it| it == "deny");
        let may_skip = scope == BuildScope::Needed && self.uses_outlines() && !denies_warnings;
        let mut pipeline = Pipeline::new(self, request, observed.as_ref().ok());
        let executors = match &observed {
            Ok(keys) if may_skip => pipeline.build_needed(keys, report),
            Err(why) if may_skip => Err(FullBuildNeeded(format!("{why:#}")).into()),
            _ => pipeline.build_all(true, report).and_then(|build| self.executors(&build, report)),
        };
        if let (Err(why), Ok(_)) = (&observed, &executors)
            && self.can_observe()
        {
            report(Event::CacheFault(format!("compiled units are not being cached: {why:#}")));
        }
        let summary = executors.and_then(|executors| pipeline.run(executors, report));
        // Record the units that have compiled, even if another unit has failed.
        pipeline.waiting.take().iter().for_each(WaitingTests::mark_built);
        pipeline.outliner.iter().filter(|_| summary.is_err() && may_skip).for_each(OutlineMaker::publish);
        summary
    }
}

impl<'s> Pipeline<'s> {
    fn new(session: &'s Session, request: &'s TestRequest<'s>, keys: Option<&'s Arc<UnitKeys>>) -> Self {
        let planner = session.planner_for(request);
        Self {
            session,
            request,
            keys,
            planner,
            outliner: None,
            ready: Vec::new(),
            waiting: None,
            planned: BTreeSet::new(),
            integration_tests: Vec::new(),
        }
    }

    /// Takes from the cache the test results that it has, and starts to build the other tests.
    fn build_needed(&mut self, keys: &'s Arc<UnitKeys>, report: Listener<'_>) -> Result<&'s Executors> {
        let Self { session, request, .. } = *self;
        let rehearsal = &keys.rehearsal;
        let rehearsed = Arc::new(rehearsal.build.clone());
        if session.start(&rehearsed)?.sandbox.backend == Backend::None {
            return Err(FullBuildNeeded("there is no sandbox".to_owned()).into());
        }
        let executors = session.executors(&rehearsed, report)?;
        let outliner = self.outliner.insert(OutlineMaker::new(&session.cargo, executors, Arc::clone(keys)));
        session.decide_units(request, keys, report)?;

        // On an error, fall back to a real build. It reports the problem best, and may even create a missing file.
        let in_vain = |what: &'static str| move |error: anyhow::Error| FullBuildNeeded(format!("{what}: {error:#}"));
        let (tests, share) = request
            .choose(&rehearsal.build, rehearsal.invocations.clone())
            .map_err(in_vain("its tests are not known"))?;
        let genrules = self.planner.needs_of(&tests).map_err(in_vain("the data is not there yet"))?;
        session.generate_with(&mut self.planner, &rehearsed, genrules, ToolBuildPolicy::IfNeeded(outliner), report)?;
        let unbuilt_tasks = self.planner.unbuilt_tests(&rehearsal.build, &tests)?;
        let update_warning = session.unkept_writes(executors, unbuilt_tasks.iter().map(|unbuilt| &unbuilt.task));
        outliner.rehearse_programs(&unbuilt_tasks, &self.planner.programs, report);

        let mut unanswered = Vec::new();
        for ((answer, unbuilt), test) in outliner.answer(&unbuilt_tasks).into_iter().zip(unbuilt_tasks).zip(tests) {
            match answer {
                Ok(result) => {
                    self.planned.insert(name_of(&test));
                    self.ready.push((unbuilt.task, Some(result)));
                }
                Err(reasons) => unanswered.push(UncachedTest { test, unbuilt, reasons }),
            }
        }
        // Cargo also builds each unit that is not known to compile, even if no test needs that unit.
        let look_up = keys.look_up();
        let unknown = keys.all_units().into_iter().filter(|unit| look_up[*unit].identity().is_none());
        let needed = unanswered.iter().flat_map(|it| &it.unbuilt.artifacts).map(|artifact| rehearsal.makers[*artifact]);
        let mut wanted = rehearsal.closure(unknown.chain(needed));
        wanted.extend(rehearsal.closure(session.replay_warnings(keys, &wanted, report)));
        prepare_to_build(keys, &wanted)?;
        // Build the programs named as data first. Later they would wait for Cargo's lock on the build folder.
        for (id, target) in unanswered.iter().flat_map(|it| &it.unbuilt.programs) {
            self.planner.programs.get(id, target.as_deref())?;
        }
        if wanted.is_empty() {
            outliner.publish();
        } else {
            let waiting = self.waiting.insert(WaitingTests::start(&session.cargo, request, keys, wanted, unanswered)?);
            waiting.await_scripts(report)?;
        }
        let warnings = self.planner.submodules.warnings().map(Event::Warning);
        share.into_iter().chain(warnings).chain(update_warning).for_each(report);
        Ok(executors)
    }

    /// Builds everything that `cargo test` builds, and plans each test that is not planned yet. The tests get outlines
    /// only if `to_run` is true.
    fn build_all(&mut self, to_run: bool, report: Listener<'_>) -> Result<Arc<crate::cargo::BuildOutputs>> {
        let Self { session, request, .. } = *self;
        let (build, invocations) = request.build(&session.cargo)?;
        let build = Arc::new(build);
        let is_first = self.outliner.is_none();
        let (mut tests, share) = request.choose(&build, invocations)?;
        tests.retain(|test| !self.planned.contains(&name_of(test)));
        if is_first {
            share.into_iter().chain(self.planner.submodules.warnings().map(Event::Warning)).for_each(&mut *report);
        }
        if let Some(keys) = self.keys {
            let executors = session.start_after(&build)?;
            self.outliner.get_or_insert_with(|| OutlineMaker::new(&session.cargo, executors, Arc::clone(keys)));
        }
        let uses_outlines = to_run && session.uses_outlines();
        if is_first {
            let genrules = self.planner.needs_of(&tests)?;
            let tools = ToolBuildPolicy::Always(self.outliner.as_mut().filter(|_| uses_outlines));
            session.generate_with(&mut self.planner, &build, genrules, tools, report)?;
        }
        let mut tasks = session.staged(self.planner.tests(&build, &tests)?)?;

        if uses_outlines && let Some(answers) = self.outliner.as_ref().and_then(|it| it.settled(&build, &tasks)) {
            self.ready.extend(tasks.into_iter().zip(answers));
            drop(tests);
            return Ok(build);
        } else if uses_outlines && self.outliner.is_some() {
            let unbuilt_tasks = self.unbuilt_tasks(report).unwrap_or_default();
            let outliner = self.outliner.as_ref().expect("it was just used");
            outliner.publish();
            if unbuilt_tasks
                .iter()
                .map(|unbuilt| &unbuilt.task.action.name)
                .eq(tasks.iter().map(|task| &task.action.name))
            {
                tasks = unbuilt_tasks
                    .iter()
                    .zip(tasks)
                    .map(|(unbuilt, task)| outliner.attach(unbuilt, task, None))
                    .collect();
            }
        }
        self.ready.extend(tasks.into_iter().map(|task| (task, None)));
        drop(tests);
        Ok(build)
    }

    /// Plans, from the rehearsal, each test that was not yet planned when the full build started.
    fn unbuilt_tasks(&mut self, report: Listener<'_>) -> Option<Vec<UnbuiltTask>> {
        let rehearsal = &self.keys?.rehearsal;
        let (mut tests, _) = self.request.choose(&rehearsal.build, rehearsal.invocations.clone()).ok()?;
        tests.retain(|test| !self.planned.contains(&name_of(test)));
        let unbuilt_tasks = self.planner.unbuilt_tests(&rehearsal.build, &tests).ok()?;
        self.outliner.as_mut()?.rehearse_programs(&unbuilt_tasks, &self.planner.programs, report);
        Some(unbuilt_tasks)
    }

    /// Runs the tests. Under `--update`, also copies the files that they wrote back into the workspace.
    fn run(&mut self, executors: &'s Executors, report: Listener<'_>) -> Result<Summary> {
        let session = self.session;
        let tasks = self.ready.iter().filter(|(_, answer)| answer.is_none()).map(|(task, _)| task);
        let mut updater = session.options.update.then(|| Updater::new(&session.cargo.workspace.root, tasks.clone()));
        session.unkept_writes(executors, tasks).into_iter().for_each(&mut *report);
        let targets = self.ready.len() + self.waiting.as_ref().map_or(0, WaitingTests::len);
        report(Event::RunStarted { targets, sandbox: executors.sandbox.backend });

        let mut summary = session.running(executors).run(self, &mut |mut event| {
            if let (Event::Finished(verdict), Some(updater)) = (&mut event, &mut updater) {
                updater.take(verdict);
            }
            report(event);
        })?;
        for updated in updater.into_iter().flat_map(Updater::finish) {
            summary.set_up_failed |= updated.files.iter().any(|update| update.refusal.is_some());
            report(Event::Updated(updated));
        }
        if session.options.is_afresh() && !session.options.is_wrapped && !summary.interrupted {
            self.evict_outlines(&Vec::from_iter(summary.failed.iter().map(|(id, _)| id).chain(&summary.flaky)));
        }
        Ok(summary)
    }

    /// Evicts the `failed` targets' outlines after a run that bypassed the cache, so that no old pass answers for them.
    fn evict_outlines(&mut self, failed: &[&TestOrGenruleId]) {
        let unbuilt_tasks = (!failed.is_empty()).then(|| self.unbuilt_tasks(&mut drop)).flatten().unwrap_or_default();
        let Some(outliner) = &self.outliner else { return };
        for unbuilt in unbuilt_tasks.iter().filter(|unbuilt| failed.contains(&&unbuilt.task.subject)) {
            let outlines = outliner.foreseen(unbuilt).into_iter().chain(outliner.built(unbuilt));
            outlines.for_each(|outline| outliner.executors.cached.evict(&outline));
        }
    }

    /// Takes in what Cargo has made since the last call, and plans the tests that are linked by now.
    fn advance(&mut self, report: Listener<'_>) -> Result<()> {
        let (Some(waiting), Some(outliner)) = (&mut self.waiting, &self.outliner) else { return Ok(()) };
        let Some(linked) = waiting.advance(report)? else {
            self.waiting = None;
            return self.build_all(true, report).map(drop);
        };
        if linked.is_last {
            self.waiting = None;
            self.session.start_after(&linked.build)?;
            outliner.publish();
        }
        if !linked.tests.is_empty() {
            let tests = self.request.identify(&linked.build, linked.invocations)?;
            self.planned.extend(tests.iter().map(name_of));
            let tasks = self.session.staged(self.planner.tests(&linked.build, &tests)?)?;
            // Units that have keys may have been restored or found fresh only now, so their outlines can still be news.
            let is_keyless = linked.tests.iter().all(|test| outliner.is_keyless(&test.unbuilt));
            if let Some(answers) = is_keyless.then(|| outliner.settled(&linked.build, &tasks)).flatten() {
                self.ready.extend(tasks.into_iter().zip(answers));
                return Ok(());
            }
            let attach =
                |(test, task): (&UncachedTest<'_>, _)| outliner.attach(&test.unbuilt, task, Some(&test.reasons));
            self.ready.extend(linked.tests.iter().zip(tasks).map(attach).map(|task| (task, None)));
        }
        Ok(())
    }
}

impl TaskSource for Pipeline<'_> {
    fn more(&mut self, _: Option<&Verdict>, is_stopped: bool, report: Listener<'_>) -> Result<Vec<ScheduledTask>> {
        if let Some(waiting) = self.waiting.take_if(|_| is_stopped) {
            waiting.mark_built();
            self.outliner.iter().for_each(OutlineMaker::publish);
            // These tasks do not run. They are handed out only to be reported as skipped.
            self.ready.extend(waiting.give_up().map(|task| (task, None)));
        }
        self.advance(report).inspect_err(|_| self.waiting.take().iter().for_each(WaitingTests::mark_built))?;
        let holds_answers = self.waiting.as_ref().is_some_and(WaitingTests::has_new_macro);
        let jobs: Vec<_> = self.ready.extract_if(.., |(_, answer)| answer.is_none() || !holds_answers).collect();
        let to_run = jobs.iter().filter(|(_, answer)| answer.is_none()).map(|(task, _)| task);
        let sees_examples = |task: &&Task| matches!(&task.subject, TestOrGenruleId::Test(id) if [TargetKind::Test, TargetKind::Bench].contains(&id.kind));
        self.integration_tests.extend(to_run.filter(sees_examples).cloned());
        Ok(jobs)
    }

    /// If a test looked for an outdated example of its package, rebuilds the example and returns a job to rerun it.
    fn replacement(&mut self, verdict: &Verdict) -> Result<Option<ScheduledTask>> {
        let (TestOrGenruleId::Test(test), Some(executors)) = (&verdict.id, self.session.started()) else {
            return Ok(None);
        };
        let programs =
            verdict.result.log.touches.keys().filter_map(|file| executors.sandbox.layout.programs.get_key_value(file));
        let examples: Vec<_> = programs
            .filter(|(file, id)| id.kind == TargetKind::Example && id.package == test.package && file.exists())
            .collect();
        let is_its =
            |task: &&mut Task| !examples.is_empty() && task.subject == verdict.id && task.target == verdict.target;
        let Some(task) = self.integration_tests.iter_mut().find(is_its) else { return Ok(None) };
        if examples.iter().all(|(file, _)| task.action.built.contains_key(*file)) {
            return Ok(None);
        }
        examples.iter().try_for_each(|(_, id)| self.session.cargo.build_example(&self.request.selection, &id.name))?;
        *task = task.clone().changed(|action| action.add_built(examples.iter().map(|(file, _)| *file)));
        Ok(Some((task.clone(), None)))
    }

    fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }
}

fn name_of(test: &Test<'_>) -> (TargetId, Option<String>) {
    let (id, target) = test.name();
    (id.clone(), target.map(str::to_owned))
}
