//! What came of an action, whether it ran or was answered from a cache.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::lack::{Lack, Service};
use super::output::Output;
use super::scratch::Scratch;
use crate::files::RawPath;

#[derive(Default)]
pub(crate) struct ActionResult {
    pub(crate) termination: Termination,
    /// For a cached result, that of the run which it comes from.
    pub(crate) duration: Duration,
    pub(crate) output: Output,
    pub(crate) log: AccessLog,
    /// Why it has failed although it exited with status 0.
    pub(crate) flaw: Option<String>,
    /// Holds what it wrote, if it wrote anything.
    pub(crate) scratch: Option<Scratch>,
    pub(crate) is_cached: bool,
    /// Whether all of it ran on the workers of a remote executor.
    pub(crate) is_remote: bool,
    /// The lines of `--explain`.
    pub(crate) explanation: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Termination {
    #[default]
    NotRun,
    Exited(i32),
    Signalled(i32),
    /// The program could not be started, and why.
    NotStarted(String),
    TimedOut,
    Cancelled,
}

/// What a run did beyond what its action says.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccessLog {
    /// Whole paths where the run was traced; otherwise each ends at its first unseen component.
    #[serde(serialize_with = "write_touches", deserialize_with = "read_touches")]
    pub(crate) touches: Touches,
    /// Why `touches` may lack something.
    pub(crate) lost: Option<String>,
    /// Paths that it looked for in vain, and that would have changed its result had they existed.
    pub(crate) missing: BTreeSet<RawPath>,
    /// The paths in its view of the workspace, its runfiles and its archives that a discovery run used.
    pub(crate) declared: BTreeSet<RawPath>,
    /// The paths of the host and the manifests that it looked up, if it was asked to tell.
    pub(crate) host: BTreeSet<RawPath>,
    /// What tells whether a new name would change its result. `None` if that could not be learned.
    pub(crate) names: Option<Names>,
    /// The paths of the host of which it learned only that they exist, and their type.
    pub(crate) present: BTreeSet<RawPath>,
    /// The folders of the host in which it may have looked for a missing name unseen.
    pub(crate) unwatched: BTreeSet<RawPath>,
    /// The paths outside its view that it looked for. The sandbox gives each, or counts it among the `lacks`.
    pub(crate) withheld: BTreeSet<RawPath>,
    /// Where it tried to connect in its own network, and nothing listened.
    pub(crate) refused: BTreeSet<Service>,
    pub(crate) lacks: BTreeSet<Lack>,
    pub(crate) variables: VariableUse,
    /// Whether it read the time of day.
    pub(crate) read_clock: bool,
    /// Whether a rename or a hard link failed because it led from one mount to another.
    pub(crate) crossed_mounts: bool,
    /// Why it may depend on more than its action and the fields above.
    pub(crate) untracked: Option<String>,
    /// The paths, from the workspace root, whose former content it removed or replaced.
    pub(crate) erased: BTreeSet<RawPath>,
    /// The paths in the workspace that it wrote in place, as it does under the `trace` backend.
    pub(crate) changed: BTreeSet<RawPath>,
    /// Whether a traced run called ptrace, which cannot work for it.
    pub(crate) wanted_to_trace: bool,
    pub(crate) hints: Hints,
    /// Only in the answer of a worker.
    pub(crate) looks: Looks,
}

/// Which variables a run read.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct VariableUse {
    pub(crate) names: BTreeSet<String>,
    /// Why it may have read any other too, in words that follow "it".
    pub(crate) any: Option<String>,
    /// The patterns of the names that were withheld from it.
    pub(crate) hidden: BTreeSet<String>,
}

/// Each way in which a run on a worker may have missed something that this machine has.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Looks {
    pub(crate) missed: BTreeSet<Miss>,
    pub(crate) listed: BTreeSet<RawPath>,
    /// The programs and scripts that it started.
    pub(crate) programs: BTreeSet<RawPath>,
}

/// A path that was not there.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Miss {
    pub(crate) path: RawPath,
    /// How many of its last components did not exist.
    pub(crate) missing: usize,
    /// Whether the run went on to make it.
    pub(crate) is_made: bool,
}

