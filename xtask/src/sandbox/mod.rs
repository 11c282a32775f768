//! Running an action so that it sees only what it declared.
//!
//! The sandbox is an aid to hermetic tests, and not a security boundary.

mod backend;
mod controlling_terminal;
mod coverage;
#[cfg(target_os = "linux")]
mod foreign;
mod helper;
mod job;
mod lacks;
mod launch;
mod layout;
mod lent;
mod withheld_folders;

#[cfg(target_os = "linux")]
mod namespace;
mod passed_on;
#[cfg(target_os = "linux")]
mod preload;
mod process;
mod resident;
mod scratch;
pub(crate) mod services;
#[cfg(remote_execution)]
pub(crate) mod shipped;
mod supplies;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod trace;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod trace {
    use std::ffi::OsString;

    use crate::action::Termination;

    #[cfg(target_os = "linux")]
    pub(super) fn run(
        _: &super::job::SandboxJob,
        _: &super::job::SandboxSpec,
    ) -> anyhow::Result<(Termination, crate::action::AccessLog)> {
        anyhow::bail!("tracing needs Linux on x86-64 or aarch64")
    }

    pub(super) use run_unit as intercept_units;

    pub(super) fn run_unit(_: &[OsString]) -> anyhow::Result<Termination> {
        anyhow::bail!("units are observed only on Linux, on x86-64 or aarch64")
    }
}
mod turns;
mod variables;
mod view;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};
use data_rules::Tag;

pub(crate) use backend::{Backend, SandboxChoice};
pub(crate) use controlling_terminal::terminal_size;
pub(crate) use helper::serve_if_asked;
pub(crate) use job::HiddenEntries;
pub(crate) use layout::HostLayout;
pub(crate) use passed_on::is_passed_on;
pub(crate) use scratch::output_path;
pub(crate) use supplies::SUPPLIES;
#[cfg(remote_execution)]
pub(crate) use view::VisiblePart;

use crate::action::{self, Action, ActionResult, Env, RunControl, RunPurpose, ScratchFolders, Termination};
use crate::cargo::{BuildOutputs, Cargo, FilesCargoReads};
use crate::files::{self, PathResolution, RawPath};
use crate::util::once_map::OnceMap;
use backend::TRACE_CURE;
use coverage::CoverageDestination;
use job::{PrivateFolder, SandboxJob, SandboxSpec, TraceSpec};
use scratch::private_variables;
use supplies::{RememberedSandboxNeeds, SandboxNeedsStore};

/// The most runs of one action. A supplied path can lead to another, as a program to its settings. Each step is a run.
const MOST_RUNS: usize = 8;
/// How Rust and the C library spell `EXDEV`. If a program makes the system call itself, this text is the only sign.
const CROSSED_MOUNTS: [&str; 2] = ["ross-device link", "CrossesDevices"];
/// The files that every Cargo writes in its home folder. They have no effect on what Cargo builds.
const CARGOS_LOCKS: [&str; 5] =
    [".package-cache", ".package-cache-mutate", ".global-cache", ".global-cache-journal", ".global-cache-wal"];

pub(crate) struct Sandbox {
    pub(crate) backend: Backend,
    /// Why `auto` could not use a better backend, and how to fix that.
    pub(crate) fallback: Option<String>,
    pub(crate) layout: Arc<HostLayout>,
    /// The user's variables that tests get.
    inherited: Env,
    turns: turns::HostNetworkLock,
    /// For each of the `host-paths`, whether it is or holds a socket or a FIFO.
    channels: OnceMap<PathBuf, bool>,
    cargo: Arc<Cargo>,
    build: Mutex<Arc<BuildOutputs>>,
    /// What a test with the tag `uses-cargo` sees in addition. It is computed on first use.
    cargo_view: OnceLock<FilesCargoReads>,
    saved_needs: SandboxNeedsStore,
    resident: resident::ResidentHelper,
    area: scratch::ScratchArea,
}

