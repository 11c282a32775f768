//! Cargo, opened on one workspace.

use std::path::PathBuf;

use anyhow::Result;

use super::environment::steers_cargo;
use super::memo::Memo;
use super::options::Common;
use super::{Launcher, Toolchain, Workspace};
use crate::cas::{Digest, Hasher};

/// Cargo, as the user would have started it here, and the workspace that it finds.
pub(crate) struct Cargo {
    pub(crate) launcher: Launcher,
    pub(crate) workspace: Workspace,
    pub(crate) toolchain: Toolchain,
    pub(super) memo: Memo,
    /// Changes whenever Cargo might answer a question differently, sources apart.
    state: Digest,
}

impl Cargo {
    /// Finds the workspace, and asks the compiler about the host and the `targets`.
    pub(crate) fn open(options: &Common, targets: &[String]) -> Result<Self> {
        let launcher = Launcher::new(options)?;
        let workspace = Workspace::ask(&launcher)?;
        let memo = Memo::new(&workspace.target_dir, &workspace.state_folder());
        let toolchain = Toolchain::ask(&launcher, targets, &memo)?;

        let mut state = Hasher::default();
        state.digest(launcher.config.digest()).digest(workspace.digest).bytes(&toolchain.version);
        state.text(&toolchain.sysroot).text(&launcher.program).bytes(crate::cas::OWN_CODE);
        let named = launcher.config.env_names();
        for (name, value) in &launcher.env {
            if name.to_str().is_some_and(|name| steers_cargo(name) || named.contains(name)) {
                state.text(name).text(value);
            }
        }
        Ok(Self { memo, state: state.finish(), launcher, workspace, toolchain })
    }

    /// Where the lockfile may be. Whether Cargo heeds `resolver.lockfile-path` depends on its version and flags.
    pub(crate) fn lockfiles(&self) -> impl Iterator<Item = PathBuf> {
        let moved = self.launcher.config.path(&["resolver", "lockfile-path"]);
        moved.into_iter().chain([self.workspace.root.join("Cargo.lock")])
    }

    /// The state, with the lockfile as the last build left it.
    pub(super) fn locked_state(&self) -> Hasher {
        let mut state = Hasher::default();
        self.lockfiles()
            .fold(state.digest(self.state), |state, file| state.bytes(std::fs::read(file).unwrap_or_default()));
        state
    }
}
