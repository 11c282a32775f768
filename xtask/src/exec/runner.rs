//! From an action to its outcome: out of the cache, or else from a run whose touches are named in full.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use anyhow::Result;
use data_rules::{MadeFile, Tag};

use crate::action::Action;
use crate::action::cases::{self, CaseResult};
use crate::action::result::{ActionResult, Hints, Touches, Witnessed};
use crate::cache::{Cache, History, UncacheableReason};
use crate::cargo::{Build, Cargo};
use crate::exec::listed;
use crate::files::RawPath;
use crate::plan::CargoView;
use crate::sandbox::{AccessLog, Backend, Control, Purpose, Run, Sandbox, Termination, Touch};

pub(crate) struct Runner<'a> {
    pub(crate) cargo: &'a Cargo,
    build: &'a Build,
    pub(crate) sandbox: &'a Sandbox,
    pub(crate) history: &'a History,
    pub(crate) cache: Cache<'a>,
    pub(crate) uses_cache: bool,
    pub(crate) wishes: Wishes,
    cargo_view: OnceLock<CargoView>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Wishes {
    /// Say why an action was not answered from the cache.
    pub(crate) explain: bool,
    /// Run every test, and keep what it writes in the workspace.
    pub(crate) update: bool,
}

impl<'a> Runner<'a> {
    /// One that uses no cache.
    pub(crate) fn new(
        cargo: &'a Cargo,
        build: &'a Build,
        sandbox: &'a Sandbox,
        history: &'a History,
        cache: Cache<'a>,
    ) -> Self {
        Self {
            cargo,
            build,
            sandbox,
            history,
            cache,
            uses_cache: false,
            wishes: Wishes::default(),
            cargo_view: OnceLock::new(),
        }
    }

    /// The outcome, and the lines of `--explain`. `name` stands for the action from one command to the next.
    pub(crate) fn answer(
        &self,
        name: &str,
        action: &Action,
        control: Control<'_>,
    ) -> Result<(ActionResult, Vec<String>)> {
        let mut lines = Vec::new();
        let asked = self
            .uses_cache
            .then_some(&self.cache)
            .ok_or(UncacheableReason::CacheIsOff)
            .and_then(|cache| Ok((cache, cache.ask(name, action)?)));
        let (result, unkept) = match asked {
            _ if self.wishes.update && action.outs.is_empty() => {
                (self.run(action, Purpose::Updating, control)?, Some(UncacheableReason::Updating))
            }
            Err(unkept) => (self.run(action, Purpose::Verdict, control)?, Some(unkept)),
            Ok((cache, question)) => match cache.look_up(&question) {
                Ok(result) => (result, None),
                Err(miss) => {
                    if self.wishes.explain {
                        lines = cache.explain(&question, &miss);
                    }
                    cache.keeping(question, || self.run(action, Purpose::Keeping, control))?
                }
            },
        };
        lines.extend(unkept.filter(|_| self.wishes.explain).map(|why| why.to_string()));
        if result.termination != Termination::Cancelled {
            self.history.took(name, result.duration);
            if !result.is_pass() && (!self.uses_cache || self.wishes.update) {
                self.cache.evict(name, action);
            }
        }
        Ok((result, lines))
    }

    /// Runs `action` without the cache, and leaves no trace in the history.
    pub(crate) fn run(&self, action: &Action, purpose: Purpose, control: Control<'_>) -> Result<ActionResult> {
        let with_cargo = action.has(Tag::UsesCargo).then(|| self.with_cargo(action));
        let action = with_cargo.as_ref().unwrap_or(action);
        let mut run = self.sandbox.run(action, purpose, control)?;
        let (mut touches, mut absent) = self.real_touches(&run.log);
        let (mut lost, mut notes) = (run.log.lost.take(), Vec::new());
        let mut untracked = lost.as_ref().map(|why| format!("the evidence of what it touched was lost: {why}"));
        untracked = untracked.or(run.log.untracked.take());
        absent.append(&mut run.log.missing);
        if run.log.wanted_to_trace && !run.termination.is_success() {
            notes.push(
                "it calls ptrace, which cannot work in the `trace` sandbox; add `tags = [\"no-sandbox\"]`".to_owned(),
            );
        }
        let was_traced = self.sandbox.backend_for(action) == Backend::Trace;

        // The first run often stops at its first touch, and unless it was traced names only the first unseen
        // component of each path. Where tracing is not allowed, that is all there is to report.
        if ((lost.is_some() && !was_traced) || !touches.is_empty())
            && !matches!(run.termination, Termination::TimedOut | Termination::Cancelled)
            && let Ok(traced) =
                self.discover(&self.seeing(action, &run.log.changed), Purpose::Discovery, &mut touches, control)
        {
            let was_stopped = traced.termination == Termination::Cancelled && control.cancelled.load(Ordering::Relaxed);
            if was_stopped && run.termination.is_success() && traced.log.touches.is_empty() {
                // It might yet have passed, had all that it looked for been missing anyway.
                run.termination = Termination::Cancelled;
            }
            let missing = missing_anyway(&run.termination, &traced.termination, &traced.log).filter(|_| !was_traced);
            touches = refine(touches, self.real_touches(&traced.log).0, missing);
            absent.extend(missing.into_iter().flatten().cloned());
            if touches.is_empty()
                && traced.log.lost.is_none()
                && traced.termination != Termination::Cancelled
                && run.termination.is_success()
                && let Some(why) = lost.take()
            {
                notes.push(format!("the evidence of its first run was lost ({why}); this is a second, traced run"));
                run = Run { scratch: run.scratch, log: run.log, ..traced };
            }
        }
        run.log.untracked = untracked;
        Ok(ActionResult { lost, notes, ..self.result(action, run, touches, absent) })
    }

