//! The files that entries name in an archive. They are known only once it has been fetched.

use std::collections::HashMap;
use std::path::Path;

use super::data::too_many;
use super::disk::DiskCache;
use super::exclude::{remove_matches, remove_tree};
use super::walk::{WalkPurpose, walk_each};
use crate::FileTree;
use crate::diagnostics::Diagnostics;
use crate::model::declared::{ArrayId, WorkspaceDeclarations};
use crate::model::selection::ArchiveEntrySelection;
use crate::syntax::{PatternSet, suggest};

/// A fetched archive on disk, with the results of the walks that have been made in it.
pub(crate) struct UnpackedArchive {
    pub(crate) disk: DiskCache,
    done: HashMap<ArchiveEntrySelection, (FileTree, Diagnostics)>,
    /// The `!` patterns that an array has for an archive, keyed by the array and the archive's name.
    excluded: HashMap<(ArrayId, String), PatternSet>,
}

impl UnpackedArchive {
    pub(crate) fn new(root: &Path) -> Self {
        Self { disk: DiskCache::of_archive(root.to_owned()), done: HashMap::new(), excluded: HashMap::new() }
    }

    pub(crate) fn select(
        &mut self,
        declared: &WorkspaceDeclarations,
        selection: &ArchiveEntrySelection,
        limit: usize,
        all: &mut Diagnostics,
    ) -> FileTree {
        if let Some((files, errors)) = self.done.get(selection) {
            all.extend(errors.clone());
            return files.clone();
        }
        let entry = selection.entry(declared);
        let pattern = selection.pattern(declared);
        let key = |id: &ArrayId| (*id, selection.archive.clone());
        for id in selection.filters.iter().chain([&selection.array]) {
            let patterns = declared.arrays[id.0].excluded_in(&selection.archive);
            self.excluded.entry(key(id)).or_insert_with(|| PatternSet::new(patterns));
        }
        let excluded = &self.excluded[&key(&selection.array)];
        let mut found = walk_each(&mut self.disk, &[pattern], excluded, WalkPurpose::Data, limit).remove(0);
        if found.count > limit {
            found.problems.push(too_many(limit));
        } else if !found.matched && found.problems.is_empty() {
            let help = suggest::for_missing(&self.disk.root, "the archive", &entry.text, pattern);
            found.problems.push(entry.no_match().maybe_help(help));
        }
        let mut errors = Diagnostics::default();
        for problem in found.problems {
            errors.push(problem.at(&entry.span));
        }
        let mut files = found.files;
        for id in &selection.filters {
            remove_matches(&mut files, &self.excluded[&key(id)]);
        }
        for unwanted in &selection.unwanted {
            let unwanted = self.select(declared, unwanted, limit, &mut errors);
            remove_tree(&mut files, &unwanted);
        }
        self.disk.share(&mut files);
        all.extend(errors.clone());
        self.done.insert(selection.clone(), (files.clone(), errors));
        files
    }
}
