//! The one set-up of every command: the workspace, its rules, and the executors once something has to run.

mod executors;
mod run;

use std::sync::{Arc, Mutex, Once, OnceLock};

use anyhow::{Result, bail};
use data_rules::{GenruleId, Role, Rules};

pub(crate) use executors::{ExecutionOptions, Executors};

use crate::action::Subject;
use crate::cargo::options::CargoArgs;
use crate::cargo::{Build, Cargo, Programs};
use crate::error::Interrupted;
use crate::inputs::fetch::Progress;
use crate::inputs::stage;
use crate::plan::{Planner, Resolver, Task, Test, TestEnv};
use crate::schedule::Graph;
use crate::verdict::Judge;
use crate::verdict::event::{Event, Status, Summary, Verdict};
use run::Run;

/// Is told what happens, on the command's own thread.
pub(crate) type Listener<'a> = &'a mut dyn FnMut(Event);

pub(crate) struct Session {
    pub(crate) cargo: Arc<Cargo>,
    pub(crate) rules: Rules,
    pub(crate) options: ExecutionOptions,
    pub(crate) on_fetch: Box<dyn Fn(Progress) + Send + Sync>,
    executors: OnceLock<Executors>,
    starting: Mutex<()>,
    warned: Once,
}

impl Session {
    pub(crate) fn new(
        cargo: Cargo,
        options: ExecutionOptions,
        on_fetch: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (rules, on_fetch) = (Rules::load(cargo.workspace.layout())?, Box::new(on_fetch));
        let (executors, starting, warned) = (OnceLock::new(), Mutex::default(), Once::new());
        Ok(Self { cargo: Arc::new(cargo), rules, options, on_fetch, executors, starting, warned })
    }

    /// For the packages and features in `scope`, built with or without dev-dependencies.
    pub(crate) fn resolver(&self, scope: CargoArgs, built_as: Role) -> Resolver<'_> {
        Resolver::new(&self.cargo, &self.rules, scope, built_as)
    }

    pub(crate) fn planner<'s>(&'s self, resolver: Resolver<'s>, programs: Programs<'s>) -> Planner<'s> {
        Planner::new(resolver, programs, &*self.on_fetch)
    }

    /// Starts the executors unless they are running. That takes a while, and may go on beside planning.
    pub(crate) fn start(&self, build: &Arc<Build>) -> Result<&Executors> {
        let _starting = self.starting.lock().expect("a probe does not panic");
        if let Some(executors) = self.executors.get() {
            return Ok(executors);
        }
        let executors = Executors::start(&self.cargo, build, &self.options)?;
        Ok(self.executors.get_or_init(|| executors))
    }

    /// Like [`Session::start`], and warns once of a weaker sandbox.
    pub(crate) fn executors(&self, build: &Arc<Build>, report: Listener<'_>) -> Result<&Executors> {
        let executors @ Executors { sandbox, .. } = self.start(build)?;
        self.warned.call_once(|| {
            sandbox.backend.warning(sandbox.fallback.as_deref()).map(Event::Warning).into_iter().for_each(report)
        });
        Ok(executors)
    }

    pub(crate) fn judge<'s>(&'s self, executors: &'s Executors) -> Judge<'s> {
        Judge { cargo: &self.cargo, rules: &self.rules, sandbox: &executors.sandbox }
    }

    /// Runs the genrules that the `tests` need, and then plans and stages them.
    pub(crate) fn plan(
        &self,
        planner: &mut Planner<'_>,
        build: &Arc<Build>,
        tests: &[Test<'_>],
        test_env: &[TestEnv],
        report: Listener<'_>,
    ) -> Result<Vec<Task>> {
        planner.submodules.warnings().map(Event::Warning).for_each(&mut *report);
        let needed = planner.needs_of(tests)?;
        self.generate(planner, build, needed, report)?;
        self.staged(planner.tests(build, tests, test_env)?)
    }

    /// Runs the `needed` genrules and those that they need. Each is planned and starts as soon as its inputs are made.
    pub(crate) fn generate(
        &self,
        planner: &mut Planner<'_>,
        build: &Arc<Build>,
        needed: Vec<GenruleId>,
        report: Listener<'_>,
    ) -> Result<()> {
        if needed.is_empty() {
            return Ok(());
        }
        let (mut graph, mut has_failed) = (Graph::new(planner.genrules(needed)?), false);
        let more = |verdict: Option<&Verdict>| {
            if let Some(Verdict { id: Subject::Genrule(id), status, made, .. }) = verdict {
                has_failed |= *status != Status::Passed;
                planner.received(made);
                graph.finish(id);
            }
            let ready = graph.take_ready().into_iter().filter(|_| !has_failed);
            self.staged(ready.map(|(id, genrule)| planner.genrule(&id, genrule)).collect::<Result<_>>()?)
        };
        let summary = self.running(self.executors(build, report)?).run(more, report)?;
        if summary.interrupted {
            bail!(Interrupted);
        } else if !summary.failed.is_empty() {
            let failed: Vec<_> = summary.failed.iter().map(|(id, _)| id.to_string()).collect();
            bail!("cannot generate the outputs of {}", failed.join(", "));
        }
        Ok(())
    }

    pub(crate) fn run(&self, executors: &Executors, mut tasks: Vec<Task>, report: Listener<'_>) -> Result<Summary> {
        report(Event::RunStarted { targets: tasks.len(), sandbox: executors.sandbox.backend });
        self.running(executors).run(|_| Ok(std::mem::take(&mut tasks)), report)
    }

    /// Ends the work of the executors, whether the command's own `result` is an error or not.
    pub(crate) fn finish<T>(&self, result: Result<T>, report: Listener<'_>) -> Result<T> {
        self.executors.get().into_iter().flat_map(Executors::finish).for_each(report);
        result
    }

    fn running<'s>(&'s self, executors: &'s Executors) -> Run<'s> {
        Run { executors, judge: self.judge(executors), options: &self.options, stopped: Arc::default() }
    }

    fn staged(&self, tasks: Vec<Task>) -> Result<Vec<Task>> {
        if !tasks.is_empty() {
            stage::stage(&self.cargo.workspace, tasks.iter().flat_map(|task| &task.action.trees))?;
        }
        Ok(tasks)
    }
}
