//! The rehearsed keys of the units of one build. They are looked up before the build, and recorded from what the build used.
//!
//! Other units and tests depend on a unit's *identity*: a digest of its outputs and its dependencies' outputs. Two
//! builds with one key can differ in bytes, by a path or by incremental state. Both get the first build's identity.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};

use anyhow::Result;

use super::host::{HostInputs, HostSnapshot};
use super::inputs::UnitInputs;
use super::last_run::{self, LastRun, RehearsedRun};
use super::names::UnitRecordKeys;
use super::receipt::OutputsReceipt;
use super::record::UnitRecord;
use super::site::{self, UnitHostDigests};
use super::store::UnitStore;
use crate::action::Untracked;
use crate::cache::action_cache::{ActionCache, LOOK_UPS};
use crate::cache::blur;
use crate::cache::discovered::DiscoveredInputs;
use crate::cache::input::{Input, InputContext};
use crate::cache::merkle::InputState;
use crate::cache::places::WellKnownFolders;
use crate::cache::scan::DiskScan;
use crate::cache::tracker::InputTracker;
use crate::cargo::options::cpus;
use crate::cargo::{Cargo, Rehearsal, Unit, UnitId, script_output};
use crate::cas::{Digest, Hasher};
use crate::files::PathResolution;
use crate::util::once_map::OnceMap;
use crate::util::parallel;

pub(crate) struct UnitKeys {
    pub(crate) rehearsal: Rehearsal,
    pub(super) cargo: Arc<Cargo>,
    pub(super) tracker: Arc<InputTracker>,
    /// The local cache comes first. A position in this list is called a level.
    pub(super) caches: Arc<[Box<dyn ActionCache>]>,
    /// The well-known folders from which paths in keys are named, always in their `path-independent` form.
    pub(super) places: WellKnownFolders,
    /// The scan of the disk from before the build.
    scan: Arc<DiskScan>,
    names: Vec<UnitRecordKeys>,
    /// The record of each unit in each cache, by level and unit, as it was before this command.
    records: OnceMap<(usize, usize), Arc<UnitRecord>>,
    remote_records_fetched: Once,
    store: Arc<UnitStore>,
    /// The state of the host from before the build.
    host: Arc<HostSnapshot>,
    /// For each unit that has been built, the digest of its outputs, and its cache key or why it has none.
    built: Vec<OnceLock<BuiltUnit>>,
    progress: Mutex<BuildProgress>,
    /// For each unit whose key the last look-up found, where its outputs are.
    receipts: Mutex<Vec<Option<OutputsReceipt>>>,
    /// For each unit, the lines of `--explain` as they were before the build. It is set only if they are wanted.
    pub(super) changes: OnceLock<Vec<Vec<String>>>,
}

#[derive(Default)]
struct BuildProgress {
    /// The units that Cargo has built, or found fresh.
    built: BTreeSet<usize>,
    /// The units that have run under observation in this command.
    ran: BTreeSet<usize>,
    /// The units whose freshness has been checked.
    checked: BTreeSet<usize>,
    published: BTreeSet<usize>,
    /// For those of the `checked` units that a new clone could not reuse as they are in the build folder, the reason.
    uncacheable: BTreeMap<usize, Untracked>,
    /// The result of the last look-up, and how many units were built by then.
    look_up: Option<(Arc<[UnitLookUp]>, usize)>,
}

/// What can be told of a unit without running it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnitStatus {
    /// The unit is known to compile, and has this identity.
    Known(Digest),
    /// An input or a dependency of the unit has changed.
    Changed,
    /// The unit has to run, or Cargo has to find it fresh. Its outputs may still turn out to be the same as before.
    Undecided,
    /// The unit's own inputs are unchanged. It becomes `Known` if its undecided dependencies turn out unchanged too.
    Waiting,
}

#[derive(Clone)]
pub(crate) struct UnitLookUp {
    pub(crate) status: UnitStatus,
    /// The unit's cached result, and the position in `caches` of the cache that has the result.
    found: Option<(Arc<UnitResult>, usize)>,
}

