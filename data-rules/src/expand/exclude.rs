//! Takes what the `!` entries of an array name out of data that is already expanded.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use super::data::ExpandedData;
use crate::model::declared::{ArrayId, Label, WorkspaceDeclarations};
use crate::model::selection::ArchiveEntrySelection;
use crate::syntax::{Pattern, PatternCursor, PatternSet};
use crate::{FileTree, Folder};

pub(crate) struct Exclusions<'a> {
    array: ArrayId,
    patterns: PatternSet,
    has_root: bool,
    /// The archives that the `!` entries name, each with true if the whole archive is taken out.
    archives: BTreeMap<&'a str, bool>,
    /// The data of the filegroups, programs and made files that the `!` entries name.
    labelled: ExpandedData,
}

impl<'a> Exclusions<'a> {
    pub(crate) fn of(
        declared: &'a WorkspaceDeclarations,
        id: ArrayId,
        mut filegroup: impl FnMut(ArrayId) -> ExpandedData,
    ) -> Self {
        let array = &declared.arrays[id.0];
        let mut archives = BTreeMap::new();
        let mut labelled = ExpandedData::default();
        for entry in &array.excluded {
            match &entry.label {
                Label::InArchive(name, pattern) => *archives.entry(name.as_str()).or_default() |= pattern.is_root(),
                Label::Filegroup(group) => _ = labelled.add(&filegroup(*group), usize::MAX),
                other => _ = labelled.add(&ExpandedData::of_label(other), usize::MAX),
            }
        }
        let has_root = array.excluded_patterns().any(Pattern::is_root);
        Self { array: id, patterns: PatternSet::new(array.excluded_patterns()), has_root, archives, labelled }
    }

    /// Takes all that the `!` entries name out of `data`. Use this for data that the array's filegroups bring.
    pub(crate) fn apply(&self, data: &mut ExpandedData) {
        if self.has_root {
            data.files = FileTree::default();
        }
        remove_matches(&mut data.files, &self.patterns);
        self.apply_labels(data);
    }

    /// Takes out what `!` labels name. That is enough for an array's own entries, whose walks obey the `!` patterns.
    pub(crate) fn apply_labels(&self, data: &mut ExpandedData) {
        let unwanted = &self.labelled;
        remove_tree(&mut data.files, &unwanted.files);
        data.programs.retain(|program| !unwanted.programs.contains(program));
        data.made.retain(|file| !unwanted.made.contains(file));
        if !(self.archives.is_empty() && unwanted.archives.is_empty()) {
            data.archives = std::mem::take(&mut data.archives).into_iter().filter_map(|own| self.narrow(own)).collect();
        }
    }

    fn narrow(&self, mut selection: ArchiveEntrySelection) -> Option<ArchiveEntrySelection> {
        match self.archives.get(&*selection.archive) {
            Some(true) => return None,
            Some(false) if selection.array != self.array => selection.filters.push(self.array),
            _ => {}
        }
        let unwanted = self.labelled.archives.iter().filter(|other| other.archive == selection.archive);
        selection.unwanted.extend(unwanted.cloned());
        Some(selection)
    }
}

pub(crate) fn remove_matches(files: &mut FileTree, excluded: &PatternSet) {
    without_matches(&mut files.root, &excluded.cursor());
}

pub(crate) fn remove_tree(files: &mut FileTree, unwanted: &FileTree) {
    if !unwanted.is_empty() {
        without_tree(&mut files.root, &unwanted.root);
    }
}

/// Removes matches of `excluded`. Returns true if the folder stays. An emptied folder stays only if it was whole.
fn without_matches(folder: &mut Arc<Folder>, excluded: &PatternCursor<'_>) -> bool {
    if excluded.is_spent() {
        return true;
    }
    let names: Vec<_> = if excluded.is_literal() && excluded.width() < folder.entries.len() {
        excluded.names().map(OsString::from).collect()
    } else {
        let concerned =
            folder.entries.iter().filter(|(name, node)| node.folder().is_some() || excluded.matches(name, false));
        concerned.map(|(name, _)| name.clone()).collect()
    };
    let was_whole = folder.whole;
    filter(folder, names, |name, inner| {
        !excluded.matches(name, inner.is_some())
            && inner.is_none_or(|inner| without_matches(inner, &excluded.enter(name)))
    });
    was_whole || !folder.entries.is_empty()
}

fn without_tree(folder: &mut Arc<Folder>, unwanted: &Folder) -> bool {
    let fewer = if folder.entries.len() < unwanted.entries.len() { folder.as_ref() } else { unwanted };
    let names = fewer.entries.keys().cloned().collect();
    let was_whole = folder.whole;
    filter(folder, names, |name, inner| {
        let unwanted = unwanted.entries.get(name);
        unwanted.is_none_or(|node| inner.zip(node.folder()).is_some_and(|(inner, node)| without_tree(inner, node)))
    });
    (was_whole && !unwanted.whole) || !folder.entries.is_empty()
}

/// Removes each of the entries in `names` that `keep` refuses. Parts that no other tree shares are changed in place.
fn filter(folder: &mut Arc<Folder>, names: Vec<OsString>, keep: impl Fn(&OsString, Option<&mut Arc<Folder>>) -> bool) {
    for name in names {
        if folder.entries.contains_key(&name) {
            let Folder { entries, whole } = Arc::make_mut(folder);
            let node = entries.get_mut(&name).expect("it was just found");
            if keep(&name, node.folder_mut()) {
                *whole &= node.folder().is_none_or(|inner| inner.whole);
            } else {
                entries.remove(&name);
                *whole = false;
            }
        }
    }
}
