//! Naming the touches of a run in full, by running it again with undeclared files visible.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use data_rules::Tag;

use super::Executor;
use crate::action::{
    AccessGrant, Action, ActionResult, DeniedResource, RunControl, RunPurpose, Termination, TouchKind, Touches,
};
use crate::files::RawPath;
use crate::sandbox::{Backend, Sandbox};

pub(crate) struct DiagnosingExecutor<E> {
    pub(crate) inner: E,
    pub(crate) sandbox: Arc<Sandbox>,
}

impl<E: Executor> Executor for DiagnosingExecutor<E> {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        if action.inner_build.is_some() {
            return self.with_inner_build(action, control);
        } else if control.purpose == RunPurpose::Survey {
            let mut touches = Touches::new();
            let mut result = self.discover(action, control, &mut touches)?;
            result.log.touches.extend(touches);
            return Ok(result);
        }
        let mut first = self.inner.execute(action, control)?;
        if let Some(why) = &first.log.lost {
            first.log.untracked = Some(format!("the evidence of what it touched was lost: {why}").into());
        }
        // A run with real effects could see the undeclared files. Any other run often stops at its first touch, and its
        // log has each path only up to the first component that it could not see.
        let has_seen_all = self.sandbox.has_real_effects(action) && !first.is_remote;
        let was_traced = has_seen_all && self.sandbox.backend.of(action) == Backend::Trace;
        let is_unclear = (first.log.lost.is_some() && !was_traced) || !(first.log.touches.is_empty() || has_seen_all);
        if has_seen_all {
            self.keep_only_cargos(&mut first.log.touches);
        }
        // An attached run is not repeated, as the user's input cannot be replayed.
        if is_unclear
            && !control.is_attached
            && !matches!(first.termination, Termination::TimedOut | Termination::Cancelled)
        {
            // Where tracing is not allowed, the first run is all there is to report.
            if let Ok(traced) =
                self.discover(action, RunControl { purpose: RunPurpose::Discovery, ..control }, &mut first.log.touches)
            {
                amend(&mut first, traced, control.cancelled.load(Ordering::Relaxed));
            }
        }
        Ok(first)
    }
}

impl<E: Executor> DiagnosingExecutor<E> {
    /// Runs `action` with only its inner build visible in the build folders, since only such a result can be cached. If
    /// the run asks for more, it runs again with the whole build folders, as the tag `uses-cargo` promises.
    fn with_inner_build(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        if control.purpose == RunPurpose::Keeping {
            let first = self.inner.execute(action, control)?;
            let lacked = first.log.lacks.iter().any(|lack| matches!(lack, DeniedResource::BuildPath(_)));
            let was_stopped = matches!(first.termination, Termination::TimedOut | Termination::Cancelled);
            if was_stopped || (first.log.touches.is_empty() && first.log.lost.is_none() && !lacked) {
                return Ok(first);
            }
        }
        let mut result = self.execute(&Action { inner_build: None, ..action.clone() }, control)?;
        result.log.untracked = Some("it is tagged `uses-cargo`, and uses more of the build than trybuild does".into());
        Ok(result)
    }

    /// If the run started Cargo, keeps only the touches of Cargo's own files, so that the only advice is `uses-cargo`.
    fn keep_only_cargos(&self, touches: &mut Touches) {
        let is_bookkeeping = |path: &PathBuf| self.sandbox.layout.bookkeeping.contains(path);
        if touches.keys().any(is_bookkeeping) {
            touches.retain(|path, _| is_bookkeeping(path));
        }
    }

    /// Runs `action` with undeclared files visible. If the action turns out to run Cargo, this records that in
    /// `touches` and reruns it as if tagged `uses-cargo`, to name only the paths that the tag would not show.
    fn discover(&self, action: &Action, control: RunControl<'_>, touches: &mut Touches) -> Result<ActionResult> {
        let is_bookkeeping = |path: &PathBuf| self.sandbox.layout.bookkeeping.contains(path);
        if !touches.keys().any(is_bookkeeping) {
            let mut result = self.inner.execute(action, control)?;
            if self.sandbox.backend.of(action) == Backend::Trace {
                self.keep_only_cargos(&mut result.log.touches);
                return Ok(result);
            }
            let Some(path) = result.log.touches.keys().find(|path| is_bookkeeping(path)) else { return Ok(result) };
            touches.insert(path.clone(), TouchKind::Used);
        }
        touches.retain(|path, _| is_bookkeeping(path));
        self.inner.execute(&action.with([AccessGrant::Tag(Tag::UsesCargo)]), control)
    }
}

/// Adds the findings of the `traced` rerun to the result of the `first` run.
fn amend(first: &mut ActionResult, traced: ActionResult, is_cancelled: bool) {
    let was_cut_short = traced.termination == Termination::Cancelled;
    if was_cut_short && is_cancelled && first.termination.is_success() && traced.log.touches.is_empty() {
        // The first run might still have counted as a pass, if all the paths that it touched turned out not to exist.
        first.termination = Termination::Cancelled;
    }
    // A rerun that ended early might have gone on to a path that does exist, below the same undeclared folder.
    let went_as_far =
        traced.log.lost.is_none() && (traced.termination.is_success() || traced.termination == first.termination);
    let mut missing = if went_as_far { traced.log.missing } else { BTreeSet::new() };
    first.log.touches = refine(std::mem::take(&mut first.log.touches), traced.log.touches, &missing);
    first.log.missing.append(&mut missing);

    let is_clean = first.log.touches.is_empty() && traced.log.lost.is_none() && !was_cut_short;
    if let Some(why) = first.log.lost.take_if(|_| is_clean && first.termination.is_success()) {
        let note = format!("the evidence of its first run was lost ({why}); this is a second, traced run");
        first.log.hints.notes.push(note);
        (first.termination, first.output, first.duration) = (traced.termination, traced.output, traced.duration);
        first.flaw = first.flaw.take().or(traced.flaw);
        first.log.lacks.extend(traced.log.lacks);
    }
}

/// Merges the touches of the `traced` rerun with those touches of the `first` run that the rerun does not explain.
fn refine(mut first: Touches, traced: Touches, missing: &BTreeSet<RawPath>) -> Touches {
    first.retain(|path, touch| {
        let leads_to_touch = traced.range(path.clone()..).next().is_some_and(|(whole, _)| whole.starts_with(path));
        // A path that does not exist anyway is no touch, though the way to it was hidden.
        let leads_nowhere = missing.iter().any(|missing| missing.starts_with(path));
        *touch == TouchKind::Listed || !(leads_to_touch || leads_nowhere)
    });
    traced.into_iter().chain(first).collect()
}
