//! What a package declares, entry by entry, whatever the platform.

use std::collections::BTreeSet;

use super::collect::reason;
use crate::diagnostics::{Problem, Span};
use crate::expand::hide;
use crate::model::declared::{ArrayId, DeclarationTable, TargetScope};
use crate::{DataProvenance, Diagnostics, FileTree, MadeFileOrigin, Rules, TargetId, TargetKind};

/// An entry of `data` for a package's targets, or an entry of a genrule whose outs that data needs.
#[derive(Clone)]
pub struct NeededDataEntry {
    /// The one target that needs the entry, if the need comes from that target's own table.
    pub target: Option<TargetId>,
    /// The entry and what it brings. A file that was reached through a symlink keeps that path.
    pub reason: DataProvenance,
    span: Span,
}

impl NeededDataEntry {
    /// An error that points at the entry.
    pub fn error(&self, message: String, help: String) -> Diagnostics {
        let mut errors = Diagnostics::default();
        errors.push(Problem::new(message).help(help).at(&self.span));
        errors
    }
}

impl Rules {
    /// What `package` gets from its own and the workspace's tables on any platform, without its dependencies' data.
    /// `optional-data` is left out, because a checkout may lack it. Faults are left to [`check`](Self::check),
    /// because another platform's paths need not exist.
    pub fn needs(&self, package: &str) -> Vec<NeededDataEntry> {
        let tables = || self.declared.workspace.iter().chain(self.declared.tables_of(package));
        let mut needs = Vec::new();
        for table in tables() {
            let target = if let TargetScope::One(id) = &table.scope { Some(id) } else { None };
            let hidden = self.hidden_by(tables().filter(|other| covers(other, table)));
            let mut waiting = Vec::from_iter(table.data.map(|id| (id, hidden)));
            let mut seen = BTreeSet::new();
            while let Some((id, hidden)) = waiting.pop() {
                let found = self.needs_of(id, &hidden, target);
                for file in found.iter().flat_map(|need| &need.reason.made) {
                    if let MadeFileOrigin::Genrule(run) = &file.origin
                        && seen.insert(run.clone())
                    {
                        let body = &self.declared.runs[run].body;
                        waiting.extend(body.arrays().map(|id| (id, self.hidden_by([&body.table]))));
                    }
                }
                needs.extend(found);
            }
        }
        needs
    }

    fn needs_of(&self, id: ArrayId, hidden: &FileTree, target: Option<&TargetId>) -> Vec<NeededDataEntry> {
        let array = &self.declared.arrays[id.0];
        let expansion = self.expand(id);
        let entries = array.included.iter().zip(&expansion.entries);
        let needs = entries.map(|(entry, data)| {
            let files = hide(&self.expander().disk, &data.files, hidden);
            let reason = DataProvenance { files, ..reason(array, entry, data, &[]) };
            NeededDataEntry { target: target.cloned(), reason, span: entry.span.clone() }
        });
        needs.collect()
    }

    fn hidden_by<'a>(&self, tables: impl IntoIterator<Item = &'a DeclarationTable>) -> FileTree {
        let mut hidden = FileTree::default();
        for id in tables.into_iter().filter_map(|table| table.hidden) {
            hidden.merge(&self.hidden(id).all.files);
        }
        hidden
    }
}

/// True if the table `wide` applies to every target and platform that the table `narrow` applies to.
fn covers(wide: &DeclarationTable, narrow: &DeclarationTable) -> bool {
    let has_scope = match (&wide.scope, &narrow.scope) {
        (TargetScope::All, _) => true,
        (TargetScope::Tests, TargetScope::One(id)) => !matches!(id.kind, TargetKind::Bin | TargetKind::Example),
        (wide, narrow) => wide == narrow,
    };
    has_scope && (wide.platform.is_none() || wide.platform == narrow.platform)
}
