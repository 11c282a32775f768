//! Moving blobs between the local store and the server's: small ones in batches, and large ones as streams.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Cursor, Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use api::content_addressable_storage_client::ContentAddressableStorageClient as Storage;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::{bytestream, rpc};
use tonic::Status;

use super::client::{Client, Fault};
use crate::cache::store::{Blob, Store};
use crate::digest::Digest;

/// More than what a digest and its framing add to a batch.
const ENTRY: u64 = 128;
/// The bytes in one message of a stream.
const CHUNK: u64 = 64 << 10;

/// Blobs that are made for the server alone, and are not in the local store.
#[derive(Default)]
pub(super) struct Made(HashMap<Blob, Vec<u8>>);

impl Made {
    pub(super) fn add(&mut self, bytes: Vec<u8>) -> Blob {
        let blob = Blob::of(&bytes);
        self.0.insert(blob, bytes);
        blob
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Blob {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of_bytes(bytes), size: bytes.len() as u64 }
    }

    pub(super) fn named(digest: Option<&api::Digest>) -> Option<Self> {
        Some(Self { digest: Digest::parse(&digest?.hash)?, size: digest?.size_bytes.try_into().ok()? })
    }
}

impl From<Blob> for api::Digest {
    fn from(blob: Blob) -> Self {
        Self { hash: blob.digest.to_string(), size_bytes: blob.size.cast_signed() }
    }
}

impl Client {
    /// Brings into `store` those of `blobs` that it lacks, each checked against its digest.
    pub(super) fn download(&self, blobs: impl IntoIterator<Item = Blob>, store: &Store) -> Result<(), Fault> {
        let mut lacking: BTreeSet<_> = blobs.into_iter().collect();
        lacking.retain(|blob| store.blob(*blob).is_none());
        let (large, small): (Vec<_>, Vec<_>) = lacking.into_iter().partition(|blob| self.is_large(*blob));
        for batch in self.batches(small, |blob| blob.size) {
            let question = api::BatchReadBlobsRequest {
                instance_name: self.instance.clone(),
                digests: batch.iter().map(|blob| (*blob).into()).collect(),
                ..Default::default()
            };
            let answer = self.call(question, async |request| self.storage().batch_read_blobs(request).await)??;
            let mut parts: HashMap<_, _> =
                answer.responses.into_iter().map(|part| (Blob::named(part.digest.as_ref()), part)).collect();
            for blob in batch {
                let part = parts.remove(&Some(blob)).ok_or_else(|| Status::not_found(""))?;
                check(part.status)?;
                receive(blob, Cursor::new(part.data), store)?;
            }
        }
        large.into_iter().try_for_each(|blob| self.read(blob, store))
    }

    /// Sends all that is `made`, and `stored`, but for what the server has already.
    pub(super) fn upload(&self, mut made: Made, stored: Vec<Blob>, store: &Store) -> Result<(), Fault> {
        let mut all: BTreeSet<_> = made.0.keys().copied().chain(stored).collect();
        // Every server has the empty blob.
        all.retain(|blob| blob.size > 0);
        if all.iter().any(|blob| blob.size > self.limits.blob) {
            return Err(Fault::Result(format!("it takes no file of more than {} bytes", self.limits.blob)));
        }
        let mut content = |blob| -> io::Result<Box<dyn Read + Send>> {
            Ok(match made.0.remove(&blob) {
                Some(bytes) => Box::new(Cursor::new(bytes)),
                None => Box::new(store.blob(blob).ok_or_else(|| io::Error::other("a part of it was evicted"))?),
            })
        };
        let (large, small): (Vec<_>, Vec<_>) = self.missing(all)?.into_iter().partition(|blob| self.is_large(*blob));
        for batch in self.batches(small, |blob| blob.size) {
            let mut update =
                api::BatchUpdateBlobsRequest { instance_name: self.instance.clone(), ..Default::default() };
            for blob in batch {
                let mut part =
                    api::batch_update_blobs_request::Request { digest: Some(blob.into()), ..Default::default() };
                content(blob)?.read_to_end(&mut part.data)?;
                update.requests.push(part);
            }
            let answer = self.call(update, async |request| self.storage().batch_update_blobs(request).await)??;
            answer.responses.into_iter().try_for_each(|part| check(part.status))?;
        }
        large.into_iter().try_for_each(|blob| self.write(blob, content(blob)?))
    }

