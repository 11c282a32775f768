//! The interface that the local cache and the remote cache both implement. Neither cache knows of the other.

use std::sync::Arc;

use anyhow::Result;

use super::entry::ActionCacheEntry;
use super::key::KeyedAction;
use crate::cas::{BlobId, Digest};

/// How many look-ups a remote cache gets at once.
pub(crate) const LOOK_UPS: usize = 16;

/// A cache of passes by key. The blobs that an entry names are exchanged through the local content store.
pub(crate) trait ActionCache: Send + Sync {
    /// Finds a pass under the action's key whose discovered inputs are unchanged on this host.
    fn get(&self, keyed: &KeyedAction<'_>) -> Result<ActionCacheEntry, CacheMiss>;

    fn put(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()>;

    /// Forgets the passes of an action that has failed, if this cache supports removal.
    fn evict(&self, _: &KeyedAction<'_>) -> Result<()> {
        Ok(())
    }

    /// The lines that `--explain` prints for a `miss` in this cache.
    fn explain(&self, keyed: &KeyedAction<'_>, miss: &CacheMiss) -> Vec<String>;

    /// The record last stored under this `name`. Records tell what the units of builds used and made.
    fn record(&self, name: Digest) -> Option<Vec<u8>>;

    /// Fetches these records side by side, so that later calls of [`ActionCache::record`] need not wait.
    fn prefetch_records(&self, _: &[Digest]) {}

    /// Puts the blobs that one of this cache's records refers to into the local content store. Returns false if it cannot.
    fn fetch_blobs(&self, _: &[BlobId]) -> bool {
        true
    }

    /// Stores a `record`, which refers to these `blobs` of the local content store.
    fn put_record(&self, name: Digest, record: Vec<u8>, blobs: &[BlobId]) -> Result<()>;

    /// Whether [`ActionCache::put_record`] keeps anything.
    fn takes_records(&self) -> bool {
        true
    }

    /// Waits for pending writes. Returns a single warning for all faults, and the network traffic, if any.
    fn finish(&self) -> (Option<String>, Option<RemoteTraffic>);
}

/// Why a look-up gave no pass.
#[derive(Clone)]
pub(crate) enum CacheMiss {
    Unknown,
    /// The action passed with this key, but on a host that differed. The lines describe the differences.
    Outdated(Arc<[String]>),
    /// The entry, or the cache, cannot be used.
    Damaged,
    /// The action has failed with this key since its last pass, so a pass in another cache must not be used either.
    Evicted,
}

/// How many passes a command downloaded from the remote cache and uploaded to it.
#[derive(Clone, Copy)]
pub(crate) struct RemoteTraffic {
    pub(crate) downloaded: usize,
    pub(crate) uploaded: usize,
}
