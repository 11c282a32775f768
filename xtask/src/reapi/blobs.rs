//! Moving blobs between the local store and the server's: small ones in batches, and large ones as streams.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::atomic::Ordering;

use api::content_addressable_storage_client::ContentAddressableStorageClient as Storage;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::rpc;
use prost::Message;
use tonic::Status;

use super::client::{Client, Fault, SHA256};
use super::streams::{Content, LEVEL};
use crate::cas::{BlobId, ContentStore, Digest};
use crate::files;

/// An upper bound on the bytes that one blob's digest and framing add to a batch.
const ENTRY: u64 = 128;
const ZSTD: i32 = api::compressor::Value::Zstd as i32;

/// Blobs that are made for the server alone, and are not in the local store.
#[derive(Default)]
pub(crate) struct InMemoryBlobs(HashMap<BlobId, Vec<u8>>);

impl InMemoryBlobs {
    pub(crate) fn add(&mut self, bytes: Vec<u8>) -> BlobId {
        let blob = BlobId::of(&bytes);
        self.0.insert(blob, bytes);
        blob
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = BlobId> {
        self.0.keys().copied()
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl BlobId {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of_bytes(bytes), size: bytes.len() as u64 }
    }

    pub(crate) fn named(digest: Option<&api::Digest>) -> Option<Self> {
        Some(Self { digest: Digest::parse(&digest?.hash)?, size: digest?.size_bytes.try_into().ok()? })
    }
}

impl From<BlobId> for api::Digest {
    fn from(blob: BlobId) -> Self {
        Self { hash: blob.digest.to_string(), size_bytes: blob.size.cast_signed() }
    }
}

impl Client {
    /// Downloads the `blobs` that `store` lacks into `store`, and checks each against its digest.
    pub(crate) fn download(&self, blobs: impl IntoIterator<Item = BlobId>, store: &ContentStore) -> Result<(), Fault> {
        let mut lacking: BTreeSet<_> = blobs.into_iter().collect();
        lacking.retain(|blob| store.blob(*blob).is_none());
        let (large, small): (Vec<_>, Vec<_>) = lacking.into_iter().partition(|blob| self.is_large(*blob));
        for batch in self.batches(small, |blob| blob.size) {
            self.in_batch(batch, |blobs| {
                let keyed = api::BatchReadBlobsRequest {
                    instance_name: self.instance.clone(),
                    digests: blobs.iter().map(|blob| (*blob).into()).collect(),
                    digest_function: SHA256,
                    acceptable_compressors: self.limits.compresses_streams.then_some(ZSTD).into_iter().collect(),
                };
                let answer = self.once(keyed, async |request| self.storage().batch_read_blobs(request).await)??;
                let mut parts: HashMap<_, _> =
                    answer.responses.into_iter().map(|part| (BlobId::named(part.digest.as_ref()), part)).collect();
                let take = |blob: &BlobId| {
                    let part = parts.remove(&Some(*blob)).ok_or_else(|| Status::not_found(""))?;
                    check(part.status)?;
                    let data = match part.compressor {
                        ZSTD => zstd::bulk::decompress(&part.data, blob.size as usize).unwrap_or_default(),
                        _ => part.data,
                    };
                    check_content(*blob, Cursor::new(&data))?;
                    Ok(store.put_as(*blob, Cursor::new(data))?)
                };
                Ok(blobs.iter().map(take).collect())
            })?;
        }
        large.into_iter().try_for_each(|blob| {
            let mut file = files::unpublished_in(&store.folder)?;
            self.read(blob, file.as_file_mut())?;
            check_content(blob, file.as_file())?;
            Ok(store.put_file(blob, file)?)
        })
    }

    /// Uploads the in-memory blobs of `made` and the `stored` blobs of `store`, except those that the server has.
    pub(crate) fn upload(&self, made: InMemoryBlobs, stored: Vec<BlobId>, store: &ContentStore) -> Result<(), Fault> {
        let open = |blob| store.blob(blob).ok_or_else(|| io::Error::other("a part of it was evicted").into());
        self.send(made.blobs().chain(stored).collect(), &made, open)
    }

