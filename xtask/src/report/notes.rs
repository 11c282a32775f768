//! Holds the notes of passing targets until the end of the run, so that a note shared by many is printed once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use data_rules::KeyLocation;

use super::console::{HINT, printable, say};
use crate::action::TestOrGenruleId;
use crate::verdict::note::Note;

/// Notes of one target beyond this number are counted, not listed. `MOST_TARGETS` limits the targets of one note.
const MOST_NOTES: usize = 20;
const MOST_TARGETS: usize = 3;

/// The key by which notes are merged: the note's fact, and its manifest if the suggested value is relative to that.
type Topic = (String, Option<PathBuf>);

#[derive(Default)]
pub(super) struct MergedNotes {
    all: BTreeMap<Topic, Vec<(TestOrGenruleId, Note)>>,
}

impl MergedNotes {
    pub(super) fn hold(&mut self, id: &TestOrGenruleId, notes: &[Note]) {
        for note in notes {
            let relative =
                note.cures.as_ref().filter(|(_, cures)| cures.iter().any(|cure| cure.value.starts_with("..")));
            let key = (note.fact.clone(), relative.map(|(site, _)| site.manifest.clone()));
            self.all.entry(key).or_default().push((id.clone(), note.clone()));
        }
    }

    pub(super) fn print(&mut self) {
        let mut by_targets: BTreeMap<Vec<TestOrGenruleId>, Vec<Note>> = BTreeMap::new();
        for mut sharers in std::mem::take(&mut self.all).into_values() {
            sharers.sort_by(|a, b| a.0.cmp(&b.0));
            sharers.dedup_by(|a, b| a.0 == b.0);
            let note = for_all(&sharers);
            by_targets.entry(sharers.into_iter().map(|(id, _)| id).collect()).or_default().push(note);
        }
        for (ids, notes) in by_targets {
            let mut names = Vec::from_iter(ids.iter().take(MOST_TARGETS).map(ToString::to_string)).join(", ");
            names.extend((ids.len() > MOST_TARGETS).then(|| format!(" and {} more", ids.len() - MOST_TARGETS)));
            let lines = notes
                .iter()
                .take(MOST_NOTES)
                .map(|note| format!("{HINT}note{HINT:#}: {names}: {}\n", printable(&note.to_string())));
            let more = (notes.len() > MOST_NOTES).then(|| format!("    and {} more\n", notes.len() - MOST_NOTES));
            say(&lines.chain(more).collect::<String>());
        }
    }
}

impl Drop for MergedNotes {
    /// Prints the notes still held. A build may fail after some targets have passed, and then no summary is printed.
    fn drop(&mut self) {
        self.print();
    }
}

/// Merges the note of several `sharers`. Its suggested values move to the narrowest table that covers them all.
fn for_all(sharers: &[(TestOrGenruleId, Note)]) -> Note {
    let mut note = sharers[0].1.clone();
    if let Some((site, _)) = note.cures.as_mut().filter(|_| sharers.len() > 1) {
        let is_one_package = sharers.iter().all(|(id, _)| id.package() == sharers[0].0.package());
        let (owner, manifest) =
            if is_one_package { ("package", site.manifest.clone()) } else { ("workspace", "Cargo.toml".into()) };
        *site = KeyLocation {
            manifest,
            table: format!("{owner}.metadata.runfiles.tests"),
            table_line: None,
            key_line: None,
        };
    }
    note
}
