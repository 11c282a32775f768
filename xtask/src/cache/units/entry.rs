//! The outputs of one run of a unit: as the run left them, and as a cache stores them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::launch::LaunchedUnit;
use super::store::UnitStore;
use crate::cache::discovered::DiscoveredInputs;
use crate::cache::entry;
use crate::cache::input::{Input, is_folder};
use crate::cache::redaction::Redactor;
use crate::cargo::observation::{Observation, OutputsToRestore};
use crate::cargo::units::codegen;
use crate::cargo::{DepInfo, Unit, script_output};
use crate::cas::{BlobId, Bytes, SavedFile, SavedOutputs, StoredContentRef};
use crate::files::{FileKind, FileStat, PathResolution, RawPath};
use crate::util::needles::MultiStringSearch;

/// The cached result of one compilation or one run of a build script: its files, and what it printed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UnitEntry {
    /// The unit's outputs, by their paths from its output folder.
    files: SavedOutputs,
    /// As in [`OutputsToRestore::permissions`].
    permissions: Vec<(usize, u32)>,
    /// The unit's `.d` file, standard output and standard error.
    texts: [StoredContentRef; 3],
    /// Whether the `texts` have the names of the checkout's folders in place of their paths.
    has_neutral_texts: bool,
    /// The user's variables whose values were taken out of the `files` and `texts`.
    pub(super) references: Vec<OsString>,
    /// What the unit left outside its output folder. It is not restored, so it has to be there still.
    pub(super) side_effects: DiscoveredInputs,
    pub(super) duration: Duration,
}

/// The outputs of a unit that has just run, before they are stored.
pub(super) struct RawOutputs {
    folder: PathBuf,
    /// Each output below `folder`, as it was when the unit ended. A folder comes before its contents.
    files: Vec<(PathBuf, fs::Metadata)>,
    /// As in [`UnitEntry::texts`].
    texts: [Vec<u8>; 3],
    side_effects: DiscoveredInputs,
    /// The variables that the unit read with `env!` or `option_env!`.
    compiled_in: Vec<String>,
    /// The variables that the unit asked for by name.
    pub(super) named_variables: BTreeSet<OsString>,
    duration: Duration,
}

impl RawOutputs {
    /// Lists what a unit was `seen` to make. Call this before Cargo learns that the unit has ended.
    pub(super) fn survey(
        launched: &LaunchedUnit,
        seen: &Observation,
        duration: Duration,
        store: &UnitStore,
    ) -> io::Result<Self> {
        let id = &launched.unit.id;
        let folder = PathResolution::of(&id.output_folder()).end;
        let (inside, outside): (Vec<_>, Vec<_>) = seen.changed.iter().partition(|path| path.starts_with(&folder));
        let mut files = if id.is_script() { entry::survey(&folder)? } else { Vec::new() };
        let is_output = |name: &&OsStr| !id.is_script() && Some(*name) != id.marker.file_name();
        for name in inside
            .iter()
            .filter(|path| path.parent() == Some(&folder))
            .filter_map(|path| path.file_name())
            .filter(is_output)
        {
            let Ok(found) = folder.join(name).symlink_metadata() else { continue };
            let below = if found.is_dir() { entry::survey(&folder.join(name))? } else { Vec::new() };
            files.push((name.into(), found));
            files.extend(below.into_iter().map(|(path, found)| (Path::new(name).join(path), found)));
        }
        let scan = store.new_scan();
        let side_effect =
            |path: &RawPath| (if is_folder(path) { Input::Kind } else { Input::Content })(store.places.portable(path));
        // A log only has to exist. The lines that a run would add to it are not missed.
        let logs = seen.logs.iter().map(|path| Input::Kind(store.places.portable(path)));
        let side_effects = DiscoveredInputs::of(
            outside.into_iter().map(side_effect).chain(logs),
            None,
            store.context(&launched.unit, &scan),
        );
        let [stdout, stderr] = seen.printed.clone().ok_or(io::ErrorKind::FileTooLarge)?;
        let compiled_in = DepInfo::of(&id.marker).filter(|_| !id.is_script()).unwrap_or_default().variables;
        Ok(Self {
            texts: [if id.is_script() { Vec::new() } else { fs::read(&*id.marker)? }, stdout.0, stderr.0],
            side_effects: side_effects.map_err(|_| io::ErrorKind::InvalidData)?,
            named_variables: seen.variables.iter().cloned().chain(compiled_in.iter().map(OsString::from)).collect(),
            folder,
            files,
            compiled_in,
            duration,
        })
    }

