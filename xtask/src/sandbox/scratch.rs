//! The folders on disk that take a run's writes, and their removal.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

use crate::action::{Env, ScratchFolders};
use crate::files;
use crate::util::temporary::make_private_folder;

/// Where a run in namespaces sees [`ScratchFolders::own`].
pub(super) const INSIDE: &str = "/tmp/.runfiles-test";

/// The longest path for the parent of temporary folders. A socket's path has 107 bytes, and a test should get 40.
const LONGEST_PARENT: usize = 48;

/// Where a genrule writes the output with this runfiles path.
pub(crate) fn output_path(path: &Path) -> PathBuf {
    format!("{INSIDE}/outputs/{}", files::slashed(path)).into()
}

/// The scratch folders of one command. A lock tells later commands whether it is still running.
pub(super) struct ScratchArea {
    pub(super) folder: PathBuf,
    next: AtomicUsize,
    _in_use: File,
}

impl ScratchArea {
    /// Makes an area in `parent`, and removes the areas that killed commands left there.
    pub(super) fn new(parent: &Path) -> Result<Self> {
        let _making = files::lock(&parent.join("lock"))?;
        for entry in fs::read_dir(parent)?.flatten().filter(|entry| entry.file_name() != "lock") {
            if !File::open(entry.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_err()) {
                // An area that belongs to another user stays, and does no harm.
                let _ = files::remove(&entry.path());
            }
        }
        let folder =
            tempfile::Builder::new().prefix("").tempdir_in(parent).context("cannot make a scratch folder")?.keep();
        // The folder may have inherited a group that a user namespace does not map. If this fails, so will the probe.
        #[cfg(unix)]
        let _ = std::os::unix::fs::chown(&folder, None, Some(rustix::process::getegid().as_raw()));
        Ok(Self {
            _in_use: files::lock(&folder.join("lock"))?,
            folder: files::PathResolution::of(&folder).end,
            next: AtomicUsize::new(0),
        })
    }

    pub(super) fn scratch(&self) -> Result<ScratchFolders> {
        let scratch = self.outputs_only()?;
        make(&[scratch.own().join("home"), scratch.own().join("tmp")])?;
        Ok(scratch)
    }

    /// Makes scratch folders for a run without mounts. The run's home and temporary folders go in the system's
    /// temporary folder: there a socket's path is short enough, and Cargo and git find no workspace above them.
    pub(super) fn scratch_in_the_open(&self) -> Result<ScratchFolders> {
        let mut scratch = self.outputs_only()?;
        let usual = std::env::temp_dir();
        let usual = if cfg!(unix) { usual.canonicalize().unwrap_or(usual) } else { usual };
        let parent = if cfg!(unix) && usual.as_os_str().len() > LONGEST_PARENT { "/tmp".into() } else { usual };
        let made = make_private_folder(&parent)
            .with_context(|| format!("cannot make a temporary folder in {}", parent.display()))?;
        let temporary = scratch.temporary.insert(made);
        make(&[temporary.join("home"), temporary.join("tmp")])?;
        Ok(scratch)
    }

    fn outputs_only(&self) -> Result<ScratchFolders> {
        let number = self.next.fetch_add(1, Ordering::Relaxed);
        let scratch = ScratchFolders { folder: self.folder.join(number.to_string()), temporary: None };
        make(&[scratch.folder.clone(), scratch.folder.join("tmp"), scratch.own(), scratch.outputs()])?;
        Ok(scratch)
    }
}

fn make(folders: &[PathBuf]) -> Result<()> {
    folders
        .iter()
        .try_for_each(|folder| fs::create_dir(folder).with_context(|| format!("cannot make {}", folder.display())))
}

impl Drop for ScratchArea {
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
    }
}

impl ScratchFolders {
    pub(super) fn make_outputs<'p>(&self, folders: impl Iterator<Item = &'p Path>) -> std::io::Result<()> {
        folders.map(|folder| self.outputs().join(folder)).try_for_each(fs::create_dir_all)
    }

    /// Rewrites each [`output_path`] in `word` for a run that sees its scratch folder where it really is.
    pub(super) fn unmount_outputs(&self, word: &mut OsString) {
        if let Some(text) = word.to_str() {
            *word = text.replace(&format!("{INSIDE}/outputs/"), &format!("{}/", self.outputs().display())).into();
        }
    }
}

/// The variables that name a sandboxed run's scratch folders. `own` is where the run sees its own scratch folder.
pub(super) fn private_variables(own: &Path) -> Env {
    let mut env = variables(own);
    env.extend([("HOME".into(), own.join("home").into()), ("TMPDIR".into(), "/tmp".into())]);
    env
}

/// The variables that name the folders in [`ScratchFolders::own`], for a run that sees it at `own`.
pub(super) fn variables(own: &Path) -> Env {
    [("TEST_TMPDIR", "tmp"), ("TEST_UNDECLARED_OUTPUTS_DIR", "outputs"), ("CARGO_RUNFILES_NOTES", "notes")]
        .into_iter()
        .map(|(name, folder)| (name.into(), own.join(folder).into()))
        .collect()
}
