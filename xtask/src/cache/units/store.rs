//! What all units of one command share: the caches, the state of the host, and the index of the remote records.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, Once};

use serde::de::DeserializeOwned;

use super::host::HostSnapshot;
use super::names::FORMAT;
use crate::cache::action_cache::ActionCache;
use crate::cache::blur;
use crate::cache::input::InputContext;
use crate::cache::places::WellKnownFolders;
use crate::cache::scan::DiskScan;
use crate::cache::tracker::InputTracker;
use crate::cargo::{Cargo, Unit, UnitId, markers_in};
use crate::cas::{Digest, Hasher};

/// A build's index holds at least this many units, or else twice as many as the last build launched.
const SMALLEST_INDEX: usize = 1000;

pub(super) struct UnitStore {
    pub(super) cargo: Arc<Cargo>,
    pub(super) tracker: Arc<InputTracker>,
    /// The local cache comes first. A position in this list is called a level.
    pub(super) caches: Arc<[Box<dyn ActionCache>]>,
    /// The well-known folders from which paths in keys are named. In a text, only those of the checkout are replaced.
    pub(super) places: WellKnownFolders,
    /// The digest of the real paths of the checkout and its build folders.
    pub(super) checkout_paths: Digest,
    /// Whether those paths can be found and replaced in any text.
    pub(super) has_plain_paths: bool,
    pub(super) is_path_independent: bool,
    host: Mutex<Arc<HostSnapshot>>,
    /// The name of the *index* of this command's first build: a remote record with the names of the records that it used.
    index: std::sync::OnceLock<Digest>,
    prefetched: Once,
}

impl UnitStore {
    pub(super) fn new(cargo: &Arc<Cargo>, tracker: &Arc<InputTracker>, caches: &Arc<[Box<dyn ActionCache>]>) -> Self {
        let places = &tracker.shared.places;
        Self {
            cargo: Arc::clone(cargo),
            tracker: Arc::clone(tracker),
            caches: Arc::clone(caches),
            places: places.checkout_independent(),
            checkout_paths: places.main_paths().all,
            has_plain_paths: places.has_plain_checkout_paths(),
            is_path_independent: places.fixed_paths().is_none(),
            host: Mutex::new(HostSnapshot::new(tracker)),
            index: std::sync::OnceLock::new(),
            prefetched: Once::new(),
        }
    }

    pub(super) fn new_scan(&self) -> Arc<DiskScan> {
        self.tracker.context().scan.again(false)
    }

    /// The context in which the inputs of a launched `unit` get their states.
    pub(super) fn context<'a>(&'a self, unit: &'a Unit, scan: &'a DiskScan) -> InputContext<'a> {
        InputContext { unit: Some((&self.cargo, unit)), places: &self.places, scan, ..self.tracker.context() }
    }

    pub(super) fn host(&self) -> Arc<HostSnapshot> {
        Arc::clone(&self.locked_host())
    }

    /// Has later look-ups examine the host again. Call this after a unit that may have written outside the checkout.
    pub(super) fn forget_host(&self) {
        *self.locked_host() = HostSnapshot::new(&self.tracker);
    }

    /// Every unit that has files in the build folder.
    pub(super) fn units_on_disk(&self) -> Vec<UnitId> {
        markers_in(&self.cargo.workspace.build_dir).into_iter().map(UnitId::of_marker).collect()
    }

    /// Names the index after a build that is about to start. `line` is the digest of Cargo's arguments.
    pub(super) fn expect_build(&self, line: Digest) {
        let mut name = Hasher::default();
        name.bytes(FORMAT).bytes("index").bytes(&self.tracker.history.workspace).bytes(&self.cargo.toolchain.version);
        let _ = self.index.set(name.digest(line).finish());
    }

    /// Adds the name and key of each of the `units` to the index, so that the next build can ask for all at once.
    pub(super) fn update_index(&self, units: &[(Digest, Digest)]) {
        let Some(index) = self.index.get().filter(|_| !units.is_empty()) else { return };
        let names: BTreeSet<_> = units.iter().map(|(name, _)| *name).collect();
        for level in (1..self.caches.len()).filter(|level| self.caches[*level].takes_records()) {
            let earlier: Vec<[Digest; 2]> = self.read(level, *index).unwrap_or_default();
            let latest = units.iter().map(|(name, key)| [*name, blur::public_name(*key)]);
            let others = earlier.into_iter().filter(|[name, _]| !names.contains(name));
            let all: Vec<_> = latest.chain(others).take(SMALLEST_INDEX.max(2 * units.len())).collect();
            // A lost index only costs time.
            let _ = postcard::to_stdvec(&all).map(|bytes| self.caches[level].put_record(*index, bytes, &[]));
        }
    }

    /// Starts to fetch the records in the index from each remote cache, ahead of the units that will ask for them.
    pub(super) fn prefetch(&self) {
        let Some(&index) = self.index.get().filter(|_| self.caches.len() > 1) else { return };
        self.prefetched.call_once(|| {
            let caches = Arc::clone(&self.caches);
            std::thread::spawn(move || {
                for cache in &caches[1..] {
                    let names =
                        cache.record(index).and_then(|bytes| postcard::from_bytes::<Vec<[Digest; 2]>>(&bytes).ok());
                    let mut names = names.unwrap_or_default();
                    // A unit that the local cache has needs no remote look-up, unless it may have to be uploaded.
                    names.retain(|[_, entry]| cache.takes_records() || caches[0].record(*entry).is_none());
                    cache.prefetch_records(names.as_flattened());
                }
            });
        });
    }

    pub(super) fn read<T: DeserializeOwned>(&self, level: usize, name: Digest) -> Option<T> {
        postcard::from_bytes(&self.caches[level].record(name)?).ok()
    }

    fn locked_host(&self) -> MutexGuard<'_, Arc<HostSnapshot>> {
        self.host.lock().expect("nothing panics under this lock")
    }
}
