//! What the local and the remote cache have in common. Neither knows of the other.

use std::sync::Arc;

use anyhow::Result;

use super::entry::ActionCacheEntry;
use super::key::KeyedAction;
use crate::cas::Digest;

/// Entries by key. The blobs that they name pass through the local content store.
pub(crate) trait ActionCache: Send + Sync {
    /// A pass that holds on this host.
    fn get(&self, keyed: &KeyedAction<'_>) -> Result<ActionCacheEntry, Miss>;

    fn put(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()>;

    /// Forgets the passes of an action that has failed, if it can.
    fn evict(&self, _: &KeyedAction<'_>) -> Result<()> {
        Ok(())
    }

    /// The lines of `--explain` for one of its misses.
    fn explain(&self, keyed: &KeyedAction<'_>, miss: &Miss) -> Vec<String>;

    /// What was last put under this `name`. Records tell what units used and that they compiled.
    fn record(&self, name: Digest) -> Option<Vec<u8>>;

    fn put_record(&self, name: Digest, record: Vec<u8>) -> Result<()>;

    /// Whether [`ActionCache::put_record`] keeps anything.
    fn takes_records(&self) -> bool {
        true
    }

    /// Waits for what is under way. It gives the one warning that all faults cost, and what went over a network.
    fn finish(&self) -> (Option<String>, Option<Traffic>);
}

/// Why a look-up gave no pass.
#[derive(Clone)]
pub(crate) enum Miss {
    Unknown,
    /// These inputs passed, but on a host that differed as these lines say.
    Outdated(Arc<[String]>),
    /// The entry, or the cache, cannot be used.
    Damaged,
    /// These inputs have failed since they last passed, so no other cache is to be believed either.
    Evicted,
}

/// What a run got from a server and gave to it, counted in passes.
#[derive(Clone, Copy)]
pub(crate) struct Traffic {
    pub(crate) downloaded: usize,
    pub(crate) uploaded: usize,
}
