//! The random changes that edits are made of. One that finds nothing to change does nothing, and is tried again.

use std::path::{Path, PathBuf};

use super::random::Random;
use super::state::{Node, State};

/// All of one length, so that a file's size tells nothing. A target that sees `bad` fails.
const WORDS: &[&str] = &["one", "two", "six", "bad"];

pub(super) struct Editor<'a> {
    pub(super) state: State,
    pub(super) random: &'a mut Random,
    /// The states so far in which every target passed, oldest first.
    pub(super) history: &'a [State],
}

impl Editor<'_> {
    /// Replaces the one of `options` that the file holds by any of them.
    pub(super) fn swap(&mut self, path: &str, options: &[&str]) {
        let Some(Node::File { text, .. }) = self.state.nodes.get_mut(Path::new(path)) else { panic!("no {path}") };
        let old = options.iter().find(|option| text.contains(**option)).expect(path);
        *text = text.replacen(old, self.random.pick(options), 1);
    }

    /// Replaces the word that follows `prefix` in the file.
    pub(super) fn reword(&mut self, path: &str, prefix: &str) {
        let options: Vec<_> = WORDS.iter().map(|word| format!("{prefix}{word}")).collect();
        self.swap(path, &options.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Changes the content of a file at or below one of `places`.
    pub(super) fn rewrite(&mut self, places: &[&str]) {
        if let Some(path) = self.any(places, is_file) {
            self.reword(path.to_str().unwrap(), "");
        }
    }

    /// Writes a file with one of `names` in one of `folders`.
    pub(super) fn add(&mut self, folders: &[&str], names: &[&str]) {
        let path = Path::new(self.random.pick(folders)).join(self.random.pick(names));
        let word = self.random.pick(WORDS);
        self.state.put(path, Node::file(word));
    }

    /// Removes a file below one of `folders`, but not the last: a glob has to match something.
    pub(super) fn remove(&mut self, folders: &[&str]) -> Option<(PathBuf, Node)> {
        let folder = [self.random.pick(folders)];
        let one = self.any(&folder, is_file)?;
        let other = self.any(&folder, is_file)?;
        if one == other { None } else { self.state.nodes.remove_entry(&one) }
    }

    pub(super) fn rename(&mut self, folders: &[&str], names: &[&str]) {
        if let Some((path, node)) = self.remove(folders) {
            self.state.put(path.with_file_name(self.random.pick(names)), node);
        }
    }

    /// Removes `top` with all that it holds, or if it is not there, has `make` add it.
    pub(super) fn toggle(&mut self, top: &str, make: fn(&mut Self)) {
        if self.state.nodes.contains_key(Path::new(top)) {
            self.state.nodes.retain(|path, _| !path.starts_with(top));
        } else {
            make(self);
        }
    }

    pub(super) fn put(&mut self, path: &str, text: &str) {
        self.state.put(path, Node::file(text));
    }

    pub(super) fn install(&mut self, program: &str) {
        self.state.put(program, Node::file(&format!("#!/bin/sh\necho {}", self.random.pick(WORDS))));
    }

    pub(super) fn link(&mut self, path: &str, targets: &[&str]) {
        self.state.put(path, Node::Link(self.random.pick(targets).into()));
    }

    pub(super) fn chmod_file(&mut self, places: &[&str]) {
        self.chmod(places, is_file, &[0o644, 0o600, 0o664, 0o755]);
    }

    pub(super) fn chmod_folder(&mut self, places: &[&str]) {
        self.chmod(places, |node| matches!(node, Node::Folder { .. }), &[0o755, 0o700, 0o775]);
    }

    /// Sets or unsets a variable.
    pub(super) fn variable(&mut self, name: &'static str) {
        match self.random.pick(&[None, Some(""), Some("one"), Some("bad")]) {
            Some(value) => self.state.variables.insert(name, value),
            None => self.state.variables.remove(name),
        };
    }

    /// Goes back by at most so many states.
    pub(super) fn revert(&mut self, most: usize) {
        self.state = self.random.pick(&self.history[self.history.len().saturating_sub(most.saturating_add(1))..]);
    }

    fn chmod(&mut self, places: &[&str], fits: fn(&Node) -> bool, modes: &[u32]) {
        if let Some(path) = self.any(places, fits)
            && let Some(Node::File { mode, .. } | Node::Folder { mode }) = self.state.nodes.get_mut(&path)
        {
            *mode = self.random.pick(modes);
        }
    }

    fn any(&mut self, places: &[&str], fits: fn(&Node) -> bool) -> Option<PathBuf> {
        let place = self.random.pick(places);
        let found: Vec<_> =
            self.state.nodes.iter().filter(|(path, node)| path.starts_with(place) && fits(node)).collect();
        (!found.is_empty()).then(|| self.random.pick(&found).0.clone())
    }
}

fn is_file(node: &Node) -> bool {
    matches!(node, Node::File { .. })
}
