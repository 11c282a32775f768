//! What a package declares, entry by entry, whatever the platform.

use std::collections::BTreeSet;

use super::collect::reason;
use crate::diagnostics::{Problem, Span};
use crate::expand::hide;
use crate::model::declared::{ArrayId, Scope, Table};
use crate::{Diagnostics, FileTree, Origin, Reason, Rules, TargetId, TargetKind};

/// An entry of `data` for a package's targets, or an entry of a genrule whose outs that data needs.
#[derive(Clone)]
pub struct Need {
    /// The one target that needs the entry, if the need comes from that target's own table.
    pub target: Option<TargetId>,
    /// The entry and what it brings. A file that was reached through a symlink keeps that path.
    pub reason: Reason,
    span: Span,
}

impl Need {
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
    pub fn needs(&self, package: &str) -> Vec<Need> {
        let tables = || self.declared.workspace.iter().chain(self.declared.tables_of(package));
        let mut needs = Vec::new();
        for table in tables() {
            let target = if let Scope::One(id) = &table.scope { Some(id) } else { None };
            let hidden = self.hidden_by(tables().filter(|other| covers(other, table)));
            let mut waiting = Vec::from_iter(table.data.map(|id| (id, hidden)));
            let mut seen = BTreeSet::new();
            while let Some((id, hidden)) = waiting.pop() {
                let found = self.needs_of(id, &hidden, target);
                for file in found.iter().flat_map(|need| &need.reason.made) {
                    if let Origin::Genrule(run) = &file.origin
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

    fn needs_of(&self, id: ArrayId, hidden: &FileTree, target: Option<&TargetId>) -> Vec<Need> {
        let array = &self.declared.arrays[id.0];
        let expansion = self.expand(id);
        let entries = array.included.iter().zip(&expansion.entries);
        let needs = entries.map(|(entry, data)| {
            let files = hide(&self.expander().disk, &data.files, hidden);
            let reason = Reason { files, ..reason(array, entry, data, &[]) };
            Need { target: target.cloned(), reason, span: entry.span.clone() }
        });
        needs.collect()
    }

    fn hidden_by<'a>(&self, tables: impl IntoIterator<Item = &'a Table>) -> FileTree {
        let mut hidden = FileTree::default();
        for id in tables.into_iter().filter_map(|table| table.hidden) {
            hidden.merge(&self.hidden(id).all.files);
        }
        hidden
    }
}

/// True if the table `wide` applies to every target and platform that the table `narrow` applies to.
fn covers(wide: &Table, narrow: &Table) -> bool {
    let has_scope = match (&wide.scope, &narrow.scope) {
        (Scope::All, _) => true,
        (Scope::Tests, Scope::One(id)) => !matches!(id.kind, TargetKind::Bin | TargetKind::Example),
        (wide, narrow) => wide == narrow,
    };
    has_scope && (wide.platform.is_none() || wide.platform == narrow.platform)
}
