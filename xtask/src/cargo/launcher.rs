//! Starting Cargo and the compiler as the user would.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use cargo_metadata::{Metadata, MetadataCommand};

use super::config::Config;
use super::config_argument;
use super::options::{CargoArgs, CommonOptions};
use crate::action::Env;
use crate::cas::Hasher;

/// Starts Cargo with the user's options and environment.
pub(crate) struct Launcher {
    pub(super) program: PathBuf,
    /// The tool's own executable. It is looked up early: a build may replace it, and Linux then shows it as deleted.
    pub(super) own: PathBuf,
    pub(crate) options: CommonOptions,
    pub(crate) env: Env,
    pub(crate) config: Config,
}

impl Launcher {
    pub(crate) fn new(options: &CommonOptions) -> Result<Self> {
        let env = super::environment::of_user();
        Ok(Self {
            program: env.get(OsStr::new("CARGO")).map_or_else(|| "cargo".into(), PathBuf::from),
            own: std::env::current_exe().context("cannot find our own executable")?,
            options: options.clone(),
            config: Config::load(&options.config, &env)?,
            env,
        })
    }

    /// Makes every command use the rustup toolchain with this `name`, as `cargo +NAME` does.
    pub(crate) fn choose_toolchain(&mut self, name: &str) {
        self.program = "cargo".into();
        self.env.remove(OsStr::new("CARGO"));
        self.env.insert("RUSTUP_TOOLCHAIN".into(), name.into());
    }

    /// Runs `cargo metadata`, and returns the parsed result and the JSON. This needs no network, and writes nothing.
    pub(crate) fn metadata(&self) -> Result<(Metadata, String)> {
        let mut command = self.command(&CargoArgs::of(&["metadata", "--no-deps", "--format-version=1"]));
        command.envs(self.options.target_dir.iter().map(|folder| ("CARGO_TARGET_DIR", folder)));
        // This is the first Cargo command to run. If Cargo rejects a `--config`, its error quotes the private value.
        let json = output_of(&mut command, "cargo metadata").map_err(|error| {
            let hide = |said: String, argument: &String| said.replace(argument, &config_argument::shown(argument));
            anyhow!(self.options.config.iter().filter(|it| !it.is_empty()).fold(format!("{error:#}"), hide))
        })?;
        Ok((MetadataCommand::parse(&json).context("cannot read what `cargo metadata` printed")?, json))
    }

    /// A command that runs `cargo VERB`, followed by the options that every verb takes and then the rest of `line`.
    pub(super) fn command(&self, line: &CargoArgs) -> Command {
        let mut command = self.tool(&self.program);
        command.args(&line.0[..1]).args(self.options.line().0).args(&line.0[1..]);
        command
    }

    /// A command that runs exactly `cargo LINE`, for a subcommand that takes over the terminal and starts tests.
    pub(crate) fn interactive(&self, line: &CargoArgs) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&line.0).env_clear().envs(self.inherited());
        command
    }

    pub(super) fn tool(&self, program: &std::path::Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    /// The environment for an unsandboxed program, without the variables that name a runfiles tree given to the tool.
    pub(crate) fn inherited(&self) -> Env {
        let stale = ["RUNFILES_MANIFEST_FILE", "RUNFILES_MANIFEST_ONLY", "RUNFILES_DIR", "TEST_SRCDIR"];
        self.env.clone().into_iter().filter(|(name, _)| !stale.iter().any(|stale| name == stale)).collect()
    }

    pub(crate) fn rustup_home(&self) -> PathBuf {
        let usual = || std::env::home_dir().unwrap_or_default().join(".rustup");
        self.env.get(OsStr::new("RUSTUP_HOME")).map_or_else(usual, PathBuf::from)
    }

    pub(super) fn target_dir(&self) -> CargoArgs {
        CargoArgs::default().each("--target-dir", &self.options.target_dir)
    }
}

/// Runs `command` and returns its standard output. `what` names it in an error.
pub(super) fn output_of(command: &mut Command, what: &str) -> Result<String> {
    checked(run(command, what)?, what)
}

pub(super) fn run(command: &mut Command, what: &str) -> Result<Output> {
    crate::util::lifetime::end_with_us(command).output().with_context(|| format!("cannot start `{what}`"))
}

pub(super) fn checked(output: Output, what: &str) -> Result<String> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!(format!("`{what}` failed\n{said}").trim_end().to_owned());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Hashes a command line, to make the key under which the memo stores the command's answer.
pub(super) fn question(line: &CargoArgs) -> Hasher {
    let mut hasher = Hasher::default();
    line.0.iter().fold(&mut hasher, |hasher, word| hasher.text(word));
    hasher
}
