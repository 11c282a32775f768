//! What walks need to know of the disk: where the build folders are, and where symlinks lead.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::listing::{CACHE_TAG, Entries, Listing};
use super::pool::FolderInterner;
use crate::paths::canonical;
use crate::syntax::PatternCursor;
use crate::{FileTree, Folder, Layout};

/// The most symlinks that are followed to resolve one path. Linux has the same limit.
const MOST_HOPS: usize = 40;

/// What walks have learned about the disk. Paths are absolute, and only their last component may be a symlink.
#[derive(Default)]
pub(crate) struct DiskCache {
    pub(crate) root: PathBuf,
    /// True if `root` is an archive. A walk then skips no name, and a broken symlink is no error: nobody can mend it.
    pub(crate) is_archive: bool,
    build_folders: Vec<PathBuf>,
    /// Folders that were walked whole, each with its number of files. Many arrays name the same folder.
    pub(crate) whole_folders: HashMap<PathBuf, (Arc<Folder>, usize)>,
    /// The shared parts of all the file trees that are kept for this root.
    pub(super) pool: RefCell<FolderInterner>,
    /// The listings of the folders that wildcards have searched.
    listings: HashMap<PathBuf, Listing>,
    /// Every symlink that a walk has followed.
    chains: BTreeMap<PathBuf, Arc<SymlinkChain>>,
}

/// The way from a symlink to what it points to.
pub(crate) struct SymlinkChain {
    /// The symlink itself, then every other symlink on the way to its target.
    pub(crate) hops: Vec<SymlinkHop>,
    /// Folders that the way enters and then leaves by `..`. They must exist for the symlink to resolve.
    pub(crate) passed: Vec<PathBuf>,
}

pub(crate) struct SymlinkHop {
    pub(crate) place: PathBuf,
    pub(crate) target: PathBuf,
    /// The canonical path that the symlink leads to. `None` if the symlink dangles.
    pub(crate) end: Option<PathBuf>,
}

pub(crate) enum LinkError {
    Loop,
    Unreadable(io::Error),
}

impl DiskCache {
    pub(crate) fn new(layout: &Layout) -> Self {
        let mut build_folders = Vec::new();
        for folder in &layout.build_folders {
            let parent = folder.parent().and_then(|parent| canonical(parent).ok());
            build_folders.push(folder.clone());
            build_folders.extend(parent.zip(folder.file_name()).map(|(parent, name)| parent.join(name)));
            build_folders.extend(canonical(folder));
        }
        // A workspace may itself lie in a build folder.
        build_folders.retain(|folder| !layout.root.starts_with(folder));
        build_folders.dedup();
        Self { root: layout.root.clone(), build_folders, ..Self::default() }
    }

    pub(crate) fn of_archive(root: PathBuf) -> Self {
        Self { root, is_archive: true, ..Self::default() }
    }

    /// Makes `files` share memory with the equal parts of other trees. Call this for each tree that is kept.
    pub(crate) fn share(&self, files: &mut FileTree) {
        self.pool.borrow_mut().share(files);
    }

    /// Whether `path` is in one of the layout's build folders.
    pub(crate) fn is_built(&self, path: &Path) -> bool {
        self.build_folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether Cargo has marked `folder` as a build folder, as it does for a nested workspace.
    pub(crate) fn is_tagged(&self, folder: &Path) -> bool {
        let tag = folder.join(CACHE_TAG);
        !self.is_archive
            && !self.root.starts_with(folder)
            && tag.is_file()
            && fs::read_to_string(tag).is_ok_and(|text| text.contains("created by cargo"))
    }

    /// The entries of `folder` that matter to `wanted`, and maybe more. A single name is looked up without a listing.
    pub(crate) fn search(&mut self, folder: &Path, wanted: &PatternCursor<'_>) -> io::Result<Entries> {
        if let Some(name) = wanted.names().next().filter(|_| wanted.is_literal() && wanted.width() == 1) {
            return match folder.join(name).symlink_metadata() {
                Ok(metadata) => Ok(vec![(name.to_owned(), metadata.file_type())]),
                Err(error) if is_absent(&error) => Ok(Vec::new()),
                Err(error) => Err(error),
            };
        }
        let listing = match self.listings.entry(folder.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Listing::of(folder)?),
        };
        Ok(listing.search(wanted))
    }

    pub(crate) fn follow(&mut self, link: &Path) -> Result<Arc<SymlinkChain>, LinkError> {
        if let Some(chain) = self.chains.get(link) {
            return Ok(Arc::clone(chain));
        }
        let mut chain = SymlinkChain { hops: Vec::new(), passed: Vec::new() };
        chain.trace(link)?;
        let chain = Arc::new(chain);
        self.chains.insert(link.to_owned(), Arc::clone(&chain));
        Ok(chain)
    }

    /// The chain of a symlink that has been followed.
    pub(crate) fn chain(&self, link: &Path) -> Option<&SymlinkChain> {
        self.chains.get(link).map(Arc::as_ref)
    }

    pub(crate) fn has_links_below(&self, folder: &Path) -> bool {
        let mut after = self.chains.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.next().is_some_and(|(link, _)| link.starts_with(folder))
    }

    /// Formats `path` for a message. A path inside the root is shown relative to the root.
    pub(crate) fn show<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        let inside = path.strip_prefix(&self.root).unwrap_or(path);
        if inside.as_os_str().is_empty() { Path::new(".") } else { inside }.display()
    }
}

impl SymlinkChain {
    pub(crate) fn first(&self) -> &SymlinkHop {
        &self.hops[0]
    }

    /// Records `link` and the symlinks that it leads through. Returns the canonical target, or `None` if it dangles.
    fn trace(&mut self, link: &Path) -> Result<Option<PathBuf>, LinkError> {
        let index = self.hops.len();
        if index == MOST_HOPS {
            return Err(LinkError::Loop);
        }
        let target = fs::read_link(link).map_err(LinkError::Unreadable)?;
        self.hops.push(SymlinkHop { place: link.to_owned(), target: target.clone(), end: None });
        let mut at = link.parent().unwrap_or(link).to_owned();
        for component in target.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    if !link.starts_with(&at) && at.is_dir() {
                        self.passed.push(at.clone());
                    }
                    at.pop();
                }
                _ => at.push(component),
            }
            if at.is_symlink() {
                let Some(end) = self.trace(&at)? else {
                    return Ok(None);
                };
                at = end;
            }
        }
        self.hops[index].end = match canonical(link) {
            Ok(end) => Some(end),
            Err(error) if is_absent(&error) => None,
            Err(error) => return Err(LinkError::Unreadable(error)),
        };
        Ok(self.hops[index].end.clone())
    }
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
