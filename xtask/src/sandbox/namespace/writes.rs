//! Reading what a run wrote in the workspace out of the upper layers of its overlays.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::overlay::by_descriptor;
use crate::action::WRITTEN;
use crate::files::{self, RawPath};

/// Handles to the folders with a run's writes. They are held open, since no path inside the sandbox leads to them.
pub(super) struct OverlayWrites {
    pub(super) scratch: File,
    /// Each upper layer, with the folder that it covers. The folder is relative to the workspace root.
    pub(super) layers: Vec<(PathBuf, File)>,
}

impl OverlayWrites {
    /// Copies the written files to the scratch folder, and returns the paths that were removed or made anew.
    pub(super) fn collect(&self) -> io::Result<BTreeSet<RawPath>> {
        let copies = Path::new(&by_descriptor(&self.scratch)).join(WRITTEN);
        let mut erased = BTreeSet::new();
        for (folder, layer) in &self.layers {
            let top = by_descriptor(layer);
            for entry in WalkDir::new(&top).min_depth(1) {
                let entry = entry?;
                let path = folder.join(entry.path().strip_prefix(&top).expect("a walk stays below its start"));
                let kind = entry.file_type();
                if kind.is_file() || kind.is_symlink() {
                    let copy = copies.join(&path);
                    copy.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::hard_link(entry.path(), &copy).or_else(|_| files::copy(entry.path(), &copy))?;
                }
                // A character device is a whiteout, and a file may stand where a folder did.
                if kind.is_char_device() || kind.is_file() || kind.is_symlink() || is_opaque(entry.path()) {
                    erased.insert(RawPath(path));
                }
            }
        }
        Ok(erased)
    }
}

/// True if this folder of an upper layer hides the lower layers' folder at the same path.
fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value[..]).is_ok() && value == *b"y"
}
