//! What the files of a unit in the build folder were made from.
//!
//! The record is kept in the cache, under the path and the modification time of the unit's marker file. So it is valid
//! as long as the unit's files are, wherever the build folder is moved and whatever else is pruned from it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::inputs::{InputFinder, UnitInputs};
use super::look_up::CachedUnit;
use super::names::FORMAT;
use super::receipt::OutputsReceipt;
use super::site::UnitHostDigests;
use super::store::UnitStore;
use crate::action::{Cure, Untracked};
use crate::cache::discovered::DiscoveredInputs;
use crate::cache::folder::LAST_RUNS;
use crate::cache::input::Input;
use crate::cache::merkle::InputState;
use crate::cache::places::PortablePath;
use crate::cache::tracker::InputTracker;
use crate::cargo::{Cargo, DepInfo, Unit, UnitId, is_of_a_unit, job_variables_among};
use crate::cas::{Digest, Hasher};
use crate::files::{FileStat, RawPath, slashed};

#[derive(Serialize, Deserialize)]
pub(super) struct LastRun {
    /// The unit's inputs, without the files of other units.
    pub(super) inputs: UnitInputs,
    /// `None` if the unit was built by a command that is not rehearsed, such as `cached`.
    pub(super) rehearsed: Option<RehearsedRun>,
    /// The digest of the paths of the checkout and of its build folders.
    pub(super) place: Digest,
    pub(super) package: String,
    pub(super) cwd: RawPath,
    pub(super) is_downloaded: bool,
    /// The variables among the `inputs` that had their values from Cargo or a build script, and not from the user's shell.
    pub(super) given: BTreeSet<OsString>,
    /// The digest of what `[env]` in Cargo's configuration said of the variables that the unit could read.
    pub(super) configured: Digest,
    /// The user's variables whose values are in the unit's outputs.
    pub(super) held_variables: Vec<OsString>,
    /// Why the unit may depend on more than its `inputs`, in words that follow its name.
    pub(super) untracked: Option<Untracked>,
    /// The room that the unit's outputs take, if that was too much for the cache.
    pub(super) refused_size: Option<u64>,
    pub(super) receipt: OutputsReceipt,
    /// Whether the tracer saw all that the unit did, even if the unit is `untracked`.
    pub(super) was_followed: bool,
    /// How the unit changed the workspace, in words that follow its name.
    pub(super) wrote: Option<String>,
    /// A file of the workspace that something else changed while the unit ran.
    pub(super) raced_with: Option<String>,
}

/// Why outputs that take `room` bytes are not stored, if they are not.
pub(super) fn too_large(room: u64, store: &UnitStore) -> Option<Untracked> {
    let cause = "made more than a quarter of the cache's limit";
    (!store.tracker.history.folder.has_room_for([room].into_iter()))
        .then(|| Untracked::curable(cause, Cure::RaiseTheLimit))
}

/// The parts of a unit's rehearsed key that are not among the inputs of its [`LastRun`].
#[derive(Serialize, Deserialize)]
pub(super) struct RehearsedRun {
    /// The digest of the unit's rehearsed command, which is the same wherever the checkout is.
    pub(super) command: Digest,
    /// The variables that the unit read, with the states that they have for the rehearsed command.
    pub(super) variables: DiscoveredInputs,
    pub(super) site: UnitHostDigests,
}

impl LastRun {
    /// The record of a unit that has just run, and for which `finder` has found these `inputs`.
    pub(super) fn of_observed(
        finder: &InputFinder<'_>,
        inputs: UnitInputs,
        receipt: OutputsReceipt,
        store: &UnitStore,
    ) -> Self {
        let InputFinder { cargo, unit, seen, context, disturbed, channel } = finder;
        let shown = |path: &Path| context.places.shown(path);
        let of_channel = channel.as_ref().map(|path| {
            let cause = format!("used {}, which is a socket, FIFO or device", shown(path));
            Untracked::curable(cause, Cure::KeepOffTheNetwork)
        });
        let of_race = disturbed.first().map(|path| format!("used {}, which changed meanwhile", shown(path)).into());
        let mut untracked = seen.untracked.clone();
        [seen.wrote.clone(), of_race, of_channel].into_iter().flatten().for_each(|why| why.note_in(&mut untracked));
        let is_source = |path: &&Path| {
            let root = &cargo.workspace.root;
            path.is_file()
                && path.starts_with(root)
                && !context.layout.is_built(path)
                && !path.iter().any(|it| it == ".git")
        };
        let raced_with = disturbed.iter().map(|path| &**path).find(is_source).filter(|_| seen.wrote.is_none());
        Self {
            was_followed: seen.untracked.is_none(),
            wrote: seen.wrote.as_ref().map(|wrote| wrote.cause.clone()),
            raced_with: raced_with.map(shown),
            untracked,
            ..Self::new(unit, inputs, receipt, store)
        }
    }

    pub(super) fn of_restored(unit: &Unit, found: &CachedUnit, receipt: OutputsReceipt, store: &UnitStore) -> Self {
        Self { held_variables: found.entry.references.clone(), ..Self::new(unit, found.inputs.clone(), receipt, store) }
    }

