//! Asking Cargo about one member.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Cargo;
use super::launcher::output_of;
use super::options::CargoArgs;

impl Cargo {
    /// The `--package` option that selects the member `name`, even if a dependency has the same name.
    pub(crate) fn package_line(&self, name: &str) -> CargoArgs {
        CargoArgs::default().each("--package", [&self.workspace.member(name).id])
    }

    /// The files that `cargo package` would put in the crate of the member `name`, relative to the member's folder.
    pub(crate) fn packaged_files(&self, name: &str) -> Result<BTreeSet<PathBuf>> {
        // To list the lockfile, Cargo would first update the user's `Cargo.lock`. A real package always has one.
        let line = CargoArgs::of(&["package", "--list", "--allow-dirty", "--exclude-lockfile"])
            .then(self.package_line(name))
            .then(self.launcher.target_dir());
        let listing = output_of(&mut self.launcher.command(&line), &format!("cargo package --list -p {name}"))?;
        Ok(listing.lines().chain(["Cargo.lock"]).map(PathBuf::from).collect())
    }
}
