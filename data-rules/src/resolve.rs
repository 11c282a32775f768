//! Gathers what one target gets from its own tables, its dependencies and its programs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;

use crate::declared::{ArrayId, Audience, Piece, Table};
use crate::diagnostics::{Diagnostics, Problem, Span};
use crate::expand::{Data, too_many};
use crate::links::settle;
use crate::settings::Settings;
use crate::{FileTree, MadeFile, Platform, Program, Reason, Resolved, Role, Rules, TargetId, TargetKind};

pub(crate) type Dependencies<'a> = &'a dyn Fn(&TargetId, Role) -> Vec<String>;

impl Rules {
    /// Works out what `target` gets.
    ///
    /// `dependencies` gives, transitively, the members whose package-level `data` reaches a
    /// target. It is asked again, with [`Role::Program`], for each program that is named as data.
    pub fn resolve(
        &self,
        target: &TargetId,
        role: Role,
        platform: &Platform,
        dependencies: &dyn Fn(&TargetId, Role) -> Vec<String>,
    ) -> Result<Resolved, Diagnostics> {
        let mut gathering = Gathering::new(self);
        gathering.waiting.push_back((target.clone(), role, Vec::new()));
        gathering.follow(platform, dependencies);
        let (mut resolved, mut errors) = gathering.finish(platform);
        let mut settings = Settings { rules: self, platform, errors: &mut errors };
        settings.apply(&self.levels(target, role, platform), &mut resolved);
        errors.or(resolved)
    }

    /// Expands every filegroup and genrule, and every array that holds on `platform`, and reports
    /// all errors. It does not look into archives.
    ///
    /// What depends on a target's dependencies is left to [`resolve`](Self::resolve): whether a
    /// `$(location)` is among its data, and the sum of its files.
    pub fn check(&self, platform: &Platform) -> Result<(), Diagnostics> {
        let mut errors = Diagnostics::default();
        let declared = &self.declared;
        let tables = declared.workspace.iter().chain(declared.packages.values().flatten());
        let tables: Vec<_> = tables.filter(|table| table.holds_on(platform)).collect();
        let data = tables.iter().filter_map(|table| table.data);
        self.expander().walk_ahead(declared, data.clone().chain(declared.filegroups.clone()));
        for id in data {
            errors.extend(self.expand(id).errors.clone());
        }
        for id in &declared.filegroups {
            errors.extend(self.expander().own_part(declared, *id).errors.clone());
        }
        for id in tables.iter().filter_map(|table| table.hidden) {
            errors.extend(self.expander().hidden(declared, id).errors.clone());
        }
        let mut settings = Settings { rules: self, platform, errors: &mut errors };
        for piece in tables.iter().flat_map(|table| table.env.values()).flat_map(|v| &v.value) {
            if let Piece::Location(id) = piece {
                settings.locate(*id);
            }
        }
        for target in self.layout.packages.iter().flat_map(|package| &package.targets) {
            settings.nearest(&self.levels(target, Role::Test, platform));
        }
        let mut used = Data::default();
        for id in tables.iter().filter_map(|table| table.data) {
            let all = &self.expand(id).all;
            used.archives.extend(all.archives.iter().cloned());
            used.made.extend(all.made.iter().cloned());
        }
        settings.archive_uses(&used.archives);
        settings.check_genrules(used.made.into_iter().collect());
        errors.extend(self.archives(platform).err().unwrap_or_default());
        errors.or(())
    }

    /// The tables for a target, in groups of equal rank from the farthest to the nearest.
    fn levels(&self, target: &TargetId, role: Role, platform: &Platform) -> Vec<Vec<&Table>> {
        let shared = if role == Role::Test { &[Audience::All, Audience::Tests][..] } else { &[Audience::All] };
        let own = Audience::One(target.clone());
        let of_workspace =
            |audience: &Audience| self.declared.workspace.iter().filter(|t| t.audience == *audience).collect();
        let of_package = |audience| self.declared.tables_for(&target.package, audience);
        let mut levels = Vec::new();
        for tables in shared.iter().map(of_workspace).chain(shared.iter().chain([&own]).map(of_package)) {
            let tables = tables.into_iter().filter(|table| table.holds_on(platform));
            let (plain, selected) = tables.partition(|table| table.platform.is_none());
            levels.extend([plain, selected]);
        }
        levels
    }

    pub(crate) fn program_path(&self, id: &TargetId, platform: &Platform) -> PathBuf {
        let mut path = self.folder(&id.package).to_owned();
        if id.kind == TargetKind::Example {
            path.push("examples");
        }
        let name = format!("{}{}", id.name, platform.exe_suffix());
        if self.layout.root.join(&path).join(&name).symlink_metadata().is_ok() {
            path.push(".bin");
        }
        path.join(name)
    }
}

