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
mod receipt;
mod record;
mod site;
mod store;
mod summary;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use anyhow::Result;
pub(crate) use keys::{UnitKeys, UnitStatus};
pub(crate) use last_run::variables_read_by;
pub(crate) use summary::{BuildSummary, UnitFate, UnitReport};

use super::action_cache::ActionCache;
use super::input::Input;
use super::tracker::InputTracker;
use crate::cargo::observation::{Observation, UnitLaunchRequest, UnitOutcome, UnitRunner};
use crate::cargo::options::cpus;
use crate::cargo::{BuildCommandLine, Cargo, Rehearsal, Unit, UnitId, UnitObserver, diagnostics};
use crate::cas::Digest;
use crate::util::parallel;
use entry::{RawOutputs, UnitEntry};
use inputs::InputFinder;
use keeper::{EndedUnit, KeeperQueueTicket, OutputKeeper};
use last_run::LastRun;
use launch::LaunchedUnit;
use look_up::CachedUnit;
use receipt::OutputsReceipt;
use store::UnitStore;

/// Answers each unit that Cargo launches in one command, and holds the rehearsed keys of each of its builds.
pub(crate) struct UnitCache {
    store: Arc<UnitStore>,
    options: UnitCacheOptions,
    keeper: OutputKeeper,
    builds: Mutex<KnownBuilds>,
}

