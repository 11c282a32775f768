//! Learning the exact commands that Cargo would run, by standing in for its runner and for rustdoc.
//!
//! Neither the runner nor rustdoc is part of Cargo's fingerprints, so replacing them recompiles nothing.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::describes_a_package;
use super::launcher::question;
use super::options::CargoArgs;
use super::stand_in::{AS_RUNNER, LOG_VARIABLE, RUSTDOC_VARIABLE, RecordedInvocation};
use super::{BuildOutputs, Cargo, LIBRARY_PATH, UnitId, config, script_output};
use crate::action::Env;
use crate::util::temporary::TemporaryFolder;

/// One command that Cargo would run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Invocation {
    /// The executable of the test or program. `None` for doctests, which rustdoc builds.
    pub(crate) executable: Option<PathBuf>,
    /// The program and its arguments, including the user's own runner if one is configured.
    pub(crate) command: Vec<OsString>,
    /// Whether the arguments are too long for a command line, and have to be given as `@FILE`.
    pub(crate) needs_argfile: bool,
    pub(crate) cwd: PathBuf,
    /// The environment variables that Cargo sets, without those that it only passes on.
    pub(crate) env: Env,
}

impl Cargo {
    /// Builds what `cargo test SELECTION` builds, and says what it would run with `rest` (a filter and `-- ARGS`).
    pub(crate) fn tests(
        &self,
        selection: CargoArgs,
        doc_only: bool,
        rest: CargoArgs,
    ) -> Result<(BuildOutputs, Vec<Invocation>)> {
        let whole = self.test_line(selection.clone(), doc_only, rest.clone());
        let line = CargoArgs::of(&["test"]).then(selection);
        if doc_only {
            // Cargo refuses `--doc` with `--no-run`.
            return self.building_all_of(&whole, || self.record(line.flag("--doc", true), rest, Stdio::inherit));
        }
        let build = self.building_all_of(&whole, || self.build(line.clone().flag("--no-run", true)))?;
        let options = self.launcher.options.line().then(self.launcher.options.display());
        let asked = question(&line.clone().then(options).then(self.launcher.options.messages()).then(rest.clone()));
        let scripts: Vec<_> = build.scripts.iter().map(|script| UnitId::of_script(&script.out_dir)).collect();
        let memo = self.memo.referring_to(script_output::values_printed_by(&scripts)).referring_to(rest.words());
        let ask = || Ok(self.record(line, rest, Stdio::piped)?.1);
        let invocations = match build.digest {
            Some(digest) => memo.answer(&asked, self.locked_state().digest(digest).finish(), ask),
            None => ask(),
        }?;
        Ok((build, invocations))
    }

    /// Builds what `cargo run SELECTION PROGRAM` builds, and says what it would run.
    ///
    /// `program` is a `--bin` or `--example` option. If it is empty, Cargo chooses a program or says why it cannot.
    pub(crate) fn program(&self, selection: CargoArgs, program: CargoArgs) -> Result<(BuildOutputs, Invocation)> {
        // The user sees a plain build, since `cargo run` would also say that it is running the stand-in.
        if !program.0.is_empty() {
            self.build(CargoArgs::of(&["build"]).then(selection.clone()).then(program.clone()))?;
        }
        let line = CargoArgs::of(&["run"]).then(selection).then(program);
        let (build, mut invocations) = self.record(line, CargoArgs::default(), Stdio::piped)?;
        Ok((build, invocations.pop().context("`cargo run` ran nothing")?))
    }

    fn record(
        &self,
        line: CargoArgs,
        rest: CargoArgs,
        stderr: fn() -> Stdio,
    ) -> Result<(BuildOutputs, Vec<Invocation>)> {
        let folder = TemporaryFolder::new()?;
        let log = folder.path().join("log");
        let (own, line) = self.recording_line(line.then(self.launcher.target_dir()), rest, folder.path())?;
        let prepare = |command: &mut Command| self.have_recorded(command.stderr(stderr()), &own, &log);
        let (printed, recordings) = RecordedInvocation::all_during(&log, || self.output_of_build(&line, prepare))?;
        let build = self.read_build(&printed)?;
        let invocations = self.invocations(recordings, &build)?;
        Ok((build, invocations))
    }

    /// Returns the stand-in's path, which may be a link in `folder`, and `line` with options that make Cargo use it.
    pub(super) fn recording_line(
        &self,
        line: CargoArgs,
        rest: CargoArgs,
        folder: &Path,
    ) -> Result<(String, CargoArgs)> {
        let (own, runners) = self.standing_in(AS_RUNNER, folder)?;
        let overrides = runners.into_iter().chain([format!("build.rustdoc={}", toml_edit::Value::from(&own))]);
        let options = &self.launcher.options;
        Ok((own, line.then(options.messages()).each("--config", overrides).then(options.display()).then(rest)))
    }

    /// Sets the variables that make the stand-in report to `log`, on a `command` made from `recording_line`.
    pub(super) fn have_recorded(&self, command: &mut Command, own: &str, log: &Path) {
        for platform in self.platforms() {
            command.env_remove(config::variable_name(&["target", platform.triple(), "runner"]));
        }
        // `RUSTDOC` overrides the configuration. If the user has not set it, leave it unset: a script may watch it.
        if self.launcher.env.contains_key(OsStr::new("RUSTDOC")) {
            command.env("RUSTDOC", own);
        }
        command.env(LOG_VARIABLE, log).env(RUSTDOC_VARIABLE, self.rustdoc());
    }

