//! Storing the outputs of units on a thread of its own, so that Cargo never waits for it.
//!
//! Units are taken in the order of their launch. So a unit's dependencies come first, even one that was still generating
//! code when the unit ended, and the private values in their outputs are known.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use anyhow::Result;

use super::entry::{RawOutputs, UnitEntry};
use super::inputs::UnitInputs;
use super::last_run::LastRun;
use super::launch::LaunchedUnit;
use super::look_up::CachedUnit;
use super::private_values::PrivateValues;
use super::receipt::alias_of;
use super::store::UnitStore;
use crate::action::Untracked;
use crate::cache::blur;
use crate::cache::input::Input;
use crate::cache::personal_text::{self, PersonalTextOrigin};
use crate::cache::redaction::Redactor;
use crate::cargo::UnitId;
use crate::cas::Digest;

/// Takes, for each launched unit, the channel on which that unit will arrive once it has ended.
type Queue = mpsc::Sender<mpsc::Receiver<EndedUnit>>;

pub(super) struct OutputKeeper {
    store: Arc<UnitStore>,
    sent_variables: BTreeSet<OsString>,
    /// The thread and its queue. They start with the first unit.
    running: Mutex<Option<(Queue, JoinHandle<KeeperReport>)>>,
}

/// A launched unit's place in the keeper's queue. If it is dropped unused, the keeper goes on to the next unit.
pub(super) struct KeeperQueueTicket(mpsc::Sender<EndedUnit>);

pub(super) enum EndedUnit {
    Restored {
        name: Digest,
        found: CachedUnit,
    },
    Ran {
        launched: Box<LaunchedUnit>,
        inputs: UnitInputs,
        /// False if the unit may depend on more than its `inputs`. Its outputs are then not stored.
        is_tracked: bool,
        /// The name that the unit's receipt has for its entry.
        promised: Digest,
        outputs: RawOutputs,
        /// Under `--verify`, the entry that would have been restored.
        cached: Option<UnitEntry>,
    },
}

/// The first three fields have the meanings of those in [`super::BuildSummary`].
#[derive(Default)]
pub(super) struct KeeperReport {
    pub(super) verified: usize,
    pub(super) differences: Vec<String>,
    pub(super) fault: Option<String>,
    /// The units whose outputs were not stored because of what they are, each with the reason.
    pub(super) refused: Vec<(UnitId, Untracked)>,
}

/// The state of the keeper's thread.
struct KeeperThread {
    store: Arc<UnitStore>,
    sent_variables: BTreeSet<OsString>,
    private_values: PrivateValues,
    /// The name and the key of each unit that may go to a remote cache.
    shared: Vec<(Digest, Digest)>,
    report: KeeperReport,
}

impl OutputKeeper {
    pub(super) fn new(store: Arc<UnitStore>, sent_variables: BTreeSet<OsString>) -> Self {
        Self { store, sent_variables, running: Mutex::default() }
    }

    pub(super) fn next_turn(&self) -> KeeperQueueTicket {
        let mut running = self.running.lock().expect("nothing panics under this lock");
        let (queue, _) = running.get_or_insert_with(|| {
            let (queue, turns) = mpsc::channel();
            let worker = KeeperThread {
                store: Arc::clone(&self.store),
                sent_variables: self.sent_variables.clone(),
                private_values: PrivateValues::default(),
                shared: Vec::new(),
                report: KeeperReport::default(),
            };
            (queue, std::thread::spawn(|| worker.work(turns)))
        });
        let (sender, receiver) = mpsc::channel();
        let _ = queue.send(receiver);
        KeeperQueueTicket(sender)
    }

    /// Waits until every unit that has a turn is stored.
    pub(super) fn finish(&self) -> KeeperReport {
        let thread = self.running.lock().expect("nothing panics under this lock").take().map(|(_, thread)| thread);
        thread.map(|thread| thread.join().expect("storing does not panic")).unwrap_or_default()
    }
}

impl KeeperQueueTicket {
    pub(super) fn take(&self, unit: EndedUnit) {
        let _ = self.0.send(unit);
    }
}

