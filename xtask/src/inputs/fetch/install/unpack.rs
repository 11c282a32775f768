//! Reads the entries of a tar or zip file into a [`UnpackedTreeWriter`].

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tar::EntryType;

use super::decode::{self, ReadAhead};
use super::limits::{LONGEST_NAME, Limits};
use super::member::{self, PaxRecords, TarMember};
use super::tree::{Entry, UnpackedTreeWriter};

/// The most that may stand between two tar entries. Long names and pax headers are read into memory.
const LARGEST_HEADER: u64 = 16 << 20;
const DAMAGED: &str = "the tar file is damaged";

/// Unpacks `file` into the empty, link-free folder `root`, and returns where `prefix` is in it.
pub(super) fn unpack(mut file: File, root: &Path, prefix: Option<&Path>, limits: Limits) -> Result<PathBuf> {
    let mut start = Vec::new();
    file.rewind()?;
    file.by_ref().take(512).read_to_end(&mut start)?;
    file.rewind()?;
    let mut tree = UnpackedTreeWriter::new(root, limits);
    if matches!(start[..], [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) && !decode::is_tar(&start) {
        read_zip(file, &mut tree)?;
    } else {
        let stream = decode::decompressed(file)?;
        std::thread::scope(|scope| read_tar(ReadAhead::new(scope, stream), &mut tree))?;
    }
    tree.finish(prefix.unwrap_or(Path::new("")))
}

fn read_tar(mut stream: impl BufRead, tree: &mut UnpackedTreeWriter<'_>) -> Result<()> {
    ensure!(
        decode::is_tar(stream.fill_buf().context("it cannot be decompressed")?),
        "it is neither a zip file nor a tar file (plain, gz, bz2, xz or zstd)\n\
         help: to keep the file as it is, add `extract = false`"
    );
    let allowance = Cell::new(LARGEST_HEADER);
    let mut stream = LimitedReader { stream, allowance: &allowance };
    let mut global = PaxRecords::default();
    while let Some(member) = TarMember::next(&mut stream, &mut global).context(DAMAGED)? {
        let unread = add_member(&member, &mut stream, tree);
        let unread = unread.with_context(|| format!("cannot unpack the entry {:?}", member.name))?;
        allowance.set(LARGEST_HEADER);
        member::pass_over(&mut stream, member.size, unread).context(DAMAGED)?;
    }
    Ok(())
}

/// Adds one tar `member` to `tree`. Returns how many bytes of the member's data are left unread in `stream`.
fn add_member(
    member: &TarMember,
    stream: &mut LimitedReader<'_, impl Read>,
    tree: &mut UnpackedTreeWriter<'_>,
) -> Result<u64> {
    let TarMember { header, name, size, modified, .. } = member;
    let allowance = stream.allowance;
    let mut add_file = |size, content: &mut dyn Read| {
        ensure!(!member.is_pax_sparse, "it is a sparse file in the pax format, which is not supported");
        allowance.set(u64::MAX);
        let is_executable = header.mode().is_ok_and(|mode| mode & 0o111 != 0);
        tree.add(name, Entry::File { size, is_executable, modified: *modified, content }).map(|()| 0)
    };
    let target = || member.link.clone().context("it is a link to nothing");
    match header.entry_type() {
        EntryType::Directory => tree.add(name, Entry::Folder)?,
        EntryType::Symlink => tree.add(name, Entry::Symlink(target()?))?,
        EntryType::Link => tree.add(name, Entry::HardLink(target()?))?,
        // Old tar files mark a folder by its name alone.
        EntryType::Regular if name.as_os_str().as_encoded_bytes().ends_with(b"/") => tree.add(name, Entry::Folder)?,
        EntryType::Regular | EntryType::Continuous => return add_file(*size, &mut stream.take(*size)),
        // The `tar` crate fills in the holes, reading the member as an archive of its own.
        EntryType::GNUSparse => {
            ensure!(header.entry_size()? == *size, "its two sizes differ");
            let mut archive = tar::Archive::new(header.as_bytes().chain(stream));
            let mut file = archive.entries()?.next().context(DAMAGED)??;
            return add_file(file.size(), &mut file);
        }
        // A volume's label.
        kind if kind.as_byte() == b'V' => tree.count(0)?,
        _ => bail!("it is a device, a pipe or the like; only files, folders and links are unpacked"),
    }
    // What is passed over has to be decompressed all the same.
    tree.count_bytes(*size).map(|()| *size)
}

fn read_zip(file: File, tree: &mut UnpackedTreeWriter<'_>) -> Result<()> {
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
struct LimitedReader<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is too large"))?);
        Ok(count)
    }
}
