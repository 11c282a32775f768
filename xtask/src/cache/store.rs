//! Records and blobs in the cache's folder. Each is published by rename and checked when it is read.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::{BLOBS, CacheFolder, open_used, room_for};
use crate::cargo::memo::{seal, unseal};
use crate::cas::Digest;
use crate::files;

pub(super) struct Store {
    pub(super) folder: CacheFolder,
    written: AtomicU64,
}

/// Names some content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Blob {
    pub(super) digest: Digest,
    pub(super) size: u64,
}

impl Blob {
    /// Of all of `content`.
    pub(super) fn read(mut content: impl Read + Seek) -> io::Result<Self> {
        content.rewind()?;
        Ok(Self { digest: Digest::of_reader(&mut content)?, size: content.stream_position()? })
    }
}

impl Store {
    pub(super) fn new(folder: CacheFolder) -> Self {
        Self { folder, written: AtomicU64::new(0) }
    }

    /// `None` if it is missing, damaged or was written under another name.
    pub(super) fn record<T: DeserializeOwned>(&self, bucket: &str, name: &str) -> Option<T> {
        let mut bytes = Vec::new();
        open_used(&self.folder.path.join(bucket).join(name)).ok()?.read_to_end(&mut bytes).ok()?;
        unseal::<(String, T)>(&bytes).filter(|(written_as, _)| written_as == name).map(|(_, value)| value)
    }

    pub(super) fn put_record(&self, bucket: &str, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes = seal(&(name, value))?;
        self.written.fetch_add(room_for(bytes.len() as u64), Ordering::Relaxed);
        files::publish(&self.folder.path.join(bucket).join(name), &bytes)
    }

    /// `None` if it is missing or damaged.
    pub(super) fn blob(&self, blob: Blob) -> Option<File> {
        let mut file = open_used(&self.place_of(blob)).ok()?;
        (Blob::read(&mut file).ok()? == blob && file.rewind().is_ok()).then_some(file)
    }

    pub(super) fn put_blob(&self, mut content: impl Read + Seek) -> Result<Blob> {
        let blob = Blob::read(&mut content)?;
        if self.blob(blob).is_none() {
            self.put_as(blob, content)?;
        }
        Ok(blob)
    }

    /// Stores the `content` that `blob` was read from.
    pub(super) fn put_as(&self, blob: Blob, mut content: impl Read + Seek) -> Result<()> {
        content.rewind()?;
        self.written.fetch_add(room_for(blob.size), Ordering::Relaxed);
        files::publish_with(&self.place_of(blob), |file| io::copy(&mut content, file).map(drop))
    }

    pub(super) fn value<T: DeserializeOwned>(&self, blob: Blob) -> Option<T> {
        let mut bytes = Vec::new();
        self.blob(blob)?.read_to_end(&mut bytes).ok()?;
        postcard::from_bytes(&bytes).ok()
    }

    pub(super) fn put_value(&self, value: &impl Serialize) -> Result<Blob> {
        self.put_blob(io::Cursor::new(postcard::to_stdvec(value)?))
    }

    /// Brings the folder within its limit.
    pub(super) fn trim(&self) -> Result<()> {
        self.folder.account(self.written.swap(0, Ordering::Relaxed))
    }

    fn place_of(&self, blob: Blob) -> PathBuf {
        self.folder.path.join(BLOBS).join(blob.digest.to_string())
    }
}
