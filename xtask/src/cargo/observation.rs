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

/// The first argument of the interceptor. Cargo's command line follows, and its standard input is a socket to the tool.
pub(crate) const AS_INTERCEPTOR: &str = "--intercept-units";
/// The first argument of a unit runner. The number of that socket's descriptor follows, and then the unit's command.
pub(crate) const AS_UNIT_RUNNER: &str = "--run-unit";
/// The exit status of the runner of a skipped unit. Cargo takes the unit for failed, and tries it again next time.
pub(crate) const SKIPPED: u8 = 253;

/// The first message on each connection to the tool.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// The interceptor has Cargo under its control. It gets no answer.
    Intercepting,
    /// The interceptor cannot trace Cargo. The answer says whether to run it all the same.
    CannotIntercept,
    /// Cargo launches a unit. The `package` is written `NAME vVERSION`.
    Launch { id: UnitId, package: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Skip,
    /// Without a configuration, the unit runs as Cargo would have run it. The runner then sends a [`UnitOutcome`].
    Run(Option<ObserverConfig>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum UnitOutcome {
    Failed,
    Succeeded(Option<Observation>),
}

/// What a runner has to know to observe one unit. Paths are free of links.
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

/// What the user has Cargo put in front of the compiler.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wrapper {
    None,
    /// A cache such as sccache, which would hide what the compiler reads. It is left out.
    CompileCache,
    Other,
}

/// What one unit used, apart from its own files and those of other units.
#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    pub(crate) started: SystemTime,
    /// Free of links but for the last component.
    pub(crate) paths: BTreeMap<RawPath, PathUse>,
    /// The variables that it asked for by name.
    pub(crate) variables: BTreeSet<OsString>,
    /// True if it listed its variables, or ran a program that can read them unseen, as a shell does.
    pub(crate) reads_any_variable: bool,
    /// How it changed the workspace, or may have, in words that follow the unit's name.
    pub(crate) wrote: Option<String>,
    /// Why it may depend on more than this, in words that follow the unit's name.
    pub(crate) gap: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PathUse {
    Found,
    Listed,
    Missing,
}

/// Keeps what is learned of units, and has those built again whose inputs have changed.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) trait UnitObserver: Send + Sync {
    /// Cargo is about to build all of `line`.
    fn before_build(&self, line: &BuildLine) -> anyhow::Result<()>;

    /// Cargo has built all of `line`.
    fn after_build(&self, line: &BuildLine);

    /// `None` for a unit that was in no rehearsal.
    fn config(&self, id: &UnitId) -> Option<ObserverConfig>;

    fn record(&self, id: &UnitId, observation: Observation);
}
