//! `--build needed`: answering what the cache can, building the rest, and running each test as soon as it is linked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use data_rules::Tag;

use super::outlines::Outliner;
use super::request::TestRequest;
use super::run::{Feed, Job, Listener};
use super::{Session, Tools};

use crate::cargo::{Build, BuildState, Invocation, PartialBuild, Rehearsal, UnitId};

use crate::plan::{Draft, Planner, Test};
use crate::sandbox::Backend;
use crate::verdict::event::{Event, Summary, Verdict};

/// How long Cargo is waited for at a time, while nothing else can happen.
const PATIENCE: Duration = Duration::from_secs(1);

/// Why nothing can be left out of the build. Whatever has been reported of the run does not count.
#[derive(Debug, thiserror::Error)]
#[error("everything is built, as {0}")]
pub(crate) struct NeedsAll(String);

impl NeedsAll {
    /// A test may need what a unit `wrote`, and the data was looked at before.
    fn if_written(wrote: Option<String>) -> Result<()> {
        wrote.map_or(Ok(()), |wrote| Err(Self(wrote).into()))
    }

    fn unobserved() -> Self {
        Self("the build cannot be observed".to_owned())
    }
}

/// A test that the cache could not answer for.
struct Unanswered<'r> {
    test: Test<'r>,
    draft: Draft,
    reasons: Vec<String>,
}

struct Needed<'s, 'r> {
    session: &'s Session,
    request: &'r TestRequest<'r>,
    rehearsal: &'r Rehearsal,
    planner: Planner<'s>,
    outliner: Outliner<'s>,
    wanted: BTreeSet<usize>,
    /// `None` once it has ended.
    build: Option<PartialBuild<'r>>,
    /// As they are with what the build scripts printed.
    invocations: Vec<Invocation>,
    answered: Vec<Job>,
    waiting: Vec<Unanswered<'r>>,
}

impl Session {
    /// Tests what `request` asks for. The error may be a [`NeedsAll`].
    pub(crate) fn test_needed(&self, request: &TestRequest<'_>, report: Listener<'_>) -> Result<Summary> {
        // Whatever is wrong with the request, a real build says so best. It may even make a file that was missing.
        let in_vain = |what: &'static str| move |error: anyhow::Error| NeedsAll(format!("{what}: {error:#}"));
        self.cargo.create_build_folders()?;
        let rehearsal = self.cargo.rehearse(&request.line(&self.cargo), &[], &mut |line| report(Event::Building(line)));
        let rehearsal = Arc::new(rehearsal.map_err(in_vain("the build cannot be rehearsed"))?);
        let foreseen = Arc::new(rehearsal.build.clone());
        let (tests, share) = request
            .choose(&rehearsal.build, rehearsal.invocations.clone())
            .map_err(in_vain("its tests are not known"))?;

        let mut planner = self.planner_for(request);
        let planned = std::thread::scope(|scope| {
            // If it fails, it is tried again and reported below.
            scope.spawn(|| self.start(&foreseen).is_ok());
            let genrules = planner.needs_of(&tests)?;
            let drafts = genrules.is_empty().then(|| planner.test_drafts(&rehearsal.build, &tests));
            anyhow::Ok((genrules, drafts))
        });
        let (genrules, drafts) = planned.map_err(in_vain("the data is not there yet"))?;
        if self.start(&foreseen)?.sandbox.backend == Backend::None {
            return Err(NeedsAll("there is no sandbox".to_owned()).into());
        }
        let executors = self.executors(&foreseen, report)?;
        let mut outliner = Outliner::new(&self.cargo, executors, Arc::clone(&rehearsal));
        self.generate_with(&mut planner, &foreseen, genrules, Tools::IfNeeded(&mut outliner), report)?;
        let drafts = drafts.unwrap_or_else(|| planner.test_drafts(&rehearsal.build, &tests))?;
        let switch = self.unkept_writes(executors, drafts.iter().map(|draft| &draft.task));
        outliner.rehearse_programs(&drafts, &planner.programs, report);

        let (targets, mut answered, mut waiting) = (tests.len(), Vec::new(), Vec::new());
        for ((answer, draft), test) in outliner.answer(&drafts).into_iter().zip(drafts).zip(tests) {
            match answer {
                Ok(result) => answered.push((draft.task, Some(result))),
                Err(reasons) => waiting.push(Unanswered { test, draft, reasons }),
            }
        }
        // What is not known to compile has to, whether a test needs it or not.
        let unknown = (0..rehearsal.units.len()).filter(|unit| outliner.keys.foreseen(*unit).is_none());
        let needed = waiting.iter().flat_map(|waiting| &waiting.draft.artifacts).map(|at| rehearsal.makers[*at]);
        let wanted = rehearsal.closure(unknown.chain(needed));
        let keys = &outliner.keys;
        NeedsAll::if_written(wanted.iter().find_map(|unit| keys.wrote(*unit).or_else(|| keys.may_write(*unit))))?;
        // Later they would wait for the lock on the build folder.
        for (id, target) in waiting.iter().flat_map(|waiting| &waiting.draft.programs) {
            planner.programs.get(id, target.as_deref())?;
        }
        ensure!(self.cargo.is_observed(), NeedsAll::unobserved());
        let start = || {
            self.cargo.start_partial(&rehearsal, &request.selection, request.doc_only, &request.rest, wanted.clone())
        };
        let (build, invocations) = ((!wanted.is_empty()).then(start).transpose()?, Vec::new());
        let mut needed = Needed {
            session: self,
            request,
            rehearsal: &rehearsal,
            planner,
            outliner,
            wanted,
            build,
            invocations,
            answered,
            waiting,
        };
        needed.await_scripts(report)?;

        share
            .into_iter()
            .chain(needed.planner.submodules.warnings().map(Event::Warning))
            .chain(switch)
            .for_each(&mut *report);
        report(Event::RunStarted { targets, sandbox: executors.sandbox.backend });
        if needed.build.is_none() {
            needed.outliner.publish(&|_| false);
        }
        self.running(executors).run(&mut needed, report)
    }
}

