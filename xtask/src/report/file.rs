//! The file of a report. It appears whole at the end of a run, so a killed run leaves none.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::UsageError;
use crate::files::{self, PathResolution};

pub(super) struct ReportFile(PathBuf);

impl ReportFile {
    /// Removes any earlier report at the path `given`, and fails at once if none can be written. `what` names the report.
    pub(super) fn claim(given: &Path, what: &str) -> Result<Self, UsageError> {
        let attempt = || {
            let path = PathResolution::of(&std::path::absolute(given)?).end;
            let is_file = given.metadata().map_or(true, |found| found.is_file())
                && !given.to_string_lossy().ends_with(std::path::is_separator);
            let folder = path.parent().filter(|_| is_file).ok_or_else(|| io::Error::other("it is not a plain file"))?;
            // The folder is not created yet. It may be the build folder, which Cargo marks only if Cargo creates it.
            tempfile::tempfile_in(folder.ancestors().find(|above| above.exists()).unwrap_or(folder))?;
            files::remove(&path)?;
            files::remove(&draft_of(&path))?;
            Ok(Self(path))
        };
        attempt().map_err(|error: io::Error| UsageError(format!("cannot write {what} to {}: {error}", given.display())))
    }

    /// Has `write` fill the report. `build_folders` is called only if the report's folder does not exist.
    pub(super) fn publish(
        &self,
        build_folders: &dyn Fn() -> Vec<PathBuf>,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let draft = draft_of(&self.0);
        let publish = || -> Result<()> {
            make_folders_for(&self.0, build_folders)?;
            let mut file = BufWriter::new(File::create_new(&draft)?);
            write(&mut file)?;
            file.flush()?;
            Ok(fs::rename(&draft, &self.0)?)
        };
        let published = publish().inspect_err(|_| drop(fs::remove_file(&draft)));
        published.with_context(|| format!("cannot write {}", self.0.display()))
    }
}

/// The path at which the report is assembled. It is fixed, so that the next run can remove what a killed run left.
fn draft_of(report: &Path) -> PathBuf {
    files::with_suffix(report, ".partial")
}

/// Creates the report's parent folders. A build folder, missing after an early failure, is marked as Cargo marks it.
fn make_folders_for(report: &Path, build_folders: impl Fn() -> Vec<PathBuf>) -> io::Result<()> {
    let missing: Vec<_> = report.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
    let known = std::cell::LazyCell::new(build_folders);
    for folder in missing.into_iter().rev() {
        fs::create_dir_all(folder)?;
        // If Cargo cannot read the manifest, `build_folders` is empty, so the default folder is recognised here.
        let is_default = folder.ends_with("target") && folder.with_file_name("Cargo.toml").exists();
        if is_default || known.iter().any(|known| PathResolution::of(known).end == folder) {
            files::create_cache(folder, "cargo")?;
        }
    }
    Ok(())
}
