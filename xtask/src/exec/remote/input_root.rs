//! Encodes a shipment as the Remote Execution API's tree of `Directory` messages, with the local path of each file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use prost::Message;

use crate::cache::History;
use crate::cas::BlobId;
use crate::files::{self, FileKind, FileStat, RawPath};
use crate::reapi::ActionBlobs;
use crate::sandbox::shipped::{self, ModesAndLinks, WorkerUpload};
use crate::sandbox::{HostLayout, VisiblePart};

struct InputRootEncoder<'a> {
    layout: &'a HostLayout,
    history: &'a History,
    inputs: ActionBlobs,
    /// Each file of this machine that is among the inputs.
    paths: Vec<PathBuf>,
}

/// A folder that is being put together. Its names are sorted by their UTF-8, as the API asks.
#[derive(Default)]
struct Folder {
    files: BTreeMap<String, (BlobId, bool)>,
    folders: BTreeMap<String, BlobId>,
    extras: ModesAndLinks,
}

/// Encodes `shipment` as the inputs of a remote action. Also returns the path of each of the user's files in them.
pub(super) fn of(
    shipment: &WorkerUpload,
    layout: &HostLayout,
    history: &History,
) -> Result<(ActionBlobs, Vec<PathBuf>)> {
    let mut encoder = InputRootEncoder { layout, history, inputs: ActionBlobs::default(), paths: Vec::new() };
    let mut files = Folder::default();
    let mut top = Folder::default();
    for (name, source, seen) in &shipment.parts {
        encoder.add(&mut files, name.clone(), source, seen)?;
    }
    top.folders.insert(shipped::FILES.to_owned(), encoder.close(files)?);
    top.files.insert(shipped::ORDER.to_owned(), (encoder.inputs.made.add(shipment.order.clone()), false));
    let helper = encoder.file(&shipment.helper, FileStat::of(&shipment.helper)?)?;
    top.files.insert(shipped::HELPER.to_owned(), (helper, true));
    encoder.inputs.root = Some(encoder.close(top)?);
    Ok((encoder.inputs, encoder.paths))
}

impl InputRootEncoder<'_> {
    /// Adds the `seen` part of `path` to `folder`, under `name`.
    fn add(&mut self, folder: &mut Folder, name: String, path: &Path, seen: &VisiblePart) -> Result<()> {
        let unreadable = || format!("cannot read {}", path.display());
        let stat = match FileStat::of(path) {
            _ if matches!(seen, VisiblePart::Hidden) => return Ok(()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            stat => stat.with_context(unreadable)?,
        };
        match stat.kind() {
            FileKind::Folder => _ = folder.folders.insert(name.clone(), self.folder(path, seen)?),
            FileKind::File => {
                let is_executable = stat.permissions() & 0o100 != 0;
                folder.files.insert(name.clone(), (self.file(path, stat).with_context(unreadable)?, is_executable));
                self.paths.push(path.to_owned());
            }
            FileKind::Link => {
                folder.extras.links.insert(name, RawPath(std::fs::read_link(path).with_context(unreadable)?));
                return Ok(());
            }
            FileKind::Device | FileKind::Channel => bail!("{} is a device, a socket or a FIFO", path.display()),
        }
        folder.extras.set_mode(name, stat.permissions(), stat.kind() == FileKind::Folder);
        Ok(())
    }

    fn folder(&mut self, path: &Path, seen: &VisiblePart) -> Result<BlobId> {
        let mut folder = Folder::default();
        let names: Vec<OsString>;
        let entries: Vec<_> = match seen {
            // A build folder is left empty here. Its visible files are separate parts of the shipment.
            _ if self.layout.build_folders.iter().any(|build| build == path) => Vec::new(),
            VisiblePart::Part(entries) => entries.iter().collect(),
            VisiblePart::All | VisiblePart::Hidden => {
                names = files::names_in(path).with_context(|| format!("cannot list {}", path.display()))?;
                names.iter().map(|name| (name, &VisiblePart::All)).collect()
            }
        };
        for (name, seen) in entries {
            self.add(&mut folder, shipped::escaped(name), &path.join(name), seen)?;
        }
        self.close(folder)
    }

    fn file(&mut self, path: &Path, stat: FileStat) -> std::io::Result<BlobId> {
        let digest = self.history.digest_of(path, stat)?;
        let blob = BlobId { digest, size: stat.size };
        self.inputs.files.entry(blob).or_insert_with(|| path.to_owned());
        Ok(blob)
    }

    fn close(&mut self, Folder { mut files, folders, extras }: Folder) -> Result<BlobId> {
        if extras != ModesAndLinks::default() {
            files.insert(ModesAndLinks::NAME.to_owned(), (self.inputs.made.add(postcard::to_stdvec(&extras)?), false));
        }
        let file = |(name, (blob, is_executable)): (_, (BlobId, _))| api::FileNode {
            name,
            digest: Some(blob.into()),
            is_executable,
            node_properties: None,
        };
        let folder = |(name, blob): (_, BlobId)| api::DirectoryNode { name, digest: Some(blob.into()) };
        let message = api::Directory {
            files: files.into_iter().map(file).collect(),
            directories: folders.into_iter().map(folder).collect(),
            ..Default::default()
        };
        Ok(self.inputs.made.add(message.encode_to_vec()))
    }
}