impl Needed<'_, '_> {
    /// No test is reported on before the wanted build scripts have run: they decide tests' commands, and may write data.
    fn await_scripts(&mut self, report: Listener<'_>) -> Result<()> {
        let (cargo, units, tell) =
            (&self.session.cargo, &self.rehearsal.units, &mut |line| report(Event::Building(line)));
        let Some(build) = &mut self.build else { return Ok(()) };
        while !(build.is_observed() && build.have_scripts_run()) {
            if build.advance(PATIENCE, tell)? == BuildState::Unclear {
                ensure!(cargo.is_observed(), NeedsAll::unobserved());
                return Err(NeedsAll("Cargo left a needed build script out".to_owned()).into());
            }
        }
        let scripts = self.wanted.iter().filter(|unit| units[**unit].id.is_script());
        NeedsAll::if_written(scripts.clone().find_map(|unit| self.outliner.keys.wrote(*unit)))?;
        let scripts: Vec<_> = scripts.map(|unit| &units[*unit]).collect();
        let tested: BTreeSet<_> = self.waiting.iter().map(|waiting| &waiting.test.id.package).collect();
        self.invocations = if scripts.iter().any(|script| reaches_tests(&script.id, tested.contains(&script.package))) {
            let played: Vec<_> = scripts.iter().map(|script| &script.id).collect();
            let again = cargo.rehearse(&self.request.line(cargo), &played, tell);
            again
                .map_err(|error| NeedsAll(format!("what its scripts printed cannot be rehearsed: {error:#}")))?
                .invocations
        } else {
            self.rehearsal.invocations.clone()
        };
        Ok(())
    }

    /// Plans the `ready` tests from a real `build`, which would run these `tests`.
    fn plan(&mut self, ready: &[Unanswered<'_>], build: &Build, invocations: Vec<Invocation>) -> Result<Vec<Job>> {
        let mut all: Vec<_> = self.request.identify(build, invocations)?.into_iter().map(Some).collect();
        let take = |Unanswered { test, .. }: &Unanswered<'_>| {
            let real = all.iter_mut().find_map(|real| real.take_if(|real| real.name() == test.name()));
            real.with_context(|| format!("Cargo would not run {} after all", test.id))
        };
        let tests: Vec<_> = ready.iter().map(take).collect::<Result<_>>()?;
        let tasks = self.session.staged(self.planner.tests(build, &tests)?)?;
        let attach = |(Unanswered { draft, reasons, .. }, task): (&Unanswered<'_>, _)| {
            (self.outliner.attach(draft, task, Some(reasons)), None)
        };
        Ok(ready.iter().zip(tasks).map(attach).collect())
    }

