//! Merkle trees of inputs, in which each folder is identified by its digest, and the differences between two trees.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use crate::cas::{Digest, Hasher};
use crate::files::{FileStat, RawPath};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum InputState {
    File {
        digest: Digest,
        size: u64,
        permissions: u32,
    },
    Link(RawPath),
    /// A folder, identified by the digest of its listing.
    Folder(Digest),
    /// A folder of which only the names count.
    Names(Digest),
    /// The digest of an input that is no file, link or folder. The value is hashed because it may be a secret.
    Value(Digest),
    /// The input exists, but its content does not count or cannot be read.
    Present,
    Missing,
}

/// The name of the entry in a folder's listing that holds the folder's own permissions.
pub(super) const ITSELF: &str = "";

/// The entries of one folder, sorted by name.
pub(super) type Listing = Vec<(OsString, InputState)>;

/// An in-memory store of folder listings, by their digests.
#[derive(Default)]
pub(super) struct MerkleStore(Mutex<HashMap<Digest, Arc<Listing>>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    Added,
    Removed,
    Changed,
}

impl InputState {
    /// An item for a file of which only the type and the permissions count.
    pub(super) fn mode(stat: FileStat) -> Self {
        Self::value(stat.mode.to_le_bytes())
    }

    pub(super) fn value(bytes: impl AsRef<[u8]>) -> Self {
        Self::Value(Digest::of_bytes(bytes.as_ref()))
    }
}

impl MerkleStore {
    pub(super) fn add(&self, mut listing: Listing) -> Digest {
        listing.sort_by(|a, b| a.0.cmp(&b.0));
        listing.dedup_by(|a, b| a.0 == b.0);
        let mut hasher = Hasher::default();
        for (name, item) in &listing {
            hasher.text(name);
            match item {
                InputState::File { digest, permissions, .. } => hasher.bytes(permissions.to_le_bytes()).digest(*digest),
                InputState::Link(text) => hasher.bytes("l").text(&**text),
                InputState::Folder(digest) => hasher.bytes("f").digest(*digest),
                InputState::Names(digest) => hasher.bytes("n").digest(*digest),
                InputState::Value(digest) => hasher.bytes("v").digest(*digest),
                InputState::Present => hasher.bytes("p"),
                InputState::Missing => hasher.bytes("m"),
            };
        }
        let digest = hasher.finish();
        self.all().entry(digest).or_insert_with(|| Arc::new(listing));
        digest
    }

    pub(super) fn folder<N: Into<OsString>>(&self, entries: impl IntoIterator<Item = (N, InputState)>) -> InputState {
        InputState::Folder(self.add(entries.into_iter().map(|(name, item)| (name.into(), item)).collect()))
    }

    pub(super) fn get(&self, digest: Digest) -> Option<Arc<Listing>> {
        self.all().get(&digest).cloned()
    }

    pub(super) fn extend(&self, listings: impl IntoIterator<Item = (Digest, Arc<Listing>)>) {
        self.all().extend(listings);
    }

    /// The listings that can be reached from `roots`, nearest first, until they hold `room` entries in total.
    pub(super) fn reachable(
        &self,
        roots: impl IntoIterator<Item = Digest>,
        mut room: usize,
    ) -> BTreeMap<Digest, Arc<Listing>> {
        let (mut pending, mut found): (VecDeque<_>, _) = (roots.into_iter().collect(), BTreeMap::new());
        while let Some(digest) = pending.pop_front() {
            if let Some(listing) = self.get(digest).filter(|all| all.len() <= room && !found.contains_key(&digest)) {
                room -= listing.len();
                let inner = |(_, item): &(_, InputState)| {
                    if let InputState::Folder(inner) = item { Some(*inner) } else { None }
                };
                pending.extend(listing.iter().filter_map(inner));
                found.insert(digest, listing);
            }
        }
        found
    }

    /// Adds to `found` each leaf at or below `path` in which the old and the new of the `items` differ.
    pub(super) fn compare(&self, path: &Path, items: [Option<&InputState>; 2], found: &mut Vec<(PathBuf, Change)>) {
        let [old, new] = items.map(|item| item.filter(|item| **item != InputState::Missing));
        if old == new {
            return;
        }
        let entries = |item: Option<&InputState>| match item {
            Some(InputState::Folder(digest)) => self.get(*digest),
            Some(_) => None,
            None => Some(Arc::default()),
        };
        let before = found.len();
        if let (Some(old), Some(new)) = (entries(old), entries(new)) {
            let mut pairs: BTreeMap<_, _> = old.iter().map(|(name, item)| (name, (Some(item), None))).collect();
            for (name, item) in new.iter() {
                pairs.entry(name).or_default().1 = Some(item);
            }
            // An added or removed folder is reported through its contents, and not through its permissions.
            pairs.retain(|name, (old, new)| *name != ITSELF || (old.is_some() && new.is_some()));
            for (name, (old, new)) in pairs {
                self.compare(&if name == ITSELF { path.to_owned() } else { path.join(name) }, [old, new], found);
            }
        }
        if found.len() == before {
            let change = match (old, new) {
                (None, _) => Change::Added,
                (_, None) => Change::Removed,
                _ => Change::Changed,
            };
            found.push((path.to_owned(), change));
        }
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Digest, Arc<Listing>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Added => "was added",
            Self::Removed => "was removed",
            Self::Changed => "changed",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn differences_are_named_down_to_the_leaves() {
        let trees = MerkleStore::default();
        let nothing = trees.folder::<&str>([]);
        let old = trees.folder([
            ("same", InputState::Present),
            ("a", trees.folder([("x", InputState::value("1"))])),
            ("e", nothing),
        ]);
        let new = trees.folder([
            ("b", trees.folder([("y", InputState::Present)])),
            ("a", trees.folder([("x", InputState::value("2"))])),
            ("same", InputState::Present),
        ]);
        let mut found = Vec::new();
        trees.compare(Path::new(""), [Some(&old), Some(&new)], &mut found);
        let expected = [("a/x", Change::Changed), ("b/y", Change::Added), ("e", Change::Removed)];
        assert_eq!(found, expected.map(|(path, change)| (PathBuf::from(path), change)));
    }
}
