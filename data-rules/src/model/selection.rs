//! What entries name in an archive, before it is fetched.

use std::path::{Path, PathBuf};

use super::declared::{ArrayId, Declared, Entry, Label};
use crate::Archive;
use crate::syntax::Pattern;

/// The part of an archive that a target names. [`crate::Rules::expand_archive`] gives its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveUse {
    /// The archive, as it is declared for the target's platform.
    pub archive: Archive,
    pub(crate) selections: Vec<Selection>,
    /// The paths in it that a `$(location)` names.
    pub(crate) locations: Vec<(PathBuf, ArrayId)>,
    /// Whether a symlink also brings what it points to at that place. `$(SRCS)` does not want it.
    pub(crate) with_link_targets: bool,
}

/// An entry that names an archive, with what is taken out of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Selection {
    pub(crate) archive: String,
    pub(crate) array: ArrayId,
    /// Among the array's positive entries.
    pub(crate) index: usize,
    /// Arrays that name it through a filegroup, and have `!` patterns for its archive.
    pub(crate) filters: Vec<ArrayId>,
    /// What their `!` filegroups name in its archive.
    pub(crate) unwanted: Vec<Selection>,
}

impl Selection {
    pub(crate) fn new(archive: &str, array: ArrayId, index: usize) -> Self {
        Self { archive: archive.to_owned(), array, index, filters: Vec::new(), unwanted: Vec::new() }
    }

    pub(crate) fn entry<'a>(&self, declared: &'a Declared) -> &'a Entry {
        &declared.arrays[self.array.0].included[self.index]
    }

    pub(crate) fn pattern<'a>(&self, declared: &'a Declared) -> &'a Pattern {
        match &self.entry(declared).label {
            Label::InArchive(_, pattern) => pattern,
            _ => unreachable!("a selection is made only of an entry that names an archive"),
        }
    }

    /// Whether it can bring `path` or something below it, as far as the entries alone tell.
    pub(crate) fn may_hold(&self, declared: &Declared, path: &Path) -> bool {
        let mut excluded =
            self.filters.iter().chain([&self.array]).flat_map(|id| declared.arrays[id.0].excluded_in(&self.archive));
        let pattern = self.pattern(declared);
        (pattern.covers(path) || pattern.reaches_below(path)) && !excluded.any(|pattern| pattern.covers(path))
    }
}
