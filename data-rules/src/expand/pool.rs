//! Keeps one copy of each part of a tree, however many lists and targets hold that part.
//!
//! A tree that differs from another in a few files then takes memory only for those files and the way to them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::model::entries::{Chunk, ends_run};
use crate::{FileTree, Folder, Node, SortedNameMap};

/// The pool is not searched for unused parts while it has fewer chunks than this.
const SMALL: usize = 4096;

/// One copy of each folder and chunk. Their parts are pooled too, so two are equal if they point to the same parts.
#[derive(Default)]
pub(crate) struct FolderInterner {
    folders: HashSet<PooledFolder>,
    chunks: HashMap<PooledChunk, ()>,
    /// How many chunks were in use when the unused ones were last dropped.
    in_use: usize,
}

/// A folder that is put together from entries in the order of their names, and pooled as it grows.
#[derive(Default)]
pub(super) struct FolderBuilder {
    leaves: Vec<Arc<Chunk<Node>>>,
    open_leaf: Vec<(OsString, Node)>,
    len: usize,
}

struct PooledFolder(Arc<Folder>);
struct PooledChunk(Arc<Chunk<Node>>);

impl FolderInterner {
    /// Makes `files` use the pool's parts. The time that this takes grows only with the parts that the pool lacks.
    pub(crate) fn share(&mut self, files: &mut FileTree) {
        self.share_folder(&mut files.root);
    }

    fn share_folder(&mut self, folder: &mut Arc<Folder>) {
        if let Some(PooledFolder(known)) = self.folders.get(&PooledFolder(Arc::clone(folder))) {
            *folder = Arc::clone(known);
            return;
        }
        self.share_chunk(&mut Arc::make_mut(folder).entries.root);
        match self.folders.get(&PooledFolder(Arc::clone(folder))) {
            Some(PooledFolder(known)) => *folder = Arc::clone(known),
            None => _ = self.folders.insert(PooledFolder(Arc::clone(folder))),
        }
    }

    fn share_chunk(&mut self, chunk: &mut Arc<Chunk<Node>>) {
        if let Some((PooledChunk(known), ())) = self.chunks.get_key_value(&PooledChunk(Arc::clone(chunk))) {
            *chunk = Arc::clone(known);
            return;
        }
        match Arc::make_mut(chunk) {
            Chunk::Leaf(entries) => {
                entries.iter_mut().filter_map(|(_, node)| node.folder_mut()).for_each(|inner| self.share_folder(inner));
            }
            Chunk::Branch(chunks) => chunks.iter_mut().for_each(|inner| self.share_chunk(inner)),
        }
        self.add_chunk(chunk);
    }

    /// Adds `chunk` to the pool, or replaces it with the pool's copy. All parts of `chunk` must be pooled already.
    fn add_chunk(&mut self, chunk: &mut Arc<Chunk<Node>>) {
        match self.chunks.entry(PooledChunk(Arc::clone(chunk))) {
            Entry::Occupied(known) => *chunk = Arc::clone(&known.key().0),
            Entry::Vacant(place) => _ = place.insert(()),
        }
        if self.chunks.len() > SMALL.max(2 * self.in_use) {
            self.drop_unused();
        }
    }

    /// Drops the parts that no tree holds. It repeats, because dropping a part can leave the parts inside it unused.
    fn drop_unused(&mut self) {
        loop {
            let before = self.folders.len() + self.chunks.len();
            self.folders.retain(|PooledFolder(folder)| Arc::strong_count(folder) > 1);
            self.chunks.retain(|PooledChunk(chunk), ()| Arc::strong_count(chunk) > 1);
            if self.folders.len() + self.chunks.len() == before {
                break;
            }
        }
        self.in_use = self.chunks.len();
    }
}

impl FolderBuilder {
    /// Adds an entry whose `name` sorts after all earlier names. A folder in `node` has to be pooled already.
    pub(super) fn push(&mut self, name: OsString, node: Node, pool: &mut FolderInterner) {
        let is_last = ends_run(&name, 0);
        self.open_leaf.push((name, node));
        self.len += 1;
        if is_last {
            self.close_leaf(pool);
        }
    }

    pub(super) fn finish(mut self, whole: bool, pool: &mut FolderInterner) -> Arc<Folder> {
        self.close_leaf(pool);
        let mut folder = Arc::new(Folder { entries: SortedNameMap::of_leaves(self.leaves, self.len), whole });
        pool.share_folder(&mut folder);
        folder
    }

    fn close_leaf(&mut self, pool: &mut FolderInterner) {
        if !self.open_leaf.is_empty() {
            self.open_leaf.shrink_to_fit();
            let mut leaf = Arc::new(Chunk::Leaf(std::mem::take(&mut self.open_leaf)));
            pool.add_chunk(&mut leaf);
            self.leaves.push(leaf);
        }
    }
}

impl PooledFolder {
    fn identity(&self) -> (*const Chunk<Node>, bool) {
        (Arc::as_ptr(&self.0.entries.root), self.0.whole)
    }
}

impl PartialEq for PooledFolder {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for PooledFolder {}

impl Hash for PooledFolder {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

impl PartialEq for PooledChunk {
    fn eq(&self, other: &Self) -> bool {
        match (&*self.0, &*other.0) {
            _ if Arc::ptr_eq(&self.0, &other.0) => true,
            (Chunk::Leaf(ours), Chunk::Leaf(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(ours, theirs)| ours.0 == theirs.0 && ours.1.is_same(&theirs.1))
            }
            (Chunk::Branch(ours), Chunk::Branch(theirs)) => {
                ours.iter().map(Arc::as_ptr).eq(theirs.iter().map(Arc::as_ptr))
            }
            _ => false,
        }
    }
}

impl Eq for PooledChunk {}

impl Hash for PooledChunk {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match &*self.0 {
            Chunk::Leaf(entries) => {
                for (name, node) in entries {
                    name.hash(hasher);
                    node.folder().map(Arc::as_ptr).hash(hasher);
                    if let Node::Link(link) = node {
                        link.target.as_os_str().hash(hasher);
                    }
                }
            }
            Chunk::Branch(chunks) => chunks.iter().for_each(|chunk| Arc::as_ptr(chunk).hash(hasher)),
        }
    }
}
