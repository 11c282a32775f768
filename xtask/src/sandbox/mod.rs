//! Running an action so that it sees only what it declared.
//!
//! The sandbox is an aid to hermetic tests, and not a security boundary.

mod backend;
mod coverage;
#[cfg(target_os = "linux")]
mod foreign;
mod helper;
mod job;
mod launch;
mod layout;
mod lent;
mod lookouts;
mod mentions;
#[cfg(target_os = "linux")]
mod namespace;
mod process;
mod resident;
mod scratch;
#[cfg(remote_execution)]
pub(crate) mod shipped;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod trace;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod trace {
    use super::job::{Job, SandboxSpec};
    use crate::action::{AccessLog, Termination};

    pub(super) fn run(_: &Job, _: &SandboxSpec) -> anyhow::Result<(Termination, AccessLog)> {
        anyhow::bail!("tracing needs Linux on x86-64 or aarch64")
    }

    pub(super) fn observe_build(
        _: &crate::cargo::observation::Brief,
        _: std::process::Command,
    ) -> anyhow::Result<Option<u8>> {
        Ok(None)
    }
}
mod view;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, bail};

pub(crate) use backend::{Backend, Choice};
pub(crate) use helper::serve_if_asked;
pub(crate) use job::Mask;
pub(crate) use layout::HostLayout;
pub(crate) use scratch::output_path;
#[cfg(remote_execution)]
pub(crate) use view::Seen;

use crate::action::{Action, ActionResult, Control, Env, Purpose, Scratch, Termination};
use crate::cargo::{Build, Cargo, CargoView};
use crate::files::{self, Route};
use backend::TRACE_CURE;
use coverage::Profiles;
use job::{Job, SandboxSpec, Traced};

/// What every Cargo writes in its home folder, and which decides nothing that it makes.
const CARGOS_LOCKS: [&str; 5] =
    [".package-cache", ".package-cache-mutate", ".global-cache", ".global-cache-journal", ".global-cache-wal"];

pub(crate) struct Sandbox {
    pub(crate) backend: Backend,
    /// Why `auto` passed over a better backend, and the cure.
    pub(crate) fallback: Option<String>,
    pub(crate) layout: Arc<HostLayout>,
    pub(crate) mentions: mentions::Index,
    cargo: Arc<Cargo>,
    build: Mutex<Arc<Build>>,
    /// What the tag `uses-cargo` adds.
    cargo_view: OnceLock<CargoView>,
    resident: resident::Resident,
    area: scratch::Area,
}

impl Sandbox {
    /// Takes the chosen backend, after one launch has shown that its whole set-up works here.
    pub(crate) fn new(choice: Choice, cargo: &Arc<Cargo>, build: &Arc<Build>) -> Result<Self> {
        if cargo.workspace.build_folders().any(|folder| folder == cargo.workspace.root_as_given) {
            bail!("the build folder is the workspace's own folder, so built files cannot be told from sources");
        }
        let mut sandbox = Self {
            resident: resident::Resident::start()?,
            backend: Backend::None,
            fallback: None,
            layout: Arc::new(HostLayout::new(cargo, build)),
            mentions: mentions::Index::new(&cargo.workspace.root),
            cargo: Arc::clone(cargo),
            build: Mutex::new(Arc::clone(build)),
            cargo_view: OnceLock::new(),
            area: scratch::Area::new(&cargo.workspace.state_folder().join("scratch"))?,
        };
        (sandbox.backend, sandbox.fallback) = choice.first_that_works(|backend| sandbox.probe(backend))?;
        Ok(sandbox)
    }

    fn probe(&mut self, backend: Backend) -> Result<()> {
        self.backend = backend;
        let mut action = Action { cwd: "/".into(), ..Action::default() };
        if backend == Backend::Trace {
            // Only a real call shows that a path can be read and refused.
            let manifest = self.layout.root.join("Cargo.toml");
            action.commands = vec![vec!["/bin/sh".into(), "-c".into(), r#"! test -e "$0""#.into(), manifest.into()]];
        }
        let ActionResult { termination, log, .. } = self.run(&action, Control::unattended(Purpose::Verdict))?;
        match (termination, log.lost) {
            (Termination::NotStarted(why), _) => bail!("{why}"),
            // A want of memory passes, and each run copes with it.
            _ if backend != Backend::Trace => Ok(()),
            (_, Some(why)) => bail!("{why}\n{TRACE_CURE}"),
            (Termination::Exited(0), None) if log.touches.len() == 1 => Ok(()),
            _ => bail!("a traced call was not refused\n{TRACE_CURE}"),
        }
    }

    fn cargo_view(&self, action: &Action) -> Option<&CargoView> {
        let view = || CargoView::new(&self.cargo, &self.build.lock().expect("nothing panics under this lock"));
        action.has_open_build().then(|| self.cargo_view.get_or_init(view))
    }

    /// For a sandbox that was made from a rehearsal: takes the real `build`, before any test that uses Cargo runs.
    pub(crate) fn complete(&self, build: Arc<Build>) {
        *self.build.lock().expect("nothing panics under this lock") = build;
    }

    /// A folder for output that does not fit in memory.
    pub(crate) fn spool(&self) -> &Path {
        &self.area.folder
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        self.area.scratch()
    }

    /// Those of the `names` that the user has set, and that `action` neither gets nor hides.
    pub(crate) fn withheld_among<'n>(
        &self,
        names: &'n BTreeSet<String>,
        action: &Action,
    ) -> impl Iterator<Item = &'n String> {
        let set = names.iter().filter(|name| self.cargo.launcher.env.contains_key(OsStr::new(name)));
        set.filter(|name| !action.hidden_on_host.variables.contains(*name)).filter(|name| {
            let private = private_variables(scratch::INSIDE.as_ref());
            let given = [Some(&action.env), Some(&private), self.cargo_view(action).map(|view| &view.env)];
            self.backend.of(action) != Backend::None
                && !given.iter().flatten().any(|env| env.contains_key(OsStr::new(name)))
        })
    }

