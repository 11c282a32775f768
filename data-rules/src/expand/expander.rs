//! Expands an array's own entries into files, and remembers all that has been expanded so far.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::archive::UnpackedArchive;
use super::data::{ExpandedData, too_many};
use super::disk::DiskCache;
use super::walk::{GlobMatches, WalkPurpose, walk_each};
use crate::diagnostics::{Diagnostics, Problem};
use crate::model::declared::{ArrayId, Entry, EntryArray, Label, WorkspaceDeclarations, filegroups_in};
use crate::model::selection::ArchiveEntrySelection;
use crate::syntax::{Pattern, PatternSet, suggest};
use crate::{GenruleId, Layout, StaleDeclaration};

/// The most files that one target may have.
const FILE_LIMIT: usize = 2_000_000;

#[derive(Default)]
pub(crate) struct Expander {
    pub(crate) disk: DiskCache,
    pub(crate) limit: usize,
    /// The fetched archives, keyed by their canonical folders.
    pub(crate) unpacked: HashMap<PathBuf, UnpackedArchive>,
    pub(super) done: HashMap<ArrayId, Arc<Expansion>>,
    /// What each array's patterns match, kept until the array is expanded. See [`Expander::walk_ahead`].
    walked: HashMap<ArrayId, Vec<GlobMatches>>,
    /// The remembered results of [`Expander::filegroup`].
    pub(crate) filegroups: HashMap<ArrayId, Arc<Expansion>>,
    /// The remembered results of [`Expander::own_part`].
    pub(crate) own_parts: HashMap<ArrayId, Arc<Expansion>>,
}

/// The data that an array's entries name, and the errors that were found in expanding them.
#[derive(Default)]
pub(crate) struct Expansion {
    pub(crate) all: ExpandedData,
    /// The data that each entry of [`EntryArray::included`] expanded to.
    pub(crate) entries: Vec<ExpandedData>,
    pub(crate) errors: Diagnostics,
}

impl Expansion {
    /// Adds what an entry gave. If that makes more than `limit` files, reports it, empties `all` and returns false.
    pub(crate) fn push(&mut self, data: ExpandedData, entry: &Entry, limit: usize) -> bool {
        let fits = self.all.add(&data, limit);
        if fits {
            self.entries.push(data);
        } else {
            self.errors.push(too_many(limit).at(&entry.span));
            self.all = ExpandedData::default();
        }
        fits
    }
}

impl Expander {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self { disk: DiskCache::new(layout), limit: FILE_LIMIT, ..Self::default() }
    }

    /// Matches the patterns of several arrays and their filegroups in advance, so that their globs can share walks.
    pub(crate) fn walk_ahead(&mut self, declared: &WorkspaceDeclarations, arrays: impl Iterator<Item = ArrayId>) {
        let mut waiting = Vec::from_iter(arrays);
        let mut found = BTreeSet::new();
        while let Some(id) = waiting.pop() {
            let is_known =
                self.done.contains_key(&id) || self.own_parts.contains_key(&id) || self.walked.contains_key(&id);
            if !is_known && found.insert(id) {
                waiting.extend(filegroups_in(&declared.arrays[id.0].included));
            }
        }
        found.retain(|id| declared.arrays[id.0].excluded_patterns().next().is_none());
        let patterns = |id: &ArrayId| declared.arrays[id.0].included.iter().filter_map(Entry::pattern);
        let all: Vec<_> = found.iter().flat_map(patterns).collect();
        let mut walked =
            walk_each(&mut self.disk, &all, &PatternSet::new([]), WalkPurpose::Data, self.limit).into_iter();
        self.walked.extend(found.iter().map(|id| (*id, walked.by_ref().take(patterns(id).count()).collect())));
    }

    /// What each of [`EntryArray::included`] gives, less the matches of the `!` patterns. A filegroup gives nothing yet.
    pub(crate) fn own_entries(
        &mut self,
        declared: &WorkspaceDeclarations,
        id: ArrayId,
        mode: WalkPurpose,
    ) -> (Vec<ExpandedData>, Diagnostics) {
        let array = &declared.arrays[id.0];
        let excludes_root = array.excluded_patterns().any(Pattern::is_root);
        let patterns: Vec<_> = array.included.iter().filter_map(Entry::pattern).filter(|_| !excludes_root).collect();
        let excluded = PatternSet::new(array.excluded_patterns());
        let walk = || walk_each(&mut self.disk, &patterns, &excluded, mode, self.limit);
        let mut walked = self.walked.remove(&id).unwrap_or_else(walk).into_iter();
        let mut entries = Vec::new();
        let mut errors = Diagnostics::default();
        for (index, entry) in array.included.iter().enumerate() {
            let mut data = ExpandedData::of_label(&entry.label);
            if let Label::InArchive(archive, _) = &entry.label {
                data.archives.insert(ArchiveEntrySelection::new(archive, id, index));
            } else if let Some(pattern) = entry.pattern()
                && let Some(found) = walked.next()
            {
                if found.count > self.limit {
                    errors.push(too_many(self.limit).at(&entry.span));
                    break;
                }
                if mode == WalkPurpose::Data {
                    if !found.matched && found.problems.is_empty() && !array.is_optional {
                        errors.push(self.no_match(declared, array, entry, pattern).at(&entry.span));
                    }
                    found.problems.into_iter().for_each(|problem| errors.push(problem.at(&entry.span)));
                }
                (data.files, data.at_most) = (found.files, found.count);
            }
            entries.push(data);
        }
        (entries, errors)
    }

    fn no_match(
        &self,
        declared: &WorkspaceDeclarations,
        array: &EntryArray,
        entry: &Entry,
        pattern: &Pattern,
    ) -> Problem {
        let maker = declared.runs.iter().find(|(_, run)| run.outs.iter().any(|out| pattern.covers(&out.path)));
        let help = maker.map(|(id, _)| {
            let label = GenruleId { values: Default::default(), ..id.clone() };
            format!("only a label names outs: write `{label}` for all of that genrule's, or `:PATH` for one")
        });
        let help = help
            .or_else(|| suggest::for_missing(&self.disk.root, "the workspace", &entry.text, pattern))
            .or_else(|| {
                let pruned = pattern.literal().is_none() && !array.excluded.is_empty();
                pruned.then(|| "folders that a `!` pattern takes out are not searched".to_owned())
            });
        entry
            .no_match()
            .maybe_help(help)
            .stale(StaleDeclaration::Entry { text: entry.text.clone(), prefix: pattern.prefix() })
    }
}
