//! The cache of the units of builds: what each used, whether it is still fresh, and what it made.
//!
//! A unit has two keys, each a digest of a command and of all that the unit was seen to use:
//!
//! - Its *rehearsed key* (`keys.rs`) is known before Cargo starts, and maps to the digest of the unit's outputs. So the
//!   digests of a whole build can be predicted without running or restoring any unit.
//! - Its *launch key* (`launch.rs`) is known once Cargo launches it. It covers the real command and the real files of the
//!   unit's dependencies, and maps to the outputs themselves (`entry.rs`).

mod entry;
mod explain;
mod host;
mod inputs;
mod keeper;
mod keys;
mod last_run;
mod launch;
mod look_up;
mod names;
mod private_values;
mod record;
mod site;
mod store;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
pub(crate) use keys::{UnitKeys, UnitStatus};
pub(crate) use last_run::variables_read_by;

use super::action_cache::ActionCache;
use super::input::Input;
use super::tracker::InputTracker;
use crate::cargo::observation::{UnitLaunchRequest, UnitRunner};
use crate::cargo::options::cpus;
use crate::cargo::{BuildCommandLine, Cargo, Rehearsal, UnitId, UnitObserver};
use crate::cas::Digest;
use crate::util::parallel;
use entry::RawOutputs;
use inputs::InputFinder;
use keeper::{EndedUnit, OutputKeeper};
use last_run::LastRun;
use launch::LaunchedUnit;
use store::UnitStore;

/// Answers each unit that Cargo launches in one command, and holds the rehearsed keys of each of its builds.
pub(crate) struct UnitCache {
    store: Arc<UnitStore>,
    restoring: RestoreMode,
    keeper: OutputKeeper,
    builds: Mutex<KnownBuilds>,
}

#[derive(Clone)]
pub(crate) struct UnitCacheOptions {
    pub(crate) restoring: RestoreMode,
    /// The variables whose values may go to a remote cache inside the outputs of units.
    pub(crate) sent_variables: BTreeSet<OsString>,
}

/// What is done with a unit whose outputs are in the cache.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RestoreMode {
    On,
    /// Every unit runs, and no outputs are stored.
    Off,
    /// The unit runs anyway, and its new outputs are compared with the cached ones.
    Verify,
}

/// What became of the units of a command's builds. Only rehearsed builds have counts of fresh and skipped units.
#[derive(Clone, Default)]
pub(crate) struct BuildSummary {
    pub(crate) compiled: usize,
    pub(crate) restored: usize,
    pub(crate) fresh: usize,
    pub(crate) skipped: usize,
    /// How long the restored units took when they were compiled, added up.
    pub(crate) saved: Duration,
    /// Under [`RestoreMode::Verify`], how many units were compared with the cache.
    pub(crate) verified: usize,
    /// Under [`RestoreMode::Verify`], a sentence for each unit whose outputs differ from the cached ones.
    pub(crate) differences: Vec<String>,
    /// Why the outputs of some units could not be stored, where the user can do something about it.
    pub(crate) fault: Option<String>,
}

#[derive(Default)]
struct KnownBuilds {
    /// Each build's keys, by the digest of its command line. The error says why the build cannot be rehearsed.
    by_line: HashMap<Digest, Result<Arc<UnitKeys>, String>>,
    /// For each unit, the keys of a build that includes the unit, and the unit's position in that build.
    by_unit: HashMap<UnitId, (Arc<UnitKeys>, usize)>,
    /// The units that Cargo has launched, and that were not skipped.
    launched: HashSet<UnitId>,
    summary: BuildSummary,
}

impl UnitCache {
    /// Makes the unit cache, and has `cargo` report its builds to the cache for as long as the cache lives.
    pub(crate) fn observing(
        cargo: &Arc<Cargo>,
        tracker: &Arc<InputTracker>,
        caches: &Arc<[Box<dyn ActionCache>]>,
        options: UnitCacheOptions,
    ) -> Arc<Self> {
        let store = Arc::new(UnitStore::new(cargo, tracker, caches));
        let keeper = OutputKeeper::new(Arc::clone(&store), options.sent_variables);
        let cache = Arc::new(Self { store, restoring: options.restoring, keeper, builds: Mutex::default() });
        cargo.observe_with(Arc::<Self>::downgrade(&cache));
        cache
    }

    /// The keys of the build with this `line`. `rehearse` is called only the first time.
    pub(crate) fn keys_of(
        &self,
        line: &BuildCommandLine,
        rehearse: impl FnOnce() -> Result<Rehearsal>,
    ) -> Result<Arc<UnitKeys>, String> {
        if let Some(known) = self.builds().by_line.get(&line.digest()) {
            return known.clone();
        }
        self.store.expect_build(line.digest());
        let new_keys = |rehearsal| Arc::new(UnitKeys::new(&self.store, rehearsal));
        let keys = rehearse().map(new_keys).map_err(|error| format!("{error:#}"));
        let mut builds = self.builds();
        if let Ok(keys) = &keys {
            for (position, unit) in keys.rehearsal.units.iter().enumerate() {
                builds.by_unit.entry(unit.id.clone()).or_insert_with(|| (Arc::clone(keys), position));
            }
        }
        builds.by_line.insert(line.digest(), keys.clone());
        keys
    }

    /// Call this before a Cargo command that is not rehearsed. `line` is the digest of its arguments.
    ///
    /// Any unit in the build folder may be a part of that command, so each whose inputs have changed is discarded.
    pub(crate) fn before_any_build(&self, line: Digest) -> Result<()> {
        self.store.expect_build(line);
        let is_outdated = |id: &UnitId| match LastRun::load(id, &self.store.tracker) {
            Some(run) => run.is_outdated(id, &self.store) && !last_run::has_newer_source(&run.unit(id)),
            None => last_run::unobserved_member(id, &self.store.cargo)
                .is_some_and(|unit| last_run::has_replaced_source(&unit) && !last_run::has_newer_source(&unit)),
        };
        let discard = |id: &UnitId| id.discard_if(|| is_outdated(id));
        parallel::map(&self.store.units_on_disk(), cpus(), discard).into_iter().collect()
    }

