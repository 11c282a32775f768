//! A pass as the server holds it, with its inputs [blurred](crate::cache::blur) and salted with its key.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::blur;
use crate::cache::discovered::DiscoveredInputs;
use crate::cache::entry::ActionCacheEntry;
use crate::cache::tracker::InputTracker;
use crate::cas::{Digest, Hasher};

#[derive(Serialize, Deserialize)]
pub(super) struct SharedPass {
    /// The public name of its key.
    name: Digest,
    /// Its `own` inputs are blurred.
    entry: ActionCacheEntry,
    /// One digest of the true states of all those inputs. Only this tells whether the variables have the same values.
    states: Digest,
}

impl SharedPass {
    pub(super) fn new(key: Digest, entry: &ActionCacheEntry) -> Self {
        let own = blur::inputs(&entry.own, Some(key));
        Self {
            name: blur::public_name(key),
            states: states(key, &entry.own),
            entry: ActionCacheEntry { own, ..entry.clone() },
        }
    }

    /// The pass as a local cache would hold it, or else how this host differs. `None` if it is damaged or of another `key`.
    pub(super) fn check(self, key: Digest, tracker: &InputTracker) -> Option<Result<ActionCacheEntry, Arc<[String]>>> {
        if self.name != blur::public_name(key) {
            return None;
        }
        let current = self.entry.own.renewed(tracker.now());
        let mut changes = blur::differences(&self.entry.own, &current, Some(key), tracker.now());
        if changes.is_empty() && states(key, &current) != self.states {
            let variables = blur::one_of(blur::set_variables(&current));
            changes.push(format!("{} changed", variables.as_deref().unwrap_or("an input")));
        }
        let changes = tracker.with_other_changes(changes, &self.entry)?;
        Some(if changes.is_empty() { Ok(ActionCacheEntry { own: current, ..self.entry }) } else { Err(changes) })
    }
}

fn states(key: Digest, inputs: &DiscoveredInputs) -> Digest {
    Hasher::default().bytes("states").digest(key).bytes(inputs.encoded()).finish()
}
