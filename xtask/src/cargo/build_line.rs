//! A Cargo command line that builds something.

use std::path::PathBuf;

use super::launcher::question;
use super::options::CargoArgs;
use crate::cas::Digest;

/// A command line that builds, and the folders that it would build in.
pub(crate) struct BuildLine {
    pub(super) line: CargoArgs,
    /// What has to come last.
    pub(super) rest: CargoArgs,
    pub(super) target_dir: PathBuf,
    pub(super) build_dir: PathBuf,
}

impl BuildLine {
    /// Tells it from every other line.
    pub(crate) fn digest(&self) -> Digest {
        question(&self.line.clone().then(self.rest.clone())).finish()
    }
}
