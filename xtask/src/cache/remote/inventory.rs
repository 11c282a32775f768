//! The inputs of a target's last upload, which the server keeps for `--explain`. They are [blurred](crate::cache::blur).

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::blur;
use crate::cache::key::{self, BUILT, COMMAND, HOST_FOLDERS, KeyedAction, OUTSIDE, PATHS, RUNFILES, VARIABLE};
use crate::cache::merkle::{InputState, Listing, MerkleStore};
use crate::cache::tracker::InputTracker;
use crate::cas::Digest;
use crate::util::once_map::OnceMap;

/// The most names in an inventory. Past it, `--explain` names a folder in place of its files.
const MOST_LISTED: usize = 10_000;
/// A built file of this size cannot be guessed without its sources. A smaller one may hold little but a variable's value.
const UNGUESSABLE: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct InputInventory {
    /// The digest that a server gets in place of the key.
    name: Digest,
    top: Digest,
    listings: BTreeMap<Digest, Arc<Listing>>,
}

/// Makes inventories, and compares an uploaded inventory with the local inputs.
pub(super) struct InventoryMaker {
    tracker: Arc<InputTracker>,
    blurred: MerkleStore,
    /// The blurred form of each folder in the tracker's trees, by digest. Many actions share the large folders.
    folders: OnceMap<Digest, InputState>,
}

impl InventoryMaker {
    pub(super) fn new(tracker: Arc<InputTracker>) -> Self {
        Self { tracker, blurred: MerkleStore::default(), folders: OnceMap::new() }
    }

    pub(super) fn of(&self, key: Digest) -> InputInventory {
        let top = self.top(key);
        InputInventory { name: blur::public_name(key), top, listings: self.blurred.reachable([top], MOST_LISTED) }
    }

    /// The lines of `--explain` for an action that the server has no pass of, given the `last` upload of its target.
    pub(super) fn explain(&self, keyed: &KeyedAction<'_>, last: InputInventory) -> Vec<String> {
        if last.name == blur::public_name(keyed.key) {
            return vec!["nothing differs, but its result was evicted".to_owned()];
        }
        // Each listing is hashed again, so a listing that does not match its claimed digest is never found.
        last.listings.into_values().for_each(|listing| _ = self.blurred.add(Arc::unwrap_or_clone(listing)));
        let lines = key::differences(&self.blurred, &self.tracker.shared.places, last.top, self.top(keyed.key));
        if !lines.is_empty() {
            return lines;
        }
        let action = keyed.action;
        let of_user = action.private.union(&action.personal).filter(|name| action.env.contains_key(*name));
        let likely = blur::one_of(of_user).map_or_else(String::new, |variables| format!(", perhaps {variables}"));
        vec![format!("the command, a generated file or the value of a variable changed{likely}")]
    }

    /// The blurred tree of the inputs with this `key`.
    fn top(&self, key: Digest) -> Digest {
        let parts = self.tracker.history.trees.get(key).unwrap_or_default();
        let part = |(name, item): &(OsString, InputState)| {
            let blurred = match name.to_str()? {
                // These parts are left out, as each can be derived from a variable's value alone.
                name if [COMMAND, RUNFILES, OUTSIDE].contains(&name) || HOST_FOLDERS.contains(&name) => return None,
                PATHS => self.map(item, |name, item| (name.into(), item.clone())),
                VARIABLE => self.map(item, |name, _| (name.into(), InputState::Present)),
                BUILT => self.map(item, built_file),
                _ => self.whole(item),
            };
            Some((name.clone(), blurred))
        };
        self.blurred.add(parts.iter().filter_map(part).collect())
    }

    /// The blurred `item`, with all that is below it.
    fn whole(&self, item: &InputState) -> InputState {
        let InputState::Folder(digest) = item else { return blur::item(item, None) };
        self.folders.get(*digest, || self.map(item, |name, item| (name.into(), self.whole(item))))
    }

    /// A copy of `folder` in which `blur_entry` has been applied to each entry.
    fn map(
        &self,
        folder: &InputState,
        blur_entry: impl Fn(&OsStr, &InputState) -> (OsString, InputState),
    ) -> InputState {
        let listing =
            if let InputState::Folder(digest) = folder { self.tracker.history.trees.get(*digest) } else { None };
        match listing {
            Some(listing) => self.blurred.folder(listing.iter().map(|(name, item)| blur_entry(name, item))),
            None => blur::item(folder, None),
        }
    }
}

/// The blurred entry for a built file at `path`. A genrule's output has the digest of its content in that path.
fn built_file(path: &OsStr, item: &InputState) -> (OsString, InputState) {
    let is_digest = |name: &OsStr| name.len() == 64 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
    let path: std::path::PathBuf =
        Path::new(path).iter().map(|name| if is_digest(name) { "*".as_ref() } else { name }).collect();
    let state = match item {
        InputState::File { size: UNGUESSABLE.., .. } | InputState::Missing => blur::item(item, None),
        _ => InputState::Present,
    };
    (path.into(), state)
}
