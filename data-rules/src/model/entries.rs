//! The entries of a folder, as a sorted map whose copies share all that they have not changed.
//!
//! Many lists and targets hold nearly the same files. In a plain map each would need its own copy of a wide folder.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A chunk holds this many items on average, when the hashes of names decide where chunks end.
const USUAL_WIDTH: u64 = 16;
/// The most items in one chunk of the map. An insertion splits a chunk that has more.
const MOST_WIDTH: usize = 64;

/// Values by name, in the order of the names. Cloning it copies nothing.
#[derive(Clone)]
pub struct SortedNameMap<V> {
    pub(crate) root: Arc<Chunk<V>>,
    pub(crate) len: usize,
}

/// A node of the B-tree behind [`SortedNameMap`]. Only the root may be empty.
#[derive(Clone)]
pub(crate) enum Chunk<V> {
    Leaf(Vec<(OsString, V)>),
    Branch(Vec<Arc<Chunk<V>>>),
}

/// Goes through [`SortedNameMap`] in order.
#[derive(Clone)]
pub struct Iter<'a, V> {
    leaf: std::slice::Iter<'a, (OsString, V)>,
    /// The chunks still to visit in each branch above the current leaf, from the root down.
    branches: Vec<std::slice::Iter<'a, Arc<Chunk<V>>>>,
    left: usize,
}

impl<V> SortedNameMap<V> {
    /// The number of names.
    pub fn len(&self) -> usize {
        self.len
    }

    /// True if the map has no entries.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value under `name`.
    pub fn get(&self, name: &OsStr) -> Option<&V> {
        let mut chunk = &*self.root;
        loop {
            match chunk {
                Chunk::Leaf(entries) => return Some(&entries[find(entries, name).ok()?].1),
                Chunk::Branch(chunks) => chunk = &chunks[holder(chunks, name)],
            }
        }
    }

    /// True if the map has a value under `name`.
    pub fn contains_key(&self, name: &OsStr) -> bool {
        self.get(name).is_some()
    }

    /// Each name with its value.
    pub fn iter(&self) -> Iter<'_, V> {
        match &*self.root {
            Chunk::Leaf(entries) => Iter { leaf: entries.iter(), branches: Vec::new(), left: self.len },
            Chunk::Branch(chunks) => Iter { leaf: [].iter(), branches: vec![chunks.iter()], left: self.len },
        }
    }

    /// The names, in order.
    pub fn keys(&self) -> impl Iterator<Item = &OsString> {
        self.iter().map(|(name, _)| name)
    }

    /// The values, in the order of their names.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    /// Builds a map from sorted `leaves`. Only the names decide where a branch ends, as they do for a leaf.
    pub(crate) fn of_leaves(leaves: Vec<Arc<Chunk<V>>>, len: usize) -> Self {
        let mut chunks = leaves;
        let mut level = 0;
        while chunks.len() > 1 {
            level += 1;
            let runs = chunks.chunk_by(|chunk, _| !ends_run(chunk.first_name(), level));
            chunks = runs.map(|run| Chunk::over(run.to_vec())).collect();
        }
        chunks.pop().map_or_else(Self::default, |root| Self { root, len })
    }
}

/// Methods that change the map. Each copies only the shared chunks on the way to one name.
impl<V: Clone> SortedNameMap<V> {
    pub(crate) fn get_mut(&mut self, name: &OsStr) -> Option<&mut V> {
        let mut chunk = &mut self.root;
        loop {
            match Arc::make_mut(chunk) {
                Chunk::Leaf(entries) => return find(entries, name).ok().map(|at| &mut entries[at].1),
                Chunk::Branch(chunks) => {
                    let at = holder(chunks, name);
                    chunk = &mut chunks[at];
                }
            }
        }
    }

    pub(crate) fn insert(&mut self, name: OsString, value: V) {
        self.len += usize::from(!self.contains_key(&name));
        if let Some(later) = Arc::make_mut(&mut self.root).insert(name, value) {
            self.root = Chunk::over(vec![Arc::clone(&self.root), Arc::new(later)]);
        }
    }

    pub(crate) fn remove(&mut self, name: &OsStr) {
        if self.contains_key(name) {
            self.len -= 1;
            if Arc::make_mut(&mut self.root).remove(name) {
                *self = Self::default();
            }
        }
    }
}

impl<V> Chunk<V> {
    /// Makes a branch over `chunks`. A single chunk is returned as it is.
    fn over(mut chunks: Vec<Arc<Self>>) -> Arc<Self> {
        if chunks.len() == 1 { chunks.remove(0) } else { Arc::new(Self::Branch(chunks)) }
    }

    fn first_name(&self) -> &OsStr {
        match self {
            Self::Leaf(entries) => &entries[0].0,
            Self::Branch(chunks) => chunks[0].first_name(),
        }
    }
}