impl Sandbox {
    /// Makes a sandbox with the chosen backend, after a trial launch has shown that the backend works on this host.
    ///
    /// `workspace` is a name for the workspace that is the same in each of its checkouts.
    pub(crate) fn new(
        choice: SandboxChoice,
        cargo: &Arc<Cargo>,
        build: &Arc<BuildOutputs>,
        workspace: &str,
    ) -> Result<Self> {
        if cargo.workspace.build_folders().any(|folder| folder == cargo.workspace.root_as_given) {
            bail!("the build folder is the workspace's own folder, so built files cannot be told from sources");
        }
        let mut sandbox = Self {
            resident: resident::ResidentHelper::start()?,
            backend: Backend::None,
            fallback: None,
            layout: Arc::new(HostLayout::new(cargo, build)),
            inherited: cargo.launcher.inherited().into_iter().filter(|(name, _)| is_passed_on(name)).collect(),
            turns: turns::HostNetworkLock::default(),
            channels: OnceMap::new(),
            cargo: Arc::clone(cargo),
            build: Mutex::new(Arc::clone(build)),
            cargo_view: OnceLock::new(),
            saved_needs: SandboxNeedsStore {
                cache_folder: crate::cas::cache_folder()?,
                workspace: workspace.to_owned(),
                checkout: RawPath(cargo.workspace.root.clone()),
            },
            area: scratch::ScratchArea::new(&cargo.workspace.state_folder().join("scratch"))?,
        };
        (sandbox.backend, sandbox.fallback) = choice.first_that_works(|backend| sandbox.probe(backend))?;
        Ok(sandbox)
    }

