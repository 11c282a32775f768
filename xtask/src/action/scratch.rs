//! The folders that take one run's writes, and go when its result is dropped.

use std::path::PathBuf;

use crate::files;

/// The part of a scratch folder with copies of what the run wrote in the workspace, if it failed or was asked to tell.
pub(crate) const WRITTEN: &str = "written";

pub(crate) struct Scratch {
    pub(crate) folder: PathBuf,
    /// Stands for [`Scratch::own`] but for the outputs, where nothing is mounted.
    pub(crate) temporary: Option<PathBuf>,
}

impl Scratch {
    /// The part that the run is told about.
    pub(crate) fn own(&self) -> PathBuf {
        self.folder.join("own")
    }

    /// What the run left in `TEST_UNDECLARED_OUTPUTS_DIR`.
    pub(crate) fn outputs(&self) -> PathBuf {
        self.own().join("outputs")
    }

    /// The runfiles paths that `data_path` was asked for and did not find.
    pub(crate) fn not_found(&self) -> Vec<PathBuf> {
        let notes = std::fs::read(self.own().join("notes")).unwrap_or_default();
        String::from_utf8_lossy(&notes).split_terminator('\0').map(PathBuf::from).collect()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot go now goes with the scratch folders of the whole command.
        let _ = files::remove(&self.folder);
        let _ = self.temporary.as_deref().map(files::remove);
    }
}
