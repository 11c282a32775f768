//! Turns the files that patterns matched into the tree that a test sees: hides files, and adds symlinks' targets.
//!
//! Both steps use physical paths. So a file is hidden however it is reached, and a symlink that
//! is hidden or taken out brings nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{DiskCache, SymlinkChain};
use crate::{FileTree, Folder, Node};

/// Takes `hidden`, whose paths are absolute, out of `files`, and adds what the remaining symlinks lead to.
/// Also returns the paths outside the workspace that those symlinks need.
pub(crate) fn link_closure(disk: &DiskCache, files: &FileTree, hidden: &FileTree) -> (FileTree, Vec<PathBuf>) {
    let mut files = hide(disk, files, hidden);
    let mut placer = SymlinkTargetCollector { disk, placed: FileTree::default(), outside: BTreeSet::new() };
    placer.folder(&files.root, &disk.root);
    files.merge(&placer.placed.subtree(&disk.root));
    disk.share(&mut files);
    let mut outside = Vec::from_iter(placer.outside);
    outside.dedup_by(|later, earlier| later.starts_with(earlier));
    (files, outside)
}

/// Takes `hidden`, whose paths are absolute, out of `files`. It does not add the targets of symlinks.
pub(crate) fn hide(disk: &DiskCache, files: &FileTree, hidden: &FileTree) -> FileTree {
    let Some(root) = HiddenPathFilter { disk, hidden }.folder(&files.root, &disk.root) else { return files.clone() };
    let mut files = FileTree { root };
    disk.share(&mut files);
    files
}

struct HiddenPathFilter<'a> {
    disk: &'a DiskCache,
    hidden: &'a FileTree,
}

impl HiddenPathFilter<'_> {
    /// A copy of `folder`, which is at `place`, without its hidden entries. `None` if nothing in it is hidden.
    fn folder(&self, folder: &Folder, place: &Path) -> Option<Arc<Folder>> {
        let hidden = self.hidden.get(place).and_then(Node::folder);
        if self.hidden.is_empty() || (hidden.is_none() && !self.disk.has_links_below(place)) {
            return None;
        }
        let mut changed: Option<Folder> = None;
        for (name, node) in &folder.entries {
            let is_hidden = hidden.is_some_and(|hidden| matches!(hidden.entries.get(name), Some(Node::File)));
            let replacement = match node {
                _ if is_hidden => None,
                Node::File => continue,
                _ => match self.node(node, &place.join(name)) {
                    None => continue,
                    replacement => replacement,
                },
            };
            let changed = changed.get_or_insert_with(|| Folder { whole: false, ..folder.clone() });
            match replacement {
                Some(node) => changed.entries.insert(name.clone(), node),
                None => changed.entries.remove(name),
            }
        }
        changed.map(Arc::new)
    }

    /// A copy of a folder or symlink without what is hidden. `None` if the node stays as it is.
    fn node(&self, node: &Node, place: &Path) -> Option<Node> {
        let mut end = place;
        if let Node::Link(link) = node {
            let chain = self.disk.chain(place)?;
            end = chain.first().end.as_deref()?;
            let hops = chain.hops.iter().map(|hop| &hop.place);
            let mut way = hops.chain(&chain.passed).map(PathBuf::as_path).chain([end]);
            if way.any(|path| self.covers(path)) {
                return Some(Node::link(&link.target, None));
            }
        }
        Some(node.with_folder(self.folder(node.folder()?, end)?))
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| matches!(self.hidden.get(path), Some(Node::File)))
    }
}

struct SymlinkTargetCollector<'a> {
    disk: &'a DiskCache,
    /// What the symlinks need inside the workspace, by absolute path.
    placed: FileTree,
    outside: BTreeSet<PathBuf>,
}

impl SymlinkTargetCollector<'_> {
    fn folder(&mut self, folder: &Folder, place: &Path) {
        if !self.disk.has_links_below(place) {
            return;
        }
        for (name, node) in &folder.entries {
            match node {
                Node::File => {}
                Node::Folder(inner) => self.folder(inner, &place.join(name)),
                Node::Link(link) => {
                    if let Some(chain) = self.disk.chain(&place.join(name)) {
                        self.chain(chain, link.content.as_ref());
                    }
                }
            }
        }
    }

    fn chain(&mut self, chain: &SymlinkChain, content: Option<&Node>) {
        let reached = chain.first().end.as_deref().zip(content);
        if reached.is_none() && chain.first().end.is_some() {
            // The symlink leads to something hidden.
            return;
        }
        let nothing = || Node::Folder(Arc::default());
        for folder in &chain.passed {
            self.place(folder, nothing());
        }
        for hop in &chain.hops[1..] {
            let through = hop.end.as_ref().map(|own_end| {
                let below = reached.and_then(|(end, node)| Some((end.strip_prefix(own_end).ok()?, node)));
                below.map_or_else(nothing, |(path, node)| node.clone().under(path))
            });
            self.place(&hop.place, Node::link(&hop.target, through));
        }
        if let Some((end, content)) = reached {
            self.place(end, content.clone());
            if let Some(folder) = content.folder() {
                self.folder(folder, end);
            }
        }
    }

    fn place(&mut self, path: &Path, node: Node) {
        if path.starts_with(&self.disk.root) {
            self.placed.insert(path, node);
        } else if !self.disk.root.starts_with(path) {
            self.outside.insert(path.to_owned());
        } else if let Some(folder) = node.folder() {
            // Granting a folder that contains the workspace would show the whole workspace, so place only its entries.
            for (name, node) in &folder.entries {
                self.place(&path.join(name), node.clone());
            }
        }
    }
}