    fn probe(&mut self, backend: Backend) -> Result<()> {
        self.backend = backend;
        let mut action = Action { cwd: "/".into(), ..Action::default() };

        if backend == Backend::Trace {
            // Only a real system call shows that the tracer can read a call's path argument.
            let manifest = self.layout.root.join("Cargo.toml");
            action.commands = vec![vec!["/bin/sh".into(), "-c".into(), r#"test -e "$0""#.into(), manifest.into()]];
        }
        let ActionResult { termination, log, .. } = self.run(&action, RunControl::unattended(RunPurpose::Verdict))?;
        match (termination, log.lost) {
            (Termination::NotStarted(why), _) => bail!("{why}"),
            // Evidence that is lost for lack of memory is a passing problem, which each run copes with.
            _ if backend != Backend::Trace => Ok(()),
            (_, Some(why)) => bail!("{why}\n{TRACE_CURE}"),
            (Termination::Exited(0), None) if log.touches.len() == 1 => Ok(()),
            _ => bail!("a traced call was not seen\n{TRACE_CURE}"),
        }
    }

    fn cargo_view(&self, action: &Action) -> Option<&FilesCargoReads> {
        let view = || FilesCargoReads::new(&self.cargo, &self.build.lock().expect("nothing panics under this lock"));
        action.has_open_build().then(|| self.cargo_view.get_or_init(view))
    }

    /// Replaces the rehearsed build with the real `build`. Call this before any test that uses Cargo runs.
    pub(crate) fn complete(&self, build: Arc<BuildOutputs>) {
        *self.build.lock().expect("nothing panics under this lock") = build;
    }

    /// A folder for output that does not fit in memory.
    pub(crate) fn spool(&self) -> &Path {
        &self.area.folder
    }

    pub(crate) fn scratch(&self) -> Result<ScratchFolders> {
        self.area.scratch()
    }

    /// True if `action` can affect real files or a real service. Such an action is denied only what its manifest hides,
    /// and it is never rerun to learn more.
    pub(crate) fn has_real_effects(&self, action: &Action) -> bool {
        self.shares_network(action) || action.has_open_build() || self.declares_a_service(action)
    }

    /// Whether the manifest gives `action` the host's network, or a socket or FIFO of the host.
    fn declares_a_service(&self, action: &Action) -> bool {
        let leads_to_channel = |path: PathBuf| self.channels.get(path.clone(), || supplies::holds_channel(&path));
        action.has(Tag::RequiresNetwork) || action.host_paths.iter().map(action::absolute).any(leads_to_channel)
    }

    fn shares_network(&self, action: &Action) -> bool {
        self.backend.of(action) != Backend::Namespace || action.has(Tag::RequiresNetwork)
    }

    /// If `action` is a test that shares the host's network, waits for its turn to use the host's ports.
    pub(crate) fn take_turn(&self, action: &Action) -> Option<turns::HostNetworkGuard<'_>> {
        let needs_turn = self.shares_network(action) && !action.has(Tag::Concurrent) && !action.is_genrule();
        needs_turn.then(|| self.turns.take(&action.name))
    }

    /// Runs `action`. While the run asks for more host paths that the sandbox can supply, runs it again with them.
    pub(crate) fn run(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        let may_repeat = !(self.has_real_effects(action) || control.is_attached || action.is_genrule());
        // When nextest runs a single test, the action's name is the target's name, then `~` and more.
        let target = action.name.split('~').next().unwrap_or_default();
        let known = if may_repeat { self.saved_needs.load(target) } else { RememberedSandboxNeeds::default() };
        let mut supplies = known.clone();
        for run in 1.. {
            let mut result = self.run_once(action, control, &supplies)?;
            let mut wanted = self.take_wanted(action, &mut result.log);
            // Under `trace`, a test has already been given the paths that it asked for.
            wanted.retain(|path| {
                !supplies.paths.contains(path) && (action.is_genrule() || self.backend.of(action) != Backend::Trace)
            });
            let has_failed = !result.termination.is_success();
            result.log.crossed_mounts =
                has_failed && (result.log.crossed_mounts || result.output.mentions(&CROSSED_MOUNTS));
            let wants_joining = result.log.crossed_mounts && !supplies.joins_scratch;
            let has_room = run < MOST_RUNS && supplies.paths.len() + wanted.len() <= supplies::MOST_PATHS;
            if may_repeat
                && has_room
                && (wants_joining || !wanted.is_empty())
                && result.termination != Termination::Cancelled
            {
                supplies.paths.append(&mut wanted);
                supplies.joins_scratch |= wants_joining;
                continue;
            }
            supplies.note_in(&mut result.log);
            self.settle_lacks(action, wanted, &mut result.log);
            supplies.joins_scratch &= !result.log.crossed_mounts;
            if supplies != known {
                self.saved_needs.save(target, &supplies);
            }
            return Ok(result);
        }
        unreachable!("the last run returns")
    }

    fn run_once(
        &self,
        action: &Action,
        control: RunControl<'_>,
        supplies: &RememberedSandboxNeeds,
    ) -> Result<ActionResult> {
        let backend = self.backend.of(action);
        let scratch = if backend == Backend::Namespace { self.scratch()? } else { self.area.scratch_in_the_open()? };
        let temporary = scratch.temporary.clone();
        scratch.make_outputs(action.out_folders()).context("cannot make the folders of the outputs")?;
        action.inner_build.iter().try_for_each(std::fs::create_dir_all).context("cannot make trybuild's folder")?;
        let own = if backend == Backend::Namespace { scratch::INSIDE.into() } else { scratch.own() };
        let (mut env, mut spec): (Env, _) = if backend == Backend::None {
            (self.cargo.launcher.inherited().into_iter().chain(scratch::variables(&own)).collect(), None)
        } else {
            let inherited = self.inherited_variables(action, &self.hidden_variables(action));
            let env = inherited.into_iter().chain(private_variables(&own)).collect();
            (env, Some(self.spec(action, control.purpose)?))
        };
        env.extend(temporary.iter().map(|folder| ("TEST_TMPDIR".into(), folder.join("tmp").into())));
        if let Some(spec) = &mut spec {
            let is_real = self.has_real_effects(action);
            spec.shows_undeclared |= is_real;
            spec.shares_home = self.declares_a_service(action) && !action.is_genrule();
            // A debugger would show the preloaded library's functions in place of the C library's.
            spec.preloads = !control.is_attached;
            match &temporary {
                Some(temporary) => {
                    env.insert("HOME".into(), temporary.join("home").into());
                    env.insert("TMPDIR".into(), temporary.join("tmp").into());
                    spec.traced = Some(self.traced(action, spec, &scratch, temporary)?);
                }
                None => {
                    if (is_real || control.is_attached) && !action.is_genrule() {
                        self.layout
                            .supply_everything(spec, |path| self.layout.is_built(path) && self.is_for_others(path));
                    } else {
                        spec.has_few_devices = control.purpose == RunPurpose::Keeping && !action.is_genrule();
                        self.layout.supply(spec, supplies, &scratch).context("cannot make a scratch folder")?;
                    }
                    self.for_namespaces(action, spec, &mut env);
                }
            }
        }
        env.extend(action.env.clone());
        let profiles = spec.as_ref().and_then(|_| CoverageDestination::divert(&mut env, &action.cwd, &own));

        let mut commands = action.commands.clone();
        if action.is_genrule() && backend != Backend::Namespace {
            commands.iter_mut().flatten().chain(env.values_mut()).for_each(|word| scratch.unmount_outputs(word));
        }
        let job = SandboxJob {
            commands,
            cwd: action.cwd.clone(),
            scratch: scratch.folder.clone(),
            temporary,
            env,
            terminal_size: terminal_size().filter(|_| !action.is_genrule()),
            spec,
            ..SandboxJob::default()
        };
        let is_discovery = control.purpose.is_discovery();
        // A discovery run would print all the output a second time.
        let control = if is_discovery { RunControl { streams: None, on_output: None, ..control } } else { control };
        let result = launch::launch(&self.resident, job, action.timeout, control, self.spool())?;
        if let Some(profiles) = profiles.filter(|_| !is_discovery) {
            profiles.deliver(&scratch.own()).context("cannot write the coverage profiles")?;
        }
        Ok(ActionResult { scratch: Some(scratch), ..result })
    }

    fn spec(&self, action: &Action, purpose: RunPurpose) -> Result<SandboxSpec> {
        let more = self.cargo_view(action).map(|view| &view.sources);
        let masks = self.layout.masks(action, more, &|folder| Ok(files::sorted_names_in(folder)?.into()))?;
        Ok(self.layout.spec(action, more, masks, purpose))
    }

    fn for_namespaces(&self, action: &Action, spec: &mut SandboxSpec, env: &mut Env) {
        // A short name, for what a user types into `--run-under`.
        spec.links.insert("/runfiles-test".into(), scratch::INSIDE.into());
        let withheld_folders = &self.layout.withheld_folders;
        spec.withheld_folders = withheld_folders.of(spec);
        if withheld_folders.repository.is_some() {
            // Otherwise git would stop at the workspace's overlay, even with the repository among the `host-paths`.
            env.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        }
        #[cfg(target_os = "linux")]
        spec.foreign.extend(foreign::in_view(&spec.workspace, action));
        #[cfg(not(target_os = "linux"))]
        let _ = action;
    }

    /// Prepares the links and folders with which the `trace` backend replaces the mounts of a namespace.
    fn traced(
        &self,
        action: &Action,
        spec: &SandboxSpec,
        scratch: &ScratchFolders,
        temporary: &Path,
    ) -> Result<TraceSpec> {
        for (link, target) in &spec.links {
            let Ok(link) = link.strip_prefix(scratch::INSIDE).map(|rest| temporary.join(rest)) else { continue };
            // A path below another link exists already.
            if link.symlink_metadata().is_err() {
                link.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                files::symlink(target, &link)?;
            }
        }
        let kept = ["programs", "made"].map(|name| PathResolution::of(&self.cargo.workspace.store(name).folder).end);
        let mut private = vec![scratch.folder.clone(), temporary.to_owned()];
        if let Some(inner) = &spec.inner_build {
            private
                .extend(CARGOS_LOCKS.map(|name| self.layout.cargo_home.join(name)).into_iter().chain([inner.clone()]));
        }
        Ok(TraceSpec {
            private,
            shadows: scratch.folder.clone(),
            read_only: action.archives().map(|mount| PathResolution::of(&mount.folder).end).chain(kept).collect(),
            supplies_users_files: !action.is_genrule(),
            home: PrivateFolder { private: temporary.join("home"), users: self.layout.withheld_folders.home.clone() },
            temporary: PrivateFolder {
                private: temporary.join("tmp"),
                users: self.layout.withheld_folders.temporary.clone(),
            },
        })
    }
}