struct UnitResult {
    key: Digest,
    inputs: UnitInputs,
    outputs: Digest,
    receipt: OutputsReceipt,
}

struct BuiltUnit {
    identity: Digest,
    /// The unit's key, inputs and outputs. The error says why it has no key, in words that follow the unit's name.
    result: Result<Arc<UnitResult>, String>,
}

impl UnitKeys {
    pub(super) fn new(store: &Arc<UnitStore>, rehearsal: Rehearsal) -> Self {
        let UnitStore { cargo, tracker, caches, .. } = &**store;
        let places = tracker.shared.places.path_independent();
        let fixed_paths = tracker.shared.places.fixed_paths().map(|paths| paths.all);
        Self {
            names: parallel::map(&rehearsal.units, cpus(), |unit| {
                UnitRecordKeys::of(unit, cargo, &places, fixed_paths)
            }),
            built: rehearsal.units.iter().map(|_| OnceLock::new()).collect(),
            scan: tracker.context().scan.again(false),
            cargo: Arc::clone(cargo),
            tracker: Arc::clone(tracker),
            caches: Arc::clone(caches),
            records: OnceMap::new(),
            remote_records_fetched: Once::new(),
            store: Arc::clone(store),
            host: store.host(),
            progress: Mutex::default(),
            receipts: Mutex::new(vec![None; rehearsal.units.len()]),
            changes: OnceLock::new(),
            rehearsal,
            places,
        }
    }

    pub(crate) fn all_units(&self) -> BTreeSet<usize> {
        (0..self.names.len()).collect()
    }

    /// What is known of each unit, from the caches and from what has been built so far.
    pub(crate) fn look_up(&self) -> Arc<[UnitLookUp]> {
        let built = {
            let progress = self.progress();
            match &progress.look_up {
                Some((known, count)) if *count == progress.built.len() => return Arc::clone(known),
                _ => progress.built.clone(),
            }
        };
        let mut all = vec![UnitLookUp { status: UnitStatus::Undecided, found: None }; self.names.len()];
        for level in 0..self.caches.len() {
            let unknown: Vec<_> = (0..all.len()).filter(|unit| all[*unit].identity().is_none()).collect();
            let candidates = parallel::map(&unknown, threads(level), |unit| self.candidates(level, *unit));
            for (unit, candidates) in unknown.into_iter().zip(candidates) {
                all[unit] = self.look_up_one(level, unit, candidates, &all, built.contains(&unit));
            }
        }
        let receipts = all.iter().map(|unit| unit.found.as_ref().map(|(result, _)| result.receipt));
        *self.receipts.lock().expect("nothing panics under this lock") = receipts.collect();
        let all: Arc<[_]> = all.into();
        self.progress().look_up = Some((Arc::clone(&all), built.len()));
        all
    }

    /// Each input list of `unit` in the cache at `level`, with current states, and whether the states are unchanged.
    fn candidates(&self, level: usize, unit: usize) -> Vec<(UnitInputs, bool)> {
        if self.is_plain_download(unit) {
            return Vec::new();
        }
        let renewed = |last: &UnitInputs| {
            let own = last.own.renewed(self.context(unit));
            let host = self.host_now(last).encoded.clone();
            let is_own_same = if level == 0 { own == last.own } else { blur::inputs(&own, None) == last.own };
            let is_same = is_own_same && host == last.host;
            (UnitInputs { own, host }, is_same)
        };
        self.record_of(level, unit).lists.iter().map(|list| renewed(&list.inputs)).collect()
    }

    /// Whether this unit is of a downloaded package, and its files in the build folder come from an unobserved build.
    /// Its dependents are then compiled against those very files, whatever the cache knows of other builds.
    fn is_plain_download(&self, position: usize) -> bool {
        let unit = &self.rehearsal.units[position];
        unit.is_downloaded && !unit.id.outputs().is_empty() && self.is_unobserved(position)
    }

