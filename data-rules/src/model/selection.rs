//! What entries name in an archive, before it is fetched.

use std::path::{Path, PathBuf};

use super::declared::{ArrayId, Entry, Label, WorkspaceDeclarations};
use crate::Archive;
use crate::syntax::Pattern;

/// The part of an archive that a target names. [`crate::Rules::expand_archive`] gives its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveUse {
    /// The archive, as it is declared for the target's platform.
    pub archive: Archive,
    pub(crate) selections: Vec<ArchiveEntrySelection>,
    /// Each path in the archive that a `$(location)` names, with the array that holds the `$(location)`'s argument.
    pub(crate) locations: Vec<(PathBuf, ArrayId)>,
    /// True if a symlink also brings its target, under the target's own path. It is false for `$(SRCS)`.
    pub(crate) with_link_targets: bool,
}

/// An entry that names files in an archive, together with the `!` entries that take some of those files out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ArchiveEntrySelection {
    pub(crate) archive: String,
    pub(crate) array: ArrayId,
    /// The entry's index among those entries of `array` that have no `!`.
    pub(crate) index: usize,
    /// The arrays that include this entry through a filegroup, and that have `!` patterns for the same archive.
    pub(crate) filters: Vec<ArrayId>,
    /// The parts of the same archive to take out, because a `!` entry names a filegroup that holds them.
    pub(crate) unwanted: Vec<ArchiveEntrySelection>,
}

impl ArchiveEntrySelection {
    pub(crate) fn new(archive: &str, array: ArrayId, index: usize) -> Self {
        Self { archive: archive.to_owned(), array, index, filters: Vec::new(), unwanted: Vec::new() }
    }

    pub(crate) fn entry<'a>(&self, declared: &'a WorkspaceDeclarations) -> &'a Entry {
        &declared.arrays[self.array.0].included[self.index]
    }

    pub(crate) fn pattern<'a>(&self, declared: &'a WorkspaceDeclarations) -> &'a Pattern {
        match &self.entry(declared).label {
            Label::InArchive(_, pattern) => pattern,
            _ => unreachable!("a selection is made only of an entry that names an archive"),
        }
    }

    /// True if the selection can bring `path` or something below it. Only the entries are consulted, not the archive.
    pub(crate) fn may_hold(&self, declared: &WorkspaceDeclarations, path: &Path) -> bool {
        let mut excluded =
            self.filters.iter().chain([&self.array]).flat_map(|id| declared.arrays[id.0].excluded_in(&self.archive));
        let pattern = self.pattern(declared);
        (pattern.covers(path) || pattern.reaches_below(path)) && !excluded.any(|pattern| pattern.covers(path))
    }
}
