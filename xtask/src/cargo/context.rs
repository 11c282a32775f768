//! The `Cargo` type, through which the tool runs Cargo on one workspace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, Weak};

use anyhow::{Context, Result};

use super::diagnostics::ShownWarnings;
use super::environment::{LIBRARY_PATH, picked, search_path, set_search_path, steers_cargo};
use super::memo::CargoQueryCache;
use super::options::CommonOptions;
use super::{Launcher, PackageKey, Toolchain, UnitObserver, Workspace};
use crate::action::Env;
use crate::cas::{Digest, Hasher};
use crate::files;

/// Cargo, as the user would have started it here, and the workspace that it finds.
pub(crate) struct Cargo {
    pub(crate) launcher: Launcher,
    pub(crate) workspace: Workspace,
    pub(crate) toolchain: Toolchain,
    pub(crate) shown_warnings: ShownWarnings,
    pub(super) memo: CargoQueryCache,
    /// A digest that changes whenever Cargo might answer a question differently. It does not cover source files.
    state: Digest,
    pub(super) observer: Mutex<Option<Weak<dyn UnitObserver>>>,
    /// Space-separated patterns for the names of the variables that are hidden from every unit.
    pub(super) hidden_from_builds: String,
    /// The folder of each non-member package that a build or a rehearsal has reported so far.
    folders: Mutex<BTreeMap<PackageKey, PathBuf>>,
}

impl Cargo {
    /// Finds the workspace, and asks the compiler about the host and the `targets`.
    pub(crate) fn open(options: &CommonOptions, targets: &[String]) -> Result<Self> {
        let cargo = Self::of_any_version(Launcher::new(options)?, targets)?;
        super::toolchain::refuse_if_too_old(&cargo.toolchain.version).map(|()| cargo)
    }

    /// Like [`Cargo::open`], for a command that only builds, and so also works with a Rust that is too old for tests.
    pub(crate) fn of_any_version(launcher: Launcher, targets: &[String]) -> Result<Self> {
        let workspace = Workspace::ask(&launcher)?;
        let memo = CargoQueryCache::new(
            &workspace.target_dir,
            &workspace.state_folder(),
            lockfiles(&launcher, &workspace).collect(),
        );
        // The compiler's answer repeats flags such as `--cfg key="value"`, so the memo must not store their values.
        let flags = picked(&launcher.env, |name| name.ends_with("RUSTFLAGS"));
        let toolchain = Toolchain::ask(&launcher, targets, &memo.referring_to(with_their_parts(&flags, &launcher)))?;

        let mut state = Hasher::default();
        state.digest(launcher.config.digest()).digest(workspace.digest).bytes(&toolchain.version);
        state.text(&toolchain.sysroot).text(&launcher.program).bytes(crate::cas::OWN_CODE);
        let named = launcher.config.env_names();
        // These are the only variables of the user's that Cargo puts into its answers.
        let steering = picked(&launcher.env, |name| steers_cargo(name) || named.contains(name));
        for (name, value) in &steering {
            state.text(name).text(value);
        }
        let memo = memo.referring_to(with_their_parts(&steering, &launcher));
        Ok(Self {
            memo,
            state: state.finish(),
            observer: Mutex::default(),
            shown_warnings: ShownWarnings::default(),
            hidden_from_builds: String::new(),
            folders: Mutex::default(),
            launcher,
            workspace,
            toolchain,
        })
    }

    /// The folder of a dependency outside the workspace's members, if a build or a rehearsal has reported it.
    pub(crate) fn folder_of(&self, package: &PackageKey) -> Option<PathBuf> {
        self.folders.lock().expect("nothing panics under this lock").get(package).cloned()
    }

    pub(super) fn found_at(&self, package: &PackageKey, folder: &std::path::Path) {
        self.folders.lock().expect("nothing panics under this lock").insert(package.clone(), folder.to_owned());
    }

    /// The paths where the lockfile may be. Cargo's version and flags decide if it obeys `resolver.lockfile-path`.
    pub(crate) fn lockfiles(&self) -> impl Iterator<Item = PathBuf> {
        lockfiles(&self.launcher, &self.workspace)
    }

    /// Creates the build folders as Cargo would. A command needs this if it may never ask Cargo to build.
    pub(crate) fn create_build_folders(&self) -> Result<()> {
        for folder in self.workspace.build_folders().filter(|folder| !folder.exists()) {
            files::create_cache(folder, "cargo").with_context(|| format!("cannot make {}", folder.display()))?;
        }
        Ok(())
    }

    /// Removes repeats from `PATH` and the library path, and makes their order independent of how Cargo was started.
    pub(crate) fn tidy_search_paths(&self, env: &mut Env) {
        for name in ["PATH", LIBRARY_PATH] {
            // Each layer of Cargo and rustup may repeat entries.
            let mut entries = search_path(env, name);
            // The position of the toolchain's `lib` depends on whether rustup or Cargo added it first. Put it last.
            let toolchain = self.toolchain.sysroot.join("lib");
            entries.sort_by_key(|entry| *entry == toolchain);
            set_search_path(env, name, entries);
        }
    }

    /// Hashes the `state` digest together with the lockfile, as the last build left that file.
    pub(super) fn locked_state(&self) -> Hasher {
        let mut state = Hasher::default();
        self.lockfiles()
            .fold(state.digest(self.state), |state, file| state.bytes(std::fs::read(file).unwrap_or_default()));
        state
    }
}

fn lockfiles(launcher: &Launcher, workspace: &Workspace) -> impl Iterator<Item = PathBuf> + use<> {
    let moved = launcher.config.path(&["resolver", "lockfile-path"]);
    moved.into_iter().chain([workspace.root.join("Cargo.lock")])
}

/// Returns the values of the `variables` and of Cargo's configuration, plus the parts that Cargo may split each value
/// into: the words of a list of flags, and the folders of a search path.
fn with_their_parts(variables: &Env, launcher: &Launcher) -> Vec<Vec<u8>> {
    let configured = launcher.config.strings().into_iter().map(str::as_bytes);
    let mut all = Vec::new();
    for value in variables.values().map(|value| value.as_encoded_bytes()).chain(configured) {
        all.push(value.to_vec());
        all.extend(value.split(|byte| b" \t\n\x1f:;=\"".contains(byte)).map(Vec::from));
    }
    all
}
