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
mod lookouts;
mod mentions;
#[cfg(target_os = "linux")]
mod namespace;
mod process;
mod scratch;
mod streams;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod trace;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod trace {
    use super::job::{AccessLog, Job, SandboxSpec, Termination};

    pub(super) fn run(_: &Job, _: &SandboxSpec) -> anyhow::Result<(Termination, AccessLog)> {
        anyhow::bail!("tracing needs Linux on x86-64 or aarch64")
    }
}
mod view;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use data_rules::Tag;

pub(crate) use backend::{Backend, Choice};
pub(crate) use helper::serve_if_asked;
pub(crate) use job::{AccessLog, Mask, Termination, Touch};
pub(crate) use launch::Control;
pub(crate) use layout::HostLayout;
pub(crate) use scratch::{Scratch, output_path};
pub(crate) use streams::Streams;

use crate::action::Action;
use crate::action::output::Output;
use crate::cargo::{Build, Cargo, Env};
use crate::files::{self, RawPath, Route};
use coverage::Profiles;
use job::{Job, SandboxSpec, Traced};

pub(crate) struct Sandbox {
    pub(crate) backend: Backend,
    /// Why `auto` passed over a better backend, and the cure.
    pub(crate) fallback: Option<String>,
    pub(crate) layout: HostLayout,
    /// What a run without a sandbox inherits.
    user_env: Env,
    state_folder: PathBuf,
    area: scratch::Area,
    mentions: mentions::Index,
}

/// One launch of an action, after it has ended.
pub(crate) struct Run {
    pub(crate) termination: Termination,
    pub(crate) log: AccessLog,
    pub(crate) output: Output,
    pub(crate) scratch: Scratch,
    pub(crate) duration: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Undeclared files do not exist.
    Verdict,
    /// The same, and the run tells which files of the host it used, so that its result can be kept.
    Keeping,
    /// The same as `Verdict`, and what the run wrote in the workspace is kept even if it passes.
    Updating,
    /// Undeclared files exist, and the run is traced to name all that it uses.
    Discovery,
    /// The same, and where writes are real it may write to them, as under `cargo test`.
    Survey,
}

impl Purpose {
    fn is_discovery(self) -> bool {
        matches!(self, Self::Discovery | Self::Survey)
    }
}

impl Sandbox {
    /// Takes the chosen backend, after one launch has shown that its whole set-up works here.
    pub(crate) fn new(choice: Choice, cargo: &Cargo, build: &Build) -> Result<Self> {
        if cargo.workspace.build_folders().any(|folder| folder == cargo.workspace.root_as_given) {
            bail!("the build folder is the workspace's own folder, so built files cannot be told from sources");
        }
        let mut sandbox = Self {
            backend: Backend::None,
            state_folder: Route::of(&cargo.workspace.state_folder()).end,
            fallback: None,
            mentions: mentions::Index::default(),
            area: scratch::Area::new(&cargo.workspace.state_folder().join("scratch"))?,
            layout: HostLayout::new(cargo, build),
            user_env: cargo.launcher.inherited(),
        };
        sandbox.choose(choice)?;
        Ok(sandbox)
    }

    pub(crate) fn backend_for(&self, action: &Action) -> Backend {
        match self.backend {
            _ if action.has(Tag::NoSandbox) => Backend::None,
            Backend::Namespace if action.has(Tag::RealFilesystem) => Backend::Trace,
            backend => backend,
        }
    }

    /// What `action` does not see of the workspace, as `lister` finds it.
    pub(crate) fn masks_with(&self, action: &Action, lister: view::Lister<'_>) -> Result<Vec<Mask>> {
        view::masks(&self.layout.root, action, &self.layout.ways_to_build, lister)
    }

    /// A folder for output that does not fit in memory.
    pub(crate) fn spool(&self) -> &Path {
        self.area.folder()
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        self.area.scratch()
    }

    /// The variables that `action` reads by name: in its sources, those of its programs, its scripts and `used` ones.
    pub(crate) fn variables_read(&self, action: &Action, used: &BTreeSet<RawPath>) -> BTreeSet<String> {
        self.mentions.variables(&self.layout.root, action, used)
    }

