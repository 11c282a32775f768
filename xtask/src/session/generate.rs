//! Running genrules, each as soon as its inputs are made, and then planning the tests that need them.

use std::sync::Arc;

use anyhow::{Result, bail};
use data_rules::{Genrule, GenruleId};

use super::Session;
use super::outlines::OutlineMaker;
use super::run::{Listener, ScheduledTask};
use crate::action::TestOrGenruleId;
use crate::cargo::BuildOutputs;
use crate::error::Interrupted;
use crate::plan::{Planner, Task, Test};
use crate::schedule::JobGraph;
use crate::verdict::event::{Event, Status, Verdict};

/// Says when a genrule's programs are built. With an outliner, the genrule's result is also cached by its outline.
pub(super) enum ToolBuildPolicy<'o, 's> {
    Always(Option<&'o mut OutlineMaker<'s>>),
    IfNeeded(&'o mut OutlineMaker<'s>),
}

impl Session {
    /// Runs the genrules that the `tests` need. Then plans the tests and stages their runfiles.
    pub(crate) fn plan(
        &self,
        planner: &mut Planner<'_>,
        build: &Arc<BuildOutputs>,
        tests: &[Test<'_>],
        report: Listener<'_>,
    ) -> Result<Vec<Task>> {
        planner.submodules.warnings().map(Event::Warning).for_each(&mut *report);
        let needed = planner.needs_of(tests)?;
        self.generate(planner, build, needed, report)?;
        self.staged(planner.tests(build, tests)?)
    }

    /// Runs the `needed` genrules, and the genrules that they depend on.
    pub(crate) fn generate(
        &self,
        planner: &mut Planner<'_>,
        build: &Arc<BuildOutputs>,
        needed: Vec<GenruleId>,
        report: Listener<'_>,
    ) -> Result<()> {
        self.generate_with(planner, build, needed, ToolBuildPolicy::Always(None), report)
    }

    pub(super) fn generate_with(
        &self,
        planner: &mut Planner<'_>,
        build: &Arc<BuildOutputs>,
        needed: Vec<GenruleId>,
        mut tools: ToolBuildPolicy<'_, '_>,
        report: Listener<'_>,
    ) -> Result<()> {
        if needed.is_empty() {
            return Ok(());
        }
        let mut graph = JobGraph::new(planner.genrules(needed, matches!(tools, ToolBuildPolicy::Always(_)))?);
        let mut has_failed = false;
        let mut more = |verdict: Option<&Verdict>| {
            if let Some(Verdict { id: TestOrGenruleId::Genrule(id), status, made, .. }) = verdict {
                has_failed |= *status != Status::Passed;
                planner.received(made);
                graph.finish(id);
            }
            let ready = graph.take_ready().into_iter().filter(|_| !has_failed);
            ready.map(|(id, genrule)| self.job(planner, &id, genrule, &mut tools)).collect()
        };
        let summary = self.running(self.executors(build, report)?).run(&mut more, report)?;
        if summary.interrupted {
            bail!(Interrupted);
        } else if !summary.failed.is_empty() {
            let failed: Vec<_> = summary.failed.iter().map(|(id, _)| id.to_string()).collect();
            bail!("cannot generate the outputs of {}", failed.join(", "));
        }
        Ok(())
    }

    fn job(
        &self,
        planner: &mut Planner<'_>,
        id: &GenruleId,
        genrule: Genrule,
        tools: &mut ToolBuildPolicy<'_, '_>,
    ) -> Result<ScheduledTask> {
        let is_lazy = matches!(tools, ToolBuildPolicy::IfNeeded(_));
        let outliner = match tools {
            // A genrule that runs no built program needs no outline, as its key is the same in any checkout.
            ToolBuildPolicy::Always(Some(outliner)) | ToolBuildPolicy::IfNeeded(outliner)
                if !genrule.inputs.programs.is_empty() =>
            {
                outliner
            }
            _ => return Ok((self.staged(vec![planner.genrule(id, genrule)?])?.remove(0), None)),
        };
        let unbuilt = planner.unbuilt_genrule(id, genrule.clone())?;
        outliner.rehearse_programs([&unbuilt], &planner.programs, &mut drop);
        let reasons = match is_lazy.then(|| outliner.answer(std::slice::from_ref(&unbuilt)).remove(0)) {
            Some(Ok(result)) => return Ok((unbuilt.task, Some(result))),
            answer => answer.and_then(Result::err),
        };
        let task = self.staged(vec![planner.genrule(id, genrule)?])?.remove(0);
        Ok((outliner.attach(&unbuilt, task, reasons.as_deref()), None))
    }
}
