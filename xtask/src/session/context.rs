//! The `Session`, which holds the workspace and its rules, and starts the executors once something has to run.

use std::sync::{Arc, Mutex, Once, OnceLock};

use anyhow::{Context, Result, ensure};
use data_rules::{Rules, TargetRole};

use super::executors::{ExecutionOptions, Executors};
use super::request::TestRequest;
use super::run::{Listener, TaskRunner};
use crate::cache::{BuildSummary, CacheFolder, PathSharing, UnitKeys, is_coverage};
use crate::cargo::options::CargoArgs;
use crate::cargo::{BuildCommandLine, BuildOutputs, Cargo, ProgramBuilder};
use crate::inputs::fetch::Progress;
use crate::inputs::stage;
use crate::plan::{self, Planner, Resolver, Task};
use crate::reapi::{self, RemoteSettings};
use crate::sandbox::{Backend, SandboxChoice};
use crate::verdict::Judge;
use crate::verdict::event::Event;

pub(crate) struct Session {
    pub(crate) cargo: Arc<Cargo>,
    pub(crate) rules: Rules,
    pub(crate) options: ExecutionOptions,
    pub(crate) on_fetch: Box<dyn Fn(Progress) + Send + Sync>,
    pub(super) path_sharing: PathSharing,
    executors: OnceLock<Executors>,
    starting: Mutex<()>,
    warned: Once,
    /// What the attempt before a [`Session::renew`] has built.
    built_earlier: Option<BuildSummary>,
}

impl Drop for Session {
    fn drop(&mut self) {
        stage::prune(&self.cargo.workspace);
    }
}

impl Session {
    pub(crate) fn new(
        mut cargo: Cargo,
        rules: Rules,
        options: ExecutionOptions,
        on_fetch: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self> {
        let path_sharing = PathSharing::choose(rules.is_path_independent())?;
        cargo.hide_from_builds(rules.hidden_from_builds());
        let on_fetch = Box::new(on_fetch);
        Ok(Self {
            cargo: Arc::new(cargo),
            executors: OnceLock::new(),
            starting: Mutex::default(),
            warned: Once::new(),
            built_earlier: None,
            rules,
            options,
            on_fetch,
            path_sharing,
        })
    }

    /// Makes the session use the remote servers that the `options` or Cargo's configuration name.
    pub(crate) fn with_remotes(mut self, options: &reapi::Options) -> Result<Self> {
        self.options.remotes = RemoteSettings::new(options, &self.cargo.launcher.config, &self.cargo.workspace.root)?;
        Ok(self)
    }

    /// Drops the executors and reloads the rules. This is needed after a build has changed the workspace.
    pub(super) fn renew(&mut self, report: Listener<'_>) -> Result<()> {
        for event in self.executors.take().iter().flat_map(Executors::finish) {
            match event {
                Event::Warning(_) | Event::CacheFault(_) => report(event),
                Event::BuildFinished(built) => self.built_earlier = Some(built),
                _ => {}
            }
        }
        self.rules = Rules::load(self.cargo.workspace.layout())?;
        Ok(())
    }

    /// Rehearses the build of `line`, and turns on observation for that build and all later ones. A unit whose inputs
    /// have changed is then rebuilt, even if Cargo considers it fresh.
    ///
    /// An error says why builds cannot be observed. The caller can still build, which reports any real problem best.
    pub(crate) fn observe(&self, line: &BuildCommandLine, report: Listener<'_>) -> Result<Arc<UnitKeys>> {
        ensure!(self.can_observe(), "builds are not observed in this run");
        self.rehearse(line, report)
    }

    /// Like [`Self::observe`], but also works in a run whose results cannot be cached.
    pub(super) fn rehearse(&self, line: &BuildCommandLine, report: Listener<'_>) -> Result<Arc<UnitKeys>> {
        self.cargo.create_build_folders()?;
        // The rehearsal is kept in the cache folder if that exists. A fault is reported with the first result.
        let _ = CacheFolder::locate()?.create();
        let rehearsal = self.cargo.rehearse(line, &[], &mut |line| report(Event::Building(line)));
        let rehearsal = rehearsal.context("the build cannot be rehearsed")?;
        let executors = self.start(&Arc::new(rehearsal.build.clone()))?;
        executors.units(&self.cargo).keys_of(line, || Ok(rehearsal)).map_err(anyhow::Error::msg)
    }

    pub(super) fn can_observe(&self) -> bool {
        self.can_cache() && cfg!(any(target_arch = "x86_64", target_arch = "aarch64"))
    }

    pub(super) fn can_cache(&self) -> bool {
        cfg!(target_os = "linux")
            && self.options.sandbox != SandboxChoice::None
            && !is_coverage(&self.cargo.launcher.env)
    }

    /// True if passes are also stored and looked up by outline, so that the cache can answer before a build.
    pub(super) fn uses_outlines(&self) -> bool {
        self.can_cache() && !self.options.is_afresh()
    }

    /// A resolver for the packages and features in `scope`. `built_as` says whether dev-dependencies are included.
    pub(crate) fn resolver(&self, scope: CargoArgs, built_as: TargetRole) -> Resolver<'_> {
        Resolver::new(&self.cargo, &self.rules, scope, built_as)
    }

