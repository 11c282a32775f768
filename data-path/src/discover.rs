//! What the process was started with, and the search for its runfiles.

use std::env;
use std::path::{self, PathBuf};

use crate::source::{Source, is_tree_name, with_suffix};

pub(crate) const MANIFEST_FILE: &str = "RUNFILES_MANIFEST_FILE";
pub(crate) const RUNFILES_DIR: &str = "RUNFILES_DIR";
pub(crate) const TEST_SRCDIR: &str = "TEST_SRCDIR";
pub(crate) const NOTES: &str = "CARGO_RUNFILES_NOTES";
pub(crate) const PACKAGE_DIR: &str = "CARGO_MANIFEST_DIR";

/// All that a lookup knows of its process. Every path is absolute.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) manifest_file: Option<PathBuf>,
    pub(crate) runfiles_dir: Option<PathBuf>,
    pub(crate) test_srcdir: Option<PathBuf>,
    pub(crate) notes: Option<PathBuf>,
    pub(crate) package_dir: Option<PathBuf>,
    pub(crate) executable: Option<PathBuf>,
    pub(crate) argv0: Option<PathBuf>,
}

impl Inputs {
    pub(crate) fn of_this_process() -> Self {
        // `absolute` refuses an empty path, which makes an empty variable an unset one.
        let variable = |name| path::absolute(env::var_os(name)?).ok();
        let argv0 = env::args_os().next().map(PathBuf::from);
        Self {
            manifest_file: variable(MANIFEST_FILE),
            runfiles_dir: variable(RUNFILES_DIR),
            test_srcdir: variable(TEST_SRCDIR),
            notes: variable(NOTES),
            package_dir: variable(PACKAGE_DIR),
            executable: env::current_exe().and_then(path::absolute).ok(),
            // A relative one means nothing once the working directory has changed.
            argv0: argv0.filter(|path| path.is_absolute()),
        }
    }

    /// The runfiles that the environment names.
    pub(crate) fn named(&self) -> Option<Source> {
        (self.manifest_file.as_deref())
            .and_then(Source::from_manifest)
            .or_else(|| Source::from_tree(self.runfiles_dir.as_ref()?))
            .or_else(|| Source::from_tree(self.test_srcdir.as_ref()?))
    }

    /// The runfiles beside the program, else those of another program that it is a part of.
    pub(crate) fn nearby(&self) -> Option<Source> {
        let beside = |program: &PathBuf| {
            Source::from_tree(&with_suffix(program, ".runfiles"))
                .or_else(|| Source::from_manifest(&with_suffix(program, ".runfiles_manifest")))
        };
        let around = |program: &PathBuf| {
            let folders = program.ancestors().skip(1);
            folders.filter(|folder| is_tree_name(folder)).find_map(Source::from_tree)
        };
        (self.executable.iter().chain(&self.argv0))
            .find_map(beside)
            .or_else(|| self.argv0.iter().chain(&self.executable).find_map(around))
    }
}
