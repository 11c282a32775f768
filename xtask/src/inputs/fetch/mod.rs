//! Pinned archives: downloading, checking, unpacking, and the copies that workspaces share.
//!
//! An archive is unpacked only after its digest is verified. Its folder gets its final name only once complete.
#![cfg_attr(not(feature = "archives"), expect(dead_code, reason = "only installing uses all of this"))]

#[cfg_attr(not(feature = "archives"), path = "absent.rs")]
mod install;
mod progress;
mod store;
mod url;

use std::path::PathBuf;

use anyhow::{Context, Result};
use data_rules::Archive;

pub(crate) use progress::{FetchStep, Progress};
pub(crate) use store::ArchiveStore;

use crate::cargo::Cargo;
use crate::files;
use install::Installer;

/// Installs archives. Threads and processes may do so side by side.
pub(crate) struct Fetcher {
    store: ArchiveStore,
    installer: Installer,
}

impl Fetcher {
    pub(crate) fn new(cargo: &Cargo) -> Result<Self> {
        Ok(Self { store: ArchiveStore::locate()?, installer: Installer::new(cargo)? })
    }

    /// Installs `archive` if needed. Returns its absolute, link-free folder, whose name identifies the content.
    pub(crate) fn install(&self, archive: &Archive, listener: &dyn Fn(Progress)) -> Result<PathBuf> {
        let tell = |step| listener(Progress { archive: archive.name.clone(), step });
        if let Some(advice) = &archive.deprecated {
            tell(FetchStep::Deprecated(advice.clone()));
        }
        if let Some(folder) = self.store.installed(archive) {
            return Ok(folder);
        }
        let result = self.installer.install(&self.store, archive, &tell);
        tell(FetchStep::Ended);
        result.with_context(|| format!("cannot fetch the archive `{}`", archive.name))
    }

    /// Calls `each` with the name of every member of `archive`. If it pins a manifest, only the manifest is fetched.
    pub(crate) fn members(
        &self,
        archive: &Archive,
        listener: &dyn Fn(Progress),
        mut each: impl FnMut(&str),
    ) -> Result<()> {
        let Some(manifest) = store::manifest_of(archive) else {
            let folder = self.install(archive, listener)?;
            return store::walk(&folder, |path, _| each(&files::slashed(path)));
        };
        let file = self.install(&manifest, listener)?.join(store::file_name(&manifest));
        let read = self.installer.read_manifest(&file, each);
        read.with_context(|| format!("cannot read the manifest of the archive `{}`", archive.name))
    }
}
