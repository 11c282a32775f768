//! Selects the tables and values that apply on one platform.

use std::collections::BTreeMap;

use crate::diagnostics::{Diagnostics, Problem, Spanned};
use crate::model::declared::{DeclarationTable, TargetScope};
use crate::{Platform, Program, Rules, TargetId, TargetKind, TargetRole};

pub(super) struct Resolver<'a> {
    pub(super) rules: &'a Rules,
    pub(super) platform: &'a Platform,
    /// Gives the members whose package-level `data` reaches a target. See [`Rules::resolve`].
    pub(super) dependencies: &'a dyn Fn(&TargetId, TargetRole) -> Vec<String>,
    pub(super) errors: Diagnostics,
}

impl<'a> Resolver<'a> {
    /// Makes a resolver that takes every target to have no dependencies.
    pub(super) fn new(rules: &'a Rules, platform: &'a Platform) -> Self {
        Self { rules, platform, dependencies: &|_, _| Vec::new(), errors: Diagnostics::default() }
    }

    /// The tables that apply to a target, in groups of equal precedence, from the most general to the most specific.
    pub(super) fn levels(&self, target: &TargetId, role: TargetRole) -> Vec<Vec<&'a DeclarationTable>> {
        let declared = &self.rules.declared;
        let shared =
            if role == TargetRole::Test { &[TargetScope::All, TargetScope::Tests][..] } else { &[TargetScope::All] };
        let own = TargetScope::One(target.clone());
        let of_workspace = |scope: &TargetScope| declared.workspace.iter().filter(|t| t.scope == *scope).collect();
        let of_package = |scope| declared.tables_for(&target.package, scope);
        let mut levels = Vec::new();
        for tables in shared.iter().map(of_workspace).chain(shared.iter().chain([&own]).map(of_package)) {
            let tables = tables.into_iter().filter(|table| self.platform.meets(&table.platform));
            let (plain, selected) = tables.partition(|table| table.platform.is_none());
            levels.extend([plain, selected].into_iter().filter(|level: &Vec<_>| !level.is_empty()));
        }
        levels
    }

    /// The value of each key in tables of equal precedence. Reports an error if two tables disagree on a key.
    pub(super) fn agreed<'t, T>(
        &mut self,
        values: impl Iterator<Item = (&'t str, &'t Spanned<T>)>,
        is_same: impl Fn(&'t T, &'t T) -> bool,
    ) -> BTreeMap<&'t str, &'t Spanned<T>> {
        let mut agreed = BTreeMap::new();
        for (key, other) in values {
            let first = *agreed.entry(key).or_insert(other);
            if !is_same(&first.value, &other.value) {
                let problem =
                    Problem::new(format!("two tables that match {} disagree on `{key}`", self.platform.triple()))
                        .help("give them the same value, or conditions that cannot both hold");
                self.errors.push(problem.at(&other.span).related(&first.span, "the other value"));
            }
        }
        agreed
    }

    pub(super) fn program(&self, id: &TargetId) -> Program {
        let mut path = self.rules.folder(&id.package).to_owned();
        if id.kind == TargetKind::Example {
            path.push("examples");
        }
        let name = format!("{}{}", id.name, self.platform.exe_suffix());
        if self.rules.layout.root.join(&path).join(&name).symlink_metadata().is_ok() {
            path.push(".bin");
        }
        Program { id: id.clone(), path: path.join(name) }
    }
}
