//! What a run wrote in the workspace, compared with what is there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use data_rules::Node;
use walkdir::WalkDir;

use super::request::Action;
use crate::cas::Digest;
use crate::files::{self, RawPath};

/// The changes that one run made to its view of the workspace.
#[derive(Clone)]
pub(crate) struct WorkspaceChanges {
    /// The folder that holds the written files, each at its path relative to the workspace root.
    pub(crate) folder: PathBuf,
    /// The change to each file or link, by its path relative to the workspace root.
    pub(crate) changes: BTreeMap<PathBuf, Change>,
    /// The folders that the run removed, as opposed to folders that it only emptied.
    pub(crate) removed_folders: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Change {
    Created,
    Changed,
    Removed,
}

impl WorkspaceChanges {
    /// Compares the files in `folder`, and what `action` has `erased`, with the workspace at `root`.
    pub(crate) fn of(folder: PathBuf, erased: &BTreeSet<RawPath>, action: &Action, root: &Path) -> Self {
        let is_hidden = |path: &Path| path.ancestors().any(|above| action.hidden.get(above) == Some(&Node::File));
        let gone = erased.iter().flat_map(|path| files_below(root, path)).filter(|path| !is_hidden(path));
        let mut changes: BTreeMap<_, _> = gone.map(|path| (path, Change::Removed)).collect();
        for path in files_below(&folder, Path::new("")) {
            match VersionedFileState::of(&root.join(&path)) {
                None => changes.insert(path, Change::Created),
                now if now == VersionedFileState::of(&folder.join(&path)) => changes.remove(&path),
                Some(_) => changes.insert(path, Change::Changed),
            };
        }
        changes.retain(|path, _| !is_stray_profile(path));
        let removed_folders = erased.iter().map(|path| path.0.clone()).filter(|path| root.join(path).is_dir());
        Self { folder, changes, removed_folders: removed_folders.collect() }
    }

    /// The changed paths that a user would want to keep: all but new files outside the folders that `action` declares.
    pub(crate) fn lasting(self, action: &Action) -> impl Iterator<Item = PathBuf> {
        let is_declared = |folder: &Path| matches!(action.data.get(folder), Some(Node::Folder(it)) if it.whole);
        let is_lasting =
            move |(path, change): &(PathBuf, Change)| *change != Change::Created || path.ancestors().any(is_declared);
        self.changes.into_iter().filter(is_lasting).map(|(path, _)| path)
    }
}

/// True if `path` is the coverage profile that an instrumented program writes without `LLVM_PROFILE_FILE`. Its name has
/// a process id, and those repeat in a sandbox. If the file were copied back, the next run would touch it.
fn is_stray_profile(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"default_") && name.ends_with(b".profraw")
}

/// What a version-control system keeps of a file: its content and executable bit, or a link's text.
#[derive(PartialEq)]
pub(crate) enum VersionedFileState {
    File { digest: Digest, is_executable: bool },
    Link(PathBuf),
}

impl VersionedFileState {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        match path.symlink_metadata().ok()? {
            found if found.is_symlink() => fs::read_link(path).ok().map(Self::Link),
            found if found.is_file() => {
                Some(Self::File { digest: Digest::of_file(path).ok()?, is_executable: files::is_executable(&found) })
            }
            _ => None,
        }
    }
}

/// The files and links at or below `path` in the folder `top`. The returned paths are relative to `top`.
pub(crate) fn files_below(top: &Path, path: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(top.join(path)).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
    files.filter_map(move |entry| Some(entry.path().strip_prefix(top).ok()?.to_owned()))
}