    fn look_up_one(
        &self,
        level: usize,
        position: usize,
        candidates: Vec<(UnitInputs, bool)>,
        all: &[UnitLookUp],
        is_built: bool,
    ) -> UnitLookUp {
        let unit = &self.rehearsal.units[position];
        let dependencies = unit.dependencies.iter().map(|other| &all[*other]);
        let identities: Option<Vec<_>> = dependencies.clone().map(UnitLookUp::identity).collect();
        let nearer = all[position].status;
        let is_recorded = !candidates.is_empty() || nearer != UnitStatus::Undecided;
        let is_same = nearer == UnitStatus::Waiting || candidates.iter().any(|(_, is_same)| *is_same);
        if let Some(identities) = &identities {
            for (inputs, _) in candidates {
                let site = UnitHostDigests::of(unit, &inputs.own, self.host_now(&inputs).paths, self.context(position));
                let key = self.key(position, &inputs, site, identities);
                if let Some((outputs, receipt)) = self.record_of(level, position).outputs(key) {
                    let status = UnitStatus::Known(identity_of(unit, outputs, identities));
                    let result = Arc::new(UnitResult { key, inputs, outputs, receipt });
                    return UnitLookUp { status, found: Some((result, level)) };
                }
            }
        }
        let is_below_changed = dependencies.clone().any(|other| other.status == UnitStatus::Changed);
        let status = match () {
            () if is_built => UnitStatus::Known(self.as_built(position).identity),
            () if is_same && identities.is_none() && !is_below_changed => UnitStatus::Waiting,
            // A build script that runs again often writes the same files, so it does not count as changed.
            () if unit.id.is_script() || !(is_recorded || is_below_changed) => UnitStatus::Undecided,
            () => UnitStatus::Changed,
        };
        UnitLookUp { status, found: None }
    }

    /// Removes the outputs of the `units` whose inputs changed unknown to Cargo. Call this before Cargo builds them.
    pub(crate) fn discard_outdated(&self, units: &BTreeSet<usize>) -> Result<()> {
        let unchecked: Vec<_> = {
            let checked = &mut self.progress().checked;
            units.iter().copied().filter(|unit| checked.insert(*unit)).collect()
        };
        let discard = |&position: &usize| {
            let unit = &self.rehearsal.units[position];
            unit.id.discard_if(|| self.is_outdated(position) && !last_run::has_newer_source(unit))
        };
        parallel::map(&unchecked, cpus(), discard).into_iter().collect()
    }

    /// Whether the unit's inputs have changed since its files in the build folder were made.
    pub(crate) fn is_outdated(&self, position: usize) -> bool {
        let unit = &self.rehearsal.units[position];
        match LastRun::load(&unit.id, &self.tracker) {
            Some(run) => {
                let uncacheable = run.why_uncacheable(&self.store).map(|why| (position, why));
                self.progress().uncacheable.extend(uncacheable);
                run.is_outdated(&unit.id, &self.store)
            }
            None => last_run::has_replaced_source(unit),
        }
    }

    /// Adds what the rehearsed key needs to the record of a unit that has just been restored or run.
    pub(super) fn note_run(&self, position: usize, run: &mut LastRun) {
        let units = &self.rehearsal.units;
        let outputs_below = std::cell::LazyCell::new(|| {
            let below = self.rehearsal.closure([position]).into_iter().map(|other| &units[other].id);
            BTreeSet::from_iter(below.flat_map(UnitId::outputs).map(|file| PathResolution::of(&file).end))
        });
        run.forget_built_inputs(|file| outputs_below.contains(&self.places.path(file)));
        let context = self.context(position);
        let own = &run.inputs.own;
        let variables = own.0.keys().filter(|input| matches!(input, Input::Variable(_) | Input::VariableNames));
        let host_paths = site::real_paths(&run.inputs.decoded_host(), &self.places);
        run.rehearsed = Some(RehearsedRun {
            command: self.names[position].command,
            variables: DiscoveredInputs(variables.map(|input| (input.clone(), context.state(input))).collect()),
            site: UnitHostDigests::of(&units[position], own, host_paths, context),
        });
        self.progress().ran.insert(position);
    }

    /// Whether Cargo has built the unit or found it fresh.
    pub(super) fn has_built(&self, position: usize) -> bool {
        self.progress().built.contains(&position)
    }

