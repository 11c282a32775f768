//! Answers an action from a cache if it can. Otherwise runs the action and stores its pass.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::Result;

use super::Executor;
use super::built_values::BuiltInValueDetector;
use crate::action::{Action, ActionResult, RunControl, RunPurpose, Termination};
use crate::cache::{ActionCache, ActionCacheEntry, CacheMiss, InputTracker, KeyedAction, UncacheableReason};
use crate::sandbox::Sandbox;

pub(crate) struct CachingExecutor {
    pub(crate) inner: Box<dyn Executor>,
    /// The caches, nearest first. A pass that is found in one is copied to all the others.
    pub(crate) caches: Arc<[Box<dyn ActionCache>]>,
    pub(crate) tracker: Arc<InputTracker>,
    pub(crate) sandbox: Arc<Sandbox>,
    /// Tells which of the user's values a run can print without reading a variable.
    pub(crate) built_values: BuiltInValueDetector,
    /// Whether to run every action, and only evict the passes of those that fail.
    pub(crate) is_off: bool,
    pub(crate) explains: bool,
    /// The first error from writing to a cache, if there was one.
    pub(crate) fault: OnceLock<String>,
}

impl Executor for CachingExecutor {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        if control.is_attached {
            // The run can read the user's input, which is in no cache key.
            return self.inner.execute(action, control);
        }
        let passed_by = match control.purpose {
            RunPurpose::Afresh => Some(UncacheableReason::Afresh),
            RunPurpose::Updating => Some(UncacheableReason::Updating),
            _ => self.is_off.then_some(UncacheableReason::CacheIsOff),
        };
        let may_evict = passed_by.is_some();
        let (mut result, reason) = match passed_by.map_or_else(|| self.tracker.key(action), Err) {
            Err(reason) => (self.inner.execute(action, control)?, Some(reason)),
            Ok(keyed) => match self.answer(&keyed) {
                Ok(result) => (result, None),
                Err(misses) => self.run_and_keep(keyed, &misses, control)?,
            },
        };
        if result.termination == Termination::Cancelled {
            return Ok(ActionResult { explanation: Vec::new(), ..result });
        }
        if let Some(reason) = &reason {
            result.uncacheable = reason.curable();
        } else if let Some(how) = &result.log.variables.any {
            result.uncacheable = self.tracker.why_tied_to_job(action, how, &self.sandbox);
        }
        result.explanation.extend(reason.map(|why| format!("not kept: {why}")));
        result.explanation.retain(|_| self.explains);
        self.tracker.history.took(&action.name, result.duration);
        if may_evict && !result.is_pass() {
            self.evict(action);
        }
        Ok(result)
    }
}

impl CachingExecutor {
    /// Looks up an action or an outline without running it. Returns the cached pass, or the lines for `--explain`.
    pub(crate) fn recall(&self, action: &Action) -> Result<ActionResult, Vec<String>> {
        let keyed = self.tracker.key(action).map_err(|why| vec![why.to_string()])?;
        self.replay(&keyed).map(|(result, _)| result).map_err(|misses| self.explain(&keyed, &misses))
    }

    /// If there is only one cache, and it has nothing to learn about `action`: its pass, or `None` if it cannot have one.
    pub(crate) fn settled(&self, action: &Action) -> Option<Option<ActionResult>> {
        let [_only] = &self.caches[..] else { return None };
        self.tracker.key(action).map_or(Some(None), |keyed| self.replay(&keyed).ok().map(|(result, _)| Some(result)))
    }

    /// Forgets the passes of an `action` or an outline that has failed.
    pub(crate) fn evict(&self, action: &Action) {
        if let Ok(keyed) = self.tracker.key(action) {
            self.caches.iter().for_each(|cache| cache.evict(&keyed).unwrap_or_else(|error| self.note(&error)));
        }
    }

    /// Has the caches fetch what a later look-up of `action` would have to wait for.
    pub(crate) fn prefetch(&self, action: &Action, cancelled: &AtomicBool) {
        let outline = action.outline.as_ref().map(|outline| (&outline.action, self.caches_for_outline_of(action)));
        for (action, caches) in [(action, &*self.caches)].into_iter().chain(outline) {
            if let Some(keyed) = (!cancelled.load(Ordering::Relaxed)).then(|| self.tracker.key(action).ok()).flatten() {
                caches.iter().any(|cache| matches!(cache.get(&keyed), Ok(_) | Err(CacheMiss::Evicted)));
            }
        }
    }

