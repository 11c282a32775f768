//! Saying why a unit has to run, for `--explain`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::inputs::UnitInputs;
use super::keys::UnitKeys;
use super::last_run::LastRun;
use super::names::FORMAT;
use super::site;
use crate::cache::path_sharing::FixedPathDigests;
use crate::cache::{blur, process, processor};
use crate::cargo::options::cpus;
use crate::cas::{Digest, Hasher};
use crate::util::parallel;

/// The command and the settings with which a unit last ran, kept so that `--explain` can say what has changed.
#[derive(Serialize, Deserialize)]
struct LastCommandFingerprint {
    /// The command's words, hashed because they may come from the user's shell or personal configuration.
    words: BTreeSet<Digest>,
    /// The words that turn a feature on. They are kept as plain text, because a manifest names them anyway.
    features: BTreeSet<String>,
    variables: BTreeMap<String, Digest>,
    paths: Option<FixedPathDigests>,
    is_root: bool,
    processor: Option<Digest>,
}

impl UnitKeys {
    /// Works out what has changed for each unit, for the command's summary. Call this before anything is built.
    pub(super) fn find_changes(&self) {
        self.changes.get_or_init(|| {
            let _ = self.look_up();
            parallel::map(&Vec::from_iter(self.all_units()), cpus(), |unit| self.explain(*unit))
        });
    }

    /// What has changed for a unit that has run or has to. There are no lines where the cause lies in a dependency.
    pub(crate) fn explain(&self, position: usize) -> Vec<String> {
        let look_up = self.look_up();
        let is_as_before = |unit: usize| look_up[unit].is_found() || self.was_fresh(unit);
        if is_as_before(position) {
            return Vec::new();
        }
        let unit = &self.rehearsal.units[position];
        let last_inputs = |level| Some((level, self.record_of(level, position).lists.first()?.inputs.clone()));
        let lists: Vec<_> = (0..self.caches.len()).filter_map(last_inputs).collect();
        let changes = lists.iter().filter_map(|(level, inputs)| self.changed_inputs(position, *level, inputs));
        let lines = changes.min_by_key(Vec::len).or_else(|| self.changed_files(position));
        let lines = lines.unwrap_or_else(|| self.changed_command(position, lists.is_empty()));
        if !lines.is_empty() || !unit.dependencies.iter().copied().all(is_as_before) {
            return lines;
        }
        // A remote cache does not tell the values of variables.
        let remote = lists.iter().find(|(level, _)| *level > 0);
        let suspects = remote.and_then(|(_, inputs)| blur::one_of(blur::names_of_set_variables(&inputs.own)));
        let guess = suspects.map(|variables| format!("; perhaps {variables} changed")).unwrap_or_default();
        vec![format!("no build of {} from these inputs is known{guess}", unit.title())]
    }

    /// Which files have changed since a command that leaves no record, such as `cached`, built the unit in this folder.
    fn changed_files(&self, position: usize) -> Option<Vec<String>> {
        let mut files = LastRun::load(&self.rehearsal.units[position].id, &self.tracker)?.inputs.own;
        files.0.retain(|input, _| input.portable().is_some());
        Some(files.differences(self.context(position))).filter(|lines| !lines.is_empty())
    }

    /// How the `inputs` from the cache at `level` have changed. `None` if a remote cache's blurred copy shows nothing.
    fn changed_inputs(&self, unit: usize, level: usize, inputs: &UnitInputs) -> Option<Vec<String>> {
        let context = self.context(unit);
        let mut lines = match level {
            0 => inputs.own.differences(context),
            _ => blur::differences(&inputs.own, &inputs.own.renewed(context), None, context),
        };
        lines.extend(inputs.decoded_host().differences(context));
        (level == 0 || !lines.is_empty()).then_some(lines)
    }

    fn changed_command(&self, position: usize, is_unrecorded: bool) -> Vec<String> {
        let unit = &self.rehearsal.units[position];
        let moved = |before| self.tracker.shared.places.explain_move(before).filter(|_| !unit.is_downloaded);
        let last = self.caches[0].record(self.name_of_last_command(position));
        if let Some(last) = last.and_then(|bytes| postcard::from_bytes::<LastCommandFingerprint>(&bytes).ok()) {
            let changes = last.differences(&self.command_of(position), &self.words_of(position), &unit.title());
            return moved(last.paths).into_iter().chain(changes).collect();
        }
        let uploaded =
            self.caches[1..].iter().filter(|_| is_unrecorded).find_map(|it| it.record(self.name_of_last_paths()));
        Vec::from_iter(uploaded.and_then(|bytes| postcard::from_bytes(&bytes).ok()).and_then(moved))
    }