impl KeeperThread {
    fn work(mut self, turns: mpsc::Receiver<mpsc::Receiver<EndedUnit>>) -> KeeperReport {
        for unit in turns.iter().filter_map(|turn| turn.recv().ok()) {
            let kept = match unit {
                EndedUnit::Restored { name, found } => {
                    self.private_values.add_held(&found.entry.references);
                    self.publish(name, &found, None)
                }
                EndedUnit::Ran { launched, inputs, is_tracked, promised, outputs, cached } => {
                    let stored = self.store_outputs(&launched, inputs, is_tracked, outputs, cached);
                    let kept = stored
                        .and_then(|unit| unit.map_or(Ok(()), |it| self.publish(launched.name, &it, Some(promised))));
                    kept.or_else(|error| {
                        let why = format!("was not stored, as {}", error.downcast::<PersonalTextOrigin>()?);
                        self.report.refused.push((launched.unit.id.clone(), why.into()));
                        Ok(())
                    })
                }
            };
            if let Err(error) = kept {
                self.report.fault.get_or_insert_with(|| format!("{error:#}"));
            }
        }
        self.store.update_index(&self.shared);
        self.report
    }

    /// Puts the outputs of a unit that has run into the local content store. `None` if they are not to be kept.
    fn store_outputs(
        &mut self,
        launched: &LaunchedUnit,
        mut inputs: UnitInputs,
        is_tracked: bool,
        outputs: RawOutputs,
        cached: Option<UnitEntry>,
    ) -> Result<Option<CachedUnit>> {
        let store = &*Arc::clone(&self.store);
        let unit = &launched.unit;
        let scan = store.new_scan();
        let context = store.context(unit, &scan);
        // An output that cannot be read any more was removed by a later build, which is no fault of the cache.
        let Ok(held) = self.private_values.found_in(&outputs, unit, &inputs, context, store) else { return Ok(None) };
        if let Some(run) = (!held.is_empty()).then(|| LastRun::load(&unit.id, &store.tracker)).flatten() {
            LastRun { held_variables: held.clone(), ..run }.save(&unit.id, &store.tracker);
        }
        let room = outputs.sizes().map(crate::cas::room_for).sum();
        if !is_tracked {
            return Ok(None);
        } else if let Some(why) = super::last_run::too_large(room, store) {
            if let Some(run) = LastRun::load(&unit.id, &store.tracker) {
                LastRun { refused_size: Some(room), ..run }.save(&unit.id, &store.tracker);
            }
            self.report.refused.push((unit.id.clone(), why));
            return Ok(None);
        }
        let Ok(texts) = (if launched.is_movable { outputs.neutral_texts(launched, store) } else { Ok(None) }) else {
            return Ok(None);
        };
        let tie = (launched.is_movable && texts.is_none()).then_some(Input::CheckoutPaths);

        let host_files = inputs.decoded_host().0.into_keys().filter(|input| matches!(input, Input::Content(_)));
        let host_files = host_files.filter_map(|input| Some(store.places.path(input.portable()?)));
        let mut refused = personal_text::in_settings(host_files, context);
        refused.extend(self.private_values.pieces(unit, context));
        let redactor = Redactor::of_variables(&held, context, refused);
        let Some(entry) = outputs.store(texts, redactor, store)? else { return Ok(None) };
        for input in entry.references.iter().cloned().map(Input::Variable).chain(tie) {
            inputs.own.0.insert(input.clone(), context.state(&input));
        }
        if let Some(cached) = cached {
            self.report.verified += 1;
            let difference = entry.difference(&cached, launched, store);
            self.report
                .differences
                .extend(difference.map(|output| format!("{} differs from the cached one, in {output}", unit.title())));
        }
        let key = launched.key(&inputs, context, store);
        Ok(Some(CachedUnit { key, inputs, entry, level: 0 }))
    }

    /// Puts a unit into each cache that may have it and lacks it. `promised` is `None` for a unit that was restored.
    fn publish(&mut self, name: Digest, unit: &CachedUnit, promised: Option<Digest>) -> Result<()> {
        let may_leave = unit.entry.references.iter().all(|name| self.sent_variables.contains(name));
        self.shared.extend(may_leave.then_some((name, unit.key)));
        let restored_from = promised.is_none().then_some(unit.level);
        let entry = blur::public_name(unit.key);
        for (level, cache) in self.store.caches.iter().enumerate().filter(|(level, _)| restored_from != Some(*level)) {
            let is_news = || restored_from.is_none() || !self.store.has(level, unit);
            if level == 0 || (may_leave && cache.takes_records() && is_news()) {
                self.store.add(level, name, unit)?;
                if let Some(promised) = promised.filter(|promised| *promised != entry) {
                    cache.put_record(alias_of(promised), postcard::to_stdvec(&entry)?, &[])?;
                }
            }
        }
        Ok(())
    }
}
