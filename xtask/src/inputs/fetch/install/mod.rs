//! All that needs the `archives` feature: HTTP, TLS and the decoders.

mod address;
mod decode;
mod http;
mod limits;
mod member;
mod mirrors;
mod pace;
mod proxy;
mod settings;
mod tls;
mod transport;
mod tree;
mod unpack;

#[cfg(all(test, unix))]
mod tests;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use data_rules::Archive;

use super::{ArchiveStore, FetchStep, store, url};
use crate::cargo::Cargo;
use http::Client;
use limits::{LONGEST_NAME, Limits};
use mirrors::MirrorDownloader;

pub(super) struct Installer {
    client: Client,
    limits: Limits,
    workspace_root: PathBuf,
}

impl Installer {
    pub(super) fn new(cargo: &Cargo) -> Result<Self> {
        let workspace_root = cargo.workspace.root.clone();
        Ok(Self { client: Client::new(&cargo.launcher)?, limits: Limits::from_env()?, workspace_root })
    }

    pub(super) fn install(&self, store: &ArchiveStore, archive: &Archive, tell: &dyn Fn(FetchStep)) -> Result<PathBuf> {
        store.install(archive, || tell(FetchStep::Waiting), |work| self.make(archive, work, tell))
    }

    /// Calls `each` with every name in a manifest, which may be compressed.
    pub(super) fn read_manifest(&self, file: &Path, mut each: impl FnMut(&str)) -> Result<()> {
        let mut text = BufReader::new(decode::decompressed(File::open(file)?)?);
        let mut line = Vec::new();
        let mut count = 0;
        while text.by_ref().take(LONGEST_NAME).read_until(b'\n', &mut line)? > 0 {
            ensure!((line.len() as u64) < LONGEST_NAME, "it has a line too long to be a name");
            count += 1;
            self.limits.check_entries(count)?;
            match String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']) {
                "" => {}
                name => each(name),
            }
            line.clear();
        }
        Ok(())
    }

    /// Makes the content somewhere in the empty folder `work`, and says where.
    fn make(&self, archive: &Archive, work: &Path, tell: &dyn Fn(FetchStep)) -> Result<PathBuf> {
        let mirrors =
            MirrorDownloader { client: &self.client, limits: self.limits, root: &self.workspace_root, archive, tell };
        if archive.download.urls.iter().any(|url| url::local_path(url, work).is_none()) {
            self.client.settings.warning().map(FetchStep::Warning).into_iter().for_each(tell);
        }
        let content = work.join("content");
        fs::create_dir(&content)?;
        if archive.extract {
            let file = mirrors.obtain(&work.join("download"))?;
            tell(FetchStep::Unpacking);
            unpack::unpack(file, &content, archive.strip_prefix.as_deref(), self.limits)
        } else {
            let file = mirrors.obtain(&content.join(store::file_name(archive)))?;
            tree::make_read_only(&file, archive.executable)?;
            Ok(content)
        }
    }
}