    pub(super) fn stays_in_its_folder(&self) -> bool {
        self.side_effects.0.is_empty()
    }

    pub(super) fn sizes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|(_, found)| found.len()).chain(self.texts.iter().map(|text| text.len() as u64))
    }

    /// Whether `value` is in an output. If an output cannot be read, it is taken to be.
    pub(super) fn hold_value(&self, value: &OsStr) -> bool {
        self.hold(&MultiStringSearch::new([value.as_encoded_bytes()])).unwrap_or(true)
    }

    /// Whether one of the `needles` is in a file, a link or a text.
    pub(super) fn hold(&self, needles: &MultiStringSearch<'_>) -> io::Result<bool> {
        Ok(self.texts.iter().any(|text| needles.find(text).is_some()) || self.files_hold(needles)?)
    }

    fn files_hold(&self, needles: &MultiStringSearch<'_>) -> io::Result<bool> {
        for (path, found) in &self.files {
            let path = self.folder.join(path);
            if (found.is_file() && needles.are_in(File::open(&path)?)?)
                || (found.is_symlink() && needles.find(fs::read_link(&path)?.as_os_str().as_encoded_bytes()).is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The texts with names in place of the checkout's paths, or `None` if the outputs hold such a path as data.
    pub(super) fn neutral_texts(&self, launched: &LaunchedUnit, store: &UnitStore) -> io::Result<Option<[Vec<u8>; 3]>> {
        let paths =
            MultiStringSearch::new(store.places.checkout_paths().map(|path| path.as_os_str().as_encoded_bytes()));
        let neutral = |text: &Vec<u8>| match str::from_utf8(text) {
            Ok(text) => store.places.neutral(text.as_ref()).as_encoded_bytes().to_vec(),
            Err(_) => text.clone(),
        };
        let texts = self.texts.each_ref().map(neutral);
        // An optimiser may put a short string into instructions, in pieces that no search finds. `OUT_DIR` is too long.
        let unit = &launched.unit;

        let of_macros = self
            .named_variables
            .iter()
            .filter_map(|name| name.to_str())
            .filter(|name| name.starts_with("CARGO_MANIFEST_"));
        let mut values = self
            .compiled_in
            .iter()
            .map(String::as_str)
            .chain(of_macros)
            .filter(|name| *name != "OUT_DIR")
            .filter_map(|name| unit.env.get(OsStr::new(name)));
        let holds_path = (unit.is_optimised() && values.any(|value| paths.find(value.as_encoded_bytes()).is_some()))
            || self.texts.iter().any(|text| text.contains(&0))
            || texts.iter().any(|text| paths.find(text).is_some())
            || self.files_hold(&paths)?;
        Ok((!holds_path).then_some(texts))
    }

    /// Puts the outputs into the local content store. `neutral_texts`, if given, are stored in place of the real texts.
    ///
    /// Returns `None` if the name of an output holds a private value, or if an output has changed since the unit ended.
    pub(super) fn store(
        self,
        neutral_texts: Option<[Vec<u8>; 3]>,
        redactor: Redactor<'_>,
        store: &UnitStore,
    ) -> Result<Option<UnitEntry>> {
        let history = &store.tracker.history;
        let blobs = &history.folder.blobs;
        ensure!(
            history.folder.can_spare(self.sizes().sum()),
            "the disk of {} is nearly full",
            history.folder.path.display()
        );
        let files = entry::save(&self.folder, &self.files, |file| {
            let stat = FileStat::of(file)?;
            redactor.store_known(
                BlobId { digest: history.digest_of(file, stat)?, size: stat.size },
                File::open(file)?,
                blobs,
            )
        });
        let is_unchanged = |(path, before): &(PathBuf, fs::Metadata)| {
            // After a check, Cargo sets the time of the metadata back. A later run gives a file a later time.
            let is_same =
                |found: fs::Metadata| found.len() == before.len() && found.modified().ok() <= before.modified().ok();
            before.is_dir() || self.folder.join(path).symlink_metadata().is_ok_and(is_same)
        };
        if !self.files.iter().all(is_unchanged) {
            return Ok(None);
        }
        let files = files?;
        if entry::names(&files, &[]).any(|name| redactor.variable_in(name).is_some()) {
            return Ok(None);
        }
        let has_neutral_texts = neutral_texts.is_some();
        let restricted = |(position, (path, _)): (usize, &(RawPath, SavedFile))| {
            let stat = FileStat::of(&self.folder.join(&**path)).ok().filter(|stat| stat.kind() == FileKind::File)?;
            (stat.permissions() & 0o644 != 0o644).then_some((position, stat.permissions()))
        };
        let permissions = files.0.iter().enumerate().filter_map(restricted).collect();
        let [dep_info, stdout, stderr] =
            neutral_texts.unwrap_or(self.texts).map(|text| redactor.store(Cursor::new(text), blobs));
        Ok(Some(UnitEntry {
            texts: [dep_info?, stdout?, stderr?],
            references: redactor.into_references().iter().map(|reference| reference.name().to_owned()).collect(),
            side_effects: self.side_effects,
            duration: self.duration,
            has_neutral_texts,
            permissions,
            files,
        }))
    }
}

impl UnitEntry {
    pub(super) fn blobs(&self) -> Vec<BlobId> {
        self.files.blobs().chain(self.text_blobs()).collect()
    }

    pub(super) fn text_blobs(&self) -> [BlobId; 3] {
        self.texts.map(|text| text.blob)
    }

    /// The `.d` file, standard output and standard error that the `unit` would have here. `None` if one is lost.
    pub(super) fn texts(&self, unit: &Unit, store: &UnitStore) -> Option<[Bytes; 3]> {
        let values = self.values(unit, store)?;
        let [dep_info, stdout, stderr] = self.texts.map(|stored| {
            let mut text = Vec::new();
            stored.restore(&store.tracker.history.folder.blobs, &Vec::from_iter(&values), &mut text).ok()?;
            Some(Bytes(match String::from_utf8(text) {
                Ok(text) if self.has_neutral_texts => store.places.with_checkout_paths(text).into(),
                text => text.map_or_else(|error| error.into_bytes(), Vec::from),
            }))
        });
        Some([dep_info?, stdout?, stderr?])
    }

    /// What the runner of the `launched` unit has to write and print. `None` if a text is lost.
    pub(super) fn restoration(&self, launched: &LaunchedUnit, store: &UnitStore) -> Option<OutputsToRestore> {
        let [dep_info, stdout, stderr] = self.texts(&launched.unit, store)?;
        Some(OutputsToRestore {
            store: RawPath(store.tracker.history.folder.blobs.folder.clone()),
            files: self.files.clone(),
            permissions: self.permissions.clone(),
            values: self.values(&launched.unit, store)?,
            dep_info,
            stdout,
            stderr,
        })
    }

    /// The values that the `references` have for the `unit`. `None` if one of those variables is not set.
    fn values(&self, unit: &Unit, store: &UnitStore) -> Option<Vec<OsString>> {
        let scan = store.new_scan();
        let context = store.context(unit, &scan);
        self.references.iter().map(|name| context.variable(name).cloned()).collect()
    }

    /// Tells the history the digests of the files that were just restored, so that no dependent unit has to read them.
    pub(super) fn learn_digests(&self, launched: &LaunchedUnit, store: &UnitStore) {
        let folder = PathResolution::of(&launched.unit.id.output_folder()).end;
        for (path, file) in &self.files.0 {
            let path = folder.join(&**path);
            if let (SavedFile::File { content, .. }, Ok(stat)) = (file, FileStat::of(&path))
                && !content.has_references
            {
                store.tracker.history.digests(&path).learn(stat, content.blob.digest);
            }
        }
    }

    /// The name of an output in which this entry differs from the `other` entry of the same `launched` unit, if any.
    pub(super) fn difference(&self, other: &Self, launched: &LaunchedUnit, store: &UnitStore) -> Option<String> {
        // Incremental compilation gives the objects in a library random names.
        let is_incremental = codegen(&launched.unit.command, "incremental").is_some();
        let counts = |(path, _): &&(RawPath, SavedFile)| {
            !(is_incremental && path.extension().is_some_and(|it| it == "rlib" || it == "a"))
        };
        let lacks = |entry: &Self, file| !entry.files.0.contains(file);
        let mut differing = (self.files.0.iter().filter(|file| lacks(other, file)))
            .chain(other.files.0.iter().filter(|file| lacks(self, file)));
        let directives = |entry: &Self| {
            let printed = entry.restoration(launched, store)?.stdout.0;
            Some(Vec::from_iter(script_output::lines_with_effect(&String::from_utf8_lossy(&printed))))
        };
        let printed = || directives(other).is_some_and(|before| Some(before) != directives(self));
        let file = differing.find(counts).map(|(path, _)| path.display().to_string());
        file.or_else(|| printed().then(|| "what it printed for Cargo".to_owned()))
    }
}
