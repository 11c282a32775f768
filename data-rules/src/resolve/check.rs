//! Finds the faults of all declarations at once.

use std::path::PathBuf;

use super::resolver::Resolver;
use crate::expand::{ExpandedData, link_closure};
use crate::model::declared::{Entry, UnresolvedTemplatePart};
use crate::{Diagnostics, FileTree, Platform, Rules, TargetRole};

impl Rules {
    /// The source files that any table or genrule names on `platform`. Entries with faults give nothing.
    pub fn all_files(&self, platform: &Platform) -> FileTree {
        let declared = &self.declared;
        let mut files = FileTree::default();
        let tables = declared.workspace.iter().chain(declared.packages.values().flatten());
        let tables = tables.filter(|table| platform.meets(&table.platform));
        let of_genrules = declared.runs.values().flat_map(|run| run.body.arrays());
        for id in tables.flat_map(|table| table.data_arrays().chain(table.listed)).chain(of_genrules) {
            files.merge(&self.expand(id).all.files);
        }
        link_closure(&self.expander().disk, &files, &FileTree::default()).0
    }

    /// For each entry of `optional-data` on `platform`, its path from the root up to any wildcard. It may not exist.
    pub fn optional_prefixes(&self, platform: &Platform) -> Vec<PathBuf> {
        let declared = &self.declared;
        let tables = declared.workspace.iter().chain(declared.packages.values().flatten());
        let arrays = tables.filter(|table| platform.meets(&table.platform)).filter_map(|table| table.optional_data);
        let patterns = arrays.flat_map(|id| &declared.arrays[id.0].included).filter_map(Entry::pattern);
        patterns.map(|pattern| pattern.prefix()).collect()
    }

    /// Expands every filegroup and genrule, and every array that holds on `platform`, and reports
    /// all errors. It does not look into archives.
    ///
    /// Two checks depend on a target's dependencies, and are left to [`resolve`](Self::resolve): whether a
    /// `$(location)` is among the target's data, and whether the target has too many files in total.
    pub fn check(&self, platform: &Platform) -> Result<(), Diagnostics> {
        let declared = &self.declared;
        let mut resolver = Resolver::new(self, platform);
        let tables = declared.workspace.iter().chain(declared.packages.values().flatten());
        let tables: Vec<_> = tables.filter(|table| platform.meets(&table.platform)).collect();
        let data = tables.iter().flat_map(|table| table.data_arrays().chain(table.listed));
        self.expander().walk_ahead(declared, data.clone().chain(declared.filegroups.clone()));
        let mut used = ExpandedData::default();
        for expansion in data.map(|id| self.expand(id)) {
            resolver.errors.extend(expansion.errors.clone());
            used.archives.extend(expansion.all.archives.iter().cloned());
            used.made.extend(expansion.all.made.iter().cloned());
        }
        for id in &declared.filegroups {
            resolver.errors.extend(self.expander().own_part(declared, *id).errors.clone());
        }
        for id in tables.iter().filter_map(|table| table.hidden) {
            resolver.errors.extend(self.hidden(id).errors.clone());
        }
        for piece in tables.iter().flat_map(|table| table.env.values()).flat_map(|v| &v.value) {
            if let UnresolvedTemplatePart::Location(id) = piece {
                resolver.locate(*id);
            }
        }
        for target in self.layout.packages.iter().flat_map(|package| &package.targets) {
            resolver.nearest(&resolver.levels(target, TargetRole::Test));
        }
        resolver.archive_uses(&used.archives);
        // Only a genrule that some data leads to needs its archives on this platform.
        let used = resolver.runs_behind(used.made.into_iter().collect());
        for (id, run) in &declared.runs {
            resolver.genrule(id, run, used.contains(id));
        }
        resolver.errors.extend(self.archives(platform).err().unwrap_or_default());
        resolver.errors.or(())
    }
}