    /// Keeps the command of `unit` in the local cache, for a later run to be compared with.
    pub(super) fn remember_command(&self, unit: usize) {
        let bytes = postcard::to_stdvec(&self.command_of(unit)).unwrap_or_default();
        let _ = self.caches[0].put_record(self.name_of_last_command(unit), bytes, &[]);
    }

    /// Stores digests of the real paths in a remote cache, which gets no commands, to explain another checkout's miss.
    pub(super) fn remember_paths(&self, level: usize) {
        let bytes = postcard::to_stdvec(&self.tracker.shared.places.fixed_paths()).unwrap_or_default();
        let _ = self.caches[level].put_record(self.name_of_last_paths(), bytes, &[]);
    }

    fn name_of_last_paths(&self) -> Digest {
        Hasher::default().bytes(FORMAT).bytes("last paths").bytes(&self.tracker.history.workspace).finish()
    }

    /// The name of the record of a unit's last command. The name stays the same when the unit's options change.
    fn name_of_last_command(&self, position: usize) -> Digest {
        let unit = &self.rehearsal.units[position];
        let kinds = unit.command.iter().filter(|word| *word == "--test" || *word == "--target");
        let mut hasher = Hasher::default();
        // The folder of a published package tells its version.
        hasher.bytes(FORMAT).bytes(unit.title()).text(self.places.neutral(unit.cwd.as_os_str()));
        kinds.fold(&mut hasher, |hasher, word| hasher.text(word)).finish()
    }

    /// The words of a unit's command that `--explain` reports: all but those derived from other options.
    fn words_of(&self, unit: usize) -> BTreeSet<String> {
        let words = self.rehearsal.units[unit].command.iter().map(|word| self.places.neutral(word));
        words.map(|word| word.to_string_lossy().into_owned()).filter(|word| !is_derived(word)).collect()
    }

    fn command_of(&self, position: usize) -> LastCommandFingerprint {
        let unit = &self.rehearsal.units[position];
        let neutral = |word| self.places.neutral(word).to_string_lossy().into_owned();
        let words = self.words_of(position);
        let variables = site::variables(unit).map(|(name, value)| (neutral(name), neutral(value)));
        let variables = variables.filter(|(_, value)| !is_derived(value));
        LastCommandFingerprint {
            words: words.iter().map(|word| Digest::of_bytes(word.as_bytes())).collect(),
            features: words.into_iter().filter(|word| word.starts_with("feature=\"")).collect(),
            variables: variables.map(|(name, value)| (name, Digest::of_bytes(value.as_bytes()))).collect(),
            paths: self.tracker.shared.places.fixed_paths(),
            is_root: process::is_root(),
            processor: processor::if_asked_for(site::words(unit), &unit.cwd),
        }
    }
}

/// Whether a word of a command, or the value of a variable, follows from the rest of a unit's options.
fn is_derived(word: &str) -> bool {
    ["metadata=", "extra-filename=", "\0target", "\0build"].iter().any(|part| word.contains(part))
}

impl LastCommandFingerprint {
    /// A line for each way in which `now` differs from this command. `words` is the plain text of `now.words`.
    fn differences(&self, now: &Self, words: &BTreeSet<String>, title: &str) -> Vec<String> {
        let option = |word: &String, change| format!("option `{}` of {title} {change}", word.replace('\0', "$"));
        let added = words.iter().filter(|word| !self.words.contains(&Digest::of_bytes(word.as_bytes())));
        let added = added.map(|word| option(word, "was added"));
        let mut removed: Vec<_> =
            self.features.difference(&now.features).map(|word| option(word, "was removed")).collect();
        if self.words.difference(&now.words).count() > removed.len() {
            removed.push(format!("an option of {title} was removed"));
        }
        let names: BTreeSet<_> = self.variables.keys().chain(now.variables.keys()).collect();
        let changed = names.into_iter().filter(|name| self.variables.get(*name) != now.variables.get(*name));
        let changed = changed.map(|name| format!("variable {name} of {title} changed"));
        let user = (self.is_root != now.is_root).then(|| "user changed".to_owned());
        let processors = self.processor.zip(now.processor);
        let processor = processors.filter(|(last, now)| last != now).map(|_| "processor changed".to_owned());
        user.into_iter().chain(processor).chain(added).chain(removed).chain(changed).collect()
    }
}
