//! Holds the edits that `init` makes to the user's files in memory, until every step has succeeded.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item};

use crate::adopt::edit;
use crate::cargo::relative;
use crate::files;

/// The files that `init` is going to write. Their paths are absolute or start at `root`.
pub(super) struct PendingEdits {
    pub(super) root: PathBuf,
    pub(super) done: InitOutcome,
    files: BTreeMap<PathBuf, String>,
}

#[derive(Default)]
pub(crate) struct InitOutcome {
    pub(crate) changes: Vec<Change>,
    pub(crate) notes: Vec<Note>,
    /// True if `cargo xtask` runs our commands once the edits are written.
    pub(crate) has_alias: bool,
}

pub(crate) struct Change {
    /// The changed file's path from the workspace root.
    pub(crate) path: PathBuf,
    pub(crate) what: String,
}

/// A message about something that `init` left unchanged, or that the user has to keep in mind.
pub(crate) struct Note {
    pub(crate) fact: String,
    pub(crate) help: String,
    /// True if this note is a warning: it tells of something that worked before the edits, and that they break.
    pub(crate) is_warning: bool,
}

impl PendingEdits {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), done: InitOutcome::default(), files: BTreeMap::new() }
    }

    /// The file's text, with pending edits applied. It is empty if the file does not exist.
    pub(super) fn text(&self, path: impl AsRef<Path>) -> Result<String> {
        let path = self.root.join(path);
        Ok(self.files.get(&path).cloned().or(read(&path)?).unwrap_or_default())
    }

    /// The value of a key in a TOML file.
    pub(super) fn value(&self, path: impl AsRef<Path>, key: &[&str]) -> Result<Option<Item>> {
        let path = self.root.join(path);
        let document: DocumentMut =
            self.text(&path)?.parse().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(key.iter().try_fold(document.as_item(), |item, part| item.get(part)).cloned())
    }

    /// Sets the file's pending text. `what` describes the change in the report.
    pub(super) fn put(&mut self, path: impl AsRef<Path>, what: &str, text: String) {
        let path = self.root.join(path);
        self.done.changes.push(Change { path: relative(&path, &self.root), what: what.to_owned() });
        self.files.insert(path, text);
    }

    pub(super) fn edit(
        &mut self,
        path: impl AsRef<Path>,
        what: &str,
        change: impl FnOnce(&mut DocumentMut) -> Result<()>,
    ) -> Result<()> {
        let path = self.root.join(path);
        let before = self.text(&path)?;
        let after = edit::edited(&before, change).with_context(|| format!("cannot edit {}", path.display()))?;
        if after != before {
            self.put(path, what, after);
        }
        Ok(())
    }

    pub(super) fn note(&mut self, fact: impl Into<String>, help: impl Into<String>) {
        self.done.notes.push(Note { fact: fact.into(), help: help.into(), is_warning: false });
    }

    pub(super) fn warn(&mut self, fact: impl Into<String>, help: impl Into<String>) {
        self.done.notes.push(Note { fact: fact.into(), help: help.into(), is_warning: true });
    }

    /// Writes the files and calls `check`. If either fails, every file is restored.
    pub(super) fn write(self, check: impl FnOnce() -> Result<()>) -> Result<InitOutcome> {
        files::clear_leftovers(&self.root);
        let mut rewriter = files::Rewriter::new(&self.root);
        let mut undo = Vec::new();
        let written = self.files.iter().try_for_each(|(path, text)| {
            let before = read(path)?;
            let new: Vec<_> = path.ancestors().take_while(|path| path.symlink_metadata().is_err()).collect();
            rewriter.write(path, text.as_bytes())?;
            undo.push((path, before, new));
            Ok(())
        });
        let Err(error) = written.and_then(|()| check()) else {
            return Ok(self.done);
        };
        for (path, before, new) in undo.into_iter().rev() {
            match before {
                Some(text) => rewriter.write(path, text.as_bytes())?,
                None => new.into_iter().try_for_each(|path| fs::remove_dir(path).or_else(|_| fs::remove_file(path)))?,
            }
        }
        Err(error.context("nothing was changed"))
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
