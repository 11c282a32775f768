//! Finding the outputs of a unit that Cargo does not launch: to show its warnings, and to keep them from eviction.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::UnitEntry;
use super::store::UnitStore;
use crate::cache::blur;
use crate::cargo::{Unit, diagnostics};
use crate::cas::{Digest, Hasher};

/// Says where a cache has the outputs of one run of a unit, if it has them. It is kept with the unit's rehearsed key.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct OutputsReceipt {
    /// The name of the record with the unit's lists of inputs.
    pub(super) lists: Digest,
    /// The name of the record with the unit's [`UnitEntry`], or else the name whose [`alias_of`] leads to that record.
    pub(super) entry: Digest,
    pub(super) duration: Duration,
    /// True if the unit is of a member or a path dependency, and printed a warning.
    pub(super) has_warnings: bool,
}

impl OutputsReceipt {
    /// `name` and `key` are those of the launch. `printed` holds the unit's standard output and standard error.
    pub(super) fn new(unit: &Unit, name: Digest, key: Digest, duration: Duration, printed: [&[u8]; 2]) -> Self {
        let has_warnings = !unit.is_downloaded && !diagnostics::of(unit, printed[0], printed[1]).is_empty();
        Self { lists: name, entry: blur::public_name(key), duration, has_warnings }
    }

    /// The warnings of the `unit`. `None` if it had some, and no cache has them.
    pub(super) fn warnings(&self, unit: &Unit, store: &UnitStore) -> Option<Vec<String>> {
        if !self.has_warnings {
            return Some(Vec::new());
        }
        (0..store.caches.len()).find_map(|level| {
            let entry = self.entry_at(level, store)?;
            let [_, stdout, stderr] =
                store.caches[level].fetch_blobs(&entry.text_blobs()).then(|| entry.texts(unit, store))??;
            Some(diagnostics::of(unit, &stdout.0, &stderr.0))
        })
    }

    /// Marks the outputs in the local cache as used. The next edit may need them, though this command did not.
    pub(super) fn mark_used(&self, store: &UnitStore) {
        let _ = store.caches[0].record(self.lists);
        let blobs = self.entry_at(0, store).map(|entry| entry.blobs()).unwrap_or_default();
        blobs.into_iter().for_each(|blob| store.tracker.history.folder.blobs.mark_used(blob));
    }

    fn entry_at(&self, level: usize, store: &UnitStore) -> Option<UnitEntry> {
        store.read(level, self.entry).or_else(|| store.read(level, store.read(level, alias_of(self.entry))?))
    }
}

/// The name of the record that holds the real name of an entry, where a receipt has another.
///
/// A receipt is made as soon as its unit ends. The search of the unit's outputs comes later, and may add to the key.
pub(super) fn alias_of(name_in_receipt: Digest) -> Digest {
    Hasher::default().bytes("alias").digest(name_in_receipt).finish()
}