    fn new(unit: &Unit, mut inputs: UnitInputs, receipt: OutputsReceipt, store: &UnitStore) -> Self {
        inputs.own.0.remove(&Input::CheckoutPaths);
        Self {
            rehearsed: None,
            place: place_of(&store.cargo),
            package: unit.package.clone(),
            cwd: RawPath(unit.cwd.clone()),
            is_downloaded: unit.is_downloaded,
            given: unit
                .env
                .keys()
                .filter(|name| inputs.own.0.contains_key(&Input::Variable((*name).clone())))
                .cloned()
                .collect(),
            configured: configured(&inputs, &store.cargo),
            held_variables: Vec::new(),
            untracked: None,
            refused_size: None,
            was_followed: true,
            wrote: None,
            raced_with: None,
            receipt,
            inputs,
        }
    }

    /// Removes the files of other units from the inputs. Cargo itself sees to it that a change to those runs the unit.
    ///
    /// `is_of_dependency` tells whether a file of the build folder is another unit's, though its name has no hash.
    pub(super) fn forget_built_inputs(&mut self, is_of_dependency: impl Fn(&PortablePath) -> bool) {
        let is_of_unit = |path: &PortablePath| path.is_built() && (is_of_a_unit(&path.0) || is_of_dependency(path));
        self.inputs.own.0.retain(|input, _| !input.portable().is_some_and(is_of_unit));
    }

    /// As much of the unit `id` as this record holds: its folder, and the names of the variables that Cargo gave it.
    pub(super) fn unit(&self, id: &UnitId) -> Unit {
        let env = self.given.iter().map(|name| (name.clone(), OsString::new())).collect();
        Unit { is_downloaded: self.is_downloaded, env, ..Unit::known_only_by(id, self.cwd.0.clone()) }
    }

    /// `None` if the unit has not run here, or was not observed when it last did.
    pub(super) fn load(id: &UnitId, tracker: &InputTracker) -> Option<Self> {
        tracker.history.folder.record(LAST_RUNS, &name_of(id, tracker)?)
    }

    pub(super) fn save(&self, id: &UnitId, tracker: &InputTracker) {
        // If the record cannot be saved, the unit counts as built by plain Cargo, without observation.
        let _ = name_of(id, tracker).map(|name| tracker.history.folder.put_record(LAST_RUNS, &name, self));
    }

    /// Why a new clone cannot reuse the unit, even with the same sources.
    pub(super) fn why_uncacheable(&self, store: &UnitStore) -> Option<Untracked> {
        let inputs = &self.inputs.own.0;
        let of_job = || {
            let set = inputs.iter().filter(|(_, state)| **state != InputState::Missing);
            let names = set.filter_map(|(input, _)| if let Input::Variable(name) = input { Some(name) } else { None });
            let patterns = job_variables_among(&Vec::from_iter(names))?;
            // A unit that asks git about the clone runs in each clone, whatever variables it sees.
            let asks_git =
                inputs.keys().filter_map(Input::portable).any(|path| path.0.iter().any(|name| name == ".git"));
            let cause = "can read every variable, and some differ in each CI job";
            (!asks_git).then(|| Untracked::curable(cause, Cure::HideJobVariables(patterns)))
        };
        let of_size = || too_large(self.refused_size?, store);
        self.untracked.clone().or_else(of_size).or_else(|| inputs.contains_key(&Input::VariableNames).then(of_job)?)
    }

    /// Whether an input of the unit has changed, so that it has to run again even if Cargo takes it for fresh.
    pub(super) fn is_outdated(&self, id: &UnitId, store: &UnitStore) -> bool {
        let unit = self.unit(id);
        let scan = store.new_scan();
        let context = store.context(&unit, &scan);
        // Cargo computes these variables, and they can differ between two Cargo commands that share the unit.
        let is_cargos = |input: &Input| matches!(input, Input::Variable(name) if self.given.contains(name));
        // Cargo itself runs the unit again if one of these has changed, and only in a command that needs the unit.
        let is_watched =
            |input: &Input| matches!(input, Input::Variable(name) if id.announced_variables().contains(name));
        // A member may have the path of its checkout compiled into it.
        let has_moved = !self.is_downloaded && self.place != place_of(&store.cargo);
        has_moved
            || self.raced_with.is_some()
            || self.configured != configured(&self.inputs, &store.cargo)
            || store.host().state_of(&self.inputs, &store.tracker).have_changed
            || self
                .inputs
                .own
                .0
                .iter()
                .any(|(input, before)| !is_cargos(input) && context.state(input) != *before && !is_watched(input))
    }
}

/// The digest of what `[env]` in Cargo's configuration says of the variables among the `inputs`.
fn configured(inputs: &UnitInputs, cargo: &Cargo) -> Digest {
    let has = |input| inputs.own.0.contains_key(&input);
    cargo
        .launcher
        .config
        .digest_of_env(|name| has(Input::VariableNames) || has(Input::Variable(OsStr::new(name).into())))
}

/// What can be told of the unit `id` from its `.d` file alone, if that shows it to be a compilation of a member.
pub(super) fn unobserved_member(id: &UnitId, cargo: &Cargo) -> Option<Unit> {
    // Cargo names only a member's sources by relative paths.
    DepInfo::of(&id.marker).filter(|info| info.sources[0].is_relative())?;
    Some(Unit::known_only_by(id, cargo.workspace.root.clone()))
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
