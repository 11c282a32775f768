//! Sets of files as trees that share their subtrees.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entries::SortedNameMap;

/// A set of paths. Cloning it copies nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileTree {
    pub(crate) root: Arc<Folder>,
}

/// The declared part of a folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    /// The declared files, folders and symlinks in this folder, by name.
    pub entries: SortedNameMap<Node>,
    /// True only if the tree holds everything on disk below this folder, also through symlinks. It stays false
    /// for a folder whose files were all matched one by one.
    pub whole: bool,
}

/// An entry of a [`Folder`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// A regular file.
    File,
    /// A folder.
    Folder(Arc<Folder>),
    /// A symlink.
    Link(Arc<Link>),
}

/// A declared symlink.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The symlink's target, as `readlink` gives it.
    pub target: PathBuf,
    /// The file or folder that is declared through the symlink. `None` if the symlink dangles or its target is hidden.
    pub content: Option<Node>,
}

impl FileTree {
    /// The top folder.
    pub fn root(&self) -> &Arc<Folder> {
        &self.root
    }

    /// The node at `path`, looking through links on the way. The root itself is no node.
    pub fn get(&self, path: &Path) -> Option<&Node> {
        let mut names = names(path);
        let first = self.root.entries.get(names.next()?)?;
        names.try_fold(first, |node, name| node.folder()?.entries.get(name))
    }

    /// Adds all paths of `other`. The time that this takes grows only with what the two trees have in common.
    pub fn merge(&mut self, other: &FileTree) {
        merge_folders(&mut self.root, &other.root);
    }

    /// Adds a file without looking at the disk. If the tree has a node at `path` already, nothing changes.
    pub fn insert_file(&mut self, path: &Path) {
        if self.get(path).is_none() {
            self.insert(path, Node::File);
        }
    }

    /// The paths of files, dangling links and empty folders, through links, in order.
    pub fn leaves(&self) -> impl Iterator<Item = PathBuf> {
        let mut open = vec![(PathBuf::new(), self.root.entries.iter())];
        std::iter::from_fn(move || {
            loop {
                let (parent, entries) = open.last_mut()?;
                let Some((name, node)) = entries.next() else {
                    open.pop();
                    continue;
                };
                let path = parent.join(name);
                match node.folder() {
                    Some(folder) if !folder.entries.is_empty() => {
                        open.push((path, folder.entries.iter()));
                    }
                    _ => return Some(path),
                }
            }
        })
    }

    /// The number of [`leaves`](Self::leaves).
    pub fn file_count(&self) -> usize {
        fn count(folder: &Folder) -> usize {
            let below = |node: &Node| node.folder().map_or(1, |folder| count(folder).max(1));
            folder.entries.values().map(below).sum()
        }
        count(&self.root)
    }

    /// True if the tree holds no path.
    pub fn is_empty(&self) -> bool {
        self.root.entries.is_empty()
    }

    /// True if `path` is in the tree. The empty path means the root, which is in any tree that is not empty.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.get(path).is_some() || (path.as_os_str().is_empty() && !self.is_empty())
    }

    /// Merges `node` in at `path`.
    pub(crate) fn insert(&mut self, path: &Path, node: Node) {
        if let Node::Folder(root) = node.under(path) {
            merge_folders(&mut self.root, &root);
        }
    }

    /// The part of the tree below `path`, as a tree of its own.
    pub(crate) fn subtree(&self, path: &Path) -> FileTree {
        let root = self.get(path).and_then(Node::folder).cloned().unwrap_or_default();
        FileTree { root }
    }
}

impl Node {
    /// The folder that this node is, or that it links to.
    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match self {
            Node::File => None,
            Node::Folder(folder) => Some(folder),
            Node::Link(link) => link.content.as_ref()?.folder(),
        }
    }

    pub(crate) fn folder_mut(&mut self) -> Option<&mut Arc<Folder>> {
        match self {
            Node::File => None,
            Node::Folder(folder) => Some(folder),
            Node::Link(link) => Arc::make_mut(link).content.as_mut()?.folder_mut(),
        }
    }

    /// True if the two nodes are known to be equal. Folders are compared by pointer, not by their entries.
    pub(crate) fn is_same(&self, other: &Node) -> bool {
        match (self, other) {
            (Node::File, Node::File) => true,
            (Node::Folder(ours), Node::Folder(theirs)) => Arc::ptr_eq(ours, theirs),
            (Node::Link(ours), Node::Link(theirs)) if ours.target.as_os_str() == theirs.target.as_os_str() => {
                match (&ours.content, &theirs.content) {
                    (Some(ours), Some(theirs)) => ours.is_same(theirs),
                    (ours, theirs) => ours.is_none() && theirs.is_none(),
                }
            }
            _ => false,
        }
    }

    pub(crate) fn link(target: &Path, content: Option<Node>) -> Node {
        Node::Link(Arc::new(Link { target: target.to_owned(), content }))
    }

    /// A node for `folder` to take this node's place. If this node is a symlink, the result is the same symlink.
    pub(crate) fn with_folder(&self, folder: Arc<Folder>) -> Node {
        match self {
            Node::Link(link) => Node::link(&link.target, Some(Node::Folder(folder))),
            _ => Node::Folder(folder),
        }
    }

    /// A folder that holds only this node, at `path`.
    pub(crate) fn under(self, path: &Path) -> Node {
        names(path).rev().fold(self, |node, name| {
            let entries = SortedNameMap::from_iter([(name.to_owned(), node)]);
            Node::Folder(Arc::new(Folder { entries, whole: false }))
        })
    }

    fn merge(&mut self, other: &Node) {
        match (&mut *self, other) {
            (Node::Folder(ours), Node::Folder(theirs)) => merge_folders(ours, theirs),
            (Node::Link(ours), Node::Link(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Node::Link(ours), _) => {
                let theirs = match other {
                    Node::Link(link) => link.content.as_ref(),
                    _ => Some(other),
                };
                match (&mut Arc::make_mut(ours).content, theirs) {
                    (Some(ours), Some(theirs)) => ours.merge(theirs),
                    (ours @ None, theirs) => *ours = theirs.cloned(),
                    (Some(_), None) => {}
                }
            }
            // `insert_file` cannot tell a link from what it points to, so the link wins.
            (_, Node::Link(_)) => {
                let ours = std::mem::replace(self, other.clone());
                self.merge(&ours);
            }
            // A hidden folder is a leaf that covers everything below it.
            (Node::File, _) | (_, Node::File) => *self = Node::File,
        }
    }
}

fn merge_folders(ours: &mut Arc<Folder>, theirs: &Arc<Folder>) {
    if Arc::ptr_eq(ours, theirs) {
        return;
    }
    // Merge the smaller folder into the larger one.
    let mut smaller = Arc::clone(theirs);
    if ours.entries.len() < smaller.entries.len() {
        std::mem::swap(ours, &mut smaller);
    }
    if smaller.whole && !ours.whole {
        Arc::make_mut(ours).whole = true;
    }
    for (name, node) in &smaller.entries {
        match ours.entries.get(name) {
            Some(own) if own.is_same(node) => {}
            Some(_) => Arc::make_mut(ours).entries.get_mut(name).expect("it was just found").merge(node),
            None => Arc::make_mut(ours).entries.insert(name.clone(), node.clone()),
        }
    }
}

fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    path.iter().filter(|name| *name != ".")
}