    fn missing(&self, mut blobs: BTreeSet<Blob>) -> Result<BTreeSet<Blob>, Fault> {
        let mut missing = BTreeSet::new();
        for batch in self.batches(blobs.iter().copied(), |_| 0) {
            let question = api::FindMissingBlobsRequest {
                instance_name: self.instance.clone(),
                blob_digests: batch.into_iter().map(Into::into).collect(),
                ..Default::default()
            };
            let answer = self.call(question, async |request| self.storage().find_missing_blobs(request).await)??;
            missing.extend(answer.missing_blob_digests.iter().filter_map(|digest| Blob::named(Some(digest))));
        }
        // A server must not get a blob just by naming it.
        blobs.retain(|blob| missing.contains(blob));
        Ok(blobs)
    }

    fn read(&self, blob: Blob, store: &Store) -> Result<(), Fault> {
        let question = bytestream::ReadRequest { resource_name: self.resource("", blob), ..Default::default() };
        let mut stream =
            self.call(question, async |request| ByteStreamClient::new(self.channel.clone()).read(request).await)??;
        let mut file = tempfile::tempfile_in(&store.folder.path)?;
        let mut next = async || loop {
            match stream.message().await {
                Ok(Some(part)) if part.data.is_empty() => {}
                part => return part,
            }
        };
        while file.stream_position()? <= blob.size
            && let Some(part) = self.wait(next(), || false)??
        {
            file.write_all(&part.data)?;
        }
        receive(blob, file, store)
    }

    fn write(&self, blob: Blob, mut content: Box<dyn Read + Send>) -> Result<(), Fault> {
        let mut name = self.resource(&format!("uploads/{}/", random_uuid()), blob);
        let has_advanced = Arc::new(AtomicBool::new(false));
        let (advance, chunk) = (Arc::clone(&has_advanced), CHUNK.min(self.limits.batch));
        // If the content cannot be read, the stream ends early and the server commits nothing.
        let parts = (0..blob.size).step_by(chunk as usize).map_while(move |offset| {
            let mut data = vec![0; chunk.min(blob.size - offset) as usize];
            content.read_exact(&mut data).ok()?;
            advance.store(true, Ordering::Relaxed);
            Some(bytestream::WriteRequest {
                resource_name: std::mem::take(&mut name),
                write_offset: offset.cast_signed(),
                finish_write: offset + chunk >= blob.size,
                data,
            })
        });
        let mut client = ByteStreamClient::new(self.channel.clone());
        let written = client.write(self.request(tokio_stream::iter(parts)));
        let answer = self.wait(written, || has_advanced.swap(false, Ordering::Relaxed))??.into_inner();
        let is_whole = answer.committed_size == blob.size.cast_signed();
        is_whole.then_some(()).ok_or_else(|| Fault::Result("it stored only a part of a file".to_owned()))
    }

    fn is_large(&self, blob: Blob) -> bool {
        blob.size.saturating_add(ENTRY) > self.room()
    }

    fn batches(&self, blobs: impl IntoIterator<Item = Blob>, size: fn(Blob) -> u64) -> Vec<Vec<Blob>> {
        let (mut batches, mut room) = (Vec::<Vec<_>>::new(), 0);
        for blob in blobs {
            if room < size(blob) + ENTRY {
                batches.push(Vec::new());
                room = self.room();
            }
            room = room.saturating_sub(size(blob) + ENTRY);
            batches.last_mut().expect("the first blob starts a batch").push(blob);
        }
        batches
    }

    /// What a batch can hold besides the instance's name.
    fn room(&self) -> u64 {
        self.limits.batch.saturating_sub(self.instance.len() as u64 + ENTRY)
    }

    fn resource(&self, upload: &str, blob: Blob) -> String {
        let slash = if self.instance.is_empty() { "" } else { "/" };
        format!("{}{slash}{upload}blobs/{}/{}", self.instance, blob.digest, blob.size)
    }

    fn storage(&self) -> Storage<tonic::transport::Channel> {
        Storage::new(self.channel.clone())
    }
}

/// What befell one blob says nothing of the others.
fn check(status: Option<rpc::Status>) -> Result<(), Fault> {
    let Some(status) = status.filter(|status| status.code != 0) else { return Ok(()) };
    Err(match Status::new(status.code.into(), status.message).into() {
        Fault::Server(why) => Fault::Result(why),
        fault => fault,
    })
}

fn receive(blob: Blob, mut content: impl Read + Seek, store: &Store) -> Result<(), Fault> {
    if Blob::read(&mut content)? != blob {
        return Err(Fault::Result("it sent a part of a result that does not match its digest".to_owned()));
    }
    Ok(store.put_as(blob, content)?)
}

fn random_uuid() -> String {
    let [high, low] = [0, 1].map(|half| RandomState::new().hash_one(half));
    let hex = format!("{high:016x}{low:016x}");
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
