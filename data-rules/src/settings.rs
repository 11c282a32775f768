//! The keys that stay with a target: `env`, `timeout`, `tags` and the like.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::declared::{ArrayId, Entry, Piece, Spanned, Subject, Table};
use crate::diagnostics::{Diagnostics, Problem, Span};
use crate::members::expect_location;
use crate::{FileTree, Part, Platform, Resolved, Rules, Template};

pub(crate) struct Settings<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) platform: &'a Platform,
    pub(crate) errors: &'a mut Diagnostics,
}

/// The single values that win.
#[derive(Default)]
pub(crate) struct Nearest<'a> {
    timeout: Option<Duration>,
    env: BTreeMap<&'a str, &'a Spanned<Vec<Piece>>>,
}

impl Settings<'_> {
    /// Completes `resolved`, which has its files and programs, from the target's own tables.
    pub(crate) fn apply(&mut self, levels: &[Vec<&Table>], resolved: &mut Resolved) {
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

        let nearest = self.nearest(levels);
        resolved.timeout = nearest.timeout;
        for (name, pieces) in nearest.env {
            let parts = pieces.value.iter().filter_map(|piece| match piece {
                Piece::Text(text) => Some(Part::Text(text.clone())),
                Piece::Location(id) => self.declared_location(*id, resolved),
            });
            let template = Template { parts: parts.collect() };
            resolved.env.insert(name.to_owned(), template);
        }
    }

    /// Picks the single values, and reports tables of equal rank that disagree on one.
    pub(crate) fn nearest<'t>(&mut self, levels: &[Vec<&'t Table>]) -> Nearest<'t> {
        let mut nearest = Nearest::default();
        for level in levels {
            let mut timeouts = level.iter().filter_map(|table| table.timeout.as_ref());
            if let Some(first) = timeouts.next() {
                nearest.timeout = Some(first.value);
                for other in timeouts.filter(|other| other.value != first.value) {
                    self.disagree("timeout", &first.span, &other.span);
                }
            }
            let mut env = BTreeMap::new();
            for (name, other) in level.iter().flat_map(|table| &table.env) {
                let first = *env.entry(name.as_str()).or_insert(other);
                if !self.spelling(&first.value).eq(self.spelling(&other.value)) {
                    self.disagree(name, &first.span, &other.span);
                }
            }
            nearest.env.extend(env);
        }
        nearest
    }

    /// The one path that a `$(location)` names.
    pub(crate) fn locate(&mut self, id: ArrayId) -> Option<Part> {
        let entry = &self.rules.declared.arrays[id.0].included[0];
        // A folder need not be walked to know its path.
        if let Subject::Paths(pattern) = &entry.subject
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
        let programs = data.programs.iter().map(|program| self.rules.program_path(program, self.platform));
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

    fn declared_location(&mut self, id: ArrayId, resolved: &mut Resolved) -> Option<Part> {
        let part = self.locate(id)?;
        let declared = &self.rules.declared;
        let is_declared = match &part {
            Part::Location(path) => {
                resolved.files.holds(path)
                    || resolved.programs.iter().any(|program| program.path == *path)
                    || resolved.made.iter().any(|file| file.path == *path)
            }
            Part::InArchive { archive, path } => {
                expect_location(&mut resolved.archives, archive, path.clone(), id);
                let mut selections = resolved.archives.iter().flat_map(|wanted| &wanted.selections);
                selections.any(|own| own.archive == *archive && own.may_hold(declared, path))
            }
            Part::Text(_) => true,
        };
        if !is_declared {
            let entry = &declared.arrays[id.0].included[0];
            self.errors.push(undeclared_location(entry).at(&entry.span));
        }
        Some(part)
    }

    /// A value in a form that can be compared within one manifest.
    fn spelling<'s>(&'s self, pieces: &'s [Piece]) -> impl Iterator<Item = (bool, &'s String)> {
        pieces.iter().map(|piece| match piece {
            Piece::Text(text) => (false, text),
            Piece::Location(id) => (true, &self.rules.declared.arrays[id.0].included[0].text),
        })
    }

    pub(crate) fn disagree(&mut self, key: &str, first: &Span, other: &Span) {
        let triple = self.platform.triple();
        let problem = Problem::new(format!("two tables that match {triple} disagree on `{key}`"))
            .help("give them the same value, or conditions that cannot both hold");
        self.errors.push(problem.at(other).related(first, "the other value"));
    }
}

pub(crate) fn undeclared_location(entry: &Entry) -> Problem {
    Problem::new(format!("`$(location {})` is not among the target's data", entry.text))
        .help(format!("add `{}` to `data` in this table, and keep it out of `hidden`", entry.text))
}

/// The path of the one file or whole folder that a tree consists of.
fn only_path(files: &FileTree) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    let mut folder = Some(files.root());
    while let Some(partial) = folder.filter(|folder| !folder.whole) {
        let (name, node) = partial.entries.first_key_value().filter(|_| partial.entries.len() == 1)?;
        path.push(name);
        folder = node.folder();
    }
    Some(path)
}

fn tidy<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.dedup();
}
