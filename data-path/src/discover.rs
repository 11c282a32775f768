//! What the process was started with, and the search for its runfiles.

use std::env;
use std::path::{Path, PathBuf};

use crate::source::{Source, is_tree_name, with_suffix};

pub(crate) const MANIFEST_FILE: &str = "RUNFILES_MANIFEST_FILE";
pub(crate) const RUNFILES_DIR: &str = "RUNFILES_DIR";
pub(crate) const TEST_SRCDIR: &str = "TEST_SRCDIR";
pub(crate) const NOTES: &str = "CARGO_RUNFILES_NOTES";
pub(crate) const PACKAGE_DIR: &str = "CARGO_MANIFEST_DIR";

/// The variables and program paths of this process that the search for runfiles uses. Every path is absolute.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) manifest_file: Option<PathBuf>,
    pub(crate) runfiles_dir: Option<PathBuf>,
    pub(crate) test_srcdir: Option<PathBuf>,
    pub(crate) notes: Option<PathBuf>,
    pub(crate) package_dir: Option<PathBuf>,
    pub(crate) executable: Option<PathBuf>,
    pub(crate) argv0: Option<PathBuf>,
    /// A relative `argv[0]`, joined to the current working directory. It may name another file than this program.
    pub(crate) argv0_guess: Option<PathBuf>,
}

impl Inputs {
    pub(crate) fn of_this_process() -> Self {
        // `absolute` refuses an empty path, so an empty variable counts as unset.
        let variable = |name| absolute(env::var_os(name)?);
        let argv0 = env::args_os().next().map(PathBuf::from);
        Self {
            manifest_file: variable(MANIFEST_FILE),
            runfiles_dir: variable(RUNFILES_DIR),
            test_srcdir: variable(TEST_SRCDIR),
            notes: variable(NOTES),
            package_dir: variable(PACKAGE_DIR),
            executable: env::current_exe().ok().and_then(absolute),
            argv0_guess: argv0.as_ref().filter(|path| path.is_relative()).and_then(absolute),
            // A relative `argv[0]` means nothing once the working directory has changed.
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

    /// The program's own runfiles, if it has some and the `named` runfiles are only inherited from another program.
    pub(crate) fn own_in_place_of(&self, named: &Source) -> Option<Source> {
        let manifest = named.manifest.as_ref().filter(|file| file.extension() == Some("runfiles_manifest".as_ref()));
        let theirs = named.tree.clone().or_else(|| Some(manifest?.with_extension("runfiles")));
        // A tree whose name does not end in `.runfiles` belongs to no program, so it was chosen for this program.
        let theirs = theirs.filter(|tree| is_tree_name(tree))?;
        let programs = || self.executable.iter().chain(&self.argv0);
        let is_this = |path: &&PathBuf| path.canonicalize().ok() == self.executable;
        let guess = self.argv0_guess.iter().filter(|path| path.starts_with(&theirs)).filter(is_this);
        // A program that was started from the named tree is data there. Ignore runfiles beside its symlink's target.
        if let Some(inside) = programs().chain(guess).find(|program| program.starts_with(&theirs)) {
            return beside(inside);
        }
        // A test's tree also serves its package's programs. Their own trees may be stale, and the sandbox hides them.
        let is_built_with_test = |program: &PathBuf| {
            // A test is `PROFILE/deps/NAME`, or in Cargo's new layout `PROFILE/build/PACKAGE/HASH/out/NAME`.
            let depth = if theirs.parent().is_some_and(|folder| folder.ends_with("out")) { 5 } else { 2 };
            let profile = theirs.ancestors().nth(depth).and_then(Path::file_name);
            let mut folders = program.iter().rev().skip(1);
            self.notes.is_some() && folders.find(|name| *name != "examples" && *name != "deps") == profile
        };
        if programs().any(|program| with_suffix(program, ".runfiles") == theirs || is_built_with_test(program)) {
            return None;
        }
        let real = |path: &Path| path.canonicalize().ok();
        let own = programs().find_map(|program| beside(program))?;
        own.tree.as_deref().map_or(true, |tree| real(tree) != real(&theirs)).then_some(own)
    }

    /// The runfiles beside the program, or else the runfiles tree that contains the program.
    pub(crate) fn nearby(&self) -> Option<Source> {
        let around = |program: &PathBuf| {
            let folders = program.ancestors().skip(1);
            folders.filter(|folder| is_tree_name(folder)).find_map(Source::from_tree)
        };
        (self.executable.iter().chain(&self.argv0))
            .find_map(|program| beside(program))
            .or_else(|| self.argv0.iter().chain(&self.executable).find_map(around))
    }
}

fn beside(program: &Path) -> Option<Source> {
    Source::from_tree(&with_suffix(program, ".runfiles"))
        .or_else(|| Source::from_manifest(&with_suffix(program, ".runfiles_manifest")))
}

/// Makes `path` absolute. `std::path::absolute` is newer than our `rust-version`.
fn absolute(path: impl AsRef<Path>) -> Option<PathBuf> {
    let path = Some(path.as_ref()).filter(|path| !path.as_os_str().is_empty())?;
    let start = if path.is_absolute() { PathBuf::new() } else { env::current_dir().ok()? };
    Some(start.join(path).components().collect())
}