    /// Tells every cache the rehearsed keys of the units.
    pub(crate) fn publish(&self) {
        let all: Vec<_> = self.builds().by_line.values().flatten().cloned().collect();
        all.iter().for_each(|keys| keys.publish());
    }

    /// Waits until the outputs of all units are stored. Call this before the caches finish.
    pub(crate) fn finish(&self) -> BuildSummary {
        let report = self.keeper.finish();
        let builds = self.builds();
        let is_built = |id: &UnitId| builds.by_line.values().flatten().any(|keys| keys.has_built(id));
        let idle: Vec<_> = builds.by_unit.keys().filter(|id| !builds.launched.contains(*id)).collect();
        let fresh = idle.iter().filter(|id| is_built(id)).count();
        BuildSummary {
            fresh,
            skipped: idle.len() - fresh,
            verified: report.verified,
            differences: report.differences,
            fault: report.fault.or_else(|| builds.summary.fault.clone()),
            ..builds.summary.clone()
        }
    }

    fn quietly_keys_of(&self, line: &BuildCommandLine) -> Option<Arc<UnitKeys>> {
        self.keys_of(line, || self.store.cargo.rehearse(line, &[], &mut drop)).ok()
    }

    /// Saves what the files of a unit that has just been restored or run were made from.
    fn remember(&self, launched: &LaunchedUnit, mut run: LastRun) {
        let id = &launched.unit.id;
        let rehearsed = self.builds().by_unit.get(id).cloned();
        match rehearsed {
            Some((keys, position)) => keys.note_run(position, &mut run),
            None => run.forget_built_inputs(|_| false),
        }
        run.save(id, &self.store.tracker);
    }

    fn builds(&self) -> MutexGuard<'_, KnownBuilds> {
        self.builds.lock().expect("nothing panics under this lock")
    }
}

impl UnitObserver for UnitCache {
    fn before_build(&self, line: &BuildCommandLine) -> Result<()> {
        self.quietly_keys_of(line).map_or(Ok(()), |keys| keys.discard_outdated(&keys.all_units()))
    }

    fn after_build(&self, line: &BuildCommandLine) {
        self.quietly_keys_of(line).iter().for_each(|keys| keys.mark_built(keys.all_units()));
    }

    fn execute(&self, launch: UnitLaunchRequest, runner: &dyn UnitRunner) -> Result<()> {
        let store = &*self.store;
        self.builds().launched.insert(launch.id.clone());
        // `cargo install` builds in a temporary folder, of which nothing is known.
        if !store.cargo.workspace.is_built(&launch.id.marker) {
            let folder = launch.id.output_folder();
            let why = format!(
                "Cargo builds in {}, outside the build folder; name that with `--target-dir` among Cargo's arguments",
                folder.display()
            );
            self.builds().summary.fault.get_or_insert(why);
            self.builds().summary.compiled += 1;
            return runner.run(None).map(drop);
        }
        let launched = LaunchedUnit::new(launch, store);
        let turn = (self.restoring != RestoreMode::Off).then(|| self.keeper.next_turn());
        let mut cached = None;
        for found in turn.iter().flat_map(|_| store.find(&launched)) {
            if self.restoring == RestoreMode::Verify {
                cached = Some(found.entry);
                break;
            }
            let restoration = store.restoration(&launched, &found);
            if restoration.map_or(Ok(false), |restoration| runner.restore(restoration))? {
                found.entry.learn_digests(&launched, store);
                let run = LastRun::of_restored(&launched.unit, found.inputs.clone(), &found.entry, store);
                self.remember(&launched, run);
                let summary = &mut self.builds().summary;
                summary.restored += 1;
                summary.saved += found.entry.duration;
                turn.iter()
                    .for_each(|turn| turn.take(EndedUnit::Restored { name: launched.name, found: found.clone() }));
                return Ok(());
            }
        }

        self.builds().summary.compiled += 1;
        let started = Instant::now();
        let Some(seen) = runner.run(Some(launched.observer_config(&store.cargo)))? else {
            store.forget_host();
            return Ok(());
        };
        let duration = started.elapsed();
        let scan = store.new_scan();
        let mut finder = InputFinder::new(&store.cargo, &launched.unit, &seen, store.context(&launched.unit, &scan));
        let outputs = RawOutputs::survey(&launched, &seen, duration, store);
        let mut inputs = finder.find();
        // `PATH` counts by the programs that were looked for on it, unless the unit has put its text into an output.
        let path = finder.context.variable("PATH".as_ref()).filter(|_| finder.may_have_read_path());
        if path.is_some_and(|path| outputs.as_ref().is_ok_and(|outputs| outputs.hold_value(path))) {
            let input = Input::Variable("PATH".into());
            inputs.own.0.insert(input.clone(), finder.context.state(&input));
        }
        let run = LastRun::of_observed(&finder, inputs.clone(), store);
        let is_tracked = run.untracked.is_none();
        self.remember(&launched, run);

        if !is_tracked || !outputs.as_ref().is_ok_and(RawOutputs::stays_in_its_folder) {
            store.forget_host();
        }
        if let (Some(turn), Ok(outputs)) = (turn, outputs) {
            turn.take(EndedUnit::Ran { launched: Box::new(launched), inputs, is_tracked, outputs, cached });
        }
        Ok(())
    }
}
