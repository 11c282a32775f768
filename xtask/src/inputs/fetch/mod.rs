//! Pinned archives: downloading, checking, unpacking, and the copies that workspaces share.
//!
//! Nothing is unpacked before its digest is right, and a folder gets its name only once it is whole.

mod address;
mod decode;
mod http;
mod limits;
mod member;
mod mirrors;
mod pace;
mod proxy;
mod settings;
mod store;
mod tls;
mod transport;
mod tree;
mod unpack;

#[cfg(all(test, unix))]
mod tests;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use data_rules::Archive;

pub(crate) use store::Store;

use crate::cargo::Cargo;
use crate::files;
use http::Client;
use limits::Limits;
use mirrors::Mirrors;

/// Installs archives. Threads and processes may do so side by side.
pub(crate) struct Fetcher {
    store: Store,
    client: Client,
    limits: Limits,
    workspace_root: PathBuf,
}

/// What is happening to an archive.
pub(crate) struct Progress {
    pub(crate) archive: String,
    pub(crate) step: Step,
}

/// No `url` here holds credentials or a query.
pub(crate) enum Step {
    /// What to use instead.
    Deprecated(String),
    /// Is shown once in a run.
    Warning(String),
    /// Another run is installing it.
    Waiting,
    Downloading {
        url: String,
        size: Option<u64>,
    },
    /// How many bytes this try has received in all.
    Received(u64),
    /// A try failed, and another follows after `wait`.
    Retrying {
        url: String,
        why: String,
        wait: Duration,
    },
    Unpacking,
    /// The work is over, whether or not it succeeded.
    Ended,
}

impl Fetcher {
    pub(crate) fn new(cargo: &Cargo) -> Result<Self> {
        let workspace_root = cargo.workspace.root.clone();
        Ok(Self {
            store: Store::locate()?,
            client: Client::new(&cargo.launcher)?,
            limits: Limits::from_env()?,
            workspace_root,
        })
    }

    /// The absolute, link-free folder of the archive's content. Its last component identifies that content.
    pub(crate) fn install(&self, archive: &Archive, listener: &dyn Fn(Progress)) -> Result<PathBuf> {
        let tell = |step| listener(Progress { archive: archive.name.clone(), step });
        if let Some(advice) = &archive.deprecated {
            tell(Step::Deprecated(advice.clone()));
        }
        if let Some(folder) = self.store.installed(archive) {
            return Ok(folder);
        }
        let result = self.store.install(archive, || tell(Step::Waiting), |work| self.make(archive, work, &tell));
        tell(Step::Ended);
        result.with_context(|| format!("cannot fetch the archive `{}`", archive.name))
    }

    /// Calls `each` with the name of every member. Where a manifest is pinned, only that is fetched.
    pub(crate) fn members(
        &self,
        archive: &Archive,
        listener: &dyn Fn(Progress),
        mut each: impl FnMut(&str),
    ) -> Result<()> {
        let Some(manifest) = manifest_of(archive) else {
            let folder = self.install(archive, listener)?;
            return store::walk(&folder, |path, _| each(&files::slashed(path)));
        };
        let file = self.install(&manifest, listener)?.join(file_name(&manifest));
        let mut read = || {
            let mut text = BufReader::new(decode::decompressed(File::open(&file)?)?);
            let (mut line, mut count) = (Vec::new(), 0);
            while text.by_ref().take(limits::LONGEST_NAME).read_until(b'\n', &mut line)? > 0 {
                anyhow::ensure!((line.len() as u64) < limits::LONGEST_NAME, "it has a line too long to be a name");
                count += 1;
                self.limits.check_entries(count)?;
                match String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']) {
                    "" => {}
                    name => each(name),
                }
                line.clear();
            }
            anyhow::Ok(())
        };
        read().with_context(|| format!("cannot read the manifest of the archive `{}`", archive.name))
    }

    /// Makes the content somewhere in the empty folder `work`, and says where.
    fn make(&self, archive: &Archive, work: &Path, tell: &dyn Fn(Step)) -> Result<PathBuf> {
        let mirrors = Mirrors {
            client: &self.client,
            limits: self.limits,
            root: &self.workspace_root,
            download: &archive.download,
            tell,
        };
        if archive.download.urls.iter().any(|url| address::local_path(url, work).is_none()) {
            self.client.settings.warning().map(Step::Warning).into_iter().for_each(tell);
        }
        let content = work.join("content");
        fs::create_dir(&content)?;
        if archive.extract {
            let file = mirrors.open(&work.join("download"))?;
            tell(Step::Unpacking);
            unpack::unpack(file, &content, archive.strip_prefix.as_deref(), self.limits)
        } else {
            let file = mirrors.save(&content.join(file_name(archive)))?;
            tree::make_read_only(&file, archive.executable)?;
            Ok(content)
        }
    }
}

/// The archive's manifest, as a single file to install.
fn manifest_of(archive: &Archive) -> Option<Archive> {
    let download = archive.manifest.clone()?;
    Some(Archive { download, strip_prefix: None, extract: false, executable: false, manifest: None, ..archive.clone() })
}

/// What a file that is not unpacked is called.
fn file_name(archive: &Archive) -> String {
    archive.download.urls.first().and_then(|url| address::file_name(url)).unwrap_or_else(|| archive.name.clone())
}