    pub(super) fn invocations(
        &self,
        recordings: Vec<RecordedInvocation>,
        build: &BuildOutputs,
    ) -> Result<Vec<Invocation>> {
        let mut named = self.launcher.config.env_names();
        named.extend(build.scripts.iter().flat_map(|script| script.env_names.clone()));
        let invocation = |mut recording: RecordedInvocation| {
            build.forget_unit_folders(&mut recording.env);
            self.invocation(recording, &named)
        };
        recordings.into_iter().map(invocation).collect()
    }

    /// Keeps only the variables in `env` that Cargo set. The `named` ones stay even if the user has the same value.
    pub(super) fn keep_given(&self, env: &mut Env, named: &BTreeSet<String>) {
        env.retain(|name, value| {
            let text = name.to_string_lossy();
            describes_a_package(name)
                || named.contains(&*text)
                || ALWAYS_GIVEN.contains(&&*text)
                || (self.launcher.env.get(name) != Some(value) && !is_never_given(name))
        });
    }

    fn platforms(&self) -> impl Iterator<Item = &data_rules::Platform> {
        std::iter::once(&self.toolchain.host).chain(&self.toolchain.targets)
    }

    /// Returns the stand-in's `PATH` (maybe a link in `folder`), and `--config`s for runners `PATH MARKER TRIPLE`.
    pub(crate) fn standing_in(&self, marker: &str, folder: &Path) -> Result<(String, Vec<String>)> {
        let own = stand_in(&self.launcher.own, folder)?;
        let runner = |triple: &str| {
            let words = [&own, marker, triple];
            let is_string = self.launcher.config.runner_is_a_string(triple);
            let value: toml_edit::Value = if is_string { words.join(" ").into() } else { words.into_iter().collect() };
            format!("target.{}.runner={value}", toml_edit::Key::new(triple))
        };
        Ok((own.clone(), self.platforms().map(|platform| runner(platform.triple())).collect()))
    }

    fn rustdoc(&self) -> PathBuf {
        let beside_rustc = self.toolchain.sysroot.join("bin/rustdoc").with_extension(std::env::consts::EXE_EXTENSION);
        let chosen = self.launcher.config.tool("rustdoc");
        chosen.unwrap_or_else(|| if beside_rustc.is_file() { beside_rustc } else { "rustdoc".into() })
    }

    /// Turns a recording into the real command, by replacing the stand-in with the user's runner or rustdoc.
    fn invocation(&self, recording: RecordedInvocation, named: &BTreeSet<String>) -> Result<Invocation> {
        let RecordedInvocation { mut arguments, had_argfile, cwd, mut env } = recording;
        self.keep_given(&mut env, named);
        let marker =
            arguments.iter().position(|word| word == AS_RUNNER).context("Cargo did not use the stand-in runner")?;
        let is_doctest = marker > 0;
        let triple = arguments[marker + if is_doctest { 2 } else { 1 }].to_string_lossy().into_owned();
        let runner = self.launcher.config.runner(&triple, self.toolchain.platform(Some(&triple)).cfgs())?;

        let executable = if is_doctest {
            // --test-runtool OWN --test-runtool-arg MARKER --test-runtool-arg TRIPLE
            let tool_flag = arguments[marker - 3].clone();
            let argument_flag = arguments[marker - 1].clone();
            let flags = std::iter::once(tool_flag).chain(std::iter::repeat(argument_flag));
            arguments.splice(marker - 3..marker + 3, flags.zip(runner).flat_map(|(flag, word)| [flag, word]));
            // The tool asked Cargo for JSON messages, and Cargo passed that format on to rustdoc.
            if let Some(at) = arguments.windows(2).rposition(|pair| pair == ["--error-format", "json"]) {
                arguments[at + 1] = if self.launcher.options.is_short { "short" } else { "human" }.into();
            }
            arguments.insert(0, self.rustdoc().into());
            None
        } else {
            let executable = cwd.join(&arguments[2]);
            arguments.splice(..3, runner.into_iter().chain([executable.clone().into()]));
            Some(executable)
        };
        Ok(Invocation { executable, command: arguments, needs_argfile: had_argfile, cwd, env })
    }
}

/// The variables that Cargo or rustup sets for every test, even if the tool already had the same value.
const ALWAYS_GIVEN: [&str; 6] = ["CARGO", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PATH", LIBRARY_PATH];
/// The variables that are set only because of the recording, or because of the way that Cargo was started.
const NEVER_GIVEN: [&str; 8] = [
    "CARGO_MAKEFLAGS",
    LOG_VARIABLE,
    RUSTDOC_VARIABLE,
    "RUSTDOC",
    "RUST_RECURSION_COUNT",
    "RUSTUP_TOOLCHAIN_SOURCE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// Whether Cargo and rustup set this variable only for their own sake.
pub(crate) fn is_never_given(name: &OsStr) -> bool {
    NEVER_GIVEN.iter().any(|never| name == *never)
}

/// A path to our own executable that survives Cargo's splitting of a string at spaces.
fn stand_in(own: &Path, folder: &Path) -> Result<String> {
    let mut own = own.to_owned();
    if cfg!(unix) && own.to_str().is_none_or(|path| path.contains(char::is_whitespace)) {
        let link = folder.join("record");
        crate::files::symlink(&own, &link)?;
        own = link;
    }
    Ok(own.to_string_lossy().into_owned())
}
