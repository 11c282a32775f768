//! The messages between the tool and its helper process: a job, and the answer to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::controlling_terminal::TerminalSize;
use crate::action::{AccessLog, Env, Termination};
use crate::files::RawPath;

/// A run that uses more host files than this is not cached: checking them at each look-up would cost too much.
#[cfg(target_os = "linux")]
pub(super) const MOST_HOST_FILES: usize = 50_000;

/// An action, made ready for one launch. All paths are absolute.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SandboxJob {
    pub(super) commands: Vec<Vec<OsString>>,
    pub(super) cwd: PathBuf,
    pub(super) env: Env,
    pub(super) scratch: PathBuf,
    /// The scratch folder that lies outside the build folder. No later command would find it there to remove it.
    pub(super) temporary: Option<PathBuf>,
    /// For standard input, output and error: whether the tool sends the helper a descriptor for it after the job.
    pub(super) lent: [bool; 3],
    /// True if the run's standard streams are a terminal that was made for this run.
    pub(super) has_terminal: bool,
    /// The size of the terminal that a run without `has_terminal` finds at `/dev/tty`. `None` if it finds none.
    pub(super) terminal_size: Option<TerminalSize>,
    /// The terminal of that size. The helper opens it before it enters the sandbox, which has no `/dev/ptmx`.
    #[cfg(target_os = "linux")]
    #[serde(skip)]
    pub(super) terminal: Option<&'static super::controlling_terminal::ControllingTerminal>,
    /// What exists inside the run's sandbox. `None` if the run has no sandbox.
    pub(super) spec: Option<SandboxSpec>,
}

/// What exists inside a sandbox. Paths are free of links.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SandboxSpec {
    pub(super) workspace: PathBuf,
    /// The workspace folders that have entries which the run must not see.
    pub(super) masks: Vec<HiddenEntries>,
    /// The files and folders of the workspace that an overlay cannot copy up, as their owner or group is not mapped.
    pub(super) foreign: Vec<RawPath>,
    /// Mount points inside the workspace.
    pub(super) inner_mounts: Vec<RawPath>,
    pub(super) build_folders: Vec<PathBuf>,
    /// Whether the build folders are the real ones, whole and writable.
    pub(super) build_is_open: bool,
    /// If the build is not open: the one folder inside the build folders that is real and writable.
    pub(super) inner_build: Option<PathBuf>,
    /// The visible parts of the build folders. Maps the path in the sandbox to the real path.
    pub(super) built: BTreeMap<PathBuf, PathBuf>,
    /// The folders in `built` that the run may write to.
    pub(super) out_dirs: BTreeSet<PathBuf>,
    /// The folders of the build that are on the run's search paths. They exist even if nothing in them is visible.
    pub(super) searched: Vec<PathBuf>,
    /// The binaries and examples that the run was not given. Looking for one is a touch.
    pub(super) other_programs: Vec<PathBuf>,
    /// Cargo's own files in the build folders. Looking for one is a touch.
    pub(super) bookkeeping: Vec<PathBuf>,
    /// Each place where `CARGO_TARGET_TMPDIR` may point.
    pub(super) target_tmp: Vec<PathBuf>,
    /// The host paths that the run sees read-only, each at its real path.
    pub(super) host: BTreeSet<PathBuf>,
    /// The paths in `host` for which the sandbox records what the run uses, each with the mount points inside it.
    pub(super) watched: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The workspace files for which the sandbox records whether the run uses them.
    pub(super) watched_sources: Vec<PathBuf>,
    /// The symlinks that lead to the paths in the other fields, each with its text.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) withheld_folders: Vec<WithheldFolder>,
    /// The host paths that the run gets because it asked for them, each with the mount points inside it. The sandbox
    /// records their use, and throws writes to them away.
    pub(super) supplied: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// True if the entries of the run's home folder are the user's real ones, so that locks work and writes last.
    pub(super) shares_home: bool,
    /// Real folders that the run may write to. Maps the path in the sandbox to the real path.
    pub(super) aliases: BTreeMap<PathBuf, PathBuf>,
    /// Whether `/dev` holds only what every machine has, so that a look for another device is noticed.
    pub(super) has_few_devices: bool,
    /// The host paths that the target's manifest hides.
    pub(super) hidden_on_host: Vec<PathBuf>,
    /// True if the run's programs load the preloaded library that observes them.
    pub(super) preloads: bool,
    /// True if undeclared files exist in the sandbox. Using one is still a touch.
    pub(super) shows_undeclared: bool,
    pub(super) host_network: bool,
    /// True to trace the run, so that every path that it uses can be named.
    pub(super) discover: bool,
    /// True to record which names the run looked for and did not find, and which folders it listed.
    pub(super) tells_names: bool,
    /// True to report what the run wrote in the workspace even if the run succeeds.
    pub(super) tells_writes: bool,
    /// Set only for the `trace` backend, where the tracer does the work of the mounts.
    pub(super) traced: Option<TraceSpec>,
    /// Set only for a run on a worker. There the files that the run may not see are absent, and need no mask.
    pub(super) shipped: Option<WorkerSetup>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WorkerSetup {
    /// The user id and group id of the sender. The run gets the same ids on the worker.
    pub(super) ids: (u32, u32),
    /// The path of the workspace's copy on the worker. The values of the spec's `built` are paths on the worker too.
    pub(super) workspace: PathBuf,
    /// The folders of the build that must exist on the worker even if nothing in them is visible.
    pub(super) folders: BTreeSet<PathBuf>,
}

