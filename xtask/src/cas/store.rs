//! A folder that stores content under its digest: the cache's blobs, generated files and copies of programs.
//!
//! Everything is written atomically, by rename, and is checked before it is used.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Digest, Hasher};
use crate::files;

const BLOCK: u64 = 4096;

pub(crate) struct ContentStore {
    pub(crate) folder: PathBuf,
    /// How many bytes of disk the blobs that were added through this value take.
    pub(crate) written: AtomicU64,
}

/// Identifies a piece of content by its digest and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct BlobId {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
}

impl BlobId {
    /// Computes the digest and size of all of `content`, from its start.
    pub(crate) fn read(mut content: impl Read + Seek) -> io::Result<Self> {
        content.rewind()?;
        Ok(Self { digest: Digest::of_reader(&mut content)?, size: content.stream_position()? })
    }
}

/// The CRC-32 of some content. It finds damage far more cheaply than a [`Digest`] does, but cannot name content.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checksum(u32);

impl Checksum {
    /// Computes the checksum of all of `content`, from its start.
    pub(crate) fn read(mut content: impl Read + Seek) -> io::Result<Self> {
        content.rewind()?;
        let mut content = io::BufReader::with_capacity(64 << 10, content);
        let mut hasher = crc32fast::Hasher::new();
        while !content.fill_buf()?.is_empty() {
            hasher.update(content.buffer());
            content.consume(content.buffer().len());
        }
        Ok(Self(hasher.finalize()))
    }
}

impl ContentStore {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, written: AtomicU64::new(0) }
    }

    /// Opens the content of `blob`, and marks it as recently used if allowed. `None` if it is missing or damaged.
    pub(crate) fn blob(&self, blob: BlobId) -> Option<File> {
        self.open_if(blob, |file| BlobId::read(file).is_ok_and(|found| found == blob))
    }

    /// Like [`ContentStore::blob`], but quicker, for a caller that knows the blob's `checksum`.
    pub(super) fn blob_with(&self, blob: BlobId, checksum: Checksum) -> Option<File> {
        self.open_if(blob, |file| Checksum::read(file).is_ok_and(|found| found == checksum))
    }

    pub(crate) fn mark_used(&self, blob: BlobId) {
        let _ = open_as_used(&self.place_of(blob.digest));
    }

    fn open_if(&self, blob: BlobId, is_intact: impl FnOnce(&File) -> bool) -> Option<File> {
        let mut file = open_as_used(&self.place_of(blob.digest)).ok()?;
        (file.metadata().ok()?.len() == blob.size && is_intact(&file) && file.rewind().is_ok()).then_some(file)
    }

    pub(crate) fn put_blob(&self, mut content: impl Read + Seek) -> Result<BlobId> {
        let blob = BlobId::read(&mut content)?;
        self.put_if_missing(blob, content).map(|()| blob)
    }

    /// Like [`ContentStore::put_as`], but only marks the blob as used if the store already has it intact.
    pub(crate) fn put_if_missing(&self, blob: BlobId, content: impl Read + Seek) -> Result<()> {
        if self.blob(blob).is_some() { Ok(()) } else { self.put_as(blob, content) }
    }

    /// Stores the `content` that `blob` was read from.
    pub(crate) fn put_as(&self, blob: BlobId, content: impl Read + Seek) -> Result<()> {
        self.written.fetch_add(room_for(blob.size), Ordering::Relaxed);
        write(&self.place_of(blob.digest), content, None)
    }

    /// Like [`ContentStore::put_as`], but renames a `file` from [`files::unpublished_in`] instead of copying it.
    #[cfg(feature = "remote-cache")]
    pub(crate) fn put_file(&self, blob: BlobId, file: tempfile::NamedTempFile) -> Result<()> {
        self.written.fetch_add(room_for(blob.size), Ordering::Relaxed);
        let place = self.place_of(blob.digest);
        file.persist(&place).map(drop).with_context(|| format!("cannot write {}", place.display()))
    }

    pub(crate) fn value<T: DeserializeOwned>(&self, blob: BlobId) -> Option<T> {
        let mut bytes = Vec::new();
        self.blob(blob)?.read_to_end(&mut bytes).ok()?;
        postcard::from_bytes(&bytes).ok()
    }

    pub(crate) fn put_value(&self, value: &impl Serialize) -> Result<BlobId> {
        self.put_blob(io::Cursor::new(postcard::to_stdvec(value)?))
    }

    /// Stores a file for runs to see, under the file name of `name`. Returns its path. A program needs `permissions`.
    pub(crate) fn keep(
        &self,
        name: &Path,
        mut content: impl Read + Seek,
        permissions: Option<Permissions>,
    ) -> Result<PathBuf> {
        let digest = BlobId::read(&mut content)?.digest;
        let place = self.named(digest, name)?;
        // An unsandboxed run may have changed the file through its runfiles link. Programs are too large to check.
        let is_intact =
            if permissions.is_some() { place.is_file() } else { Digest::of_file(&place).ok() == Some(digest) };
        if !is_intact {
            write(&place, content, permissions)?;
        }
        Ok(place)
    }

    /// Like [`ContentStore::keep`], but moves the file or folder at `path` in from a scratch folder.
    pub(crate) fn take(&self, path: &Path) -> Result<PathBuf> {
        let digest = digest_of(path).with_context(|| format!("cannot read {}", path.display()))?;
        let place = self.named(digest, path)?;
        let _keeping = files::lock(&self.folder.with_extension("lock"))?;
        if digest_of(&place).ok() != Some(digest) {
            let cleared = files::remove(&place).and_then(|()| fs::create_dir_all(self.place_of(digest)));
            cleared
                .and_then(|()| fs::rename(path, &place))
                .with_context(|| format!("cannot write {}", place.display()))?;
        }
        Ok(place)
    }

    fn place_of(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn named(&self, digest: Digest, name: &Path) -> Result<PathBuf> {
        Ok(self.place_of(digest).join(name.file_name().context("a kept file has a name")?))
    }
}

/// Opens a file of the cache folder, and marks it as recently used if that is allowed. Eviction goes by that mark.
pub(crate) fn open_as_used(path: &Path) -> io::Result<File> {
    File::open(path).inspect(|file| _ = file.set_modified(SystemTime::now()))
}

/// Reads a file of the cache folder, and marks it as recently used.
pub(crate) fn read_as_used(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_as_used(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// The disk space that a file of `bytes` bytes takes, in whole blocks.
pub(crate) fn room_for(bytes: u64) -> u64 {
    bytes.max(1).div_ceil(BLOCK).saturating_mul(BLOCK)
}

fn write(place: &Path, mut content: impl Read + Seek, permissions: Option<Permissions>) -> Result<()> {
    content.rewind()?;
    files::publish_with(place, |file| {
        io::copy(&mut content, file)?;
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))
    })
}

fn digest_of(path: &Path) -> io::Result<Digest> {
    let found = path.symlink_metadata()?;
    let mut hasher = Hasher::default();
    if found.is_dir() {
        hasher.bytes("folder");
        for name in files::sorted_names_in(path)? {
            hasher.text(&name).digest(digest_of(&path.join(&name))?);
        }
    } else if found.is_symlink() {
        hasher.bytes("link").text(fs::read_link(path)?);
    } else if found.is_file() {
        hasher.bytes(if files::is_executable(&found) { "program" } else { "file" }).digest(Digest::of_file(path)?);
    } else {
        return Err(io::Error::other("it holds a socket, FIFO or device"));
    }
    Ok(hasher.finish())
}