    pub(crate) fn run(&self, action: &Action, control: Control<'_>) -> Result<ActionResult> {
        let (backend, purpose, view) = (self.backend.of(action), control.purpose, self.cargo_view(action));
        let scratch = if backend == Backend::Namespace { self.scratch()? } else { self.area.scratch_in_the_open()? };
        let temporary = scratch.temporary.clone();
        scratch.make_outputs(action.out_folders()).context("cannot make the folders of the outputs")?;
        action.inner_build.iter().try_for_each(std::fs::create_dir_all).context("cannot make trybuild's folder")?;
        let own = if backend == Backend::Namespace { scratch::INSIDE.into() } else { scratch.own() };
        let (mut env, mut spec) = if backend == Backend::None {
            (self.cargo.launcher.inherited().into_iter().chain(scratch::variables(&own)).collect(), None)
        } else {
            (private_variables(&own), Some(self.spec(action, purpose)?))
        };
        env.extend(temporary.iter().map(|folder| ("TEST_TMPDIR".into(), folder.join("tmp").into())));
        if let Some(spec) = &mut spec {
            match &temporary {
                Some(temporary) => {
                    env.insert("HOME".into(), temporary.join("home").into());
                    env.insert("TMPDIR".into(), temporary.join("tmp").into());
                    spec.traced = Some(self.traced(action, purpose, spec, &scratch, temporary)?);
                }
                None => self.for_namespaces(action, spec, &mut env),
            }
        }
        env.extend(view.into_iter().flat_map(|view| view.env.clone()).chain(action.env.clone()));
        let profiles = spec.as_ref().and_then(|_| Profiles::divert(&mut env, &action.cwd, &own));
        let mut commands = action.commands.clone();
        if !action.outs.is_empty() && backend != Backend::Namespace {
            commands.iter_mut().flatten().chain(env.values_mut()).for_each(|word| scratch.unmount_outputs(word));
        }
        let (cwd, lent, has_terminal) = (action.cwd.clone(), [false; 3], false);
        let job = Job { commands, cwd, scratch: scratch.folder.clone(), temporary, env, lent, has_terminal, spec };
        // A discovery would print everything a second time.
        let control =
            if purpose.is_discovery() { Control { streams: None, on_output: None, ..control } } else { control };
        let result = launch::launch(&self.resident, job, action.timeout, control, self.spool())?;
        if let Some(profiles) = profiles.filter(|_| !purpose.is_discovery()) {
            profiles.deliver(&scratch.own()).context("cannot write the coverage profiles")?;
        }
        Ok(ActionResult { scratch: Some(scratch), ..result })
    }

    fn spec(&self, action: &Action, purpose: Purpose) -> Result<SandboxSpec> {
        let more = self.cargo_view(action).map(|view| &view.sources);
        let masks = self.layout.masks(action, more, &|folder| Ok(files::sorted_names_in(folder)?.into()))?;
        // A pass that is kept has to get its notes too once such a path has come to exist.
        let guesses = if purpose == Purpose::Keeping { self.mentions.names(action) } else { BTreeSet::new() };
        Ok(SandboxSpec { guesses, ..self.layout.spec(action, more, masks, purpose) })
    }

    fn for_namespaces(&self, action: &Action, spec: &mut SandboxSpec, env: &mut Env) {
        let lookouts = &self.layout.lookouts;
        spec.lookouts = lookouts.of(spec);
        if lookouts.repository.is_some() {
            // Or git would stop at the workspace's overlay, even with the repository among the `host-paths`.
            env.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        }
        #[cfg(target_os = "linux")]
        spec.foreign.extend(foreign::in_view(&spec.workspace, action));
        #[cfg(not(target_os = "linux"))]
        let _ = action;
    }

    /// Lays out for the `trace` backend what is mounted in a namespace.
    fn traced(
        &self,
        action: &Action,
        purpose: Purpose,
        spec: &SandboxSpec,
        scratch: &Scratch,
        temporary: &Path,
    ) -> Result<Traced> {
        for (link, target) in &spec.links {
            let Ok(link) = link.strip_prefix(scratch::INSIDE).map(|rest| temporary.join(rest)) else { continue };
            // One below another link is there already.
            if link.symlink_metadata().is_err() {
                link.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                files::symlink(target, &link)?;
            }
        }
        let kept = ["programs", "made"].map(|name| Route::of(&self.cargo.workspace.store(name).folder).end);
        let mut private = vec![scratch.folder.clone(), temporary.to_owned()];
        if let Some(inner) = &spec.inner_build {
            private
                .extend(CARGOS_LOCKS.map(|name| self.layout.cargo_home.join(name)).into_iter().chain([inner.clone()]));
        }
        Ok(Traced {
            private,
            shadows: scratch.folder.clone(),
            read_only: action.archives().map(|mount| Route::of(&mount.folder).end).chain(kept).collect(),
            spares_undeclared: purpose != Purpose::Survey,
            homes: [temporary.join("home"), self.layout.home.clone()],
        })
    }
}

/// The variables that name the scratch folders of a run in a sandbox, which sees its own at `own`.
fn private_variables(own: &Path) -> Env {
    let mut env = scratch::variables(own);
    env.extend([("HOME".into(), own.join("home").into()), ("TMPDIR".into(), "/tmp".into())]);
    env
}