#[cfg(target_os = "linux")]
impl SandboxSpec {
    /// The real folder that is the lower layer of the overlay at `place`.
    pub(super) fn source_of<'a>(&'a self, place: &'a std::path::Path) -> &'a std::path::Path {
        self.shipped.as_ref().map_or(place, |shipped| self.built.get(place).unwrap_or(&shipped.workspace))
    }

    /// True if names are recorded for `path`, since a new file at or in it may be undeclared, or another program.
    pub(super) fn may_gain(&self, path: &std::path::Path) -> bool {
        self.tells_names
            && self.inner_build.as_ref().is_none_or(|inner| !path.starts_with(inner))
            && self.build_folders.iter().chain([&self.workspace]).any(|folder| path.starts_with(folder))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct TraceSpec {
    /// The run's scratch folders.
    pub(super) private: Vec<PathBuf>,
    pub(super) home: PrivateFolder,
    /// The folder that `TMPDIR` names.
    pub(super) temporary: PrivateFolder,
    /// The folder for files that the run creates at hidden paths, and for copies of the files that the run changes.
    pub(super) shadows: PathBuf,
    /// Folders that the run must not change because other runs rely on them, such as archives.
    pub(super) read_only: Vec<PathBuf>,
    /// Whether what the run looks for in `home` and `temporary` is supplied from the user's folders.
    pub(super) supplies_users_files: bool,
}

/// A scratch folder that a run gets in place of one of the user's folders.
#[derive(Serialize, Deserialize)]
pub(super) struct PrivateFolder {
    pub(super) private: PathBuf,
    pub(super) users: PathBuf,
}

/// The entries of one folder that a run does not see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HiddenEntries {
    pub(crate) folder: RawPath,
    /// The sorted names of the undeclared entries. Using one is a touch.
    pub(crate) undeclared: Vec<OsString>,
    /// The sorted names of the entries that are absent on purpose.
    pub(crate) hidden: Vec<OsString>,
}

/// A folder of the host whose entries are withheld, so that a look for one is noticed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WithheldFolder {
    /// The folder's path inside the sandbox.
    pub(super) seen_at: PathBuf,
    pub(super) real: PathBuf,
    pub(super) names: Arc<[OsString]>,
    /// True if the folder is meant to start empty in a sandbox, so that listing it asks for none of the real entries.
    pub(super) is_scratch: bool,
    /// True if the real folder has more entries than `names` lists.
    pub(super) is_partial: bool,
    pub(super) is_built: bool,
}

/// The helper's answer, or why it could not set the run up.
pub(super) type HelperAnswer = Result<(Termination, AccessLog), String>;
