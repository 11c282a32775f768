//! Copies what a test wrote back into the workspace, without overwriting anyone else's edit.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::action::Action;
use crate::action::written::{Change, VersionedFileState, WorkspaceChanges, files_below};

use crate::files::{self, FileStat, RawPath, Rewriter};

/// The outcome of one file's change under `--update`.
pub(crate) struct FileUpdateOutcome {
    pub(crate) path: PathBuf,
    pub(crate) change: Change,
    /// Why the change was not copied back. `None` if it was applied.
    pub(crate) refusal: Option<String>,
}

/// The state of the files that tests see, recorded before any test ran.
pub(crate) struct FilesBeforeRun {
    root: PathBuf,
    stat: HashMap<PathBuf, FileStat>,
    /// The paths that `--update` has changed since the baseline was recorded.
    updated: BTreeSet<PathBuf>,
    rewriter: Rewriter,
}

impl FilesBeforeRun {
    pub(crate) fn of<'a>(root: &Path, actions: impl Iterator<Item = &'a Action>) -> Self {
        let mut seen = data_rules::FileTree::default();
        let mut sources = BTreeSet::new();
        for action in actions {
            seen.merge(&action.data);
            sources.extend(&action.sources.paths);
        }
        let paths = seen.leaves().chain(sources.into_iter().flat_map(|path| files_below(root, path)));
        let stat = paths.filter_map(|path| Some((path.clone(), FileStat::of(&root.join(path)).ok()?))).collect();
        Self { root: root.to_owned(), stat, updated: BTreeSet::new(), rewriter: Rewriter::new(root) }
    }

    /// Applies each change whose file is still as the tests found it. Removes `written.folder` if none was refused.
    pub(crate) fn apply(&mut self, written: &WorkspaceChanges) -> Vec<FileUpdateOutcome> {
        // Removals come first, as a file may take the place of a folder.
        let (removals, others): (Vec<_>, Vec<_>) =
            written.changes.iter().partition(|(_, change)| **change == Change::Removed);
        let mut updates = Vec::new();
        for (path, &change) in removals.into_iter().chain(others) {
            let new = written.folder.join(path);
            let place = self.root.join(path);
            if VersionedFileState::of(&place) == VersionedFileState::of(&new) {
                // Another target has made the same change.
                continue;
            }
            let refusal = match (self.stat.get(path), FileStat::of(&place).ok().as_ref()) {
                (before, now) if before == now => self.make(written, path, change).err().map(|error| error.to_string()),
                _ if self.updated.contains(path) => Some("another target wrote something else there".to_owned()),
                (None, _) => Some("something is there that the test did not see".to_owned()),
                (Some(_), _) => Some("it was changed after the tests started".to_owned()),
            };
            self.updated.extend(refusal.is_none().then(|| path.clone()));
            updates.push(FileUpdateOutcome { path: path.clone(), change, refusal });
        }
        if updates.iter().all(|update| update.refusal.is_none()) {
            let _ = files::remove(&written.folder);
        }
        updates
    }

    /// Compares with the baseline the `paths` that a test wrote directly in the workspace, and returns the changes.
    pub(crate) fn observe(&self, paths: &BTreeSet<RawPath>) -> Vec<FileUpdateOutcome> {
        let update = |place: &RawPath| {
            let path = place.strip_prefix(&self.root).ok().filter(|_| !place.is_dir())?;
            let change = match (self.stat.get(path), FileStat::of(place).ok().as_ref()) {
                (before, now) if before == now => return None,
                (None, _) => Change::Created,
                (_, None) => Change::Removed,
                _ => Change::Changed,
            };
            Some(FileUpdateOutcome { path: path.to_owned(), change, refusal: None })
        };
        paths.iter().filter_map(update).collect()
    }

    fn make(&mut self, written: &WorkspaceChanges, path: &Path, change: Change) -> io::Result<()> {
        let new = &written.folder.join(path);
        let place = &self.root.join(path);
        let folder = place.parent().unwrap_or(&self.root);
        if !files::PathResolution::of(folder).links.is_empty() {
            return Err(io::Error::other("a symlink is on the way to it"));
        } else if change == Change::Removed {
            fs::remove_file(place)?;
            let is_removed = |folder: &&Path| folder.ancestors().any(|above| written.removed_folders.contains(above));
            let mut emptied = path.ancestors().skip(1).take_while(is_removed);
            let _ = emptied.try_for_each(|folder| fs::remove_dir(self.root.join(folder)));
            return Ok(());
        }
        self.rewriter.copy(new, place)
    }
}
