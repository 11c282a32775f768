//! Finds what patterns match on disk, opening only the folders that can hold a match.
//!
//! The tree that comes out has each path as the pattern reached it, through symlinks; `links` adds
//! the physical places later.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{DiskCache, LinkError};
use super::listing::{CACHE_TAG, list};
use super::pool::{FolderBuilder, FolderInterner};
use crate::diagnostics::Problem;
use crate::syntax::{Pattern, PatternCursor, PatternSet, escape};
use crate::{FileTree, Folder, Node};

/// The prefix of the names of the tool's own temporary files among the sources. Such files are never data.
pub const TEMPORARY_PREFIX: &str = ".cargo-runfiles-tmp";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WalkPurpose {
    Data,
    /// A walk for `hidden`. It does not enter a folder that matches, and an unreadable path is no error.
    Hidden,
}

#[derive(Default)]
pub(crate) struct GlobMatches {
    /// The matches, relative to the root. For [`WalkPurpose::Hidden`], their paths are absolute and physical instead.
    pub(crate) files: FileTree,
    /// The number of leaves in `files`. If it is over the limit, the walk stopped early.
    pub(crate) count: usize,
    /// Whether there was a match, even one that a `!` pattern took out.
    pub(crate) matched: bool,
    /// What went wrong in the walk. For [`WalkPurpose::Hidden`], these problems are not reported as errors.
    pub(crate) problems: Vec<Problem>,
}

/// What each of the `patterns` matches. For [`WalkPurpose::Hidden`], one pattern's result may hold the matches of others.
///
/// Globs of one shape below one folder share a walk, since each of them would open the same folders.
pub(crate) fn walk_each(
    disk: &mut DiskCache,
    patterns: &[&Pattern],
    excluded: &PatternSet,
    mode: WalkPurpose,
    limit: usize,
) -> Vec<GlobMatches> {
    let mut groups = HashMap::<_, Vec<usize>>::new();
    for (index, pattern) in patterns.iter().enumerate().filter(|(_, pattern)| pattern.literal().is_none()) {
        let shape: Vec<_> = pattern.segments.iter().map(std::mem::discriminant).collect();
        groups.entry((pattern.prefix(), shape)).or_default().push(index);
    }
    let mut known = HashMap::new();
    for group in groups.into_values().filter(|group| group.len() > 1) {
        let members: Vec<_> = group.iter().map(|index| patterns[*index]).collect();
        let found = walk(disk, &members, excluded, mode, limit);
        if !found.problems.is_empty() || found.count > limit {
            // Walk each pattern of the group alone, to learn which of them is at fault.
            continue;
        }
        if mode == WalkPurpose::Hidden {
            known.extend(group.iter().map(|index| (*index, GlobMatches::default())));
            known.insert(group[0], found);
            continue;
        }
        for (member, root) in share_out(&found.files.root, &PatternSet::new(members).cursor(), disk.pool.get_mut()) {
            let files = FileTree { root };
            let matches = GlobMatches { count: files.file_count(), files, matched: true, problems: Vec::new() };
            known.insert(group[member], matches);
        }
    }
    let found =
        |(index, pattern)| known.remove(&index).unwrap_or_else(|| walk(disk, &[pattern], excluded, mode, limit));
    patterns.iter().copied().enumerate().map(found).collect()
}

/// Splits `folder` among the patterns of `wanted`. Returns each pattern's index with the part that it matches.
fn share_out(folder: &Folder, wanted: &PatternCursor<'_>, pool: &mut FolderInterner) -> Vec<(usize, Arc<Folder>)> {
    let mut parts = BTreeMap::<usize, FolderBuilder>::new();
    for (name, node) in &folder.entries {
        let below = node.folder().map(|inner| (inner, wanted.enter(name))).filter(|(_, cursor)| !cursor.is_spent());
        let below = below.into_iter().flat_map(|(inner, cursor)| share_out(inner, &cursor, pool));
        let mut nodes: BTreeMap<_, _> = below.map(|(index, part)| (index, node.with_folder(part))).collect();
        // A pattern that matches the name itself takes all that is below it.
        nodes.extend(wanted.matching(name, node.folder().is_some()).into_iter().map(|index| (index, node.clone())));
        for (index, node) in nodes {
            parts.entry(index).or_default().push(name.clone(), node, pool);
        }
    }
    parts.into_iter().map(|(index, part)| (index, part.finish(false, pool))).collect()
}

/// Finds all that the `patterns` match. The patterns must have the same prefix before their first wildcard.
fn walk(
    disk: &mut DiskCache,
    patterns: &[&Pattern],
    excluded: &PatternSet,
    mode: WalkPurpose,
    limit: usize,
) -> GlobMatches {
    let root = disk.root.clone();
    let prefix = &root.join(patterns[0].prefix());
    let mut walk = Walk { disk, prefix, mode, limit, following: Vec::new(), found: GlobMatches::default() };
    if mode == WalkPurpose::Data && walk.disk.is_built(prefix) {
        walk.refuse_built::<()>(prefix);
        return walk.found;
    }
    let set = PatternSet::new(patterns.iter().copied());
    let wanted = (!patterns[0].is_root()).then(|| set.cursor());
    let folder = walk.folder(&root, &FolderQuery { wanted, excluded: excluded.cursor(), named: true });
    if let (WalkPurpose::Data, Some(root)) = (mode, folder) {
        walk.found.files = FileTree { root };
    }
    walk.found
}

