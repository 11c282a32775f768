//! The workspace, its rules, and the executors once something has to run.

use std::sync::{Arc, Mutex, Once, OnceLock};

use anyhow::Result;
use data_rules::{Role, Rules};

use super::executors::{ExecutionOptions, Executors};
use super::run::{Listener, Run};
use crate::cache::{PathSharing, is_coverage};
use crate::cargo::options::CargoArgs;
use crate::cargo::{Build, Cargo, Programs};
use crate::inputs::fetch::Progress;
use crate::inputs::stage;
use crate::plan::{self, Planner, Resolver, Task};
use crate::reapi::{self, Remotes};
use crate::sandbox::{Backend, Choice};
use crate::verdict::Judge;
use crate::verdict::event::{Event, Summary, Verdict};

pub(crate) struct Session {
    pub(crate) cargo: Arc<Cargo>,
    pub(crate) rules: Rules,
    pub(crate) options: ExecutionOptions,
    pub(crate) on_fetch: Box<dyn Fn(Progress) + Send + Sync>,
    path_sharing: PathSharing,
    executors: OnceLock<Executors>,
    starting: Mutex<()>,
    warned: Once,
}

impl Drop for Session {
    fn drop(&mut self) {
        stage::prune(&self.cargo.workspace);
    }
}

impl Session {
    pub(crate) fn new(
        cargo: Cargo,
        rules: Rules,
        options: ExecutionOptions,
        on_fetch: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self> {
        let path_sharing = PathSharing::choose(rules.is_path_independent())?;
        let on_fetch = Box::new(on_fetch);
        let (executors, starting, warned) = (OnceLock::new(), Mutex::default(), Once::new());
        Ok(Self { cargo: Arc::new(cargo), rules, options, on_fetch, path_sharing, executors, starting, warned })
    }

    /// Has it use the servers that the `options` or Cargo's configuration name.
    pub(crate) fn with_remotes(mut self, options: &reapi::Options) -> Result<Self> {
        self.options.remotes = Remotes::new(options, &self.cargo.launcher.config, &self.cargo.workspace.root)?;
        Ok(self)
    }

    /// Forgets what was found on the disk, after a build that has changed the workspace.
    pub(crate) fn renew(&mut self, report: Listener<'_>) -> Result<()> {
        self.executors
            .take()
            .iter()
            .flat_map(Executors::finish)
            .filter(|event| matches!(event, Event::Warning(_)))
            .for_each(report);
        self.rules = Rules::load(self.cargo.workspace.layout())?;
        Ok(())
    }

    /// Has the builds from here on observed, so that this command or a later one can work out their source keys.
    pub(crate) fn observe_builds(&self) {
        if self.can_cache() {
            self.cargo.observe();
        }
    }

    pub(super) fn can_cache(&self) -> bool {
        cfg!(target_os = "linux") && self.options.sandbox != Choice::None && !is_coverage(&self.cargo.launcher.env)
    }

    /// Whether passes are looked up and kept by what they were compiled from.
    pub(crate) fn uses_source_keys(&self) -> bool {
        self.can_cache() && !self.options.is_afresh()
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
        // Most workspaces have the default name, so the name of a member helps to tell them apart.
        let member = self.rules.layout().packages.iter().map(|package| package.name.as_str()).min();
        let name = format!("{} {}", self.rules.workspace_name(), member.unwrap_or_default());
        let executors = Executors::start(&self.cargo, &name, self.path_sharing, build, &self.options)?;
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

    /// The warning for `tests` that are told to rewrite their snapshots, where that will come to nothing.
    pub(crate) fn unkept_writes<'t>(
        &self,
        executors: &Executors,
        tests: impl Iterator<Item = &'t Task> + Clone,
    ) -> Option<Event> {
        let is_in_vain = !self.options.update && executors.sandbox.backend == Backend::Namespace;
        plan::update_switch(tests, &self.cargo.launcher.env)
            .filter(|_| is_in_vain)
            .map(|text| Event::Warning(text + "; add `--update`"))
    }

    pub(crate) fn judge<'s>(&'s self, executors: &'s Executors) -> Judge<'s> {
        Judge { cargo: &self.cargo, rules: &self.rules, sandbox: &executors.sandbox }
    }

    pub(crate) fn run(&self, executors: &Executors, mut tasks: Vec<Task>, report: Listener<'_>) -> Result<Summary> {
        report(Event::RunStarted { targets: tasks.len(), sandbox: executors.sandbox.backend });
        let mut feed = |_: Option<&Verdict>| Ok(tasks.drain(..).map(|task| (task, None)).collect());
        self.running(executors).run(&mut feed, report)
    }

    /// Ends the work of the executors, whether the command's own `result` is an error or not.
    pub(crate) fn finish<T>(&self, result: Result<T>, report: Listener<'_>) -> Result<T> {
        self.executors.get().into_iter().flat_map(Executors::finish).for_each(report);
        result
    }

    pub(super) fn running<'s>(&'s self, executors: &'s Executors) -> Run<'s> {
        Run {
            executors,
            judge: self.judge(executors),
            options: &self.options,
            stopped: Arc::default(),
            interrupted: Arc::default(),
        }
    }

    pub(super) fn staged(&self, tasks: Vec<Task>) -> Result<Vec<Task>> {
        if !tasks.is_empty() {
            stage::stage(&self.cargo.workspace, tasks.iter().flat_map(|task| &task.action.trees))?;
        }
        Ok(tasks)
    }
}
