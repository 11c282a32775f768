//! Everything that we ask of Cargo: the workspace, builds, and what it would run.

mod build;
pub(crate) mod config;
mod dep_info;
mod environment;
mod graph;
pub(crate) mod memo;
mod metadata;
pub(crate) mod options;
mod package;
mod programs;
mod provenance;
mod record;
mod toolchain;
mod workspace;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

pub(crate) use build::{Artifact, Build, without_kind};
pub(crate) use environment::{Env, HEADER_VARIABLE, LIBRARY_PATH, find_program, search_path, set_search_path};
pub(crate) use graph::{Graph, PackageKey};
pub(crate) use metadata::metadata;
pub(crate) use programs::{BuiltProgram, Programs};
#[cfg(target_os = "linux")]
pub(crate) use record::is_never_given;
pub(crate) use record::{Invocation, record_if_asked};
pub(crate) use toolchain::Toolchain;
pub(crate) use workspace::{Workspace, relative};

use crate::cargo::memo::Memo;
use crate::cas::{Digest, Hasher};
use config::Config;
use options::{CargoArgs, Common};

/// Cargo, as the user would have started it here, and the workspace that it finds.
pub(crate) struct Cargo {
    pub(crate) launcher: Launcher,
    pub(crate) workspace: Workspace,
    pub(crate) toolchain: Toolchain,
    memo: Memo,
    /// Changes whenever Cargo might answer a question differently, sources apart.
    state: Digest,
}

/// Starts Cargo with the user's options and environment.
pub(crate) struct Launcher {
    program: PathBuf,
    /// Our own executable. Asked for early: a build may replace it, and Linux then names it as deleted.
    own: PathBuf,
    pub(crate) options: Common,
    pub(crate) env: Env,
    pub(crate) config: Config,
}

impl Cargo {
    /// Finds the workspace, and asks the compiler about the host and the `targets`.
    pub(crate) fn open(options: &Common, targets: &[String]) -> Result<Self> {
        let env = environment::of_user();
        let launcher = Launcher {
            program: env.get(OsStr::new("CARGO")).map_or_else(|| "cargo".into(), PathBuf::from),
            own: std::env::current_exe().context("cannot find our own executable")?,
            options: options.clone(),
            config: Config::load(&options.config, &env)?,
            env,
        };
        let workspace = Workspace::ask(&launcher)?;
        let memo = Memo::new(&workspace.target_dir, &workspace.state_folder());
        let toolchain = Toolchain::ask(&launcher, targets, &memo)?;

        let mut state = Hasher::default();
        state.digest(launcher.config.digest()).digest(workspace.digest).bytes(&toolchain.version);
        state.text(&toolchain.sysroot).text(&launcher.program).bytes(crate::cas::OWN_CODE);
        let named = launcher.config.env_names();
        for (name, value) in &launcher.env {
            if name.to_str().is_some_and(|name| steers_cargo(name) || named.contains(name)) {
                state.text(name).text(value);
            }
        }
        Ok(Self { memo, state: state.finish(), launcher, workspace, toolchain })
    }

    /// Where the lockfile may be. Whether Cargo heeds `resolver.lockfile-path` depends on its version and flags.
    pub(crate) fn lockfiles(&self) -> impl Iterator<Item = PathBuf> {
        let moved = self.launcher.config.path(&["resolver", "lockfile-path"]);
        moved.into_iter().chain([self.workspace.root.join("Cargo.lock")])
    }

    /// The state, with the lockfile as the last build left it.
    fn locked_state(&self) -> Hasher {
        let mut state = Hasher::default();
        self.lockfiles()
            .fold(state.digest(self.state), |state, file| state.bytes(std::fs::read(file).unwrap_or_default()));
        state
    }
}

/// Whether Cargo or rustup reads this variable, or makes a test's variable out of it.
pub(crate) fn steers_cargo(name: &str) -> bool {
    name.starts_with("CARGO") || name.starts_with("RUST") || name == "PATH" || name == LIBRARY_PATH
}

impl Launcher {
    /// `cargo VERB`, the options that every verb takes, and then the rest of `line`.
    fn command(&self, line: &CargoArgs) -> Command {
        let mut command = self.tool(&self.program);
        command.args(&line.0[..1]).args(self.options.line().0).args(&line.0[1..]);
        command
    }

    /// `cargo LINE` and no more, for a subcommand that takes the terminal and starts tests.
    pub(crate) fn interactive(&self, line: &CargoArgs) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&line.0).env_clear().envs(self.inherited());
        command
    }

    fn tool(&self, program: &std::path::Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    /// What a program without a sandbox inherits. A tree that we were given is not its tree.
    pub(crate) fn inherited(&self) -> Env {
        let stale = ["RUNFILES_MANIFEST_FILE", "RUNFILES_MANIFEST_ONLY", "RUNFILES_DIR", "TEST_SRCDIR"];
        self.env.clone().into_iter().filter(|(name, _)| !stale.iter().any(|stale| name == stale)).collect()
    }

    fn target_dir(&self) -> CargoArgs {
        CargoArgs::default().each("--target-dir", &self.options.target_dir)
    }
}

/// Runs `command` and returns its standard output. `what` names it in an error.
fn output_of(command: &mut Command, what: &str) -> Result<String> {
    let output =
        crate::util::lifetime::end_with_us(command).output().with_context(|| format!("cannot start `{what}`"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(format!("`{what}` failed\n{said}").trim_end().to_owned());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Identifies a question for the memo.
fn question(line: &CargoArgs) -> Hasher {
    let mut hasher = Hasher::default();
    line.0.iter().fold(&mut hasher, |hasher, word| hasher.text(word));
    hasher
}
