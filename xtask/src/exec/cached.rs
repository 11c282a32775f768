//! Answering an action from a cache, and keeping the result of one that had to run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::Result;

use super::Executor;
use crate::action::{Action, ActionResult, Control, Purpose, Termination};
use crate::cache::{ActionCache, InputTracker, KeyedAction, Miss, UncacheableReason};
use crate::sandbox::Sandbox;

pub(crate) struct CachingExecutor<E> {
    pub(crate) inner: E,
    /// The nearest first. A pass from any of them goes to all the others.
    pub(crate) caches: Vec<Box<dyn ActionCache>>,
    pub(crate) tracker: Arc<InputTracker>,
    pub(crate) sandbox: Arc<Sandbox>,
    /// Whether to run every action, and only evict the passes of those that fail.
    pub(crate) is_off: bool,
    pub(crate) explains: bool,
    /// Why the first result that could not be written could not be.
    pub(crate) fault: OnceLock<String>,
}

impl<E: Executor> Executor for CachingExecutor<E> {
    fn execute(&self, action: &Action, control: Control<'_>) -> Result<ActionResult> {
        let passed_by = match control.purpose {
            Purpose::Updating => Some(UncacheableReason::Updating),
            _ => self.is_off.then_some(UncacheableReason::CacheIsOff),
        };
        let may_evict = passed_by.is_some();
        let (mut result, reason) = match passed_by.map_or_else(|| self.tracker.key(action), Err) {
            Err(reason) => (self.inner.execute(action, control)?, Some(reason)),
            Ok(keyed) => match self.look_up(&keyed) {
                Ok(result) => (result, None),
                Err(misses) => self.run_and_keep(keyed, &misses, control)?,
            },
        };
        if result.termination == Termination::Cancelled {
            return Ok(ActionResult { explanation: Vec::new(), ..result });
        }
        result.explanation.extend(reason.filter(|_| self.explains).map(|why| format!("not kept: {why}")));
        self.tracker.history.took(&action.name, result.duration);
        let evicts = may_evict && !result.is_pass();
        if evicts && let Ok(keyed) = self.tracker.key(action) {
            self.caches.iter().for_each(|cache| cache.evict(&keyed).unwrap_or_else(|error| self.note(&error)));
        }
        Ok(result)
    }
}

impl<E: Executor> CachingExecutor<E> {
    /// Has the caches fetch what a later look-up of `action` would have to wait for.
    pub(crate) fn prefetch(&self, action: &Action, cancelled: &AtomicBool) {
        if !cancelled.load(Ordering::Relaxed)
            && let Ok(keyed) = self.tracker.key(action)
        {
            self.caches.iter().any(|cache| matches!(cache.get(&keyed), Ok(_) | Err(Miss::Evicted)));
        }
    }

    /// Or the miss of each cache that was asked.
    fn look_up(&self, keyed: &KeyedAction<'_>) -> Result<ActionResult, Vec<Miss>> {
        let mut misses = Vec::new();
        for (level, cache) in self.caches.iter().enumerate() {
            let replayed = |entry| Ok((self.tracker.replay(&entry, &self.sandbox).ok_or(Miss::Damaged)?, entry));
            match cache.get(keyed).and_then(replayed) {
                Ok((result, entry)) => {
                    for (_, other) in self.caches.iter().enumerate().filter(|(other, _)| *other != level) {
                        other.put(keyed, &entry).unwrap_or_else(|error| self.note(&error));
                    }
                    return Ok(result);
                }
                Err(Miss::Evicted) => return Err(misses.into_iter().chain([Miss::Evicted]).collect()),
                Err(miss) => misses.push(miss),
            }
        }
        Err(misses)
    }

    fn run_and_keep(
        &self,
        keyed: KeyedAction<'_>,
        misses: &[Miss],
        control: Control<'_>,
    ) -> Result<(ActionResult, Option<UncacheableReason>)> {
        let missed = self.caches.iter().zip(misses).filter(|_| self.explains);
        let explanation = missed.flat_map(|(cache, miss)| cache.explain(&keyed, miss)).collect();
        let (keyed, started) = (self.tracker.refreshed(keyed), SystemTime::now());
        let mut result = ActionResult {
            explanation,
            ..self.inner.execute(keyed.action, Control { purpose: Purpose::Keeping, ..control })?
        };
        let put = |entry| self.caches.iter().map(|cache| cache.put(&keyed, &entry)).fold(Ok(()), Result::and);
        let kept = self.tracker.entry(&keyed, started, &mut result).and_then(|entry| Ok(put(entry)?));
        if let Err(UncacheableReason::Unwritable(error)) = &kept {
            self.note(error);
        }
        Ok((result, kept.err()))
    }

    fn note(&self, error: &anyhow::Error) {
        self.fault.get_or_init(|| format!("{error:#}"));
    }
}