    pub(super) fn planner_for(&self, request: &TestRequest<'_>) -> Planner<'_> {
        let programs = ProgramBuilder::new(&self.cargo, &request.selection.compilation, "test");
        let mut planner = self.planner(self.resolver(request.selection.scope(), TargetRole::Test), programs);
        planner.overrides = request.overrides.clone();
        planner
    }

    pub(crate) fn planner<'s>(&'s self, resolver: Resolver<'s>, programs: ProgramBuilder<'s>) -> Planner<'s> {
        Planner::new(resolver, programs, &*self.on_fetch)
    }

    /// Returns the executors, and starts them on the first call. Starting is slow, and may overlap with planning.
    pub(super) fn start(&self, build: &Arc<BuildOutputs>) -> Result<&Executors> {
        let _starting = self.starting.lock().expect("a probe does not panic");
        if let Some(executors) = self.executors.get() {
            return Ok(executors);
        }
        let executors =
            Executors::start(&self.cargo, &self.name(), self.path_sharing, build, &self.options, &self.rules)?;
        Ok(self.executors.get_or_init(|| executors))
    }

    /// A name for the workspace that is the same in each of its checkouts.
    pub(super) fn name(&self) -> String {
        // Most workspaces have the default workspace name, so a member's name is added to tell them apart.
        let member = self.rules.layout().packages.iter().map(|package| package.name.as_str()).min();
        format!("{} {}", self.rules.workspace_name(), member.unwrap_or_default())
    }

    pub(super) fn started(&self) -> Option<&Executors> {
        self.executors.get()
    }

    /// Returns the executors, and gives their sandbox the finished `build`. They may have started from its rehearsal.
    pub(crate) fn start_after(&self, build: &Arc<BuildOutputs>) -> Result<&Executors> {
        self.start(build).inspect(|executors| executors.sandbox.complete(Arc::clone(build)))
    }

    /// Like [`Session::start`], but also warns once if the sandbox is a weaker kind.
    pub(crate) fn executors(&self, build: &Arc<BuildOutputs>, report: Listener<'_>) -> Result<&Executors> {
        let executors @ Executors { sandbox, .. } = self.start(build)?;
        self.warned.call_once(|| {
            sandbox.backend.warning(sandbox.fallback.as_deref()).map(Event::Warning).into_iter().for_each(report)
        });
        Ok(executors)
    }

    /// Returns a warning if the `tests` are told to rewrite their snapshots, but the sandbox will discard the writes.
    pub(super) fn unkept_writes<'t>(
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

    /// Finishes the executors' work and reports their last events, even if `result` is an error. Returns `result`.
    pub(crate) fn finish<T>(&self, result: Result<T>, report: Listener<'_>) -> Result<T> {
        for mut event in self.executors.get().into_iter().flat_map(Executors::finish) {
            if let (Event::BuildFinished(built), Some(earlier)) = (&mut event, &self.built_earlier) {
                built.absorb(earlier.clone());
            }
            report(event);
        }
        result
    }

    pub(super) fn running<'s>(&'s self, executors: &'s Executors) -> TaskRunner<'s> {
        TaskRunner {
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
