//! Copying coverage profiles out of a sandbox. Inside, their real folder is not writable, and process ids repeat.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::action::Env;

const VARIABLE: &str = "LLVM_PROFILE_FILE";
/// The subfolder of the run's own scratch folder that takes the profiles.
const FOLDER: &str = "coverage";

/// Where the user wants the profiles of one run.
pub(super) struct CoverageDestination {
    folder: PathBuf,
}

impl CoverageDestination {
    /// If `LLVM_PROFILE_FILE` is set in `env`, points it into the scratch folder that the run sees at `own`.
    pub(super) fn divert(env: &mut Env, cwd: &Path, own: &Path) -> Option<Self> {
        let value = env.get_mut(OsStr::new(VARIABLE)).filter(|value| !value.is_empty())?;
        let pattern = cwd.join(&value);
        let is_literal = |folder: &&Path| !folder.as_os_str().as_encoded_bytes().contains(&b'%');
        let folder = pattern.ancestors().skip(1).find(is_literal).filter(|folder| *folder != Path::new("/dev"))?;
        *value = own.join(FOLDER).join(pattern.strip_prefix(folder).ok()?).into();
        Some(Self { folder: folder.to_owned() })
    }

    /// Copies the profiles out of the scratch folder at `own`. A profile whose name is taken gets a longer name.
    pub(super) fn deliver(&self, own: &Path) -> io::Result<()> {
        let top = own.join(FOLDER);
        for entry in WalkDir::new(&top).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            let wanted = self.folder.join(entry.path().strip_prefix(&top).expect("a walk stays below its start"));
            wanted.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::create_new(&wanted).or_else(|_| {
                let prefix = crate::files::with_suffix(wanted.file_stem().unwrap_or_default().as_ref(), "-");
                let suffix = Path::new("x").with_extension(wanted.extension().unwrap_or_default());
                let mut builder = tempfile::Builder::new();
                let folder = wanted.parent().unwrap_or(&self.folder);
                let made = builder.prefix(&prefix).suffix(&suffix).make_in(folder, |path| File::create_new(path))?;
                io::Result::Ok(made.keep()?.0)
            })?;
            io::copy(&mut File::open(entry.path())?, &mut file)?;
        }
        Ok(())
    }
}
