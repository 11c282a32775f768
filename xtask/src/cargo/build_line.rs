//! A Cargo command line that builds something.

use std::path::PathBuf;

use super::launcher::question;
use super::options::CargoArgs;
use crate::cas::Digest;

/// A command line that builds, and the folders that it would build in.
pub(crate) struct BuildCommandLine {
    pub(super) line: CargoArgs,
    /// The arguments that must come last, after any options that we add: a test filter and `-- ARGS`.
    pub(super) rest: CargoArgs,
    pub(super) target_dir: PathBuf,
    pub(super) build_dir: PathBuf,
}

impl BuildCommandLine {
    /// A digest of all the arguments, which tells this command line from any other.
    pub(crate) fn digest(&self) -> Digest {
        question(&self.line.clone().then(self.rest.clone())).finish()
    }
}