struct Walk<'a> {
    disk: &'a mut DiskCache,
    /// The absolute path that the patterns name before their first wildcard.
    prefix: &'a Path,
    mode: WalkPurpose,
    limit: usize,
    /// The symlinks that the walk is inside and follows to any depth. Meeting one of them again means a loop.
    following: Vec<PathBuf>,
    found: GlobMatches,
}

/// The patterns that decide which entries of one folder a walk collects.
struct FolderQuery<'a> {
    /// The patterns that entries must match. `None` if everything in the folder is wanted.
    wanted: Option<PatternCursor<'a>>,
    excluded: PatternCursor<'a>,
    /// True if the entry spells out the path to this folder, with no wildcard. Something that cannot be data is
    /// then an error. A glob or a whole folder skips it in silence.
    named: bool,
}

impl FolderQuery<'_> {
    /// True if the patterns spell out the names that are wanted in this folder, with no wildcard.
    fn is_literal(&self) -> bool {
        self.wanted.as_ref().is_some_and(PatternCursor::is_literal)
    }
}

impl Walk<'_> {
    fn folder(&mut self, path: &Path, query: &FolderQuery<'_>) -> Option<Arc<Folder>> {
        let takes_all = query.wanted.is_none();
        let takes_files = takes_all && query.excluded.is_spent() && self.mode == WalkPurpose::Data;
        if takes_files && let Some((folder, count)) = self.disk.whole_folders.get(path) {
            self.found.count += count;
            self.found.matched = true;
            return Some(Arc::clone(folder));
        }
        let count_before = self.found.count;
        let is_literal = query.is_literal();
        let listing = match query.wanted.as_ref().map_or_else(|| list(path), |wanted| self.disk.search(path, wanted)) {
            Ok(listing) => listing,
            Err(error) => return self.unreadable(path, &error),
        };
        let may_be_tagged = match is_literal {
            true => self.mode == WalkPurpose::Data,
            false => listing.iter().any(|(name, _)| name.as_encoded_bytes() == CACHE_TAG.as_bytes()),
        };
        if may_be_tagged && self.disk.is_tagged(path) {
            return if query.named { self.refuse_built(path) } else { None };
        }
        let mut whole = takes_all;
        let mut entries = Vec::new();
        for (name, kind) in listing {
            let node = if !is_literal && is_passed_over(name.as_encoded_bytes()) && !self.disk.is_archive {
                None
            } else if takes_files && kind.is_file() {
                self.leaf(Node::File)
            } else {
                self.entry(path, &name, kind, query)
            };
            if self.found.count > self.limit {
                return None;
            }
            match node {
                Some(node) => {
                    whole &= node.folder().is_none_or(|folder| folder.whole);
                    entries.push((name, node));
                }
                None => whole = false,
            }
        }
        if entries.is_empty() {
            if !takes_all {
                return None;
            }
            self.leaf(());
        }
        entries.sort_unstable_by(|(first, _), (second, _)| first.cmp(second));
        let pool = self.disk.pool.get_mut();
        let mut folder = FolderBuilder::default();
        entries.into_iter().for_each(|(name, node)| folder.push(name, node, pool));
        let folder = folder.finish(whole, pool);
        if takes_files && whole {
            let walked = (Arc::clone(&folder), self.found.count - count_before);
            self.disk.whole_folders.insert(path.to_owned(), walked);
        }
        Some(folder)
    }

    fn entry(&mut self, parent: &Path, name: &OsStr, kind: FileType, query: &FolderQuery<'_>) -> Option<Node> {
        let is_folder = kind.is_dir() || (kind.is_symlink() && parent.join(name).is_dir());
        let named = query.named && query.is_literal();
        let matched = query.wanted.as_ref().is_none_or(|wanted| wanted.matches(name, is_folder));
        // A broken symlink that the entry names is not skipped here, so that it is reported below.
        if !(matched || is_folder || (named && kind.is_symlink())) {
            return None;
        }
        let wanted = query.wanted.as_ref().filter(|_| !matched).map(|wanted| wanted.enter(name));
        if wanted.as_ref().is_some_and(PatternCursor::is_spent) {
            return None;
        }
        if query.excluded.matches(name, is_folder) {
            self.found.matched |= matched || (named && self.prefix.symlink_metadata().is_ok());
            return None;
        }
        if kind.is_file() && self.mode == WalkPurpose::Data {
            return self.leaf(Node::File);
        }
        let path = parent.join(name);
        let excluded = if is_folder { query.excluded.enter(name) } else { PatternCursor::default() };
        if !named && self.disk.is_built(&path) {
            return None;
        }
        if self.mode == WalkPurpose::Hidden && matched && excluded.is_spent() {
            self.found.files.insert(&path, Node::File);
            return self.leaf(Node::File);
        }
        let inner = FolderQuery { wanted, excluded, named };
        if kind.is_symlink() { self.link(&path, &inner) } else { self.content(&path, kind, &inner) }
    }

    fn content(&mut self, path: &Path, kind: FileType, query: &FolderQuery<'_>) -> Option<Node> {
        if query.named && self.mode == WalkPurpose::Data && self.disk.is_built(path) {
            self.refuse_built(path)
        } else if kind.is_dir() {
            self.folder(path, query).map(Node::Folder)
        } else if query.wanted.is_some() {
            None
        } else if kind.is_file() {
            self.leaf(Node::File)
        } else if query.named {
            let path = self.disk.show(path);
            self.refuse(Problem::new(format!("`{path}` is a socket, FIFO or device, and cannot be data")))
        } else {
            None
        }
    }

    fn link(&mut self, path: &Path, query: &FolderQuery<'_>) -> Option<Node> {
        let chain = match self.disk.follow(path) {
            Ok(chain) => chain,
            Err(_) if self.disk.is_archive => return self.bare_link(path, query),
            Err(LinkError::Loop) => return self.refuse_loop(path, "never reaches a file or folder"),
            Err(LinkError::Unreadable(error)) => return self.unreadable(path, &error),
        };
        let target = &chain.first().target;
        let Some(end) = &chain.first().end else {
            if !query.named {
                return self.leaf(Node::link(target, None));
            }
            let path = self.disk.show(path);
            let target = target.display();
            let message = format!("the symlink `{path}` points to `{target}`, which does not exist");
            return self.refuse(Problem::new(message));
        };
        if self.disk.is_archive && !end.starts_with(&self.disk.root) {
            return self.bare_link(path, query);
        }
        // Check only the folders that the symlink leads into, not the folders that contain the symlink.
        let entered = || end.ancestors().take_while(|folder| !path.starts_with(folder));
        if self.disk.is_built(end) || entered().any(|folder| self.disk.is_tagged(folder)) {
            return if query.named { self.refuse_built(end) } else { None };
        }
        if !query.named && !self.disk.is_archive && entered().any(|folder| folder.ends_with(".git")) {
            return None;
        }
        let kind = match end.metadata() {
            Ok(metadata) => metadata.file_type(),
            Err(error) => return self.unreadable(end, &error),
        };
        let depth = self.following.len();
        if query.wanted.as_ref().is_none_or(PatternCursor::is_unbounded) {
            if path.starts_with(end) || self.following.iter().any(|link| link == path) {
                if self.disk.is_archive {
                    return self.bare_link(path, query);
                }
                return self.refuse_loop(path, "leads to a folder that contains it");
            }
            self.following.push(path.to_owned());
        }
        let content = self.content(end, kind, query);
        self.following.truncate(depth);
        Some(Node::link(target, Some(content?)))
    }

    /// A node for a symlink that is not followed. `None` unless the symlink itself is a match.
    fn bare_link(&mut self, path: &Path, query: &FolderQuery<'_>) -> Option<Node> {
        let target = fs::read_link(path).ok().filter(|_| query.wanted.is_none())?;
        self.leaf(Node::link(&target, None))
    }

    fn leaf<T>(&mut self, leaf: T) -> Option<T> {
        self.found.count += 1;
        self.found.matched = true;
        Some(leaf)
    }

    fn unreadable<T>(&mut self, path: &Path, error: &io::Error) -> Option<T> {
        let problem = Problem::new(format!("cannot read `{}`: {error}", self.disk.show(path)));
        self.refuse(problem.help(self.how_to_exclude(path)))
    }

    fn refuse_loop(&mut self, path: &Path, why: &str) -> Option<Node> {
        let problem = Problem::new(format!("symlink loop: `{}` {why}", self.disk.show(path)));
        self.refuse(problem.help(self.how_to_exclude(path)))
    }

    fn refuse_built<T>(&mut self, path: &Path) -> Option<T> {
        let problem = Problem::new(format!("`{}` is in a build folder", self.disk.show(path)));
        self.refuse(problem.help("name a binary or example by its label, such as `:NAME` or `//dir:NAME`"))
    }

    fn refuse<T>(&mut self, problem: Problem) -> Option<T> {
        self.found.problems.push(problem);
        None
    }

    fn how_to_exclude(&self, path: &Path) -> String {
        match path.strip_prefix(&self.disk.root) {
            Ok(inside) if self.following.is_empty() && !self.disk.is_archive => {
                format!("mend it, or take it out with `!//:{}`", escape(inside))
            }
            _ => "mend it, or take it out with a `!` pattern".to_owned(),
        }
    }
}

fn is_passed_over(name: &[u8]) -> bool {
    matches!(name, b".git") || (matches!(name, [b'.', ..]) && name.starts_with(TEMPORARY_PREFIX.as_bytes()))
}