    /// The jobs of the tests that have become ready since the last call.
    fn advance(&mut self, report: Listener<'_>) -> Result<Vec<Job>> {
        let (Some(partial), rehearsal) = (&mut self.build, self.rehearsal) else { return Ok(Vec::new()) };
        let state = partial.advance(Duration::ZERO, &mut |line| report(Event::Building(line)))?;
        let is_ready = |Unanswered { draft, .. }: &mut Unanswered<'_>| {
            let waits_for_all = draft.sees_whole_build() || draft.task.action.has(Tag::Exclusive);
            state != BuildState::Running
                || (!waits_for_all
                    && draft.artifacts.iter().rev().all(|at| partial.made(rehearsal.makers[*at]).is_some()))
        };
        let mut ready: Vec<_> = self.waiting.extract_if(.., is_ready).collect();
        let is_fresh = |at: &usize| partial.made(rehearsal.makers[*at]).is_some_and(|artifact| artifact.is_fresh);
        ready
            .iter_mut()
            .filter(|ready| ready.draft.artifacts.iter().all(is_fresh))
            .for_each(|ready| ready.reasons.clear());
        let invocations = || ready.iter().map(|ready| self.invocations[ready.test.position].clone()).collect();
        let (build, invocations) = match state {
            BuildState::Running if ready.is_empty() => return Ok(Vec::new()),
            BuildState::Running => {
                let roots = ready.iter().flat_map(|ready| &ready.draft.artifacts).map(|at| rehearsal.makers[*at]);
                (partial.made_by(&rehearsal.closure(roots)), invocations())
            }
            BuildState::Complete => (partial.made_by(&self.wanted), invocations()),
            BuildState::Unclear => {
                self.wanted = (0..rehearsal.units.len()).collect();
                self.request.build(&self.session.cargo)?
            }
        };
        let build = Arc::new(build);
        if state != BuildState::Running {
            self.build = None;
            // A macro can write too. That is known only now, and in later runs from the start.
            NeedsAll::if_written(self.wanted.iter().find_map(|unit| self.outliner.keys.wrote(*unit)))?;
            self.session.start(&build)?.sandbox.complete(Arc::clone(&build));
        }
        let jobs = self.plan(&ready, &build, invocations)?;
        if self.build.is_none() {
            self.outliner.publish(&|unit| self.wanted.contains(&unit));
        }
        Ok(jobs)
    }
}

impl Feed for Needed<'_, '_> {
    fn more(&mut self, _: Option<&Verdict>, is_stopped: bool, report: Listener<'_>) -> Result<Vec<Job>> {
        let mut jobs = std::mem::take(&mut self.answered);
        if is_stopped {
            self.build = None;
            // They are only told to have been skipped.
            jobs.extend(self.waiting.drain(..).map(|waiting| (waiting.draft.task, None)));
        }
        jobs.extend(self.advance(report).inspect_err(|_| self.build = None)?);
        Ok(jobs)
    }

    fn is_waiting(&self) -> bool {
        self.build.is_some()
    }
}

/// Whether what a script printed has a part in the commands of tests. Most of it has only in those of its `own` package.
fn reaches_tests(script: &UnitId, own: bool) -> bool {
    let printed = std::fs::read(script.printed()).unwrap_or_default();
    let printed = String::from_utf8_lossy(&printed);
    let mut orders = printed
        .lines()
        .filter_map(|line| line.trim().strip_prefix("cargo:"))
        .map(|order| order.trim_start_matches(':'));
    orders.any(|order| {
        order.starts_with("rustc-link-search")
            || order.starts_with("rustc-flags")
            || (own && order.starts_with("rustc-"))
    })
}
