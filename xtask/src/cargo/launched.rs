//! Describing a unit from the way that Cargo really launches it. This needs no rehearsal.

use std::ffi::OsStr;
use std::path::Path;

use super::observation::{RustcWrapperKind, UnitLaunchRequest};
use super::unit_folders::package_of;
use super::{Cargo, LIBRARY_PATH, Unit, search_path, set_search_path};

impl Cargo {
    /// The unit of a `launch`. Its dependencies are not listed: the files of theirs that it reads are observed instead.
    pub(crate) fn launched(&self, UnitLaunchRequest { id, command, cwd, mut env }: UnitLaunchRequest) -> Unit {
        self.keep_given(&mut env, &self.launcher.config.env_names());
        if self.wrapper() == RustcWrapperKind::CompileCache {
            env.remove(OsStr::new("RUSTC_WRAPPER"));
        }
        let path =
            env.remove(OsStr::new("PATH")).filter(|path| self.launcher.env.get(OsStr::new("PATH")) != Some(path));
        self.tidy_search_paths(&mut env);
        env.extend(path.map(|path| ("PATH".into(), path)));
        // In the new build layout, Cargo 1.96 puts the folder of an arbitrary unit on the library path.
        let mut libraries = search_path(&env, LIBRARY_PATH);
        libraries.retain(|folder| package_of(folder).is_none());
        set_search_path(&mut env, LIBRARY_PATH, libraries);

        let variable = |name| env.get(OsStr::new(name)).cloned().unwrap_or_default();
        let package = variable("CARGO_PKG_NAME").to_string_lossy().into_owned();
        let is_downloaded = self.is_downloaded(variable("CARGO_MANIFEST_DIR").as_ref());
        Unit { id, package, is_downloaded, command, cwd: cwd.0, env, dependencies: Vec::new() }
    }

    /// Whether the package in `folder` comes from a registry or from git, perhaps by way of a vendored copy.
    fn is_downloaded(&self, folder: &Path) -> bool {
        let config = &self.launcher.config;
        let downloads = ["registry", "git"].map(|name| config.home.join(name));
        let mut sources = downloads.into_iter().chain(config.vendor_folders());
        sources.any(|source| folder.starts_with(&source) && !self.workspace.root_as_given.starts_with(&source))
    }

    /// The kind of wrapper that comes first in the command of a launched `unit`.
    pub(crate) fn wrapper_of(&self, unit: &Unit) -> RustcWrapperKind {
        let configured = self.launcher.config.tool("rustc-wrapper").unwrap_or_default();
        // A subcommand of Cargo may have put a wrapper of its own in the place of the user's.
        if Path::new(&unit.command[0]).file_name() == configured.file_name() {
            self.wrapper()
        } else {
            RustcWrapperKind::None
        }
    }
}
