//! Files whose content is in a [`ContentStore`], and how to write them out again.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::{BlobId, Checksum, ContentStore};
use crate::files::{self, RawPath};

/// The files that a run left, by their paths from its outputs folder. A folder comes before its contents.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SavedOutputs(pub(crate) Vec<(RawPath, SavedFile)>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum SavedFile {
    File { content: StoredContentRef, is_executable: bool },
    Link(RawPath),
    Folder,
}

/// What a run printed or wrote to one file, as the content store holds it: perhaps with private values taken out.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredContentRef {
    pub(crate) blob: BlobId,
    /// Tells whether the blob is damaged when it is restored.
    pub(crate) checksum: Checksum,
    /// If true, the blob is a sequence of pieces. A piece is a length, that many bytes of content, and the position of
    /// the value that follows them or [`StoredContentRef::NO_VALUE`]. Both numbers take four bytes, little-endian.
    pub(crate) has_references: bool,
}

impl SavedOutputs {
    pub(crate) fn blobs(&self) -> impl Iterator<Item = BlobId> {
        self.0.iter().filter_map(|(_, file)| match file {
            SavedFile::File { content, .. } => Some(content.blob),
            _ => None,
        })
    }

    /// Writes copies into `folder`, in place of any files with the same names. `values` are those that were taken out.
    ///
    /// A copy is never a hard link, so nothing that is later done to it can change the store.
    pub(crate) fn restore(&self, folder: &Path, store: &ContentStore, values: &[&OsString]) -> io::Result<()> {
        let mut made = std::collections::HashSet::from([Path::new("")]);
        for (path, file) in &self.0 {
            // An entry may come from another machine, and none of its files may land outside the folder.
            let is_plain = matches!(path.components().next_back(), Some(Component::Normal(_)));
            if !(is_plain && path.parent().is_some_and(|parent| made.contains(parent))) || made.contains(&**path) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let place = folder.join(&**path);
            files::remove(&place)?;
            match file {
                SavedFile::Folder => {
                    fs::create_dir(place)?;
                    made.insert(path);
                }
                SavedFile::Link(text) => files::symlink(text, &place)?,
                SavedFile::File { content, is_executable } => {
                    content.restore(store, values, &mut files::create_new(&place, *is_executable)?)?;
                }
            }
        }
        Ok(())
    }
}

impl StoredContentRef {
    /// Stands in place of a value's position after a piece of content that no value follows.
    pub(crate) const NO_VALUE: u32 = u32::MAX;

    /// Writes the content as its run left it. `values` are those that were taken out of it.
    pub(crate) fn restore(self, store: &ContentStore, values: &[&OsString], to: &mut impl Write) -> io::Result<()> {
        let mut blob = store.blob_with(self.blob, self.checksum).ok_or(io::ErrorKind::NotFound)?;
        if !self.has_references {
            // From file to file this is `copy_file_range`, which makes a reflink where the file system has them.
            return io::copy(&mut blob, to).map(drop);
        }
        let mut pieces = BufReader::new(blob);
        let mut to = BufWriter::new(to);
        while !pieces.fill_buf()?.is_empty() {
            let length = read_number(&mut pieces)?;
            io::copy(&mut (&mut pieces).take(length.into()), &mut to)?;
            let position = read_number(&mut pieces)?;
            if position != Self::NO_VALUE {
                to.write_all(values.get(position as usize).ok_or(io::ErrorKind::InvalidData)?.as_encoded_bytes())?;
            }
        }
        to.flush()
    }
}

fn read_number(from: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    from.read_exact(&mut bytes).map(|()| u32::from_le_bytes(bytes))
}
