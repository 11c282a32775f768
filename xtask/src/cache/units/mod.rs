//! What is known of the units of builds: what each used, whether it is still fresh, and what it would make.
//!
//! A unit's *key* is a digest of its command, of all that it was seen to use, and of its dependencies' outputs. The
//! cache maps keys to the digests of outputs. So it can predict the digests of a whole build without running any unit.

mod explain;
mod inputs;
mod keys;
mod last_run;
mod names;
mod record;
mod site;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use keys::{UnitKeys, UnitStatus};
pub(crate) use last_run::variables_read_by;

use super::action_cache::ActionCache;
use super::tracker::InputTracker;
use crate::cargo::observation::{Observation, ObserverConfig};
use crate::cargo::{BuildLine, Cargo, Rehearsal, UnitId, UnitObserver};
use crate::cas::Digest;

/// The unit keys of each build in one command: the build of the tests, and that of each program named as data.
pub(crate) struct UnitCache {
    cargo: Arc<Cargo>,
    tracker: Arc<InputTracker>,
    caches: Arc<[Box<dyn ActionCache>]>,
    builds: Mutex<Builds>,
}

#[derive(Default)]
struct Builds {
    /// Each build's keys, by the digest of its command line. The error says why the build cannot be rehearsed.
    by_line: HashMap<Digest, Result<Arc<UnitKeys>, String>>,
    /// For each unit, the keys of a build that includes the unit, and the unit's position in that build.
    by_unit: HashMap<UnitId, (Arc<UnitKeys>, usize)>,
}

impl UnitCache {
    /// Makes the unit cache, and has `cargo` report its builds to the cache for as long as the cache lives.
    pub(crate) fn observing(
        cargo: &Arc<Cargo>,
        tracker: &Arc<InputTracker>,
        caches: &Arc<[Box<dyn ActionCache>]>,
    ) -> Arc<Self> {
        let cache = Arc::new(Self {
            cargo: Arc::clone(cargo),
            tracker: Arc::clone(tracker),
            caches: Arc::clone(caches),
            builds: Mutex::default(),
        });
        cargo.observe_with(Arc::<Self>::downgrade(&cache));
        cache
    }

    /// The keys of the build with this `line`. `rehearse` is called only the first time.
    pub(crate) fn keys_of(
        &self,
        line: &BuildLine,
        rehearse: impl FnOnce() -> anyhow::Result<Rehearsal>,
    ) -> Result<Arc<UnitKeys>, String> {
        if let Some(known) = self.builds().by_line.get(&line.digest()) {
            return known.clone();
        }
        let new_keys = |rehearsal| Arc::new(UnitKeys::new(&self.cargo, rehearsal, &self.tracker, &self.caches));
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

    /// Tells every cache what is known of the units.
    pub(crate) fn publish(&self) {
        let all: Vec<_> = self.builds().by_line.values().flatten().cloned().collect();
        all.iter().for_each(|keys| keys.publish());
    }

    fn quietly_keys_of(&self, line: &BuildLine) -> Option<Arc<UnitKeys>> {
        self.keys_of(line, || self.cargo.rehearse(line, &[], &mut drop)).ok()
    }

    fn find(&self, id: &UnitId) -> Option<(Arc<UnitKeys>, usize)> {
        self.builds().by_unit.get(id).cloned()
    }

    fn builds(&self) -> MutexGuard<'_, Builds> {
        self.builds.lock().expect("nothing panics under this lock")
    }
}

impl UnitObserver for UnitCache {
    fn before_build(&self, line: &BuildLine) -> anyhow::Result<()> {
        self.quietly_keys_of(line).map_or(Ok(()), |keys| keys.discard_outdated(&keys.all_units()))
    }

    fn after_build(&self, line: &BuildLine) {
        self.quietly_keys_of(line).iter().for_each(|keys| keys.mark_built(keys.all_units()));
    }

    fn config(&self, id: &UnitId) -> Option<ObserverConfig> {
        let (keys, position) = self.find(id)?;
        Some(self.cargo.observer_config(&keys.rehearsal.units[position]))
    }

    fn record(&self, id: &UnitId, observation: Observation) {
        self.find(id).into_iter().for_each(|(keys, position)| keys.record(position, &observation));
    }
}
