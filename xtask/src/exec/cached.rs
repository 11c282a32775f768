//! Answers an action from a cache if it can. Otherwise runs the action and stores its pass.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use anyhow::Result;

use super::Executor;
use super::built_values::BuiltValues;
use crate::action::{Action, ActionResult, Control, Purpose, Termination};
use crate::cache::{ActionCache, ActionCacheEntry, InputTracker, KeyedAction, Miss, UncacheableReason};
use crate::sandbox::Sandbox;

pub(crate) struct CachingExecutor {
    pub(crate) inner: Box<dyn Executor>,
    /// The caches, nearest first. A pass that is found in one is copied to all the others.
    pub(crate) caches: Arc<[Box<dyn ActionCache>]>,
    pub(crate) tracker: Arc<InputTracker>,
    pub(crate) sandbox: Arc<Sandbox>,
    /// Tells which of the user's values a run can print without reading a variable.
    pub(crate) built_values: BuiltValues,
    /// Whether to run every action, and only evict the passes of those that fail.
    pub(crate) is_off: bool,
    pub(crate) explains: bool,
    /// The first error from writing to a cache, if there was one.
    pub(crate) fault: OnceLock<String>,
}

impl Executor for CachingExecutor {
    fn execute(&self, action: &Action, control: Control<'_>) -> Result<ActionResult> {
        if control.is_attached {
            // The run can read the user's input, which is in no cache key.
            return self.inner.execute(action, control);
        }
        let passed_by = match control.purpose {
            Purpose::Afresh => Some(UncacheableReason::Afresh),
            Purpose::Updating => Some(UncacheableReason::Updating),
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

    /// True if there is only one cache, and `action` either has a pass in it or cannot be cached at all.
    pub(crate) fn has_nothing_to_learn(&self, action: &Action) -> bool {
        let [only] = &self.caches[..] else { return false };
        self.tracker.key(action).ok().is_none_or(|keyed| only.get(&keyed).is_ok())
    }

    /// Forgets the passes of an `action` or an outline that has failed.
    pub(crate) fn evict(&self, action: &Action) {
        if let Ok(keyed) = self.tracker.key(action) {
            self.caches.iter().for_each(|cache| cache.evict(&keyed).unwrap_or_else(|error| self.note(&error)));
        }
    }

    /// Has the caches fetch what a later look-up of `action` would have to wait for.
    pub(crate) fn prefetch(&self, action: &Action, cancelled: &AtomicBool) {
        let shared = action.outline.iter().filter(|outline| outline.is_shared);
        let both = [action].into_iter().chain(shared.map(|outline| &outline.action));
        for keyed in
            both.filter(|_| !cancelled.load(Ordering::Relaxed)).filter_map(|action| self.tracker.key(action).ok())
        {
            self.caches.iter().any(|cache| matches!(cache.get(&keyed), Ok(_) | Err(Miss::Evicted)));
        }
    }

    /// Looks for a pass under the action's key, then its outline's. An error holds the misses of the action's key.
    fn answer(&self, keyed: &KeyedAction<'_>) -> Result<ActionResult, Vec<Miss>> {
        let is_shared = keyed.action.outline.as_ref().is_some_and(|outline| outline.is_shared);
        let outline = keyed.action.outline.as_ref().and_then(|outline| self.tracker.key(&outline.action).ok());
        match (self.replay(keyed), outline) {
            (Ok((result, entry)), outline) => {
                let is_missing = |outline| match is_shared {
                    true => self.look_up(&outline, |_| Some(())).is_err(),
                    false => self.caches[0].get(&outline).is_err(),
                };
                if outline.is_some_and(is_missing) {
                    self.keep_outlined(keyed, &entry).unwrap_or_else(|error| self.note(&error));
                }
                Ok(result)
            }
            (Err(misses), Some(outline)) if is_shared && !matches!(misses.last(), Some(Miss::Evicted)) => {
                self.replay(&outline).map(|(result, _)| result).map_err(|_| misses)
            }
            (Err(misses), _) => Err(misses),
        }
    }

    fn replay(&self, keyed: &KeyedAction<'_>) -> Result<(ActionResult, ActionCacheEntry), Vec<Miss>> {
        self.look_up(keyed, |entry| self.tracker.replay(keyed.action, entry, &self.sandbox))
    }

    /// Asks each cache in turn for a valid entry that `taken` accepts. An error holds the miss of each cache asked.
    fn look_up<T>(
        &self,
        keyed: &KeyedAction<'_>,
        taken: impl Fn(&ActionCacheEntry) -> Option<T>,
    ) -> Result<(T, ActionCacheEntry), Vec<Miss>> {
        let mut misses = Vec::new();
        for (level, cache) in self.caches.iter().enumerate() {
            match cache.get(keyed).and_then(|entry| Ok((taken(&entry).ok_or(Miss::Damaged)?, entry))) {
                Ok((result, entry)) => {
                    for (_, other) in self.caches.iter().enumerate().filter(|(other, _)| *other != level) {
                        other.put(keyed, &entry).unwrap_or_else(|error| self.note(&error));
                    }
                    return Ok((result, entry));
                }
                Err(Miss::Evicted) => return Err(misses.into_iter().chain([Miss::Evicted]).collect()),
                Err(miss) => misses.push(miss),
            }
        }
        Err(misses)
    }

    fn explain(&self, keyed: &KeyedAction<'_>, misses: &[Miss]) -> Vec<String> {
        let missed = self.caches.iter().zip(misses).filter(|_| self.explains);
        missed.flat_map(|(cache, miss)| cache.explain(keyed, miss)).collect()
    }

    fn keep(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()> {
        self.caches.iter().map(|cache| cache.put(keyed, entry)).fold(Ok(()), Result::and)
    }

    fn keep_outlined(&self, keyed: &KeyedAction<'_>, entry: &ActionCacheEntry) -> Result<()> {
        let Some((outline, entry)) = self.tracker.outlined(keyed, entry) else { return Ok(()) };
        let is_shared = keyed.action.outline.as_ref().is_some_and(|outline| outline.is_shared);
        if is_shared { self.keep(&outline, &entry) } else { self.caches[0].put(&outline, &entry) }
    }

    fn run_and_keep(
        &self,
        keyed: KeyedAction<'_>,
        misses: &[Miss],
        control: Control<'_>,
    ) -> Result<(ActionResult, Option<UncacheableReason>)> {
        let explanation = self.explain(&keyed, misses);
        let mut keyed = self.tracker.refreshed(keyed);
        let started = SystemTime::now();
        let mut result = self.inner.execute(keyed.action, Control { purpose: Purpose::Keeping, ..control })?;
        result.explanation.splice(..0, explanation);
        let action = keyed.action;
        let entry = self.tracker.entry(&mut keyed, started, &mut result, &|| self.built_values.possibly_in(action));
        let kept = entry.and_then(|entry| Ok(self.keep(&keyed, &entry).and(self.keep_outlined(&keyed, &entry))?));
        if let Err(UncacheableReason::Unwritable(error)) = &kept {
            self.note(error);
        }
        Ok((result, kept.err()))
    }

    fn note(&self, error: &anyhow::Error) {
        self.fault.get_or_init(|| format!("{error:#}"));
    }
}