    /// Runs `action` traced and with nothing undeclared hidden, to learn all that it uses.
    pub(crate) fn survey(&self, action: &Action, control: Control<'_>) -> Result<ActionResult> {
        let with_cargo = action.has(Tag::UsesCargo).then(|| self.with_cargo(action));
        let (action, mut touches) = (with_cargo.as_ref().unwrap_or(action), Touches::new());
        let mut run = self.discover(action, Purpose::Survey, &mut touches, control)?;
        let (traced, absent) = self.real_touches(&run.log);
        touches.extend(traced);
        run.log.untracked.clone_from(&run.log.lost);
        Ok(self.result(action, run, touches, absent))
    }

    fn result(&self, action: &Action, run: Run, touches: Touches, absent: BTreeSet<RawPath>) -> ActionResult {
        let Run { termination, log, mut output, scratch, duration } = run;
        let is_doubtful = output.is_cut_short || output.counts.is_some_and(|counts| counts.failed > 0);
        let is_doubtful = is_doubtful && termination.is_success() && action.outs.is_empty();
        let cases =
            is_doubtful.then(|| output.reader().and_then(|text| cases::read(text, false)).ok().flatten()).flatten();
        let is_written = |out: &&MadeFile| {
            scratch
                .outputs()
                .join(&out.path)
                .symlink_metadata()
                .is_ok_and(|found| if out.is_folder { found.is_dir() } else { found.is_file() })
        };
        ActionResult {
            lacking: action.outs.iter().filter(|out| !is_written(out)).map(|out| out.path.clone()).collect(),
            has_failed_case: cases.iter().flatten().any(|case| case.result == CaseResult::Failed),
            hints: Hints {
                notes: listed::notes(action, &self.sandbox.layout.root),
                not_found: scratch.not_found(),
                withheld: log.withheld,
                was_cut_off: log.was_cut_off,
                variables: self.sandbox.variables_read(action, &log.host),
            },
            witnessed: log.untracked.map_or(Ok(Witnessed { host: log.host, declared: log.declared, absent }), Err),
            scratch: Some(scratch),
            is_cached: false,
            termination,
            duration,
            output,
            touches,
            lost: log.lost,
            erased: log.erased,
            changed: log.changed,
            notes: Vec::new(),
        }
    }

    /// Runs `action` with nothing undeclared hidden. If it turns out to run Cargo, `touches` says so
    /// and it starts again as if it had the tag, so that only what the tag does not show is named.
    fn discover(&self, action: &Action, purpose: Purpose, touches: &mut Touches, control: Control<'_>) -> Result<Run> {
        let is_bookkeeping = |path: &Path| self.sandbox.layout.bookkeeping.iter().any(|known| known == path);
        if !touches.keys().any(|path| is_bookkeeping(path)) {
            let run = self.sandbox.run(action, purpose, control)?;
            let Some(path) = run.log.touches.keys().find(|path| is_bookkeeping(path)) else { return Ok(run) };
            touches.insert(path.to_path_buf(), Touch::Used);
        }
        touches.retain(|path, _| is_bookkeeping(path));
        self.sandbox.run(&self.with_cargo(action), purpose, control)
    }

    /// `action`, for a run that sees what its last one has `written` in the workspace.
    fn seeing(&self, action: &Action, written: &BTreeSet<RawPath>) -> Action {
        let mut action = action.clone();
        let inside = written.iter().filter_map(|path| path.strip_prefix(&self.sandbox.layout.root).ok());
        action.sources.paths.extend(inside.filter(|path| path.parent().is_some()).map(Path::to_owned));
        action
    }

    /// `action`, as it is with the tag `uses-cargo`.
    pub(crate) fn with_cargo(&self, action: &Action) -> Action {
        self.cargo_view.get_or_init(|| CargoView::new(self.cargo, self.build)).apply(action.clone())
    }

    /// The touches, and apart from them the looks for programs that were never built.
    fn real_touches(&self, log: &AccessLog) -> (Touches, BTreeSet<RawPath>) {
        let is_real = |path: &Path| !self.sandbox.layout.programs.contains_key(path) || path.exists();
        let (real, absent): (Vec<_>, Vec<_>) = log.touches.iter().partition(|(path, _)| is_real(path));
        let real = real.into_iter().map(|(path, touch)| (path.to_path_buf(), *touch));
        (real.collect(), absent.into_iter().map(|(path, _)| path.clone()).collect())
    }
}

/// The paths that a traced run shows not to exist anyway. One that was cut short shows none: it might
/// have gone on to a path that does exist, below the same undeclared folder.
fn missing_anyway<'e>(first: &Termination, traced: &Termination, log: &'e AccessLog) -> Option<&'e BTreeSet<RawPath>> {
    (log.lost.is_none() && (traced.is_success() || traced == first)).then_some(&log.missing)
}

/// The `traced` touches, and those of the first run that the traced one does not account for.
fn refine(mut first: Touches, traced: Touches, missing: Option<&BTreeSet<RawPath>>) -> Touches {
    first.retain(|path, touch| {
        let leads_to_touch = traced.range(path.clone()..).next().is_some_and(|(whole, _)| whole.starts_with(path));
        // A path that does not exist anyway is no touch, though the way to it was hidden.
        let leads_nowhere = missing.into_iter().flatten().any(|missing| missing.starts_with(path));
        *touch == Touch::Listed || !(leads_to_touch || leads_nowhere)
    });
    traced.into_iter().chain(first).collect()
}
