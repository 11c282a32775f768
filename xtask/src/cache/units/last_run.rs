//! What the files of a unit in the build folder were made from.
//!
//! The record is kept in the cache, under the path and the modification time of the unit's marker file. So it is valid
//! as long as the unit's files are, wherever the build folder is moved and whatever else is pruned from it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::inputs::{InputFinder, UnitInputs};
use super::names::FORMAT;
use super::site::{self, UnitHostDigests};
use crate::cache::folder::LAST_RUNS;
use crate::cache::input::{Input, InputContext};
use crate::cache::tracker::InputTracker;
use crate::cargo::{Cargo, Unit, UnitId};
use crate::cas::{Digest, Hasher};
use crate::files::{FileStat, slashed};

#[derive(Serialize, Deserialize)]
pub(super) struct LastRun {
    /// The digest of the unit's command, which is the same wherever the checkout is.
    pub(super) command: Digest,
    /// The digest of the paths of the checkout and of its build folders.
    pub(super) place: Digest,
    pub(super) inputs: UnitInputs,
    pub(super) site: UnitHostDigests,
    /// Why the unit may depend on more than its `inputs`, in words that follow its name.
    pub(super) untracked: Option<String>,
    /// Whether the tracer saw all that the unit did, even if that leaves a reason in `untracked`.
    was_followed: bool,
    /// How the unit changed the workspace, in words that follow its name.
    pub(super) wrote: Option<String>,
    /// A file of the workspace that something else changed while the unit ran.
    pub(super) raced_with: Option<String>,
}

impl LastRun {
    pub(super) fn new(mut finder: InputFinder<'_>, command: Digest) -> Self {
        let inputs = finder.find();
        let InputFinder { cargo, unit, seen, context, disturbed, channel, .. } = finder;
        let shown = |path: &Path| context.places.shown(path);
        let untracked = (seen.untracked.clone().or_else(|| seen.wrote.clone()))
            .or_else(|| disturbed.first().map(|path| format!("used {}, which changed meanwhile", shown(path))))
            .or_else(|| channel.map(|path| format!("used {}, which is a socket, FIFO or device", shown(&path))));
        let is_source = |path: &&Path| {
            let root = &cargo.workspace.root;
            path.is_file()
                && path.starts_with(root)
                && !context.layout.is_built(path)
                && !path.iter().any(|it| it == ".git")
        };
        let raced_with = disturbed.iter().map(|path| &**path).find(is_source).filter(|_| seen.wrote.is_none());
        Self {
            site: UnitHostDigests::of(
                unit,
                &inputs.own,
                site::real_paths(&inputs.decoded_host(), context.places),
                context,
            ),
            place: place_of(cargo),
            was_followed: seen.untracked.is_none(),
            wrote: seen.wrote.clone(),
            raced_with: raced_with.map(shown),
            command,
            inputs,
            untracked,
        }
    }

    /// `None` if the unit has not run here, or was not observed when it last did.
    pub(super) fn load(id: &UnitId, tracker: &InputTracker) -> Option<Self> {
        tracker.history.folder.record(LAST_RUNS, &name_of(id, tracker)?)
    }

    pub(super) fn save(&self, id: &UnitId, tracker: &InputTracker) {
        // If the record cannot be saved, the unit counts as built by plain Cargo, without observation.
        let _ = name_of(id, tracker).map(|name| tracker.history.folder.put_record(LAST_RUNS, &name, self));
    }

    /// Whether an input of the unit has changed, so that it has to run again even if Cargo takes it for fresh.
    ///
    /// `has_host_changed` tells whether the unit's inputs in the toolchain and on the host have changed.
    pub(super) fn is_outdated(
        &self,
        cargo: &Cargo,
        unit: &Unit,
        context: InputContext<'_>,
        has_host_changed: bool,
    ) -> bool {
        let configured = cargo.launcher.config.env_names();
        // Cargo computes these variables, and they can differ between two Cargo commands that share the unit.
        let is_cargos = |input: &Input| match input {
            Input::Variable(name) => unit.env.contains_key(name) && !configured.contains(&*name.to_string_lossy()),
            _ => false,
        };
        // A member may have the path of its checkout compiled into it.
        let has_moved = !unit.is_downloaded && self.place != place_of(cargo);
        has_moved
            || has_host_changed
            || self.raced_with.is_some()
            || self.inputs.own.0.iter().any(|(input, before)| !is_cargos(input) && context.state(input) != *before)
    }
}

/// Whether Cargo will run this compilation again by itself, as one of its sources has a later time.
pub(super) fn has_newer_source(unit: &Unit) -> bool {
    any_source(unit, |source, marker| source.modified > marker.modified)
}

/// Whether an older file has been put in the place of a source since this compilation, as `mv` of a backup does.
///
/// For a unit that was not observed, this is the only change unknown to Cargo that can be detected.
pub(super) fn has_replaced_source(unit: &Unit) -> bool {
    any_source(unit, |source, marker| source.changed > marker.changed)
}

fn any_source(unit: &Unit, is_wanted: impl Fn(FileStat, FileStat) -> bool) -> bool {
    let marker = FileStat::of(&unit.id.marker).ok().filter(|_| !unit.is_downloaded && !unit.id.is_script());
    let sources = || unit.known_sources().into_iter().filter_map(|path| FileStat::of(&path.canonicalize().ok()?).ok());
    marker.is_some_and(|marker| sources().any(|source| is_wanted(source, marker)))
}

/// The variables that a unit was seen to read when it last ran. `None` if it was not observed, or may have read any.
pub(crate) fn variables_read_by(id: &UnitId, tracker: &InputTracker) -> Option<BTreeSet<OsString>> {
    let inputs = LastRun::load(id, tracker).filter(|run| run.was_followed)?.inputs.own.0;
    let name = |input: Input| if let Input::Variable(name) = input { Some(name) } else { None };
    (!inputs.contains_key(&Input::VariableNames)).then(|| inputs.into_keys().filter_map(name).collect())
}

fn place_of(cargo: &Cargo) -> Digest {
    let workspace = &cargo.workspace;
    let folders = workspace.build_folders().chain([&*workspace.root_as_given, &workspace.root]);
    folders.fold(&mut Hasher::default(), |hasher, folder| hasher.text(folder)).finish()
}

fn name_of(id: &UnitId, tracker: &InputTracker) -> Option<String> {
    let stat = FileStat::of(&id.marker).ok()?;
    let portable = tracker.shared.places.portable(&id.marker);
    let stamp = format!("last run {} {:?} {}", slashed(&portable.0), stat.modified, stat.size);
    Some(Hasher::default().bytes(FORMAT).bytes(stamp).finish().to_string())
}
