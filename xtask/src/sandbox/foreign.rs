//! Finding the files in a run's view that belong to another user or group, as on a machine that a team shares.
//!
//! A user namespace maps one user and one group, and an overlay cannot copy up a file of any other. So the foreign
//! files that a run could write to are copied beforehand.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use data_rules::{Folder, Node};
use rustix::fs::Access;
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities};

use crate::action::Action;
use crate::files::{PathResolution, RawPath};

/// The copies slow every run down, so these two constants limit the files that are checked and the bytes copied.
const MOST_FILES: usize = 2_000;
const MOST_BYTES: u64 = 64 << 20;

pub(super) fn in_view(root: &Path, action: &Action) -> Vec<RawPath> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    if capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_ADMIN)) {
        return Vec::new();
    }
    let mut folders = Vec::new();
    let mut files = Vec::new();
    add(action.data.root(), root, &mut folders, &mut files);
    files.extend(action.sources.paths.iter().take(MOST_FILES - files.len()).map(|path| root.join(path)));
    let parents = action.sources.paths.iter().filter_map(|path| path.parent());
    let ways = parents.chain(action.sources.folders.iter().map(PathBuf::as_path));
    let ways: std::collections::BTreeSet<_> = ways.flat_map(Path::ancestors).collect();
    folders.extend(ways.into_iter().map(|path| root.join(path)));

    let built =
        action.out_dirs.iter().flat_map(|folder| walkdir::WalkDir::new(PathResolution::of(folder).end)).flatten();
    files.extend(built.take(MOST_FILES).map(walkdir::DirEntry::into_path));

    let mut room = MOST_BYTES;
    let is_foreign = |path: &PathBuf| {
        let Ok(found) = path.symlink_metadata() else { return false };
        let size = if found.is_file() { found.len() } else { 0 };
        (found.uid(), found.gid()) != (user, group)
            && (found.is_dir() || found.is_file())
            && (found.uid() == user || rustix::fs::access(path, Access::WRITE_OK).is_ok())
            && room.checked_sub(size).inspect(|left| room = *left).is_some()
    };
    folders.into_iter().chain(files).filter(is_foreign).map(RawPath).collect()
}

fn add(folder: &Folder, path: &Path, folders: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) {
    folders.push(path.to_owned());
    for (name, node) in &folder.entries {
        match node {
            Node::Folder(inner) => add(inner, &path.join(name), folders, files),
            Node::File if files.len() < MOST_FILES => files.push(path.join(name)),
            _ => {}
        }
    }
}
