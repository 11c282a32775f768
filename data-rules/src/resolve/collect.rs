//! Gathers what one target gets from its own tables, its dependencies and its programs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;

use super::resolver::Resolver;
use super::settings::{LocatableEntries, undeclared_location};
use crate::diagnostics::{Diagnostics, Problem, Span};
use crate::expand::{ExpandedData, link_closure, too_many};
use crate::model::declared::{ArrayId, DeclarationTable, Entry, EntryArray, TargetScope};
use crate::{
    DataProvenance, FileTree, MadeFile, Platform, Program, ResolvedDeclarations, Rules, TargetId, TargetKind,
    TargetRole,
};

impl Rules {
    /// Works out what `target` gets.
    ///
    /// `dependencies` gives, transitively, the members whose package-level `data` reaches a
    /// target. It is called again, with [`TargetRole::Program`], for each program that is named as data.
    pub fn resolve(
        &self,
        target: &TargetId,
        role: TargetRole,
        platform: &Platform,
        dependencies: &dyn Fn(&TargetId, TargetRole) -> Vec<String>,
    ) -> Result<ResolvedDeclarations, Diagnostics> {
        let mut resolver = Resolver { dependencies, ..Resolver::new(self, platform) };
        let mut collector = DataCollector::default();
        collector.waiting.push_back((target.clone(), role, Vec::new()));
        collector.follow(&resolver);
        let mut resolved = collector.finish(&mut resolver);
        let mut data = collector.data;
        data.files = resolved.files.clone();
        data.archives.retain(|own| resolved.archives.iter().any(|wanted| wanted.archive.name == own.archive));
        resolver.apply(
            &resolver.levels(target, role),
            &LocatableEntries { data, refusal: undeclared_location },
            &mut resolved,
        );
        resolver.errors.or(resolved)
    }
}

#[derive(Default)]
pub(super) struct DataCollector<'a> {
    /// Targets whose tables are still to be read, with the steps that led to each.
    waiting: VecDeque<(TargetId, TargetRole, Vec<String>)>,
    seen: BTreeSet<ArrayId>,
    /// Each program, with the place of the first entry that named it.
    programs: BTreeMap<TargetId, &'a Span>,
    /// Each made file, with the place of the first entry that named it.
    made: BTreeMap<MadeFile, &'a Span>,
    pub(super) data: ExpandedData,
    is_over_limit: bool,
    /// What the `hidden` lists match, by absolute path.
    pub(super) hidden: FileTree,
    resolved: ResolvedDeclarations,
    errors: Diagnostics,
}

impl<'a> DataCollector<'a> {
    /// Reads the tables of the waiting targets, and of the programs that their data names.
    pub(super) fn follow(&mut self, resolver: &Resolver<'a>) {
        let Resolver { rules, platform, dependencies, .. } = resolver;
        while let Some((id, role, via)) = self.waiting.pop_front() {
            for table in resolver.levels(&id, role).into_iter().flatten() {
                self.table(rules, table, &via);
            }
            for package in dependencies(&id, role) {
                let via = [&via[..], &[format!("dependency {package}")]].concat();
                let tables = rules.declared.tables_for(&package, &TargetScope::All).into_iter();
                let tables = tables.filter(|table| platform.meets(&table.platform));
                for data in tables.flat_map(DeclarationTable::data_arrays) {
                    self.data(rules, data, &via);
                }
            }
        }
    }

    /// Collects the keys of `table` that a program passes on to its users: data, `hidden`, `listed` and `host-paths`.
    pub(super) fn table(&mut self, rules: &'a Rules, table: &DeclarationTable, via: &[String]) {
        for id in table.data_arrays() {
            self.data(rules, id, via);
        }
        if let Some(id) = table.hidden {
            let hidden = rules.hidden(id);
            self.hidden.merge(&hidden.all.files);
            self.errors.extend(hidden.errors.clone());
        }
        if let Some(listed) = table.listed.map(|id| rules.expand(id)) {
            self.resolved.listed.merge(&listed.all.files);
            self.errors.extend(listed.errors.clone());
        }
        self.resolved.hidden_on_host.paths.extend(table.hidden_on_host.paths.iter().cloned());
        self.resolved.hidden_on_host.variables.extend(table.hidden_on_host.variables.iter().cloned());
        self.resolved.host_paths.extend_from_slice(&table.host_paths);
    }

