//! What the tool and its helper process say to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::action::{AccessLog, Env, Termination};
use crate::files::RawPath;

/// A run that uses more of the host than this is not worth checking at each look-up.
#[cfg(target_os = "linux")]
pub(super) const MOST_HOST_FILES: usize = 50_000;

/// An action, made ready for one launch. All paths are absolute.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) commands: Vec<Vec<OsString>>,
    pub(super) cwd: PathBuf,
    pub(super) env: Env,
    pub(super) scratch: PathBuf,
    /// The scratch folder outside the build folder, where no later command would look for it.
    pub(super) temporary: Option<PathBuf>,
    /// Which of the run's three standard streams follow the job.
    pub(super) lent: [bool; 3],
    /// Whether they are a terminal that was made for it.
    pub(super) has_terminal: bool,
    /// `None` for no sandbox.
    pub(super) spec: Option<SandboxSpec>,
}

/// What exists inside a sandbox. Paths are free of links.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SandboxSpec {
    pub(super) workspace: PathBuf,
    /// The folders of the workspace in which something is not seen.
    pub(super) masks: Vec<Mask>,
    /// The files and folders of the workspace that an overlay cannot copy up, as their owner or group is not mapped.
    pub(super) foreign: Vec<RawPath>,
    /// Mount points inside the workspace.
    pub(super) inner_mounts: Vec<RawPath>,
    pub(super) build_folders: Vec<PathBuf>,
    /// Whether the build folders are the real ones, whole and writable.
    pub(super) build_is_open: bool,
    /// Else the one folder in them that is.
    pub(super) inner_build: Option<PathBuf>,
    /// What is seen of the build folders: where, and from where.
    pub(super) built: BTreeMap<PathBuf, PathBuf>,
    /// Those of `built` that take writes.
    pub(super) out_dirs: BTreeSet<PathBuf>,
    /// The folders of the build that are on the run's search paths. They exist, whatever is seen in them.
    pub(super) searched: Vec<PathBuf>,
    /// Other binaries and examples, to look for which is a touch.
    pub(super) other_programs: Vec<PathBuf>,
    /// Cargo's own files, to look for which is a touch.
    pub(super) bookkeeping: Vec<PathBuf>,
    /// Each place where `CARGO_TARGET_TMPDIR` may point.
    pub(super) target_tmp: Vec<PathBuf>,
    /// Seen read-only, at their own paths.
    pub(super) host: BTreeSet<PathBuf>,
    /// Those of `host` whose use is to be learned, with the mount points inside each.
    pub(super) watched: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The files of the workspace whose use is to be learned.
    pub(super) watched_sources: Vec<PathBuf>,
    /// Links on the way to anything above, with their text.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) withheld_folders: Vec<WithheldFolder>,
    /// The paths of the host that it gets for having asked, with the mount points inside each. Their use is learned, and
    /// writes to them are thrown away.
    pub(super) supplied: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// Whether the entries of its home folder are the user's real ones, so that locks hold and writes last.
    pub(super) shares_home: bool,
    /// Real folders that are seen at other places, writable: where, and from where.
    pub(super) aliases: BTreeMap<PathBuf, PathBuf>,
    /// Whether `/dev` holds only what every machine has, so that a look for another device is noticed.
    pub(super) has_few_devices: bool,
    /// The paths of the host that its manifest hides.
    pub(super) hidden_on_host: Vec<PathBuf>,
    /// Whether its programs load the library that observes them.
    pub(super) preloads: bool,
    /// Whether undeclared files are there. To use one is a touch all the same.
    pub(super) shows_undeclared: bool,
    pub(super) host_network: bool,
    /// Trace the run, to name all that it uses.
    pub(super) discover: bool,
    /// Tell which names it sought in vain, and which folders it listed.
    pub(super) tells_names: bool,
    /// Tell what the run wrote in the workspace even if it succeeds.
    pub(super) tells_writes: bool,
    /// For the `trace` backend, where the tracer does what mounts otherwise would.
    pub(super) traced: Option<Traced>,
    /// For a run on a worker, where all that it may not see is absent and needs no mask.
    pub(super) shipped: Option<Shipped>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Shipped {
    /// The ids of the user and the group that sent it, which the run is to have.
    pub(super) ids: (u32, u32),
    /// Where the workspace is on the worker. Each of `built` has its source there too.
    pub(super) workspace: PathBuf,
    /// Those of the build folders that exist, whatever is seen in them.
    pub(super) folders: BTreeSet<PathBuf>,
}

#[cfg(target_os = "linux")]
impl SandboxSpec {
    /// The folder that lies below the overlay at `place`.
    pub(super) fn source_of<'a>(&'a self, place: &'a std::path::Path) -> &'a std::path::Path {
        self.shipped.as_ref().map_or(place, |shipped| self.built.get(place).unwrap_or(&shipped.workspace))
    }

    /// Whether a new name at or in `path` may be an undeclared file, or another program.
    pub(super) fn may_gain(&self, path: &std::path::Path) -> bool {
        self.tells_names
            && self.inner_build.as_ref().is_none_or(|inner| !path.starts_with(inner))
            && self.build_folders.iter().chain([&self.workspace]).any(|folder| path.starts_with(folder))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Traced {
    /// The run's scratch folders.
    pub(super) private: Vec<PathBuf>,
    pub(super) home: PrivateFolder,
    /// The folder in `TMPDIR`.
    pub(super) temporary: PrivateFolder,
    /// Takes what the run makes where something is absent on purpose, and copies of the files that it changes.
    pub(super) shadows: PathBuf,
    /// What other runs rely on, such as archives.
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
pub(crate) struct Mask {
    pub(crate) folder: RawPath,
    /// Sorted. To use one is a touch.
    pub(crate) undeclared: Vec<OsString>,
    /// Sorted. Absent on purpose.
    pub(crate) hidden: Vec<OsString>,
}

/// A folder of the host whose entries are withheld, so that a look for one is noticed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WithheldFolder {
    /// Where the run would look.
    pub(super) seen_at: PathBuf,
    pub(super) real: PathBuf,
    pub(super) names: Arc<[OsString]>,
    /// Whether it is known to be empty in a sandbox, so that to list it asks for nothing.
    pub(super) is_scratch: bool,
    /// Whether it holds more than `names`.
    pub(super) is_partial: bool,
    pub(super) is_built: bool,
}

/// The helper's answer, or why it could not set the run up.
pub(super) type Answer = Result<(Termination, AccessLog), String>;
