//! Restores the workspace after a traced run that wrote real files and that the sandbox made fail.
//!
//! A test that swaps a file and puts it back at its end would otherwise lose the user's content.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::action::WRITTEN;
use crate::files::{self, RawPath};

pub(super) struct WriteUndoLog<'a> {
    workspace: &'a Path,
    scratch: &'a Path,
    /// What was at each path before the run first changed it.
    originals: BTreeMap<PathBuf, FileBeforeWrite>,
}

enum FileBeforeWrite {
    Nothing,
    Folder(fs::Permissions),
    /// A file or a link, whose copy is at this path.
    Copy(PathBuf),
}

impl<'a> WriteUndoLog<'a> {
    pub(super) fn new(workspace: &'a Path, scratch: &'a Path) -> Self {
        Self { workspace, scratch, originals: BTreeMap::new() }
    }

    /// Backs up `path` before the run changes it. If `is_renamed`, everything inside a folder is backed up too.
    pub(super) fn keep(&mut self, path: &Path, is_renamed: bool) -> io::Result<()> {
        let is_the_runs =
            path.ancestors().any(|above| matches!(self.originals.get(above), Some(FileBeforeWrite::Nothing)));
        if is_the_runs {
            return Ok(());
        } else if path.symlink_metadata().is_err() {
            self.originals.entry(path.to_owned()).or_insert(FileBeforeWrite::Nothing);
            return Ok(());
        }
        for entry in WalkDir::new(path).follow_root_links(false).max_depth(if is_renamed { usize::MAX } else { 0 }) {
            let entry = entry?;
            let kind = entry.file_type();
            if self.originals.contains_key(entry.path()) {
                continue;
            } else if kind.is_dir() {
                self.originals
                    .insert(entry.path().to_owned(), FileBeforeWrite::Folder(entry.metadata()?.permissions()));
            } else if kind.is_file() || kind.is_symlink() {
                let copy = self.scratch.join(format!("original-{}", self.originals.len()));
                files::copy(entry.path(), &copy)?;
                self.originals.insert(entry.into_path(), FileBeforeWrite::Copy(copy));
            }
        }
        Ok(())
    }

    /// Restores every original, and moves what the run wrote to the scratch folder, as if its writes had been thrown
    /// away. Returns the paths that the run had changed, relative to the workspace root.
    pub(super) fn restore(&self) -> io::Result<BTreeSet<RawPath>> {
        let mut changed = BTreeSet::new();
        let mut fault = Ok(());
        for (path, original) in &self.originals {
            let inside = path.strip_prefix(self.workspace).expect("only the workspace's paths are kept");
            // One fault must not keep the other files from coming back.
            let restored = self.restore_one(path, inside, original);
            fault = fault.and(restored.map_err(|error| io::Error::other(format!("{}: {error}", path.display()))));
            changed.extend((!matches!(original, FileBeforeWrite::Folder(_))).then(|| RawPath::from(inside)));
        }
        fault.map(|()| changed)
    }

    fn restore_one(&self, path: &Path, inside: &Path, original: &FileBeforeWrite) -> io::Result<()> {
        let now = path.symlink_metadata().ok();
        let is_folder = now.as_ref().is_some_and(fs::Metadata::is_dir);
        if matches!(original, FileBeforeWrite::Folder(_)) && is_folder {
            return Ok(());
        } else if now.is_some() {
            let written = self.scratch.join(WRITTEN).join(inside);
            written.parent().map_or(Ok(()), fs::create_dir_all)?;
            // A socket or a FIFO is not worth keeping.
            match &now {
                _ if is_folder => files::move_folder(path, &written)?,
                Some(found) if found.is_file() || found.is_symlink() => files::copy(path, &written)?,
                _ => {}
            }
        }
        match original {
            FileBeforeWrite::Nothing => files::remove(path),
            FileBeforeWrite::Folder(permissions) => {
                files::remove(path)?;
                fs::create_dir_all(path)?;
                fs::set_permissions(path, permissions.clone())
            }
            FileBeforeWrite::Copy(copy) => {
                // Overwrite in place if possible, so that the file keeps its owner and its hard links.
                let is_in_place =
                    now.is_some_and(|found| found.is_file()) && !copy.is_symlink() && fs::copy(copy, path).is_ok();
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                if is_in_place { Ok(()) } else { files::remove(path).and_then(|()| files::copy(copy, path)) }
            }
        }
    }
}
