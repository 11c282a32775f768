//! Combines the keys that a target or genrule does not pass on to its users: `env`, `timeout`, `tags` and the like.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::resolver::Resolver;
use crate::diagnostics::{Problem, Spanned};
use crate::expand::ExpandedData;
use crate::model::declared::{ArrayId, DeclarationTable, Entry, Label, UnresolvedTemplatePart};
use crate::{EnvValueTemplate, FileTree, Part, ResolvedDeclarations};

/// What a `$(location)` may name.
pub(super) struct LocatableEntries {
    pub(super) data: ExpandedData,
    /// Makes the error for a `$(location)` that names something outside `data`.
    pub(super) refusal: fn(&Entry) -> Problem,
}

/// The settings that have a single value, each taken from the most specific table that sets it.
#[derive(Default)]
pub(super) struct NearestSettings<'a> {
    timeout: Option<Duration>,
    retries: u32,
    shards: Option<u32>,
    env: BTreeMap<&'a str, &'a Spanned<Vec<UnresolvedTemplatePart>>>,
}

impl Resolver<'_> {
    /// Adds the settings in `levels`, a target's or genrule's own tables, to `resolved`, which has its data already.
    pub(super) fn apply(
        &mut self,
        levels: &[Vec<&DeclarationTable>],
        visible: &LocatableEntries,
        resolved: &mut ResolvedDeclarations,
    ) {
        for table in levels.iter().flatten() {
            resolved.env_inherit.extend(table.env_inherit.iter().cloned());
            resolved.tags.extend(&table.tags);
            resolved.requires.programs.extend_from_slice(&table.requires.programs);
            resolved.requires.paths.extend_from_slice(&table.requires.paths);
            resolved.requires.env.extend_from_slice(&table.requires.env);
        }
        tidy(&mut resolved.requires.programs);
        tidy(&mut resolved.requires.paths);
        tidy(&mut resolved.requires.env);
        tidy(&mut resolved.host_paths);

        let nearest = self.nearest(levels);
        (resolved.timeout, resolved.retries, resolved.shards) = (nearest.timeout, nearest.retries, nearest.shards);
        for (name, pieces) in nearest.env {
            let template = self.template(&pieces.value, visible, resolved);
            resolved.env.insert(name.to_owned(), template);
        }
    }

    /// Takes each single value from the most specific table. Reports tables of equal precedence that disagree.
    pub(super) fn nearest<'t>(&mut self, levels: &[Vec<&'t DeclarationTable>]) -> NearestSettings<'t> {
        let declared = &self.rules.declared;
        // Pieces are compared by their spelling, which is enough within one manifest.
        let spelling = |piece: &'t UnresolvedTemplatePart| match piece {
            UnresolvedTemplatePart::Text(text) => (false, text),
            UnresolvedTemplatePart::Location(id) => (true, &declared.location(*id).text),
        };
        let mut nearest = NearestSettings::default();
        for level in levels {
            let timeouts = level.iter().filter_map(|table| Some(("timeout", table.timeout.as_ref()?)));
            if let Some(timeout) = self.agreed(timeouts, Duration::eq).remove("timeout") {
                nearest.timeout = Some(timeout.value);
            }
            let counts = level.iter().flat_map(|table| [("retries", &table.retries), ("shards", &table.shards)]);
            let counts = self.agreed(counts.filter_map(|(key, count)| Some((key, count.as_ref()?))), u32::eq);
            nearest.retries = counts.get("retries").map_or(nearest.retries, |count| count.value);
            nearest.shards = counts.get("shards").map(|count| count.value).or(nearest.shards);
            let env = level.iter().flat_map(|table| &table.env).map(|(name, value)| (name.as_str(), value));
            nearest.env.extend(self.agreed(env, |a, b| a.iter().map(spelling).eq(b.iter().map(spelling))));
        }
        nearest
    }

    pub(super) fn template(
        &mut self,
        pieces: &[UnresolvedTemplatePart],
        visible: &LocatableEntries,
        resolved: &mut ResolvedDeclarations,
    ) -> EnvValueTemplate {
        let part = |piece: &UnresolvedTemplatePart| match piece {
            UnresolvedTemplatePart::Text(text) => Some(Part::Text(text.clone())),
            UnresolvedTemplatePart::Location(id) => self.visible_location(*id, visible, resolved),
        };
        EnvValueTemplate { parts: pieces.iter().filter_map(part).collect() }
    }

    fn visible_location(
        &mut self,
        id: ArrayId,
        visible: &LocatableEntries,
        resolved: &mut ResolvedDeclarations,
    ) -> Option<Part> {
        let part = self.locate(id)?;
        let declared = &self.rules.declared;
        let data = &visible.data;
        let is_visible = match &part {
            Part::Location(path) => {
                data.files.holds(path)
                    || resolved.programs.iter().any(|own| own.path == *path && data.programs.contains(&own.id))
                    || data.made.iter().any(|file| file.path == *path)
            }
            Part::InArchive { archive, path } => {
                // Record the path, to check after the fetch that it is among the files taken from the archive.
                if let Some(wanted) = resolved.archives.iter_mut().find(|wanted| wanted.archive.name == *archive) {
                    wanted.locations.push((path.clone(), id));
                }
                data.archives.iter().any(|own| own.archive == *archive && own.may_hold(declared, path))
            }
            Part::Text(_) => true,
        };
        if !is_visible {
            let entry = declared.location(id);
            self.errors.push((visible.refusal)(entry).at(&entry.span));
        }
        Some(part)
    }

    /// The one path that a `$(location)` names.
    pub(super) fn locate(&mut self, id: ArrayId) -> Option<Part> {
        let entry = self.rules.declared.location(id);
        // A folder need not be walked to know its path.
        if let Label::Paths(pattern) = &entry.label
            && let Some(path) = pattern.literal()
            && self.rules.layout.root.join(&path).exists()
        {
            return Some(Part::Location(path));
        }
        let expansion = self.rules.expand(id);
        if !expansion.errors.is_empty() {
            self.errors.extend(expansion.errors.clone());
            return None;
        }
        let data = &expansion.all;
        let programs = data.programs.iter().map(|program| self.program(program).path);
        let built: Vec<_> = programs.chain(data.made.iter().map(|file| file.path.clone())).collect();
        if let Some(first) = data.archives.first() {
            let is_alone = data.archives.len() == 1 && built.is_empty() && data.files.is_empty();
            let path = first.pattern(&self.rules.declared).literal().filter(|_| is_alone);
            if path.is_none() {
                let problem = Problem::new(format!("`$(location {})` must name one path", entry.text));
                self.errors.push(problem.help("name one file or folder of the archive, with no glob").at(&entry.span));
            }
            return Some(Part::InArchive { archive: first.archive.clone(), path: path? });
        }
        let path = match &built[..] {
            [] => only_path(&data.files),
            [only] if data.files.is_empty() => Some(only.clone()),
            _ => None,
        };
        if path.is_none() {
            let count = data.files.file_count() + built.len();
            let message = format!("`$(location {})` must name one path, but names {count}", entry.text);
            self.errors.push(Problem::new(message).help("name one file, folder or program").at(&entry.span));
        }
        path.map(Part::Location)
    }
}

pub(super) fn undeclared_location(entry: &Entry) -> Problem {
    Problem::new(format!("`$(location {})` is not among the target's data", entry.text))
        .help(format!("add `{}` to `data` in this table, and keep it out of `hidden`", entry.text))
}

/// The path of the one file or whole folder that a tree consists of.
fn only_path(files: &FileTree) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    let mut folder = Some(files.root());
    while let Some(partial) = folder.filter(|folder| !folder.whole) {
        let (name, node) = partial.entries.iter().next().filter(|_| partial.entries.len() == 1)?;
        path.push(name);
        folder = node.folder();
    }
    Some(path)
}

fn tidy<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.dedup();
}