    /// Why a new clone could not reuse a unit that Cargo has found fresh.
    pub(super) fn why_uncacheable(&self, position: usize) -> Option<Untracked> {
        self.progress().uncacheable.get(&position).cloned()
    }

    /// Where the outputs of a unit are, if a look-up has found its key.
    pub(super) fn receipt_of(&self, position: usize) -> Option<OutputsReceipt> {
        self.receipts.lock().expect("nothing panics under this lock")[position]
    }

    /// The warnings with which a unit is known to compile. `None` if it has some, and no cache has them any more.
    pub(crate) fn warnings_of(&self, position: usize) -> Option<Vec<String>> {
        let unit = &self.rehearsal.units[position];
        self.receipt_of(position).map_or(Some(Vec::new()), |receipt| receipt.warnings(unit, &self.store))
    }

    /// Takes note that Cargo has built these `units`, or found them fresh.
    pub(crate) fn mark_built(&self, units: BTreeSet<usize>) {
        self.progress().built.extend(units);
    }

    /// Whether Cargo has found `unit` fresh, so that it did not run.
    pub(super) fn was_fresh(&self, unit: usize) -> bool {
        let progress = self.progress();
        progress.built.contains(&unit) && !progress.ran.contains(&unit)
    }

    /// The identity of the files that `unit` left in the build folder. Call this only after the unit is built.
    pub(crate) fn identity_as_built(&self, unit: usize) -> Digest {
        self.as_built(unit).identity
    }

    /// Whether a built `unit` has no key because no rehearsed build has observed it. This reads none of its outputs.
    pub(crate) fn is_unobserved(&self, unit: usize) -> bool {
        LastRun::load(&self.rehearsal.units[unit].id, &self.tracker).is_none_or(|run| run.rehearsed.is_none())
    }

    /// Why a built `unit` has no key, in a sentence.
    pub(crate) fn why_keyless(&self, unit: usize) -> Option<String> {
        let why = self.as_built(unit).result.as_ref().err()?;
        Some(format!("{} {why}", self.rehearsal.units[unit].title()))
    }

    fn as_built(&self, position: usize) -> &BuiltUnit {
        self.built[position].get_or_init(|| {
            let unit = &self.rehearsal.units[position];
            let below: Vec<_> = unit.dependencies.iter().map(|other| self.as_built(*other).identity).collect();
            let result = match LastRun::load(&unit.id, &self.tracker) {
                None => Err("was made by a Cargo that was not observed here".to_owned()),
                Some(LastRun { untracked: Some(why), .. }) => Err(why.cause),
                Some(LastRun { rehearsed: None, .. }) => Err("was made by a command that builds no tests".to_owned()),
                Some(LastRun { rehearsed: Some(run), .. }) if run.command != self.names[position].command => {
                    Err("was made with other options".to_owned())
                }
                Some(LastRun {
                    mut inputs, receipt, rehearsed: Some(RehearsedRun { variables, site, .. }), ..
                }) => {
                    inputs.own.0.extend(variables.0);
                    inputs.own.0.extend(self.targets_input(position));
                    let key = self.key(position, &inputs, site, &below);
                    let outputs = self.first_outputs(position, key).unwrap_or_else(|| self.digest_of_outputs(unit));
                    Ok(Arc::new(UnitResult { key, inputs, outputs, receipt }))
                }
            };
            let outputs = result.as_ref().map_or_else(|_| self.digest_of_outputs(unit), |result| result.outputs);
            BuiltUnit { identity: identity_of(unit, outputs, &below), result }
        })
    }

    /// The package's targets as an input, if a build script printed `rustc-link-arg-tests` or the like: Cargo refuses
    /// that without such a target. The script's output reaches the disk after the observation, so this is added later.
    fn targets_input(&self, position: usize) -> Option<(Input, InputState)> {
        let id = &self.rehearsal.units[position].id;
        let printed = id.is_script().then(|| id.printed_for("").ok())??;
        printed.contains("rustc-link-arg-").then(|| (Input::Targets, self.context(position).state(&Input::Targets)))
    }