/// How a run could have come across a name in the workspace or a build folder that does not exist yet.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Names {
    /// The paths that it looked for in vain, each up to its first missing component.
    pub(crate) sought: BTreeSet<RawPath>,
    pub(crate) listed: BTreeSet<RawPath>,
}

/// What notes are made from. A cached pass gets the same notes as a fresh one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hints {
    /// The runfiles paths that `data_path` was asked for and did not find.
    pub(crate) not_found: Vec<PathBuf>,
    /// What a genrule did without. Unlike a test, it has no run under Cargo to agree with.
    pub(crate) excused: BTreeSet<Lack>,
    /// The declared files and sources that a passing test changed, from the workspace root. The writes were thrown away.
    pub(crate) rewritten: BTreeSet<RawPath>,
    /// Those that need no more working out.
    pub(crate) notes: Vec<String>,
}

/// Uses of what is in the workspace but not declared, by absolute path.
pub(crate) type Touches = BTreeMap<PathBuf, Touch>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Touch {
    /// Opened, examined, run, replaced or removed.
    Used,
    /// A folder whose entries were read.
    Listed,
}

impl ActionResult {
    pub(crate) fn is_pass(&self) -> bool {
        self.termination.is_success() && self.log.is_clean() && self.flaw.is_none()
    }

    /// The folder with what it left in `TEST_UNDECLARED_OUTPUTS_DIR`.
    pub(crate) fn outputs(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(Scratch::outputs)
    }
}

impl Termination {
    pub(crate) fn is_success(&self) -> bool {
        *self == Self::Exited(0)
    }
}

impl AccessLog {
    /// Whether the run is known to have got all that it asked for, and to have declared what it has to.
    pub(crate) fn is_clean(&self) -> bool {
        self.touches.is_empty() && self.lacks.is_empty() && self.lost.is_none()
    }

    pub(crate) fn add(&mut self, path: PathBuf, touch: Touch) {
        let known = self.touches.entry(path).or_insert(touch);
        *known = touch.max(*known);
    }

    /// Adds what an `other` run of the same target did. What that wrote stays in its own scratch folder.
    pub(crate) fn absorb(&mut self, other: Self) {
        other.touches.into_iter().for_each(|(path, touch)| self.add(path, touch));
        self.names = self
            .names
            .take()
            .zip(other.names)
            .map(|(one, other)| Names { sought: &one.sought | &other.sought, listed: &one.listed | &other.listed });
        self.lost = self.lost.take().or(other.lost);
        self.untracked = self.untracked.take().or(other.untracked);
        self.missing.extend(other.missing);
        self.host.extend(other.host);
        self.changed.extend(other.changed);
        self.present.extend(other.present);
        self.refused.extend(other.refused);
        self.lacks.extend(other.lacks);
        self.variables.names.extend(other.variables.names);
        self.variables.any = self.variables.any.take().or(other.variables.any);
        self.read_clock |= other.read_clock;
        self.crossed_mounts |= other.crossed_mounts;
        self.wanted_to_trace |= other.wanted_to_trace;
        self.hints.not_found.extend(other.hints.not_found);
        self.hints.rewritten.extend(other.hints.rewritten);
        for note in other.hints.notes {
            if !self.hints.notes.contains(&note) {
                self.hints.notes.push(note);
            }
        }
    }
}

#[cfg(target_os = "linux")]
impl Names {
    /// Past this many, a look counts as a listing of its folder.
    const MOST_SOUGHT: usize = 2_000;

    pub(crate) fn seek(&mut self, path: &std::path::Path) {
        match path.parent().filter(|_| self.sought.len() >= Self::MOST_SOUGHT) {
            Some(folder) => self.listed.insert(folder.into()),
            None => self.sought.insert(path.into()),
        };
    }
}

/// serde refuses a path that is not UTF-8.
fn write_touches<S: Serializer>(touches: &Touches, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(touches.iter().map(|(path, touch)| (path.as_os_str(), touch)))
}

fn read_touches<'d, D: Deserializer<'d>>(from: D) -> Result<Touches, D::Error> {
    Ok(Vec::<(OsString, Touch)>::deserialize(from)?.into_iter().map(|(path, touch)| (path.into(), touch)).collect())
}
