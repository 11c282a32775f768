//! The messages between the tool and the processes that observe a build.
//!
//! The *interceptor* starts Cargo, and puts a *unit runner* in the place of each unit that Cargo launches. The runner asks
//! the tool what to do, runs the unit under the tracer, and reports what the unit used.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{BuildLine, UnitId};
use crate::files::RawPath;

/// The interceptor's first argument. Cargo's command line follows. The interceptor's stdin is a socket to the tool.
pub(crate) const AS_INTERCEPTOR: &str = "--intercept-units";
/// A unit runner's first argument. The descriptor number of the socket to the tool follows, then the unit's command.
pub(crate) const AS_UNIT_RUNNER: &str = "--run-unit";
/// The exit status of a runner that skips its unit. Cargo treats the unit as failed, and tries it again next time.
pub(crate) const SKIPPED: u8 = 253;

/// The first message on each connection to the tool.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The interceptor has Cargo under its control. The tool does not answer this message.
    Intercepting,
    /// The interceptor cannot trace Cargo. The tool's answer says whether to run Cargo anyway.
    CannotIntercept,
    /// Cargo launches a unit. The `package` is written `NAME vVERSION`.
    Launch { id: UnitId, package: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LaunchAnswer {
    Skip,
    /// Run the unit, and then send a [`UnitOutcome`]. With `None`, the unit runs unobserved, as Cargo would run it.
    Run(Option<ObserverConfig>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum UnitOutcome {
    Failed,
    Succeeded(Option<Observation>),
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
    pub(crate) wrapper: Wrapper,
}

/// The kind of `rustc-wrapper` that the user has configured.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wrapper {
    None,
    /// A cache such as sccache. It would hide what the compiler reads, so the compiler runs without it.
    CompileCache,
    Other,
}

/// What one unit used, apart from its own files and those of other units.
#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    pub(crate) started: SystemTime,
    /// How the unit used each path. Only the last component of a path can be a symlink.
    pub(crate) paths: BTreeMap<RawPath, PathUse>,
    /// The environment variables that the unit asked for by name.
    pub(crate) variables: BTreeSet<OsString>,
    /// True if the unit listed its variables, or ran a program that can read them unseen, as a shell does.
    pub(crate) reads_any_variable: bool,
    /// How the unit changed the workspace, or may have. The text is worded to follow the unit's name in a message.
    pub(crate) wrote: Option<String>,
    /// Why the unit may depend on more than was observed. The text is worded to follow the unit's name in a message.
    pub(crate) untracked: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PathUse {
    Found,
    Listed,
    Missing,
}

/// Stores what is observed of units, and makes Cargo rebuild the units whose inputs have changed.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) trait UnitObserver: Send + Sync {
    /// Called just before Cargo builds every unit of `line`.
    fn before_build(&self, line: &BuildLine) -> anyhow::Result<()>;

    /// Called after Cargo has successfully built every unit of `line`.
    fn after_build(&self, line: &BuildLine);

    /// The settings with which to observe the unit `id`. `None` if the unit was in no rehearsal.
    fn config(&self, id: &UnitId) -> Option<ObserverConfig>;

    fn record(&self, id: &UnitId, observation: Observation);
}
