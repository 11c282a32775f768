//! The result of an action, whether the action ran or a cache answered for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::denied_resource::{DeniedResource, LocalServerAddress};
use super::output::Output;
use super::scratch::ScratchFolders;
use super::untracked::Untracked;
use crate::files::RawPath;

#[derive(Default)]
pub(crate) struct ActionResult {
    pub(crate) termination: Termination,
    /// How long the run took. For a cached result, this is the time of the original run.
    pub(crate) duration: Duration,
    pub(crate) output: Output,
    pub(crate) log: AccessLog,
    /// The reason why the run counts as failed although it exited with status 0.
    pub(crate) flaw: Option<String>,
    /// The scratch folders with the files that the run wrote, if it wrote any.
    pub(crate) scratch: Option<ScratchFolders>,
    pub(crate) is_cached: bool,
    /// True if the whole action ran on the workers of a remote executor.
    pub(crate) is_remote: bool,
    /// The lines that `--explain` prints for this result.
    pub(crate) explanation: Vec<String>,
    /// Why no later command can reuse this pass, if the user can cure that.
    pub(crate) uncacheable: Option<Untracked>,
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

/// What a run was observed to use, look for and change, beyond what its action says.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AccessLog {
    /// The undeclared paths that the run used. Unless the run was traced, each ends at its first withheld component.
    #[serde(serialize_with = "write_touches", deserialize_with = "read_touches")]
    pub(crate) touches: Touches,
    /// The reason why `touches` may be incomplete.
    pub(crate) lost: Option<String>,
    /// Paths that the run looked for and did not find. Had they existed, they would have changed the result.
    pub(crate) missing: BTreeSet<RawPath>,
    /// The paths that a discovery run used in its view of the workspace, in its runfiles and in its archives.
    pub(crate) declared: BTreeSet<RawPath>,
    /// The host paths and the manifests that the run looked up, if the sandbox was asked to record them.
    pub(crate) host: BTreeSet<RawPath>,
    /// The failed look-ups and listings that show whether a new file would change the result. `None` if unknown.
    pub(crate) names: Option<NameLookUps>,
    /// The host paths of which the run learned only that they exist, and their file type.
    pub(crate) present: BTreeSet<RawPath>,
    /// The host folders in which the run may have looked for a missing name without being observed.
    pub(crate) unwatched: BTreeSet<RawPath>,
    /// The paths outside its view that the run looked for. The sandbox supplies each, or counts it among the `lacks`.
    pub(crate) withheld: BTreeSet<RawPath>,
    /// The addresses in the sandbox's own network that the run tried to connect to, and where nothing listened.
    pub(crate) refused: BTreeSet<LocalServerAddress>,
    pub(crate) lacks: BTreeSet<DeniedResource>,
    pub(crate) variables: VariableUse,
    /// True if the run read the time of day.
    pub(crate) read_clock: bool,
    /// True if the run tried to open `/dev/tty`.
    pub(crate) sought_terminal: bool,
    /// Whether a rename or a hard link failed because it led from one mount to another.
    pub(crate) crossed_mounts: bool,
    /// The reason why the result may depend on something that neither the action nor this log records.
    pub(crate) untracked: Option<Untracked>,
    /// The paths whose content the run removed or replaced, relative to the workspace root.
    pub(crate) erased: BTreeSet<RawPath>,
    /// The workspace paths that the run really wrote to, as happens under the `trace` backend.
    pub(crate) changed: BTreeSet<RawPath>,
    /// True if the run called ptrace while it was being traced. Such a call cannot succeed.
    pub(crate) wanted_to_trace: bool,
    pub(crate) hints: RunHints,
    /// What the run missed, listed and started on a worker. It is filled in only in a worker's answer.
    pub(crate) looks: WorkerLookUps,
}

/// Which variables a run read.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct VariableUse {
    pub(crate) names: BTreeSet<String>,
    /// Why the run may have read any other variable too. The text continues a sentence that starts with "it".
    pub(crate) any: Option<String>,
    /// The name patterns of the variables that were withheld from the run.
    pub(crate) hidden: BTreeSet<String>,
}