    /// Uploads the blobs of `all` that the server lacks. `open` gives the file of each blob that is not in `made`.
    pub(super) fn send(
        &self,
        mut all: BTreeSet<BlobId>,
        made: &InMemoryBlobs,
        open: impl Fn(BlobId) -> Result<File, Fault>,
    ) -> Result<(), Fault> {
        // Every server has the empty blob.
        all.retain(|blob| blob.size > 0);
        if all.iter().any(|blob| blob.size > self.limits.blob) {
            return Err(Fault::Result(format!("it takes no file of more than {} bytes", self.limits.blob)));
        }
        let content = |blob, offset| -> Result<Content, Fault> {
            if let Some(bytes) = made.0.get(&blob) {
                return Ok(Box::new(Cursor::new(bytes[offset as usize..].to_vec())));
            }
            let mut file = open(blob)?;
            file.seek(SeekFrom::Start(offset))?;
            Ok(Box::new(file))
        };
        let (large, small): (Vec<_>, Vec<_>) = self.missing(all)?.into_iter().partition(|blob| self.is_large(*blob));
        for batch in self.batches(small, |blob| blob.size) {
            self.in_batch(batch, |blobs| {
                let mut update = api::BatchUpdateBlobsRequest {
                    instance_name: self.instance.clone(),
                    digest_function: SHA256,
                    ..Default::default()
                };
                for &blob in blobs {
                    let mut part =
                        api::batch_update_blobs_request::Request { digest: Some(blob.into()), ..Default::default() };
                    content(blob, 0)?.read_to_end(&mut part.data)?;
                    let packed =
                        self.limits.compresses_batches.then(|| zstd::bulk::compress(&part.data, LEVEL)).transpose()?;
                    if let Some(packed) = packed.filter(|packed| packed.len() < part.data.len()) {
                        (part.data, part.compressor) = (packed, ZSTD);
                    }
                    self.sent.fetch_add(part.data.len() as u64, Ordering::Relaxed);
                    update.requests.push(part);
                }
                let answer = self.once(update, async |request| self.storage().batch_update_blobs(request).await)??;
                let mut statuses: HashMap<_, _> = answer
                    .responses
                    .into_iter()
                    .map(|part| (BlobId::named(part.digest.as_ref()), part.status))
                    .collect();
                Ok(blobs.iter().map(|blob| check(statuses.remove(&Some(*blob)).flatten())).collect())
            })?;
        }
        large.into_iter().try_for_each(|blob| self.write(blob, |offset| content(blob, offset)))
    }

    /// Runs `call`, which returns an outcome for each blob, and retries it with the blobs whose faults are transient.
    fn in_batch(
        &self,
        mut blobs: Vec<BlobId>,
        call: impl Fn(&[BlobId]) -> Result<Vec<Result<(), Fault>>, Fault>,
    ) -> Result<(), Fault> {
        self.retrying(|_| {
            let endings = call(&blobs)?;
            let mut longest = None;
            for (blob, ending) in std::mem::take(&mut blobs).into_iter().zip(endings) {
                match ending {
                    Err(Fault::Transient { delay, why }) => {
                        blobs.push(blob);
                        longest = longest.max(Some((delay, why)));
                    }
                    ending => ending?,
                }
            }
            longest.map_or(Ok(()), |(delay, why)| Err(Fault::Transient { delay, why }))
        })
    }

    fn missing(&self, mut blobs: BTreeSet<BlobId>) -> Result<BTreeSet<BlobId>, Fault> {
        let mut missing = BTreeSet::new();
        for batch in self.batches(blobs.iter().copied(), |_| 0) {
            let keyed = api::FindMissingBlobsRequest {
                instance_name: self.instance.clone(),
                blob_digests: batch.into_iter().map(Into::into).collect(),
                digest_function: SHA256,
            };
            let answer = self.call(keyed, async |request| self.storage().find_missing_blobs(request).await)?;
            missing.extend(answer.missing_blob_digests.iter().filter_map(|digest| BlobId::named(Some(digest))));
        }
        // A server must not obtain a blob that was not offered to it, just by naming the blob as missing.
        blobs.retain(|blob| missing.contains(blob));
        Ok(blobs)
    }

    fn is_large(&self, blob: BlobId) -> bool {
        blob.size.saturating_add(ENTRY) > self.room()
    }

    fn batches(&self, blobs: impl IntoIterator<Item = BlobId>, size: fn(BlobId) -> u64) -> Vec<Vec<BlobId>> {
        let mut batches = Vec::<Vec<_>>::new();
        let mut room = 0;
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

    /// How many bytes a batch can hold besides the instance's name.
    fn room(&self) -> u64 {
        self.limits.batch.saturating_sub(self.instance.len() as u64 + ENTRY)
    }

    fn storage(&self) -> Storage<tonic::transport::Channel> {
        Storage::new(self.channel.clone())
    }
}

/// Checks the status of one blob in a batch. One blob's failure never counts as a failure of the whole server.
fn check(status: Option<rpc::Status>) -> Result<(), Fault> {
    let Some(status) = status.filter(|status| status.code != 0) else { return Ok(()) };
    Err(match Status::with_details(status.code.into(), &status.message, status.encode_to_vec().into()).into() {
        Fault::Server(why) | Fault::Invalid(why) => Fault::Result(why),
        fault => fault,
    })
}

fn check_content(blob: BlobId, content: impl Read + Seek) -> Result<(), Fault> {
    if BlobId::read(content)? != blob {
        return Err(Fault::Result("it sent a part of a result that does not match its digest".to_owned()));
    }
    Ok(())
}