    /// The caches that get the outline of `action`. An outline that no other checkout can arrive at stays local.
    fn caches_for_outline_of(&self, action: &Action) -> &[Box<dyn ActionCache>] {
        if action.outline.as_ref().is_some_and(|outline| outline.is_shared) { &self.caches } else { &self.caches[..1] }
    }

    /// Looks for a pass under the action's key, then its outline's. An error holds the misses of the action's key.
    fn answer(&self, keyed: &KeyedAction<'_>) -> Result<ActionResult, Vec<CacheMiss>> {
        let is_shared = keyed.action.outline.as_ref().is_some_and(|outline| outline.is_shared);
        let outline = keyed.action.outline.as_ref().and_then(|outline| self.tracker.key(&outline.action).ok());
        match (self.replay(keyed), outline) {
            (Ok((result, entry)), outline) => {
                let caches = self.caches_for_outline_of(keyed.action);
                if outline.is_some_and(|outline| self.look_up(caches, &outline, |_| Some(())).is_err()) {
                    self.keep_outlined(keyed, &entry).unwrap_or_else(|error| self.note(&error));
                }
                Ok(result)
            }
            (Err(misses), Some(outline)) if is_shared && !matches!(misses.last(), Some(CacheMiss::Evicted)) => {
                self.replay(&outline).map(|(result, _)| result).map_err(|_| misses)
            }
            (Err(misses), _) => Err(misses),
        }
    }

    fn replay(&self, keyed: &KeyedAction<'_>) -> Result<(ActionResult, ActionCacheEntry), Vec<CacheMiss>> {
        self.look_up(&self.caches, keyed, |entry| self.tracker.replay(keyed.action, entry, &self.sandbox))
    }

    /// Returns the first valid entry that `load` can use, and copies it to the other `caches`. An evicted entry ends the
    /// search. An error holds the miss of each cache asked.
    fn look_up<T>(
        &self,
        caches: &[Box<dyn ActionCache>],
        keyed: &KeyedAction<'_>,
        load: impl Fn(&ActionCacheEntry) -> Option<T>,
    ) -> Result<(T, ActionCacheEntry), Vec<CacheMiss>> {
        let mut misses = Vec::new();
        for (level, cache) in caches.iter().enumerate() {
            match cache.get(keyed).and_then(|entry| Ok((load(&entry).ok_or(CacheMiss::Damaged)?, entry))) {
                Ok((result, entry)) => {
                    for (_, other) in caches.iter().enumerate().filter(|(other, _)| *other != level) {
                        other.put(keyed, &entry).unwrap_or_else(|error| self.note(&error));
                    }
                    return Ok((result, entry));
                }
                Err(CacheMiss::Evicted) => return Err(misses.into_iter().chain([CacheMiss::Evicted]).collect()),
                Err(miss) => misses.push(miss),
            }
        }
        Err(misses)
    }

    fn explain(&self, keyed: &KeyedAction<'_>, misses: &[CacheMiss]) -> Vec<String> {
        let missed = self.caches.iter().zip(misses).filter(|_| self.explains);
        missed.flat_map(|(cache, miss)| cache.explain(keyed, miss)).collect()
    }

    fn keep_outlined(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()> {
        let Some((outline, entry)) = self.tracker.outlined(keyed, entry) else { return Ok(()) };
        keep(self.caches_for_outline_of(keyed.action), &outline, &entry)
    }

    fn run_and_keep(
        &self,
        keyed: KeyedAction<'_>,
        misses: &[CacheMiss],
        control: RunControl<'_>,
    ) -> Result<(ActionResult, Option<UncacheableReason>)> {
        let explanation = self.explain(&keyed, misses);
        let mut keyed = self.tracker.refreshed(keyed);
        let started = SystemTime::now();
        let mut result = self.inner.execute(keyed.action, RunControl { purpose: RunPurpose::Keeping, ..control })?;
        result.explanation.splice(..0, explanation);
        let action = keyed.action;
        let entry = self.tracker.entry(&mut keyed, started, &mut result, &|| self.built_values.possibly_in(action));
        let kept =
            entry.and_then(|entry| Ok(keep(&self.caches, &keyed, &entry).and(self.keep_outlined(&keyed, &entry))?));
        if let Err(UncacheableReason::Unwritable(error)) = &kept {
            self.note(error);
        }
        Ok((result, kept.err()))
    }

    fn note(&self, error: &anyhow::Error) {
        self.fault.get_or_init(|| format!("{error:#}"));
    }
}

/// Puts `entry` into each of the `caches`, even if one of them fails.
fn keep(caches: &[Box<dyn ActionCache>], keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()> {
    caches.iter().map(|cache| cache.put(keyed, entry)).fold(Ok(()), Result::and)
}
