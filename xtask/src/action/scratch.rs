//! The folders that take one run's writes. They are removed when the run's result is dropped.

use std::path::PathBuf;

use crate::files;

/// The scratch subfolder with copies of what the run wrote in the workspace. It is filled on failure, or on request.
pub(crate) const WRITTEN: &str = "written";

/// The name of [`ScratchFolders::own`]. That folder lies in the run's `/tmp`, so that a file can be renamed between the two.
const OWN: &str = ".runfiles-test";
/// The name prefix of each scratch subfolder that stands in for `CARGO_TARGET_TMPDIR`.
pub(crate) const TARGET_TMP: &str = "target-tmp-";

pub(crate) struct ScratchFolders {
    pub(crate) folder: PathBuf,
    /// For a run without mounts: holds the home and temporary folders, in place of [`ScratchFolders::own`].
    pub(crate) temporary: Option<PathBuf>,
}

impl ScratchFolders {
    /// The subfolder that the run's variables, such as `TEST_UNDECLARED_OUTPUTS_DIR`, point into.
    pub(crate) fn own(&self) -> PathBuf {
        self.folder.join("tmp").join(OWN)
    }

    /// The folder for the run's saved outputs, which `TEST_UNDECLARED_OUTPUTS_DIR` names.
    pub(crate) fn outputs(&self) -> PathBuf {
        self.own().join("outputs")
    }

    /// Moves the run's temporary and home folders into one new folder, and returns that folder.
    pub(crate) fn gather(&self) -> std::io::Result<PathBuf> {
        let kept = self.folder.join("kept");
        let own = self.own();
        std::fs::create_dir(&kept)?;
        let mut parts = match &self.temporary {
            Some(temporary) => vec![("tmp", temporary.join("tmp")), ("home", temporary.join("home"))],
            None => vec![("home", own.join("home")), ("test-tmp", own.join("tmp"))],
        };
        // There is a `CARGO_TARGET_TMPDIR` for each platform, but a test is told of only one.
        let of_cargo = files::names_in(&self.folder)?
            .into_iter()
            .filter(|name| name.as_encoded_bytes().starts_with(TARGET_TMP.as_bytes()));
        let is_used = |folder: &PathBuf| files::names_in(folder).is_ok_and(|names| !names.is_empty());
        parts.extend(of_cargo.map(|name| self.folder.join(name)).find(is_used).map(|folder| ("target-tmp", folder)));
        for (name, folder) in parts {
            // The test may have removed the folder, or taken its permissions away.
            let _ = files::move_folder(&folder, &kept.join(name));
        }
        if self.temporary.is_none() {
            let _ = files::remove(&own).and_then(|()| files::move_folder(&self.folder.join("tmp"), &kept.join("tmp")));
        }
        Ok(kept)
    }

    /// The runfiles paths that `data_path` was asked for and did not find.
    pub(crate) fn not_found(&self) -> Vec<PathBuf> {
        let notes = std::fs::read(self.own().join("notes")).unwrap_or_default();
        String::from_utf8_lossy(&notes).split_terminator('\0').map(PathBuf::from).collect()
    }
}

impl Drop for ScratchFolders {
    fn drop(&mut self) {
        // Whatever cannot be removed here is removed later, with the scratch folders of the whole command.
        let _ = files::remove(&self.folder);
        let _ = self.temporary.as_deref().map(files::remove);
    }
}