#[derive(Clone)]
pub(crate) struct UnitCacheOptions {
    pub(crate) restoring: RestoreMode,
    /// The variables whose values may go to a remote cache inside the outputs of units.
    pub(crate) sent_variables: BTreeSet<OsString>,
    /// Whether the summary is to say what has changed for each unit.
    pub(crate) finds_changes: bool,
    /// The packages of the manifest's `allow-uncacheable`.
    pub(crate) may_be_uncacheable: Vec<String>,
    /// Whether a command that is not rehearsed has to learn of each uncacheable unit that it needs, even a fresh one.
    pub(crate) reruns_uncacheable: bool,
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

#[derive(Default)]
struct KnownBuilds {
    /// Each build's keys, by the digest of its command line. The error says why the build cannot be rehearsed.
    by_line: HashMap<Digest, Result<Arc<UnitKeys>, String>>,
    /// For each unit, the keys of a build that includes the unit, and the unit's position in that build.
    by_unit: HashMap<UnitId, (Arc<UnitKeys>, usize)>,
    /// The rehearsed builds, in the order in which the command asked for them.
    rehearsed: Vec<Arc<UnitKeys>>,
    /// Until the command ends, this has only the units that Cargo has launched and that were not skipped.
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
        let keeper = OutputKeeper::new(Arc::clone(&store), options.sent_variables.clone());
        let cache = Arc::new(Self { store, options, keeper, builds: Mutex::default() });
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
            builds.rehearsed.push(Arc::clone(keys));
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
            Some(run) if self.options.reruns_uncacheable && self.is_denied(&run) => true,
            Some(run) => run.is_outdated(id, &self.store) && !last_run::has_newer_source(&run.unit(id)),
            None => last_run::unobserved_member(id, &self.store.cargo)
                .is_some_and(|unit| last_run::has_replaced_source(&unit) && !last_run::has_newer_source(&unit)),
        };
        let discard = |id: &UnitId| id.discard_if(|| is_outdated(id));
        parallel::map(&self.store.units_on_disk(), cpus(), discard).into_iter().collect()
    }

    /// Tells every cache the rehearsed keys of the units.
    pub(crate) fn publish(&self) {
        let all = self.builds().rehearsed.clone();
        all.iter().for_each(|keys| keys.publish());
    }

    /// Waits until the outputs of all units are stored. Call this before the caches finish.
    pub(crate) fn finish(&self) -> BuildSummary {
        let report = self.keeper.finish();
        let (rehearsed, summary) = {
            let builds = self.builds();
            (builds.rehearsed.clone(), builds.summary.clone())
        };
        let mut units = summary::of_all_units(&rehearsed, summary.units, &self.store);
        let mut refused: HashMap<_, _> = report.refused.into_iter().collect();
        for unit in &mut units {
            let uncacheable = unit.uncacheable.take().or(refused.remove(&unit.id));
            unit.uncacheable = uncacheable.filter(|_| self.options.restoring != RestoreMode::Off);
            unit.may_be_uncacheable = self.options.may_be_uncacheable.contains(&unit.package);
        }
        BuildSummary {
            is_rehearsed: !rehearsed.is_empty(),
            verified: report.verified,
            differences: report.differences,
            fault: report.fault.or(summary.fault),
            units,
            ..summary
        }
    }

    /// Whether `--deny-uncacheable` fails a command that needs the unit of this `run`.
    fn is_denied(&self, run: &LastRun) -> bool {
        run.why_uncacheable(&self.store).is_some_and(|why| why.cure.is_some())
            && !self.options.may_be_uncacheable.contains(&run.package)
    }

    fn quietly_keys_of(&self, line: &BuildCommandLine) -> Option<Arc<UnitKeys>> {
        self.keys_of(line, || self.store.cargo.rehearse(line, &[], &mut drop)).ok()
    }

    /// Has the `runner` restore the `launched` unit from what a look-up has `found`. `None` if that did not work.
    fn restore(
        &self,
        launched: &LaunchedUnit,
        found: &CachedUnit,
        runner: &dyn UnitRunner,
    ) -> Result<Option<UnitReport>> {
        let store = &*self.store;
        let unit = &launched.unit;
        let Some(restoration) = store.restoration(launched, found) else { return Ok(None) };
        let printed = [&*restoration.stdout.0, &restoration.stderr.0];
        let receipt = OutputsReceipt::new(unit, launched.name, found.key, found.entry.duration, printed);
        if !runner.restore(restoration)? {
            return Ok(None);
        }
        found.entry.learn_digests(launched, store);
        let fate = if found.level == 0 { UnitFate::Restored } else { UnitFate::Downloaded };
        let report = self.remember(launched, LastRun::of_restored(unit, found, receipt, store), fate);
        Ok(Some(UnitReport { saved: found.entry.duration, ..report }))
    }

    /// Has the `runner` run the `launched` unit, and hands its outputs to the keeper if it has a `turn` there.
    ///
    /// Under `--verify`, `cached` is the entry that would have been restored.
    fn run(
        &self,
        launched: LaunchedUnit,
        runner: &dyn UnitRunner,
        turn: Option<KeeperQueueTicket>,
        cached: Option<UnitEntry>,
    ) -> Result<UnitReport> {
        let store = &*self.store;
        let started = Instant::now();
        let seen = match runner.run(Some(launched.observer_config(&store.cargo)))? {
            UnitOutcome { has_succeeded: true, observation: Some(seen) } => seen,
            outcome => {
                store.forget_host();
                return Ok(self.report_unkept(&launched.unit, outcome));
            }
        };
        let duration = started.elapsed();
        self.note_writes(&seen);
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
        let key = launched.key(&inputs, finder.context, store);
        let mut receipt = OutputsReceipt::new(&launched.unit, launched.name, key, duration, seen.printed());
        // Output that is too long to keep may have held warnings.
        receipt.has_warnings |= seen.printed.is_none() && !launched.unit.is_downloaded;
        let run = LastRun::of_observed(&finder, inputs.clone(), receipt, store);
        let is_tracked = run.untracked.is_none();
        let report = self.remember(&launched, run, UnitFate::Compiled);

        if !is_tracked || !outputs.as_ref().is_ok_and(RawOutputs::stays_in_its_folder) {
            store.forget_host();
        }
        if let (Some(turn), Ok(outputs)) = (turn, outputs) {
            let promised = receipt.entry;
            turn.take(EndedUnit::Ran { launched: Box::new(launched), inputs, is_tracked, promised, outputs, cached });
        }
        Ok(report)
    }

    /// The report on a `unit` that has failed or was not observed, so that nothing of it is kept.
    fn report_unkept(&self, unit: &Unit, UnitOutcome { has_succeeded, observation }: UnitOutcome) -> UnitReport {
        let mut report = UnitReport::new(unit, if has_succeeded { UnitFate::Compiled } else { UnitFate::Failed });
        if let Some(seen) = observation {
            self.note_writes(&seen);
            let near = seen.paths.keys().filter(|path| !path.is_dir() && self.store.places.portable(path).is_near());
            self.builds().summary.used_by_failed.extend(near.map(|path| path.0.clone()));
            let [stdout, stderr] = seen.printed();
            report.errors = match unit.id.is_script() {
                true => String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned(),
                false => diagnostics::of(unit, stdout, stderr).concat(),
            };
        }
        report
    }

    fn note_writes(&self, seen: &Observation) {
        let written =
            seen.changed.iter().chain(&seen.logs).filter(|path| !self.store.tracker.shared.layout.is_built(path));
        self.builds().summary.written.extend(written.map(|path| crate::files::WrittenFile::as_it_is_now(path)));
    }

    /// Saves what the files of a unit that has just been restored or run were made from. Returns the report on it.
    fn remember(&self, launched: &LaunchedUnit, mut run: LastRun, fate: UnitFate) -> UnitReport {
        let id = &launched.unit.id;
        let rehearsed = self.builds().by_unit.get(id).cloned();
        match rehearsed {
            Some((keys, position)) => keys.note_run(position, &mut run),
            None => run.forget_built_inputs(|_| false),
        }
        run.save(id, &self.store.tracker);
        UnitReport { uncacheable: run.why_uncacheable(&self.store), ..UnitReport::new(&launched.unit, fate) }
    }

    /// Has the `runner` restore or run the unit of this `launch`.
    fn restore_or_run(&self, launch: UnitLaunchRequest, runner: &dyn UnitRunner) -> Result<UnitReport> {
        let store = &*self.store;
        // `cargo install` builds in a temporary folder, of which nothing is known.
        if !store.cargo.workspace.is_built(&launch.id.marker) {
            let folder = launch.id.output_folder();
            let why = format!(
                "Cargo builds in {}, outside the build folder; name that with `--target-dir` among Cargo's arguments",
                folder.display()
            );
            self.builds().summary.fault.get_or_insert(why);
            return Ok(self.report_unkept(&store.cargo.launched(launch), runner.run(None)?));
        }
        let launched = LaunchedUnit::new(launch, store);
        let turn = (self.options.restoring != RestoreMode::Off).then(|| self.keeper.next_turn());
        let mut cached = None;
        for found in turn.iter().flat_map(|_| store.find(&launched)) {
            if self.options.restoring == RestoreMode::Verify {
                cached = Some(found.entry);
                break;
            } else if let Some(report) = self.restore(&launched, &found, runner)? {
                turn.iter()
                    .for_each(|turn| turn.take(EndedUnit::Restored { name: launched.name, found: found.clone() }));
                return Ok(report);
            }
        }
        self.run(launched, runner, turn, cached)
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

    fn cannot_observe(&self) {
        self.builds().summary.is_unobserved = true;
    }

    fn execute(&self, launch: UnitLaunchRequest, runner: &dyn UnitRunner) -> Result<()> {
        // The first unit to be launched does this. A build in which all is fresh needs no look-up.
        if self.options.finds_changes {
            let rehearsed = self.builds().rehearsed.clone();
            rehearsed.iter().for_each(|keys| keys.find_changes());
        }
        let started = Instant::now();
        let report = self.restore_or_run(launch, runner)?;
        self.builds().summary.units.push(UnitReport { span: Some(started..Instant::now()), ..report });
        Ok(())
    }
}
