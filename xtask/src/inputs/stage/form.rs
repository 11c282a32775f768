//! Decides whether a runfiles tree holds links or copies, and keeps copies up to date.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use crate::cargo::Workspace;
use crate::files;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TreeForm {
    Links,
    /// Copies of files, used where symlinks are refused, as they are for most users on Windows.
    Copies,
}

impl TreeForm {
    /// Chooses links if a trial symlink works in each folder that gets trees. The caller holds the staging lock.
    pub(super) fn possible_in(workspace: &Workspace) -> Self {
        let takes_link = |folder: &Path| {
            let link = folder.join("runfiles-probe");
            let made = files::remove(&link).and_then(|()| files::symlink("nowhere".as_ref(), &link));
            made.and_then(|()| files::remove(&link)).is_ok()
        };
        let mut apart = workspace.build_folders().skip(1).filter(|folder| folder.is_dir());
        if takes_link(&workspace.state_folder()) && apart.all(takes_link) { Self::Links } else { Self::Copies }
    }
}

/// True if the file `copy` has the same bytes and mode as `source`. Timestamps are not enough: two versions of an
/// archive may give a file the same time and size.
pub(super) fn is_same(source: &Path, copy: &Path) -> io::Result<bool> {
    let source = File::open(source)?;
    let copy = File::open(copy)?;
    let facts = |file: &File| file.metadata().map(|found| (found.len(), found.permissions()));
    if facts(&source)? != facts(&copy)? {
        return Ok(false);
    }
    let [mut source, mut copy] = [source, copy].map(|file| BufReader::with_capacity(1 << 16, file));
    loop {
        let ours = source.fill_buf()?;
        let theirs = copy.fill_buf()?;
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        source.consume(length);
        copy.consume(length);
    }
}

/// Copies `source` to `place`, which must not exist. The copy gets the source's modification time and mode.
pub(super) fn copy(source: &Path, place: &Path) -> io::Result<()> {
    let attempt = || {
        let mut from = File::open(source)?;
        let mut to = File::create_new(place)?;
        let found = from.metadata()?;
        io::copy(&mut from, &mut to)?;
        // Errors are ignored, because some file systems keep neither times nor modes.
        let _ = found.modified().and_then(|time| to.set_modified(time));
        let _ = fs::set_permissions(place, found.permissions());
        io::Result::Ok(())
    };
    attempt().map_err(|error| io::Error::new(error.kind(), format!("cannot copy {}: {error}", source.display())))
}
