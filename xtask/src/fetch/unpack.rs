//! Reads the entries of a tar or zip file into a [`Tree`].

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use tar::EntryType;

use super::decode::{self, Ahead};
use super::limits::{LONGEST_NAME, Limits};
use super::tree::{Entry, Tree};

/// The most that may stand between two tar entries. Long names and pax headers are read into memory.
const LARGEST_HEADER: u64 = 16 << 20;

/// Unpacks `file` into the empty, link-free folder `root`, and returns where `prefix` is in it.
pub(super) fn unpack(mut file: File, root: &Path, prefix: Option<&Path>, limits: Limits) -> Result<PathBuf> {
    let mut start = Vec::new();
    file.by_ref().take(512).read_to_end(&mut start)?;
    file.rewind()?;
    let mut tree = Tree::new(root, limits);
    if matches!(start[..], [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) && !decode::is_tar(&start) {
        read_zip(file, &mut tree)?;
    } else {
        let stream = decode::decompressed(file)?;
        std::thread::scope(|scope| read_tar(Ahead::new(scope, stream), &mut tree))?;
    }
    tree.finish(prefix.unwrap_or(Path::new("")))
}

fn read_tar(mut stream: impl BufRead, tree: &mut Tree<'_>) -> Result<()> {
    ensure!(
        decode::is_tar(stream.fill_buf().context("it cannot be decompressed")?),
        "it is neither a zip file nor a tar file (plain, gz, bz2, xz or zstd)\n\
         help: to keep the file as it is, add `extract = false`"
    );
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = tar::Archive::new(Rationed { stream, allowance: &allowance });
    for entry in archive.entries()? {
        let mut entry = entry.context("the tar file is damaged")?;
        allowance.set(u64::MAX);
        let name = entry.path()?.into_owned();
        add_tar_entry(&mut entry, &name, tree).with_context(|| format!("cannot unpack the entry {name:?}"))?;
        allowance.set(LARGEST_HEADER);
    }
    Ok(())
}

fn add_tar_entry(entry: &mut tar::Entry<'_, impl Read>, name: &Path, tree: &mut Tree<'_>) -> Result<()> {
    let kind = entry.header().entry_type();
    // Notes on the whole archive, such as the commit that `git archive` records, or a volume's label.
    if kind == EntryType::XGlobalHeader || kind.as_byte() == b'V' {
        return tree.count(entry.size());
    }
    let target = || anyhow::Ok(entry.link_name()?.context("it is a link to nothing")?.into_owned());
    match kind {
        EntryType::Directory => tree.add(name, Entry::Folder),
        EntryType::Symlink => tree.add(name, Entry::Symlink(target()?)),
        EntryType::Link => tree.add(name, Entry::HardLink(target()?)),
        // Old tar files mark a folder by its name alone.
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => tree.add(name, Entry::Folder),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let mut notes = entry.pax_extensions()?.into_iter().flatten().flatten();
            let is_sparse = notes.any(|note| note.key_bytes().starts_with(b"GNU.sparse."));
            ensure!(!is_sparse, "it is a sparse file in the pax format, which is not supported");
            let header = entry.header();
            let is_executable = header.mode().is_ok_and(|mode| mode & 0o111 != 0);
            let modified =
                header.mtime().ok().and_then(|at| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(at)));
            tree.add(name, Entry::File { size: entry.size(), is_executable, modified, content: entry })
        }
        _ => bail!("it is a device, a pipe or the like; only files, folders and links are unpacked"),
    }
}

fn read_zip(file: File, tree: &mut Tree<'_>) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).context("the zip file is damaged")?;
    for index in 0..archive.len() {
        let mut entry =
            archive.by_index(index).with_context(|| format!("cannot read entry {index} of the zip file"))?;
        // Some Windows programs write their own separator, against the format.
        let name = entry.name()?.replace('\\', "/");
        let mut add = || {
            let path = Path::new(&name);
            if name.ends_with('/') {
                tree.add(path, Entry::Folder)
            } else if entry.is_symlink() {
                tree.add(path, Entry::Symlink(io::read_to_string(entry.by_ref().take(LONGEST_NAME))?.into()))
            } else {
                let is_executable = entry.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
                tree.add(path, Entry::File { size: entry.size(), is_executable, modified: None, content: &mut entry })
            }
        };
        add().with_context(|| format!("cannot unpack the entry {name:?}"))?;
    }
    Ok(())
}

/// Fails once it has given as many bytes as it is allowed.
struct Rationed<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is too large"))?);
        Ok(count)
    }
}
