//! Looking a launched unit up in the caches, and adding its outputs to them.
//!
//! Only a run reveals what a unit uses. So a cache holds two kinds of record: under the name of a command, the lists of
//! inputs that its runs have used, and under each key, the outputs of one run. A list holds only paths and names.

use anyhow::Result;

use super::entry::UnitEntry;
use super::inputs::UnitInputs;
use super::launch::LaunchedUnit;
use super::record::MOST_LISTS;
use super::store::UnitStore;
use crate::cache::blur;
use crate::cargo::observation::OutputsToRestore;
use crate::cas::Digest;

/// The outputs of an earlier run of a unit, whose inputs are all as they were then.
#[derive(Clone)]
pub(super) struct CachedUnit {
    pub(super) key: Digest,
    pub(super) inputs: UnitInputs,
    pub(super) entry: UnitEntry,
    /// The level of the cache that has the entry.
    pub(super) level: usize,
}

impl UnitStore {
    /// The cached outputs that a run of the `launched` unit would give now, from the nearest cache first.
    pub(super) fn find<'a>(&'a self, launched: &'a LaunchedUnit) -> impl Iterator<Item = CachedUnit> {
        self.prefetch();
        let scan = self.new_scan();
        let lists = (0..self.caches.len())
            .flat_map(|level| self.lists(level, launched.name).into_iter().map(move |it| (level, it)));
        lists.filter_map(move |(level, list)| {
            let context = self.context(&launched.unit, &scan);
            let host = self.host().state_of(&list, &self.tracker).encoded.clone();
            let inputs = UnitInputs { own: list.own.renewed(context), host };
            let key = launched.key(&inputs, context, self);
            let entry: UnitEntry = self.read(level, blur::public_name(key))?;
            entry.side_effects.differences(context).is_empty().then_some(CachedUnit { key, inputs, entry, level })
        })
    }

    /// What the unit's runner has to write and print. The files are downloaded first. `None` if a part is lost.
    pub(super) fn restoration(&self, launched: &LaunchedUnit, cached: &CachedUnit) -> Option<OutputsToRestore> {
        let has_blobs = self.caches[cached.level].fetch_blobs(&cached.entry.blobs());
        has_blobs.then(|| cached.entry.restoration(launched, self))?
    }

    /// Puts a unit with this `name` into the cache at `level`. The blobs of its entry must be in the local store.
    pub(super) fn add(&self, level: usize, name: Digest, cached: &CachedUnit) -> Result<()> {
        let cache = &self.caches[level];
        cache.put_record(blur::public_name(cached.key), postcard::to_stdvec(&cached.entry)?, &cached.entry.blobs())?;
        let list = cached.inputs.without_states();
        let earlier = self.lists(level, name);
        if earlier.first() == Some(&list) {
            return Ok(());
        }
        let others = earlier.iter().filter(|other| **other != list);
        let lists: Vec<_> = [&list].into_iter().chain(others).take(MOST_LISTS).collect();
        cache.put_record(name, postcard::to_stdvec(&lists)?, &[])
    }

    pub(super) fn has(&self, level: usize, cached: &CachedUnit) -> bool {
        self.caches[level].record(blur::public_name(cached.key)).is_some()
    }

    /// The lists of inputs that the cache at `level` has for the command with this `name`, newest first.
    fn lists(&self, level: usize, name: Digest) -> Vec<UnitInputs> {
        self.read(level, name).unwrap_or_default()
    }
}