impl<V: Clone> Chunk<V> {
    /// Inserts or replaces the value under `name`. If the chunk had to be split, returns the part that was split off.
    fn insert(&mut self, name: OsString, value: V) -> Option<Self> {
        match self {
            Self::Leaf(entries) => {
                match find(entries, &name) {
                    Ok(at) => entries[at].1 = value,
                    Err(at) => entries.insert(at, (name, value)),
                }
                split(entries, |(name, _)| name).map(Self::Leaf)
            }
            Self::Branch(chunks) => {
                let at = holder(chunks, &name);
                let later = Arc::make_mut(&mut chunks[at]).insert(name, value)?;
                chunks.insert(at + 1, Arc::new(later));
                split(chunks, |chunk| chunk.first_name()).map(Self::Branch)
            }
        }
    }

    /// Removes `name`. Returns true if the chunk is then empty.
    fn remove(&mut self, name: &OsStr) -> bool {
        match self {
            Self::Leaf(entries) => {
                entries.retain(|(other, _)| other != name);
                entries.is_empty()
            }
            Self::Branch(chunks) => {
                let at = holder(chunks, name);
                if Arc::make_mut(&mut chunks[at]).remove(name) {
                    chunks.remove(at);
                }
                chunks.is_empty()
            }
        }
    }
}

fn find<V>(entries: &[(OsString, V)], name: &OsStr) -> Result<usize, usize> {
    entries.binary_search_by(|(other, _)| other.as_os_str().cmp(name))
}

/// The index of the chunk that holds `name`, or into which `name` would be inserted.
fn holder<V>(chunks: &[Arc<Chunk<V>>], name: &OsStr) -> usize {
    chunks[1..].partition_point(|chunk| chunk.first_name() <= name)
}

/// Splits off the end of `items` if there are too many. The names choose the place, so similar maps split alike.
fn split<T>(items: &mut Vec<T>, name: impl Fn(&T) -> &OsStr) -> Option<Vec<T>> {
    if items.len() <= MOST_WIDTH {
        return None;
    }
    let middle = items.len() / 4..items.len() * 3 / 4;
    let last = middle.min_by_key(|at| scatter(name(&items[*at]), 0))?;
    Some(items.split_off(last + 1))
}

/// True if `name` ends a chunk at this `level` above the leaves. Nothing else decides where a chunk ends, so two maps
/// that differ in a few names have the same chunks everywhere else.
pub(crate) fn ends_run(name: &OsStr, level: u64) -> bool {
    scatter(name, level).is_multiple_of(USUAL_WIDTH)
}

/// A fast hash of `name` that has the same value in every process.
fn scatter(name: &OsStr, seed: u64) -> u64 {
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    name.as_encoded_bytes().iter().fold(mix(seed, &0), mix)
}

impl<'a, V> Iterator for Iter<'a, V> {
    type Item = (&'a OsString, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some((name, value)) = self.leaf.next() {
                self.left -= 1;
                return Some((name, value));
            }
            match self.branches.last_mut()?.next().map(Arc::as_ref) {
                Some(Chunk::Leaf(entries)) => self.leaf = entries.iter(),
                Some(Chunk::Branch(chunks)) => self.branches.push(chunks.iter()),
                None => _ = self.branches.pop(),
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<'a, V> IntoIterator for &'a SortedNameMap<V> {
    type Item = (&'a OsString, &'a V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Iter<'a, V> {
        self.iter()
    }
}

impl<V> Default for SortedNameMap<V> {
    fn default() -> Self {
        Self { root: Arc::new(Chunk::Leaf(Vec::new())), len: 0 }
    }
}

impl<V: Clone> FromIterator<(OsString, V)> for SortedNameMap<V> {
    fn from_iter<I: IntoIterator<Item = (OsString, V)>>(all: I) -> Self {
        let mut entries = Self::default();
        all.into_iter().for_each(|(name, value)| entries.insert(name, value));
        entries
    }
}

impl<V: PartialEq> PartialEq for SortedNameMap<V> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.root, &other.root) || (self.len == other.len && self.iter().eq(other))
    }
}

impl<V: Eq> Eq for SortedNameMap<V> {}

impl<V: fmt::Debug> fmt::Debug for SortedNameMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<V: Serialize> Serialize for SortedNameMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self)
    }
}

impl<'de, V: Clone + Deserialize<'de>> Deserialize<'de> for SortedNameMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<(OsString, V)>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_does_what_a_plain_map_does_and_leaves_its_copies_alone() {
        let mut entries = SortedNameMap::default();
        let mut plain = BTreeMap::new();
        let mut copies = Vec::new();
        for step in 0..60_000_u64 {
            let name = OsString::from((scatter(step.to_string().as_ref(), 7) % 9_000).to_string());
            match step % 5 {
                0 => assert_eq!(entries.get_mut(&name).map(|n| *n += 1), plain.get_mut(&name).map(|n| *n += 1)),
                1 => {
                    entries.remove(&name);
                    plain.remove(&name);
                }
                _ => {
                    entries.insert(name.clone(), step);
                    plain.insert(name.clone(), step);
                }
            }
            assert_eq!((entries.get(&name), entries.len()), (plain.get(&name), plain.len()));
            copies.extend(step.is_multiple_of(5_000).then(|| (entries.clone(), plain.clone())));
        }
        plain.keys().for_each(|name| entries.remove(name));
        assert_eq!(entries, SortedNameMap::default());
        assert!(copies.iter().all(|(entries, plain)| entries.iter().eq(plain)));
    }
}
