//! Expands a filegroup, together with the filegroups that it names.
//!
//! The full list of files is kept only for a filegroup that a table names. A nested filegroup gets its own list only
//! if a `!` entry needs it. Otherwise a chain of filegroups would take memory with the square of its length.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::data::ExpandedData;
use super::exclude::Exclusions;
use super::expander::{Expander, Expansion};
use super::walk::WalkPurpose;
use crate::model::declared::{ArrayId, WorkspaceDeclarations, filegroups_in};

impl Expander {
    /// What the entries of a filegroup give, other than those that name filegroups.
    pub(crate) fn own_part(&mut self, declared: &WorkspaceDeclarations, id: ArrayId) -> Arc<Expansion> {
        if !self.own_parts.contains_key(&id) {
            let (entries, errors) = self.own_entries(declared, id, WalkPurpose::Data);
            let mut own = Expansion { errors, ..Expansion::default() };
            let mut entries = entries.into_iter().zip(&declared.arrays[id.0].included);
            entries.all(|(data, entry)| own.push(data, entry, self.limit));
            own.entries = Vec::new();
            self.disk.share(&mut own.all.files);
            self.own_parts.insert(id, Arc::new(own));
        }
        Arc::clone(&self.own_parts[&id])
    }

    /// All that a filegroup holds, without [`Expansion::entries`].
    pub(crate) fn filegroup(&mut self, declared: &WorkspaceDeclarations, top: ArrayId) -> Arc<Expansion> {
        if let Some(done) = self.filegroups.get(&top) {
            return Arc::clone(done);
        }
        let mut out = Expansion::default();
        let (order, mut uses) = self.plan(declared, top);
        let mut results = HashMap::<ArrayId, ExpandedData>::new();
        for (id, parts) in order {
            if let Some(done) = self.filegroups.get(&id) {
                out.errors.extend(done.errors.clone());
                results.insert(id, done.all.clone());
                continue;
            }
            // The last user of a result removes it from the map, so that it is not kept for longer than it is needed.
            let mut take = |group: ArrayId| {
                let left = uses.entry(group).and_modify(|left| *left -= 1).or_default();
                if *left == 0 { results.remove(&group) } else { results.get(&group).cloned() }.unwrap_or_default()
            };
            let exclusions = Exclusions::of(declared, id, &mut take);
            let mut own_part = |group| {
                let own = self.own_part(declared, group);
                out.errors.extend(own.errors.clone());
                own.all.clone()
            };
            let named = parts.results.into_iter().map(take).chain(parts.plain.into_iter().map(&mut own_part));
            let mut all = named.fold(ExpandedData::default(), ExpandedData::union);
            exclusions.apply(&mut all);
            let mut own = own_part(id);
            exclusions.apply_labels(&mut own);
            let mut all = all.union(own);
            self.disk.share(&mut all.files);
            results.insert(id, all);
        }
        out.all = results.remove(&top).unwrap_or_default();
        Arc::clone(self.filegroups.entry(top).or_insert(Arc::new(out)))
    }

    /// The filegroups to put together, each after those that it needs, and how often each is needed.
    fn plan(
        &self,
        declared: &WorkspaceDeclarations,
        top: ArrayId,
    ) -> (Vec<(ArrayId, IncludedFilegroups)>, HashMap<ArrayId, usize>) {
        let mut order = Vec::new();
        let mut uses = HashMap::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![(top, None)];
        while let Some((id, parts)) = waiting.pop() {
            match parts {
                Some(parts) => order.push((id, parts)),
                None if !seen.insert(id) => {}
                None if self.filegroups.contains_key(&id) => order.push((id, IncludedFilegroups::default())),
                None => {
                    let parts = self.parts(declared, id);
                    let needed = filegroups_in(&declared.arrays[id.0].excluded).chain(parts.results.clone());
                    waiting.push((id, Some(parts)));
                    for group in needed {
                        *uses.entry(group).or_default() += 1;
                        waiting.push((group, None));
                    }
                }
            }
        }
        (order, uses)
    }

    fn parts(&self, declared: &WorkspaceDeclarations, id: ArrayId) -> IncludedFilegroups {
        let mut parts = IncludedFilegroups::default();
        let mut seen = HashSet::new();
        let mut waiting = vec![id];
        while let Some(id) = waiting.pop() {
            for group in filegroups_in(&declared.arrays[id.0].included).filter(|group| seen.insert(*group)) {
                if declared.arrays[group.0].excluded.is_empty() && !self.filegroups.contains_key(&group) {
                    parts.plain.push(group);
                    waiting.push(group);
                } else {
                    parts.results.push(group);
                }
            }
        }
        parts
    }
}

/// The filegroups that a filegroup includes, directly or indirectly. Each is listed once.
#[derive(Default)]
struct IncludedFilegroups {
    /// The filegroups without `!` entries, which only add what their own entries give.
    plain: Vec<ArrayId>,
    /// The filegroups that have `!` entries or are expanded already. The filegroups nested in them are not listed.
    results: Vec<ArrayId>,
}