    pub(super) fn data(&mut self, rules: &'a Rules, id: ArrayId, via: &[String]) {
        if self.is_over_limit || !self.seen.insert(id) {
            return;
        }
        let array = &rules.declared.arrays[id.0];
        let expansion = rules.expand(id);
        self.errors.extend(expansion.errors.clone());
        let limit = rules.expander().limit;
        if !self.data.add(&expansion.all, limit) {
            self.is_over_limit = true;
            self.errors.push(too_many(limit).at(&array.included[0].span));
        }
        for (entry, data) in array.included.iter().zip(&expansion.entries) {
            for program in &data.programs {
                if !self.programs.contains_key(program) {
                    self.programs.insert(program.clone(), &entry.span);
                    let folder = rules.absolute_folder(&program.package);
                    let label = rules.labels.entry_for_program(None, &folder, program);
                    let noun = if program.kind == TargetKind::Bin { "binary" } else { "example" };
                    let via = [via, &[format!("{noun} {label}")]].concat();
                    self.waiting.push_back((program.clone(), TargetRole::Program, via));
                }
            }
            for file in &data.made {
                self.made.entry(file.clone()).or_insert(&entry.span);
            }
            self.resolved.reasons.push(reason(array, entry, data, via));
        }
    }

    /// Builds the result from what was collected. Settings that are not passed on, such as `env`, are still missing.
    pub(super) fn finish(&mut self, resolver: &mut Resolver<'_>) -> ResolvedDeclarations {
        let rules = resolver.rules;
        let data = &self.data;
        let hidden = &self.hidden;
        let mut resolved = take(&mut self.resolved);
        resolver.errors.extend(take(&mut self.errors));
        let expander = rules.expander();
        (resolved.files, resolved.outside) = link_closure(&expander.disk, &data.files, hidden);
        let (listed, beyond) = link_closure(&expander.disk, &resolved.listed, hidden);
        resolved.listed = listed;
        resolved.outside.extend(beyond);
        resolved.outside.sort();
        resolved.outside.dedup_by(|later, earlier| later.starts_with(earlier));
        resolved.reasons.retain_mut(|reason| {
            (reason.files, _) = link_closure(&expander.disk, &reason.files, hidden);
            !reason.files.is_empty()
                || !reason.programs.is_empty()
                || !reason.made.is_empty()
                || !reason.archives.is_empty()
        });
        resolved.hidden = hidden.subtree(&rules.layout.root);
        resolved.archives = resolver.archive_uses(&data.archives);

        let mut taken = BTreeSet::new();
        for (id, span) in &self.programs {
            let program = resolver.program(id);
            if !taken.insert(program.path.clone()) || resolved.files.get(&program.path).is_some() {
                let message = format!("`{}` has two sources: `{id}` and another", program.path.display());
                resolver.errors.push(Problem::new(message).help("rename one, or take it out with `!`").at(span));
            }
            resolved.programs.push(program);
        }
        for (file, span) in take(&mut self.made) {
            let path = file.path.display();
            let origin = &file.origin;
            if let Some(Program { id, .. }) = resolved.programs.iter().find(|own| own.path.starts_with(&file.path)) {
                let message = format!("`{path}` has two sources: {origin} and `{id}`");
                resolver.errors.push(Problem::new(message).help("rename one, or take it out with `!`").at(span));
            }
            // Even an undeclared source file collides, because the entry may have been meant to name that file.
            if rules.layout.root.join(&file.path).symlink_metadata().is_ok() {
                let problem = Problem::new(format!("`{path}` has two sources: {origin} and a file of that name"))
                    .help(format!("rename the file, or write `//:./{path}` to mean it"));
                resolver.errors.push(problem.at(span));
            }
            resolved.made.push(file);
        }
        resolved
    }
}

/// Records that `entry`, which is in `array`, brings `data`.
pub(super) fn reason(array: &EntryArray, entry: &Entry, data: &ExpandedData, via: &[String]) -> DataProvenance {
    DataProvenance {
        entry: entry.text.clone(),
        manifest: entry.span.source.path.clone(),
        line: entry.span.line(),
        table: array.table.clone(),
        is_optional: array.is_optional,
        via: via.to_vec(),
        files: data.files.clone(),
        programs: data.programs.iter().cloned().collect(),
        made: data.made.iter().cloned().collect(),
        archives: Vec::from_iter(BTreeSet::from_iter(data.archives.iter().map(|own| own.archive.clone()))),
    }
}