    /// The digest of the outputs that a cache has for this `key` of a `unit`.
    fn first_outputs(&self, unit: usize, key: Digest) -> Option<Digest> {
        let known = self.record_of(0, unit).outputs(key).or_else(|| {
            (1..self.caches.len()).find_map(|level| {
                let built = || Vec::from_iter(self.progress().built.iter().copied());
                let fetch_all = || drop(parallel::map(&built(), LOOK_UPS, |other| self.record_of(level, *other)));
                self.remote_records_fetched.call_once(fetch_all);
                self.record_of(level, unit).outputs(key)
            })
        });
        known.map(|(outputs, _)| outputs)
    }

    fn digest_of_outputs(&self, unit: &Unit) -> Digest {
        let mut hasher = Hasher::default();
        let mut files = unit.id.outputs();
        if unit.id.is_script() {
            files = vec![unit.id.out_dir()];
            let printed = unit.id.printed_for("OUT_DIR").unwrap_or_default();
            for line in script_output::lines_with_effect(&printed) {
                hasher.text(self.places.neutral(line.as_ref()));
            }
        }
        let scan = self.scan.again(false);
        let items: Vec<_> = files.iter().map(|file| (file.file_name(), scan.whole(file).item)).collect();
        hasher.bytes(postcard::to_stdvec(&items).expect("items can be written")).finish()
    }

    /// How a `unit` changed the workspace when it last ran here, in a sentence.
    pub(crate) fn wrote(&self, position: usize) -> Option<String> {
        let unit = &self.rehearsal.units[position];
        Some(format!("{} {}", unit.title(), LastRun::load(&unit.id, &self.tracker)?.wrote?))
    }

    /// How a `unit` changed the workspace when it last ran in any checkout, in a sentence.
    pub(crate) fn wrote_anywhere(&self, unit: usize) -> Option<String> {
        let wrote = (0..self.caches.len()).find_map(|level| self.record_of(level, unit).wrote.clone())?;
        Some(format!("{} {wrote}", self.rehearsal.units[unit].title()))
    }

    /// Tells every cache what is known of the units that have been built or found.
    pub(super) fn publish(&self) {
        let (built, look_up) = {
            let progress = &mut *self.progress();
            let built: Vec<_> = progress.built.difference(&progress.published).copied().collect();
            progress.published.extend(&built);
            (built, progress.look_up.take().map(|(all, _)| all))
        };
        // Nothing is known of an unobserved unit that a cache could use. The others' outputs are hashed side by side.
        let built: Vec<_> = built.into_iter().filter(|unit| !self.is_unobserved(*unit)).collect();
        parallel::map(&built, cpus(), |unit| self.identity_as_built(*unit));
        let made = built.iter().filter_map(|unit| Some((*unit, self.as_built(*unit).result.as_ref().ok()?, None)));
        let found = look_up.iter().flat_map(|all| all.iter().enumerate()).filter_map(|(unit, look_up)| {
            let (result, level) = look_up.found.as_ref()?;
            Some((unit, result, Some(*level)))
        });
        let results: Vec<_> = made.chain(found).collect();
        let keyless = built.iter().filter(|unit| self.as_built(**unit).result.is_err());
        let last_wrote = |unit: usize| LastRun::load(&self.rehearsal.units[unit].id, &self.tracker)?.wrote;
        let writers: Vec<_> = keyless.filter_map(|unit| Some((*unit, last_wrote(*unit)?))).collect();

        for level in (0..self.caches.len()).filter(|level| self.caches[*level].takes_records()) {
            for (unit, wrote) in &writers {
                self.put(level, *unit, &UnitRecord { wrote: Some(wrote.clone()), ..self.fetch(level, *unit) });
            }
            let news: Vec<_> = results.iter().filter(|(.., holder)| *holder != Some(level)).collect();
            let were_added = parallel::map(&news, threads(level), |(unit, result, _)| self.add(level, *unit, result));
            if level > 0 && were_added.contains(&true) {
                self.remember_paths(level);
            }
        }
    }