    /// The names of files and folders that the sources of `action` spell out.
    pub(crate) fn names_mentioned(&self, action: &Action) -> BTreeSet<OsString> {
        self.mentions.names(&self.layout.root, action)
    }

    /// Those of the `names` that the user has set and that `action` does not get.
    pub(crate) fn withheld_among(&self, names: &BTreeSet<String>, action: &Action) -> Vec<String> {
        if self.backend_for(action) == Backend::None {
            return Vec::new();
        }
        let private = private_variables(scratch::INSIDE.as_ref());
        let is_withheld = |name: &OsStr| {
            self.user_env.contains_key(name) && !action.env.contains_key(name) && !private.contains_key(name)
        };
        names.iter().filter(|name| is_withheld(name.as_ref())).cloned().collect()
    }

    pub(crate) fn run(&self, action: &Action, purpose: Purpose, control: Control<'_>) -> Result<Run> {
        let backend = self.backend_for(action);
        let (scratch, temporary) = match backend {
            Backend::Namespace => (self.area.scratch()?, None),
            _ => self.area.scratch_in_the_open().map(|(scratch, temporary)| (scratch, Some(temporary)))?,
        };
        scratch.make_room_for(&action.outs).context("cannot make the folders of the outputs")?;
        let own = if backend == Backend::Namespace { scratch::INSIDE.into() } else { scratch.own() };
        let (mut env, mut spec) = if backend == Backend::None {
            (self.user_env.clone().into_iter().chain(scratch::variables(&own)).collect(), None)
        } else {
            let masks = self.masks_with(action, &|folder| Ok(files::sorted_names_in(folder)?.into()))?;
            (private_variables(&own), Some(self.layout.spec(action, masks, purpose)))
        };
        env.extend(temporary.iter().map(|folder| ("TEST_TMPDIR".into(), folder.join("tmp").into())));
        if let Some(spec) = &mut spec {
            // A pass that is kept has to get its notes too once such a path has come to exist.
            spec.guesses = if purpose == Purpose::Keeping { self.names_mentioned(action) } else { BTreeSet::new() };
            match &temporary {
                Some(temporary) => {
                    env.extend(
                        [("HOME", "home"), ("TMPDIR", "tmp")]
                            .map(|(name, folder)| (name.into(), temporary.join(folder).into())),
                    );
                    spec.traced = Some(self.traced(action, purpose, spec, &scratch, temporary)?);
                }
                None => self.for_namespaces(action, spec, &mut env),
            }
        }
        env.extend(action.env.clone());
        let profiles = spec.as_ref().and_then(|_| Profiles::divert(&mut env, &action.cwd, &own));
        let mut commands = action.commands.clone();
        if !action.outs.is_empty() && backend != Backend::Namespace {
            commands.iter_mut().flatten().chain(env.values_mut()).for_each(|word| scratch.unmount_outputs(word));
        }
        // A discovery would print everything a second time.
        let has_streams = control.streams.is_some() && !purpose.is_discovery();
        let job = Job {
            commands,
            cwd: action.cwd.clone(),
            scratch: scratch.folder.clone(),
            temporary,
            env,
            has_streams,
            spec,
        };
        let start = Instant::now();
        let (termination, log, output) = launch::launch(&job, action.timeout, control, self.area.folder())?;
        let duration = start.elapsed();
        if let Some(profiles) = profiles.filter(|_| !purpose.is_discovery()) {
            profiles.deliver(&scratch.own()).context("cannot write the coverage profiles")?;
        }
        Ok(Run { termination, log, output, scratch, duration })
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
            if let Ok(link) = link.strip_prefix(scratch::INSIDE).map(|rest| temporary.join(rest)) {
                // One below another link is there already.
                if link.symlink_metadata().is_err() {
                    link.parent()
                        .map_or(Ok(()), std::fs::create_dir_all)
                        .and_then(|()| files::symlink(target, &link))?;
                }
            }
        }
        let kept = ["programs", "made"].map(|name| self.state_folder.join(name));
        Ok(Traced {
            private: vec![scratch.folder.clone(), temporary.to_owned()],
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
