//! From the entries of an array to the files on disk that they name. Each array is walked at most once.

mod archive;
mod data;
mod disk;
mod exclude;
mod expander;
mod filegroups;
mod links;
mod listing;
mod pool;
mod walk;

use std::sync::Arc;

use self::exclude::Exclusions;
use crate::Diagnostics;
use crate::model::declared::{ArrayId, Label, WorkspaceDeclarations, filegroups_in};

pub(crate) use archive::UnpackedArchive;
pub(crate) use data::{ExpandedData, too_many};
pub(crate) use expander::{Expander, Expansion};
pub(crate) use links::{hide, link_closure};
pub use walk::TEMPORARY_PREFIX;
pub(crate) use walk::WalkPurpose;

impl Expander {
    /// Expands an array that is no filegroup.
    pub(crate) fn expand(
        &mut self,
        declared: &WorkspaceDeclarations,
        id: ArrayId,
        mode: WalkPurpose,
    ) -> Arc<Expansion> {
        if let Some(done) = self.done.get(&id) {
            return Arc::clone(done);
        }
        self.walk_ahead(declared, filegroups_in(&declared.arrays[id.0].included));
        let (entries, errors) = self.own_entries(declared, id, mode);
        let mut out = Expansion { errors, ..Expansion::default() };
        let limit = self.limit;
        let filegroup = |expander: &mut Self, group, errors: &mut Diagnostics| {
            let group = expander.filegroup(declared, group);
            errors.extend(group.errors.clone());
            group.all.clone()
        };
        let exclusions = Exclusions::of(declared, id, |group| filegroup(self, group, &mut out.errors));
        for (entry, mut data) in declared.arrays[id.0].included.iter().zip(entries) {
            if let Label::Filegroup(group) = entry.label {
                data = filegroup(self, group, &mut out.errors);
                exclusions.apply(&mut data);
            } else {
                exclusions.apply_labels(&mut data);
            }
            self.disk.share(&mut data.files);
            if !out.push(data, entry, limit) {
                break;
            }
        }
        self.disk.share(&mut out.all.files);
        Arc::clone(self.done.entry(id).or_insert(Arc::new(out)))
    }
}