    /// Adds `result` to the unit's record in the cache at this `level`. Returns whether the record changed.
    fn add(&self, level: usize, unit: usize, result: &UnitResult) -> bool {
        let mut inputs = result.inputs.clone();
        if level > 0 {
            inputs.own = blur::inputs(&inputs.own, None);
        }
        let mut record = self.fetch(level, unit);
        let is_new = record.add(result.key, result.outputs, result.receipt, inputs);
        if is_new {
            self.put(level, unit, &record);
        }
        if is_new && level == 0 {
            self.remember_command(unit);
        }
        is_new
    }

    /// The files and folders in and beside the workspace that `unit` read or looked for when it was last built.
    pub(crate) fn paths(&self, unit: usize) -> Vec<PathBuf> {
        let last_run = LastRun::load(&self.rehearsal.units[unit].id, &self.tracker).map(|run| run.inputs);
        let inputs = last_run.or_else(|| self.fetch(0, unit).lists.into_iter().next().map(|list| list.inputs));
        // Of a folder that the unit only passed through, nothing counts but that it is there.
        let counts = |(input, state): &(Input, _)| !matches!(input, Input::Kind(_)) || *state == InputState::Missing;
        let read = inputs.into_iter().flat_map(|inputs| inputs.own.0).filter(counts);
        read.filter_map(|(input, _)| Some(self.places.path(input.portable().filter(|portable| portable.is_near())?)))
            .collect()
    }

    pub(super) fn context(&self, unit: usize) -> InputContext<'_> {
        let unit = Some((&*self.cargo, &self.rehearsal.units[unit]));
        InputContext { unit, places: &self.places, scan: &self.scan, ..self.tracker.context() }
    }

    fn host_now(&self, inputs: &UnitInputs) -> Arc<HostInputs> {
        self.host.state_of(inputs, &self.tracker)
    }

    fn key(&self, unit: usize, inputs: &UnitInputs, site: UnitHostDigests, dependencies: &[Digest]) -> Digest {
        let names = &self.names[unit];
        let mut hasher = Hasher::default();
        hasher.digest(names.local).bytes(inputs.own.encoded()).bytes(&inputs.host.0);
        let paths = names.is_tied_to_paths.then_some(site.paths);
        paths
            .into_iter()
            .chain(site.processor)
            .fold(&mut hasher, Hasher::digest)
            .digest(Digest::of_set(dependencies))
            .finish()
    }

    /// The record of `unit` in the cache at this `level`, as it was when it was first asked for.
    pub(super) fn record_of(&self, level: usize, unit: usize) -> Arc<UnitRecord> {
        self.records.get((level, unit), || Arc::new(self.fetch(level, unit)))
    }

    fn fetch(&self, level: usize, unit: usize) -> UnitRecord {
        let bytes = self.caches[level].record(self.record_name(level, unit));
        bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    fn put(&self, level: usize, unit: usize, record: &UnitRecord) {
        // A lost record only costs a build. The cache reports its faults along with those of storing passes.
        let _ = postcard::to_stdvec(record)
            .map(|bytes| self.caches[level].put_record(self.record_name(level, unit), bytes, &[]));
    }

    fn record_name(&self, level: usize, unit: usize) -> Digest {
        if level == 0 { self.names[unit].local } else { self.names[unit].remote }
    }

    fn progress(&self) -> MutexGuard<'_, BuildProgress> {
        self.progress.lock().expect("nothing panics under this lock")
    }
}

impl UnitLookUp {
    pub(crate) fn identity(&self) -> Option<Digest> {
        if let UnitStatus::Known(identity) = self.status { Some(identity) } else { None }
    }

    /// Whether a cache has the unit's key.
    pub(super) fn is_found(&self) -> bool {
        self.found.is_some()
    }
}

/// A library's identity includes its `dependencies`, which its users read too. For a script run, only `outputs` count.
fn identity_of(unit: &Unit, outputs: Digest, dependencies: &[Digest]) -> Digest {
    if unit.id.is_script() {
        outputs
    } else {
        Hasher::default().digest(outputs).digest(Digest::of_set(dependencies)).finish()
    }
}

/// How many threads query the cache at `level`. Level 0 is on the local disk, and the others wait for a network.
fn threads(level: usize) -> usize {
    if level == 0 { cpus() } else { LOOK_UPS }
}
