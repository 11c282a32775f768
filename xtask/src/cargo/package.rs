//! The files that `cargo package` takes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Cargo;
use super::launcher::output_of;
use super::options::CargoArgs;

impl Cargo {
    /// The paths in the crate of the member `name`, from its folder.
    pub(crate) fn packaged_files(&self, name: &str) -> Result<BTreeSet<PathBuf>> {
        // To list a lockfile, Cargo would first bring the user's up to date. A real package always has one.
        let line = CargoArgs::of(&["package", "--list", "--allow-dirty", "--exclude-lockfile"])
            .each("--package", [&self.workspace.member(name).id])
            .then(self.launcher.target_dir());
        let listing = output_of(&mut self.launcher.command(&line), &format!("cargo package --list -p {name}"))?;
        Ok(listing.lines().chain(["Cargo.lock"]).map(PathBuf::from).collect())
    }
}