/// Each way in which a run on a worker may have missed something that this machine has.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WorkerLookUps {
    pub(crate) missed: BTreeSet<MissingPath>,
    pub(crate) listed: BTreeSet<RawPath>,
    /// The programs and scripts that the run started.
    pub(crate) programs: BTreeSet<RawPath>,
}

/// A path that a run on a worker looked for and did not find.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MissingPath {
    pub(crate) path: RawPath,
    /// How many components at the end of the path did not exist.
    pub(crate) missing: usize,
    /// True if the run then created the path.
    pub(crate) is_made: bool,
}

/// A run's failed look-ups and folder listings in the workspace and build folders. A new file could change either.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NameLookUps {
    /// The paths that the run looked for and did not find. Each ends at its first missing component.
    pub(crate) sought: BTreeSet<RawPath>,
    pub(crate) listed: BTreeSet<RawPath>,
}

/// The facts from which the report's notes are made. A cached pass gets the same notes as a fresh pass.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RunHints {
    /// The runfiles paths that `data_path` was asked for and did not find.
    pub(crate) not_found: Vec<PathBuf>,
    /// What a genrule asked for and did not get. That is no failure: a genrule has no run under Cargo to agree with.
    pub(crate) excused: BTreeSet<DeniedResource>,
    /// Declared files and sources that a passing test changed, relative to the root. The writes were thrown away.
    pub(crate) rewritten: BTreeSet<RawPath>,
    /// Notes whose text is already complete.
    pub(crate) notes: Vec<String>,
}

/// A run's uses of paths that are in the workspace but not declared, by absolute path.
pub(crate) type Touches = BTreeMap<PathBuf, TouchKind>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum TouchKind {
    /// The run opened, examined, executed, replaced or removed the path.
    Used,
    /// The run read the entries of the folder.
    Listed,
}

impl ActionResult {
    pub(crate) fn is_pass(&self) -> bool {
        self.termination.is_success() && self.log.is_clean() && self.flaw.is_none()
    }

    /// The folder with the files that the run left in `TEST_UNDECLARED_OUTPUTS_DIR`.
    pub(crate) fn outputs(&self) -> Option<PathBuf> {
        self.scratch.as_ref().map(ScratchFolders::outputs)
    }
}

impl Termination {
    pub(crate) fn is_success(&self) -> bool {
        *self == Self::Exited(0)
    }
}

impl AccessLog {
    /// True if the run touched nothing undeclared and lacked nothing, and no evidence of touches was lost.
    pub(crate) fn is_clean(&self) -> bool {
        self.touches.is_empty() && self.lacks.is_empty() && self.lost.is_none()
    }

    pub(crate) fn add(&mut self, path: PathBuf, touch: TouchKind) {
        let known = self.touches.entry(path).or_insert(touch);
        *known = touch.max(*known);
    }

    /// Merges in the log of an `other` run of the same target. The files that run wrote stay in its own scratch folder.
    pub(crate) fn absorb(&mut self, other: Self) {
        other.touches.into_iter().for_each(|(path, touch)| self.add(path, touch));
        self.names = self.names.take().zip(other.names).map(|(one, other)| NameLookUps {
            sought: &one.sought | &other.sought,
            listed: &one.listed | &other.listed,
        });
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
        self.sought_terminal |= other.sought_terminal;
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
impl NameLookUps {
    /// Once this many missing paths are recorded, a further failed look-up counts as a listing of its folder.
    const MOST_SOUGHT: usize = 2_000;

    pub(crate) fn seek(&mut self, path: &std::path::Path) {
        match path.parent().filter(|_| self.sought.len() >= Self::MOST_SOUGHT) {
            Some(folder) => self.listed.insert(folder.into()),
            None => self.sought.insert(path.into()),
        };
    }
}

/// Serializes `touches` with each path as an `OsStr`, because serde refuses a path that is not UTF-8.
fn write_touches<S: Serializer>(touches: &Touches, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(touches.iter().map(|(path, touch)| (path.as_os_str(), touch)))
}

fn read_touches<'d, D: Deserializer<'d>>(from: D) -> Result<Touches, D::Error> {
    Ok(Vec::<(OsString, TouchKind)>::deserialize(from)?.into_iter().map(|(path, touch)| (path.into(), touch)).collect())
}
