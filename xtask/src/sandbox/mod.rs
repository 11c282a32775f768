//! Running an action so that it sees only what it declared.
//!
//! The sandbox is an aid to hermetic tests, and not a security boundary.

mod coverage;
mod helper;
mod job;
mod launch;
#[cfg(target_os = "linux")]
mod namespace;
mod process;
mod scratch;
mod surroundings;
#[cfg(target_os = "linux")]
mod trace;
mod variables;
mod view;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use data_rules::Tag;
use serde::Serialize;

pub(crate) use helper::serve_if_asked;
pub(crate) use job::{Ending, Evidence, Mask, Touch};
pub(crate) use launch::Control;
pub(crate) use scratch::{Scratch, output_path};
pub(crate) use surroundings::Surroundings;

use crate::action::Action;
use crate::cargo::{Build, Cargo, Env};
use crate::output::Output;
use coverage::Profiles;
use job::Job;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(crate) enum Choice {
    /// The first that works here
    #[default]
    Auto,
    /// Linux namespaces
    Namespace,
    /// Runfiles only: undeclared files stay readable
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Namespace,
    None,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

const NAMESPACE_CURE: &str = "\
help: on Ubuntu 24.04 and later, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`
help: in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";

pub(crate) struct Sandbox {
    pub(crate) backend: Backend,
    /// Why `auto` passed over a better backend, and the cure.
    pub(crate) fallback: Option<String>,
    pub(crate) surroundings: Surroundings,
    /// What a run without a sandbox inherits.
    user_env: Env,
    area: scratch::Area,
    readers: variables::Readers,
}

/// One launch of an action, after it has ended.
pub(crate) struct Run {
    pub(crate) ending: Ending,
    pub(crate) evidence: Evidence,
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
}

impl Sandbox {
    /// Takes the chosen backend, after one launch has shown that its whole set-up works here.
    pub(crate) fn new(choice: Choice, cargo: &Cargo, build: &Build) -> Result<Self> {
        if cargo.workspace.build_folders().any(|folder| folder == cargo.workspace.root_as_given) {
            bail!("the build folder is the workspace's own folder, so built files cannot be told from sources");
        }
        let mut sandbox = Self {
            backend: if choice == Choice::None { Backend::None } else { Backend::Namespace },
            fallback: None,
            readers: variables::Readers::default(),
            area: scratch::Area::new(&cargo.workspace.state_folder().join("scratch"))?,
            surroundings: Surroundings::new(cargo, build),
            user_env: cargo.launcher.inherited(),
        };
        if let Err(cause) = sandbox.probe() {
            let cure = if cfg!(target_os = "linux") { NAMESPACE_CURE } else { "" };
            let why = format!("the `namespace` sandbox does not work here: {cause:#}\n{cure}");
            if choice != Choice::Auto {
                bail!("{}", why.trim_end());
            }
            (sandbox.backend, sandbox.fallback) = (Backend::None, Some(why));
        }
        Ok(sandbox)
    }

    fn probe(&self) -> Result<()> {
        if self.backend != Backend::None {
            let run =
                self.run(&Action { cwd: "/".into(), ..Action::default() }, Purpose::Verdict, Control::unattended())?;
            run.evidence.lost.map_or(Ok(()), |why| bail!(why))?;
        }
        Ok(())
    }

    /// What the user has to be told about the backend.
    pub(crate) fn warning(&self) -> Option<String> {
        let why = self.fallback.as_deref().unwrap_or_default();
        (self.backend == Backend::None)
            .then(|| format!("tests run without a sandbox, so undeclared files are not hidden\n{why}"))
    }

    pub(crate) fn backend_for(&self, action: &Action) -> Backend {
        if action.has(Tag::NoSandbox) { Backend::None } else { self.backend }
    }

    /// What `action` does not see of the workspace, as `lister` finds it.
    pub(crate) fn masks_with(&self, action: &Action, lister: view::Lister<'_>) -> Result<Vec<Mask>> {
        view::masks(&self.surroundings.root, action, &self.surroundings.ways_to_build, lister)
    }

    /// A folder for output that does not fit in memory.
    pub(crate) fn spool(&self) -> &Path {
        self.area.folder()
    }

    pub(crate) fn scratch(&self) -> Result<Scratch> {
        self.area.scratch()
    }

    /// The variables that the sources of `action` read by name.
    pub(crate) fn variables_read(&self, action: &Action) -> BTreeSet<String> {
        self.readers.names(&self.surroundings.root, &action.sources.paths)
    }

    /// Those of the `names` that the user has set and that `action` does not get.
    pub(crate) fn withheld_among(&self, names: &BTreeSet<String>, action: &Action) -> Vec<String> {
        if self.backend_for(action) == Backend::None {
            return Vec::new();
        }
        let private = private_variables();
        let is_withheld = |name: &OsStr| {
            self.user_env.contains_key(name) && !action.env.contains_key(name) && !private.contains_key(name)
        };
        names.iter().filter(|name| is_withheld(name.as_ref())).cloned().collect()
    }

    pub(crate) fn run(&self, action: &Action, purpose: Purpose, control: Control<'_>) -> Result<Run> {
        let scratch = self.area.scratch()?;
        scratch.make_room_for(&action.outs).context("cannot make the folders of the outputs")?;
        let (mut env, walls) = match self.backend_for(action) {
            Backend::None => {
                (self.user_env.clone().into_iter().chain(scratch::variables(&scratch.own())).collect(), None)
            }
            Backend::Namespace => {
                let masks = self.masks_with(action, &|folder| Ok(crate::files::sorted_names_in(folder)?.into()))?;
                (private_variables(), Some(self.surroundings.walls(action, masks, purpose)))
            }
        };
        env.extend(action.env.clone());
        let profiles = walls.as_ref().and_then(|_| Profiles::divert(&mut env, &action.cwd, scratch::INSIDE.as_ref()));
        let mut commands = action.commands.clone();
        if !action.outs.is_empty() && self.backend_for(action) != Backend::Namespace {
            commands.iter_mut().flatten().chain(env.values_mut()).for_each(|word| scratch.unmount_outputs(word));
        }
        let job = Job { commands, cwd: action.cwd.clone(), scratch: scratch.folder.clone(), env, walls };
        let start = Instant::now();
        let (ending, evidence, output) = launch::launch(&job, action.timeout, control, self.area.folder())?;
        let duration = start.elapsed();
        if let Some(profiles) = profiles.filter(|_| purpose != Purpose::Discovery) {
            profiles.deliver(&scratch.own()).context("cannot write the coverage profiles")?;
        }
        Ok(Run { ending, evidence, output, scratch, duration })
    }
}

/// The variables that name the scratch folders of a run in namespaces.
fn private_variables() -> Env {
    let inside = Path::new(scratch::INSIDE);
    let mut env = scratch::variables(inside);
    env.extend([("HOME".into(), inside.join("home").into()), ("TMPDIR".into(), "/tmp".into())]);
    env
}
