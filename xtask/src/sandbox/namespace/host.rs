//! Learning which files of the host and which manifests a run used, without tracing it.
//!
//! Each watched folder is seen through a fresh read-only overlay, whose name cache then holds just
//! what the run looked up.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::name_cache::{CANARY, FORGOTTEN, cached, open_folder};
use crate::action::{AccessLog, DeniedResource};
use crate::files::{self, RawPath};
use crate::sandbox::job::{MOST_HOST_FILES, SandboxSpec};
use crate::sandbox::supplies::is_channel;

/// A cached name seems uncached if any mount changes in the microsecond of the query. So names are queried in small
/// batches between bursts of mount changes, and in several rounds.
const ROUNDS: usize = 3;
const BATCH: usize = 16;
const PATIENCE: usize = 10_000;
/// The canary name for watched workspace files. It differs from the canary of the `TouchDetector` in the same folders.
pub(super) const FILE_CANARY: &str = ".cargo-runfiles-file-canary";

#[derive(Default)]
pub(super) struct HostWatch {
    /// The host folders that are seen through an overlay.
    pub(super) overlays: Vec<PathBuf>,
    /// The single files to watch in the overlay on the workspace.
    pub(super) files: Vec<PathBuf>,
    /// The host paths that are visible without an overlay. They cannot be watched, so they count as used.
    pub(super) assumed: Vec<PathBuf>,
    /// Why some folder could not be watched.
    pub(super) failure: Option<String>,
}

impl HostWatch {
    /// Looks up the canary names. Call this inside the sandbox, before the run.
    pub(super) fn arm(&self) {
        self.overlays.iter().for_each(|folder| drop(folder.join(CANARY).symlink_metadata()));
        self.files.iter().for_each(|file| drop(file.with_file_name(FILE_CANARY).symlink_metadata()));
    }

    /// Adds the paths that the run used to `log`. Call this once every process of the run has ended.
    pub(super) fn report(self, spec: &SandboxSpec, log: &mut AccessLog) {
        let mut used = BTreeSet::new();
        let probed = self.overlays.iter().try_for_each(|folder| {
            let handle = open_folder(folder).map_err(|error| cannot_watch(folder, error))?;
            descend(folder, &handle, &mut used)?;
            if cached(&handle, CANARY.as_ref()) == Err(Errno::NOENT) { Ok(()) } else { Err(FORGOTTEN.to_owned()) }
        });
        // Through an overlay, a socket refuses every connection.
        let is_supplied = |path: &&RawPath| path.ancestors().any(|above| spec.supplied.contains_key(above));
        let channels = used.iter().filter(is_supplied).filter(|path| is_channel(path));
        log.lacks.extend(channels.cloned().map(DeniedResource::HostPath));
        log.host.append(&mut used);
        log.host.extend(self.assumed.into_iter().map(RawPath));
        log.host.extend(self.files.into_iter().filter(|file| !is_surely_unused(file)).map(RawPath));
        log.untracked = self.failure.or(probed.err()).map(Into::into);
    }
}

/// The files and links that the run looked up at or below `path`. The run must have looked up `path` itself.
pub(super) fn files_used_in(path: &Path) -> Vec<PathBuf> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let mut used = BTreeSet::from([path.into()]);
    if let (true, Ok(handle)) = (is_folder(path), open_folder(path)) {
        // After an error, the files that were found so far are still returned.
        let _ = descend(path, &handle, &mut used);
    }
    used.into_iter().map(|path| path.0).filter(|path| !is_folder(path)).collect()
}

pub(super) fn cannot_watch(folder: &Path, cause: impl std::fmt::Display) -> String {
    format!("its use of the host folder {} cannot be watched: {cause:#}", folder.display())
}

fn is_surely_unused(file: &Path) -> bool {
    let (Some(Ok(folder)), Some(name)) = (file.parent().map(open_folder), file.file_name()) else { return false };
    let is_cached = || in_a_lull(&folder, &[name.to_owned()]).map(|answers| answers[0]);
    (0..ROUNDS).all(|_| is_cached() == Some(false))
        && cached(&folder, FILE_CANARY.as_ref()) == Err(Errno::NOENT)
        // Removing a file erases its entry in the name cache, and some file systems never answer from the cache.
        && rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
        && (0..ROUNDS).any(|_| is_cached() == Some(true))
}

fn descend(folder: &Path, handle: &OwnedFd, found: &mut BTreeSet<RawPath>) -> Result<(), String> {
    found.insert(folder.into());
    let mut unseen = match files::names_in(folder) {
        Ok(names) => names,
        // The run could not have entered this folder either.
        Err(_) if rustix::fs::statat(handle, ".", AtFlags::empty()).is_err() => return Ok(()),
        Err(error) => return Err(cannot_watch(folder, error)),
    };
    let mut used: Vec<OsString> = Vec::new();
    for _ in 0..ROUNDS {
        let batches: Option<Vec<_>> = unseen.chunks(BATCH).map(|batch| in_a_lull(handle, batch)).collect();
        let batches = batches.ok_or_else(|| cannot_watch(folder, "the kernel does not answer from its cache"))?;
        let mut answers = batches.into_iter().flatten();
        used.extend(unseen.extract_if(.., |_| answers.next() == Some(true)));
    }
    // Some file systems never answer from the cache. On the others, a name is cached right after a look-up.
    if let Some(name) = unseen.first().filter(|_| used.is_empty())
        && rustix::fs::statat(handle, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
        && (0..PATIENCE).all(|_| cached(handle, name) == Err(Errno::AGAIN))
    {
        return Err(cannot_watch(folder, "its file system does not tell which names were looked up"));
    }
    let device = |path: &Path| rustix::fs::lstat(path).map(|found| found.st_dev).ok();
    for path in used.into_iter().map(|name| folder.join(name)) {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            found.insert(RawPath(path));
        } else if device(&path) == device(folder) {
            // A folder on another device is a mount of the sandbox, with rules of its own.
            descend(&path, &open_folder(&path).map_err(|error| cannot_watch(&path, error))?, found)?;
        }
    }
    if found.len() > MOST_HOST_FILES {
        Err(format!("it used more than {MOST_HOST_FILES} files of the host"))
    } else {
        Ok(())
    }
}

/// Whether each of the `names` is cached. Answers count only if `.`, which always is, seems cached before and after.
fn in_a_lull(handle: &OwnedFd, names: &[OsString]) -> Option<Vec<bool>> {
    let is_cached = |name: &OsStr| cached(handle, name) != Err(Errno::AGAIN);
    let is_calm = || is_cached(".".as_ref());
    (0..PATIENCE)
        .find_map(|_| is_calm().then(|| names.iter().map(|name| is_cached(name)).collect()).filter(|_| is_calm()))
}
