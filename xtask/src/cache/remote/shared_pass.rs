//! A pass as the server holds it, with its inputs [blurred](crate::cache::blur) and salted with its key.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::blur;
use crate::cache::discovered::DiscoveredInputs;
use crate::cache::entry::ActionCacheEntry;
use crate::cache::tracker::InputTracker;
use crate::cas::{Digest, Hasher};

#[derive(Serialize, Deserialize)]
pub(super) struct BlurredPass {
    /// The digest that a server gets in place of the pass's key.
    name: Digest,
    /// The pass, with its `own` inputs blurred.
    entry: ActionCacheEntry,
    /// One digest of the unblurred states of the `own` inputs. Only this digest shows a change in a variable's value.
    states: Digest,
}

impl BlurredPass {
    pub(super) fn new(key: Digest, entry: &ActionCacheEntry) -> Self {
        let own = blur::inputs(&entry.own, Some(key));
        Self {
            name: blur::public_name(key),
            states: states(key, &entry.own),
            entry: ActionCacheEntry { own, ..entry.clone() },
        }
    }

    /// The pass in its local form, or else how this host differs. `None` if the pass is damaged or has another `key`.
    pub(super) fn check(self, key: Digest, tracker: &InputTracker) -> Option<Result<ActionCacheEntry, Arc<[String]>>> {
        if self.name != blur::public_name(key) {
            return None;
        }
        let current = self.entry.own.renewed(tracker.context());
        let mut changes = blur::differences(&self.entry.own, &current, Some(key), tracker.context());
        if changes.is_empty() && states(key, &current) != self.states {
            let variables = blur::one_of(blur::names_of_set_variables(&current));
            changes.push(format!("{} changed", variables.as_deref().unwrap_or("an input")));
        }
        let changes = tracker.with_other_changes(changes, &self.entry)?;
        Some(if changes.is_empty() { Ok(ActionCacheEntry { own: current, ..self.entry }) } else { Err(changes) })
    }
}

fn states(key: Digest, inputs: &DiscoveredInputs) -> Digest {
    Hasher::default().bytes("states").digest(key).bytes(inputs.encoded()).finish()
}
