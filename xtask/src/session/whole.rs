//! `--build all`: building all that `cargo test` does, and then planning every test.

use std::cell::LazyCell;
use std::sync::Arc;

use anyhow::Result;
use data_rules::Role;

use super::outlines::Outliner;
use super::request::TestRequest;
use super::run::Listener;
use super::{Session, Tools};
use crate::action::Subject;
use crate::cargo::options::cpus;
use crate::cargo::{Build, Programs};
use crate::plan::{Draft, Planner, Task};
use crate::sandbox::Backend;
use crate::util::parallel;

impl Session {
    /// Builds, runs the genrules, and plans and stages the tests. Only for tests that are to `run` is a sandbox sure to
    /// be started.
    pub(crate) fn plan_whole(
        &self,
        request: &TestRequest<'_>,
        runs: bool,
        report: Listener<'_>,
    ) -> Result<(Arc<Build>, Vec<Task>)> {
        let (build, invocations) = request.build(&self.cargo)?;
        let build = Arc::new(build);
        let (tests, share) = request.choose(&build, invocations)?;
        share.into_iter().for_each(&mut *report);
        let mut planner = self.planner_for(request);
        let uses_keys = runs && self.uses_source_keys();
        let mut outliner = LazyCell::new(|| uses_keys.then(|| self.outliner(request, &build)).flatten());
        let mut tasks = std::thread::scope(|scope| {
            // If it fails, it is tried again and reported where it is needed.
            scope.spawn(|| !runs || self.start(&build).is_ok());
            let has_genrules = self.rules.genrules().next().is_some();
            let tools = Tools::Always(has_genrules.then(|| outliner.as_mut()).flatten());
            self.plan_with(&mut planner, &build, &tests, tools, report)
        })?;
        // Where nothing was compiled and nothing is to run, source keys would add nothing.
        let is_idle = || {
            let is_known = |task: &Task| {
                task.unmet.is_some()
                    || self.start(&build).is_ok_and(|all| all.cached.has_nothing_to_learn(&task.action))
            };
            build.artifacts.iter().all(|artifact| artifact.is_fresh)
                && parallel::map(&tasks, cpus(), is_known).into_iter().all(|is| is)
        };
        if uses_keys
            && !is_idle()
            && let Some(outliner) = &mut *outliner
        {
            let drafts = self.drafts(request, &mut planner, outliner, report).unwrap_or_default();
            if drafts.iter().map(|draft| &draft.task.action.name).eq(tasks.iter().map(|task| &task.action.name)) {
                tasks = drafts.iter().zip(tasks).map(|(draft, task)| outliner.attach(draft, task, None)).collect();
            }
            outliner.publish(&|_| true);
        }
        drop(outliner);
        drop(tests);
        Ok((build, tasks))
    }

    /// After a run that asked no cache: keeps the targets that `failed` from being answered before they are built.
    pub(crate) fn evict_outlines(&self, request: &TestRequest<'_>, build: &Arc<Build>, failed: &[&Subject]) {
        let (Some(mut outliner), Ok(executors)) = (self.outliner(request, build), self.start(build)) else { return };
        let (mut planner, report) = (self.planner_for(request), &mut drop);
        let tests = request.choose(&outliner.keys.rehearsal.build, outliner.keys.rehearsal.invocations.clone());
        let genrules = tests.and_then(|(tests, _)| planner.needs_of(&tests));
        if genrules.and_then(|genrules| self.generate(&mut planner, build, genrules, report)).is_ok() {
            let drafts = self.drafts(request, &mut planner, &mut outliner, report).into_iter().flatten();
            for draft in drafts.filter(|draft| failed.contains(&&draft.task.subject)) {
                let outlines = outliner.foreseen(&draft).into_iter().chain(outliner.built(&draft));
                outlines.for_each(|outline| executors.cached.evict(&outline));
            }
        }
    }

    pub(super) fn planner_for(&self, request: &TestRequest<'_>) -> Planner<'_> {
        let programs = Programs::new(&self.cargo, &request.selection.compilation, "test");
        let mut planner = self.planner(self.resolver(request.selection.scope(), Role::Test), programs);
        planner.overrides = request.overrides.clone();
        planner
    }

    /// `None` where results can be kept only under the keys of their executables.
    fn outliner(&self, request: &TestRequest<'_>, build: &Arc<Build>) -> Option<Outliner<'_>> {
        let rehearsal = self.cargo.rehearse(&request.line(&self.cargo), &[], &mut drop).ok()?;
        let executors = self.start(build).ok().filter(|executors| executors.sandbox.backend != Backend::None)?;
        Some(Outliner::new(&self.cargo, executors, Arc::new(rehearsal)))
    }

    fn drafts(
        &self,
        request: &TestRequest<'_>,
        planner: &mut Planner<'_>,
        outliner: &mut Outliner<'_>,
        report: Listener<'_>,
    ) -> Option<Vec<Draft>> {
        let rehearsal = Arc::clone(&outliner.keys.rehearsal);
        let (tests, _) = request.choose(&rehearsal.build, rehearsal.invocations.clone()).ok()?;
        let drafts = planner.test_drafts(&rehearsal.build, &tests).ok()?;
        outliner.rehearse_programs(&drafts, &planner.programs, report);
        Some(drafts)
    }
}
