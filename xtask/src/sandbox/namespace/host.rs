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
use crate::action::{AccessLog, Lack};
use crate::files::{self, RawPath};
use crate::sandbox::job::{MOST_HOST_FILES, SandboxSpec};
use crate::sandbox::supplies::is_channel;

/// A name that is in the cache seems not to be if a mount changes, anywhere, in the microsecond of the
/// question. So names are asked about in small batches between bursts of changes, and in several rounds.
const ROUNDS: usize = 3;
const BATCH: usize = 16;
const PATIENCE: usize = 10_000;
/// For a folder of the workspace, where the `TouchDetector` has a canary of its own.
pub(super) const FILE_CANARY: &str = ".cargo-runfiles-file-canary";

#[derive(Default)]
pub(super) struct HostWatch {
    /// Where the overlays are.
    pub(super) overlays: Vec<PathBuf>,
    /// Single files, in the overlay on the workspace.
    pub(super) files: Vec<PathBuf>,
    /// What is seen with no overlay, and so counts as used.
    pub(super) assumed: Vec<PathBuf>,
    /// Why some folder could not be watched.
    pub(super) failure: Option<String>,
}

impl HostWatch {
    /// To be called inside the sandbox, before the run.
    pub(super) fn arm(&self) {
        self.overlays.iter().for_each(|folder| drop(folder.join(CANARY).symlink_metadata()));
        self.files.iter().for_each(|file| drop(file.with_file_name(FILE_CANARY).symlink_metadata()));
    }

    /// To be called once every process of the run has ended.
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
        log.lacks.extend(channels.cloned().map(Lack::HostPath));
        log.host.append(&mut used);
        log.host.extend(self.assumed.into_iter().map(RawPath));
        log.host.extend(self.files.into_iter().filter(|file| !is_surely_unused(file)).map(RawPath));
        log.untracked = self.failure.or(probed.err());
    }
}

/// The files and links that were looked up at or below `path`, which was itself.
pub(super) fn files_used_in(path: &Path) -> Vec<PathBuf> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let mut used = BTreeSet::from([path.into()]);
    if let (true, Ok(handle)) = (is_folder(path), open_folder(path)) {
        // Those that were found before a fault are named.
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
        // To remove a file erases its mark, and some file systems never answer from the cache.
        && rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
        && (0..ROUNDS).any(|_| is_cached() == Some(true))
}

fn descend(folder: &Path, handle: &OwnedFd, found: &mut BTreeSet<RawPath>) -> Result<(), String> {
    found.insert(folder.into());
    let mut unseen = match files::names_in(folder) {
        Ok(names) => names,
        // The run could not have entered it either.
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
    // Some file systems never answer from the cache. One that does knows a name once it is looked up.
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
            // Anything else is a mount of the sandbox, with rules of its own.
            descend(&path, &open_folder(&path).map_err(|error| cannot_watch(&path, error))?, found)?;
        }
    }
    if found.len() > MOST_HOST_FILES {
        Err(format!("it used more than {MOST_HOST_FILES} files of the host"))
    } else {
        Ok(())
    }
}

/// Whether each of the `names` is cached, asked while the folder itself, which surely is, says so before and after.
fn in_a_lull(handle: &OwnedFd, names: &[OsString]) -> Option<Vec<bool>> {
    let is_cached = |name: &OsStr| cached(handle, name) != Err(Errno::AGAIN);
    let is_calm = || is_cached(".".as_ref());
    (0..PATIENCE)
        .find_map(|_| is_calm().then(|| names.iter().map(|name| is_cached(name)).collect()).filter(|_| is_calm()))
}
