//! The messages between the tool and the processes that observe a build.
//!
//! The *interceptor* starts Cargo, and puts a *unit runner* in the place of each unit that Cargo launches. The runner asks
//! the tool what to do. It then skips the unit, restores its files, or runs it under the tracer and reports what it used.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{BuildCommandLine, UnitId};
use crate::action::{Env, Untracked};
use crate::cas::{Bytes, SavedOutputs};
use crate::files::RawPath;

/// The interceptor's first argument. The name of the tool's socket follows, and then Cargo's command line.
pub(crate) const AS_INTERCEPTOR: &str = "--intercept-units";
/// A unit runner's first argument. The name of the tool's socket follows, and then the unit's command.
pub(crate) const AS_UNIT_RUNNER: &str = "--run-unit";
/// The exit status of a runner that skips its unit. Cargo treats the unit as failed, and tries it again next time.
pub(crate) const SKIPPED: u8 = 253;

/// The first message on each connection to the tool.
#[derive(Serialize, Deserialize)]
pub(crate) enum RunnerRequest {
    /// The interceptor has Cargo under its control. The tool does not answer this message.
    Intercepting,
    /// The interceptor cannot trace Cargo. The tool's answer says whether to run Cargo anyway.
    CannotIntercept,
    Launch(UnitLaunchRequest),
}

/// A unit as Cargo really starts it.
#[derive(Serialize, Deserialize)]
pub(crate) struct UnitLaunchRequest {
    pub(crate) id: UnitId,
    /// The program and its arguments, with Cargo's argument file expanded.
    pub(crate) command: Vec<OsString>,
    pub(crate) cwd: RawPath,
    /// The unit's whole environment.
    pub(crate) env: Env,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LaunchAnswer {
    Skip,
    /// Write these files, and then send whether that has worked. If it has not, another answer follows.
    Restore(OutputsToRestore),
    /// Run the unit, and then send a [`UnitOutcome`]. With `None`, the unit runs unobserved, as Cargo would run it.
    Run(Option<ObserverConfig>),
}

/// What a unit runner writes and prints in place of running its unit.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutputsToRestore {
    /// The folder of the content store that holds the `files`.
    pub(crate) store: RawPath,
    /// The unit's outputs, by their paths from [`UnitId::output_folder`].
    pub(crate) files: SavedOutputs,
    /// The position and the permissions of each of the `files` that is private or read-only.
    pub(crate) permissions: Vec<(usize, u32)>,
    /// The values of the user's variables that were taken out of the `files`.
    pub(crate) values: Vec<OsString>,
    /// The text of the compiler's `.d` file. It is empty for a build script.
    pub(crate) dep_info: Bytes,
    pub(crate) stdout: Bytes,
    pub(crate) stderr: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct UnitOutcome {
    pub(crate) has_succeeded: bool,
    /// `None` if the unit was not observed.
    pub(crate) observation: Option<Observation>,
}

/// What a unit runner has to know to observe one unit. The paths contain no symlinks.
#[derive(Serialize, Deserialize)]
pub(crate) struct ObserverConfig {
    pub(crate) workspace: PathBuf,
    pub(crate) build_folders: Vec<PathBuf>,
    /// The variables that the unit does not get.
    pub(crate) hidden: BTreeSet<OsString>,
    /// The variables that the unit gets only if it asks for them by name.
    pub(crate) by_name_only: BTreeSet<OsString>,
    pub(crate) wrapper: RustcWrapperKind,
    /// Options that the compiler gets in addition to those from Cargo.
    pub(crate) more_options: Vec<OsString>,
}

/// The kind of `rustc-wrapper` that the user has configured.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum RustcWrapperKind {
    None,
    /// A cache such as sccache. It would hide what the compiler reads, so the compiler runs without it.
    CompileCache,
    Other,
}

/// What one unit used, wrote and printed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    pub(crate) started: SystemTime,
    /// How the unit used each path but its own files. Only the last component of a path can be a symlink.
    pub(crate) paths: BTreeMap<RawPath, PathUse>,
    /// The environment variables that the unit asked for by name.
    pub(crate) variables: BTreeSet<OsString>,
    /// True if the unit listed its variables, or ran a program that can read them unseen, as a shell does.
    pub(crate) reads_any_variable: bool,
    /// How the unit changed the workspace, or may have. The text is worded to follow the unit's name in a message.
    pub(crate) wrote: Option<Untracked>,
    /// Why the unit may depend on more than was observed. The text is worded to follow the unit's name in a message.
    pub(crate) untracked: Option<Untracked>,
    /// The paths that the unit has left created, changed or removed, apart from its incremental state and its `logs`.
    pub(crate) changed: BTreeSet<RawPath>,
    /// The files outside the build folders that the unit has only appended to.
    pub(crate) logs: BTreeSet<RawPath>,
    /// The unit's standard output and standard error. `None` if they are too long to keep.
    pub(crate) printed: Option<[Bytes; 2]>,
}

impl Observation {
    /// The unit's standard output and standard error. Both are empty if they were too long to keep.
    pub(crate) fn printed(&self) -> [&[u8]; 2] {
        self.printed.as_ref().map_or([&[]; 2], |printed| printed.each_ref().map(|text| &*text.0))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PathUse {
    Found,
    Listed,
    Missing,
}

/// Restores units or stores what they made, and makes Cargo launch the units whose inputs have changed.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) trait UnitObserver: Send + Sync {
    /// Called just before Cargo builds every unit of `line`.
    fn before_build(&self, line: &BuildCommandLine) -> anyhow::Result<()>;

    /// Called after Cargo has successfully built every unit of `line`.
    fn after_build(&self, line: &BuildCommandLine);

    /// Called if the interceptor cannot trace Cargo, so that no unit will be reported.
    fn cannot_observe(&self);

    /// Has the `runner` restore or run a unit that Cargo has launched, and that is not skipped.
    fn execute(&self, launch: UnitLaunchRequest, runner: &dyn UnitRunner) -> anyhow::Result<()>;
}

/// The tool's connection to the runner of one unit. A method fails only if the runner was killed.
pub(crate) trait UnitRunner {
    /// Returns false if a file could not be written. The unit then still has to run.
    fn restore(&self, restoration: OutputsToRestore) -> anyhow::Result<bool>;

    fn run(&self, config: Option<ObserverConfig>) -> anyhow::Result<UnitOutcome>;
}