pub(crate) struct Gathering<'a> {
    rules: &'a Rules,
    /// Targets whose tables are still to be read, with the steps that led to each.
    waiting: VecDeque<(TargetId, Role, Vec<String>)>,
    seen: BTreeSet<ArrayId>,
    /// Each program with the first entry that named it.
    programs: BTreeMap<TargetId, &'a Span>,
    /// Likewise each made file.
    made: BTreeMap<MadeFile, &'a Span>,
    pub(crate) data: Data,
    is_over_limit: bool,
    /// By absolute path.
    pub(crate) hidden: FileTree,
    resolved: Resolved,
    errors: Diagnostics,
}

impl<'a> Gathering<'a> {
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            waiting: VecDeque::new(),
            seen: BTreeSet::new(),
            programs: BTreeMap::new(),
            made: BTreeMap::new(),
            data: Data::default(),
            is_over_limit: false,
            hidden: FileTree::default(),
            resolved: Resolved::default(),
            errors: Diagnostics::default(),
        }
    }

    /// Reads the tables of the waiting targets, and of the programs that those name.
    pub(crate) fn follow(&mut self, platform: &Platform, dependencies: Dependencies<'_>) {
        while let Some((id, role, via)) = self.waiting.pop_front() {
            for table in self.rules.levels(&id, role, platform).into_iter().flatten() {
                self.table(table, &via);
            }
            for package in dependencies(&id, role) {
                let via = [&via[..], &[format!("dependency {package}")]].concat();
                let tables = self.rules.declared.tables_for(&package, &Audience::All).into_iter();
                let tables = tables.filter(|table| table.holds_on(platform));
                for data in tables.filter_map(|table| table.data) {
                    self.data(data, &via);
                }
            }
        }
    }

    /// Takes the keys that a program brings along.
    pub(crate) fn table(&mut self, table: &Table, via: &[String]) {
        if let Some(id) = table.data {
            self.data(id, via);
        }
        if let Some(id) = table.hidden {
            let hidden = self.rules.expander().hidden(&self.rules.declared, id);
            self.hidden.merge(&hidden.all.files);
            self.errors.extend(hidden.errors.clone());
        }
        self.resolved.host_paths.extend_from_slice(&table.host_paths);
    }

    pub(crate) fn data(&mut self, id: ArrayId, via: &[String]) {
        if self.is_over_limit || !self.seen.insert(id) {
            return;
        }
        let rules = self.rules;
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
                    self.waiting.push_back((program.clone(), Role::Program, via));
                }
            }
            for file in &data.made {
                self.made.entry(file.clone()).or_insert(&entry.span);
            }
            self.resolved.reasons.push(Reason {
                entry: entry.text.clone(),
                manifest: entry.span.source.path.clone(),
                line: entry.span.line(),
                table: array.table.clone(),
                via: via.to_vec(),
                files: data.files.clone(),
                programs: data.programs.iter().cloned().collect(),
                made: data.made.iter().cloned().collect(),
                archives: BTreeSet::from_iter(data.archives.iter().map(|own| own.archive.clone()))
                    .into_iter()
                    .collect(),
            });
        }
    }

    pub(crate) fn finish(self, platform: &Platform) -> (Resolved, Diagnostics) {
        let Self { rules, programs, made, data, hidden, mut resolved, mut errors, .. } = self;
        let expander = rules.expander();
        (resolved.files, resolved.outside) = settle(&expander.disk, &data.files, &hidden);
        resolved.reasons.retain_mut(|reason| {
            (reason.files, _) = settle(&expander.disk, &reason.files, &hidden);
            !reason.files.is_empty()
                || !reason.programs.is_empty()
                || !reason.made.is_empty()
                || !reason.archives.is_empty()
        });
        resolved.hidden = hidden.subtree(&rules.layout.root);

        resolved.archives = Settings { rules, platform, errors: &mut errors }.archive_uses(&data.archives);
        resolved.host_paths.sort();
        resolved.host_paths.dedup();

        let mut taken = BTreeSet::new();
        for (id, span) in programs {
            let path = rules.program_path(&id, platform);
            if !taken.insert(path.clone()) || resolved.files.get(&path).is_some() {
                let message = format!("`{}` has two sources: `{id}` and another", path.display());
                errors.push(Problem::new(message).help("rename one, or take it out with `!`").at(span));
            }
            resolved.programs.push(Program { id, path });
        }
        for (file, span) in made {
            if let Some(Program { id, .. }) = resolved.programs.iter().find(|own| own.path.starts_with(&file.path)) {
                let message = format!("`{}` has two sources: {} and `{id}`", file.path.display(), file.origin);
                errors.push(Problem::new(message).help("rename one, or take it out with `!`").at(span));
            }
            // Even an undeclared source counts: the entry may well have been meant for it.
            if rules.layout.root.join(&file.path).symlink_metadata().is_ok() {
                let path = file.path.display();
                let problem =
                    Problem::new(format!("`{path}` has two sources: {} and a file of that name", file.origin))
                        .help(format!("rename the file, or write `//:./{path}` to mean it"));
                errors.push(problem.at(span));
            }
            resolved.made.push(file);
        }
        (resolved, errors)
    }
}
