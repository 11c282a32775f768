//! The cache in a folder of this machine.

use std::sync::Arc;

use anyhow::Result;

use super::action_cache::{ActionCache, CacheMiss, RemoteTraffic};
use super::entry::ActionCacheEntry;
use super::folder::RESULTS;
use super::key::{self, KeyedAction};
use super::tracker::InputTracker;
use crate::cas::{BlobId, Bytes, Digest};

/// The most passes that are kept under one key. Each pass is for a different state of the discovered inputs.
const MOST_ENTRIES: usize = 8;

/// The line of `--explain` for a target that has nothing to be compared with.
pub(crate) const FIRST_RUN: &str = "no earlier run is known";

pub(crate) struct LocalCache(pub(crate) Arc<InputTracker>);

impl LocalCache {
    /// The passes under the action's key, newest first. An empty list means that the action has failed.
    fn entries(&self, keyed: &KeyedAction<'_>) -> Option<Vec<ActionCacheEntry>> {
        self.0.history.folder.record(RESULTS, &keyed.key.to_string())
    }

    fn set_entries(&self, keyed: &KeyedAction<'_>, entries: &[ActionCacheEntry]) -> Result<()> {
        self.0.history.folder.put_record(RESULTS, &keyed.key.to_string(), &entries)
    }
}

impl ActionCache for LocalCache {
    fn get(&self, keyed: &KeyedAction<'_>) -> Result<ActionCacheEntry, CacheMiss> {
        let entries = self.entries(keyed).ok_or(CacheMiss::Unknown)?;
        let mut miss = if entries.is_empty() { CacheMiss::Evicted } else { CacheMiss::Damaged };
        for entry in entries {
            match self.0.changes_since(&entry) {
                Some(changes) if changes.is_empty() => return Ok(entry),
                Some(changes) if !matches!(&miss, CacheMiss::Outdated(fewer) if fewer.len() <= changes.len()) => {
                    miss = CacheMiss::Outdated(changes);
                }
                _ => {}
            }
        }
        Err(miss)
    }

    fn put(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()> {
        let others = self
            .entries(keyed)
            .into_iter()
            .flatten()
            .filter(|other| (other.used, &other.own) != (entry.used, &entry.own));
        self.set_entries(keyed, &Vec::from_iter([entry.clone()].into_iter().chain(others).take(MOST_ENTRIES)))
    }

    fn evict(&self, keyed: &KeyedAction<'_>) -> Result<()> {
        self.set_entries(keyed, &[])
    }

    fn explain(&self, keyed: &KeyedAction<'_>, miss: &CacheMiss) -> Vec<String> {
        let history = &self.0.history;
        let line = match (miss, history.last_key(&keyed.name())) {
            (CacheMiss::Outdated(changes), _) => return changes.to_vec(),
            (CacheMiss::Evicted, _) => "it has failed with these inputs",
            (CacheMiss::Damaged, _) => "a part of its result was evicted or damaged",
            (CacheMiss::Unknown, None) => {
                let elsewhere = history.key_elsewhere(&keyed.name());
                let moved = elsewhere.and_then(|key| key::moved_since(&history.trees, &self.0.shared.places, key));
                return vec![moved.unwrap_or_else(|| FIRST_RUN.to_owned())];
            }
            (CacheMiss::Unknown, Some(last)) if last == keyed.key => {
                "nothing changed, but its last result was not kept, or was evicted or damaged"
            }
            (CacheMiss::Unknown, Some(last)) => {
                match key::differences(&history.trees, &self.0.shared.places, last, keyed.key) {
                    lines if lines.is_empty() => "an input changed, and the record of its last ones is lost",
                    lines => return lines,
                }
            }
        };
        vec![line.to_owned()]
    }

    fn record(&self, name: Digest) -> Option<Vec<u8>> {
        self.0.history.folder.record(RESULTS, &name.to_string()).map(|Bytes(record)| record)
    }

    fn put_record(&self, name: Digest, record: Vec<u8>, _: &[BlobId]) -> Result<()> {
        self.0.history.folder.put_record(RESULTS, &name.to_string(), &Bytes(record))
    }

    fn finish(&self) -> (Option<String>, Option<RemoteTraffic>) {
        // A failure to save the history only costs time on the next run.
        let _ = self.0.history.save();
        (None, None)
    }
}
