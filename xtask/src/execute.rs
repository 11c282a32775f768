//! Running one test to its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use anyhow::Result;
use data_rules::{Rules, Tag};

use crate::action::Action;
use crate::advice::Adviser;
use crate::cargo::{Build, Cargo};
use crate::event::{Status, Verdict};
use crate::files::{self, RawPath};
use crate::plan::{CargoView, Test};
use crate::sandbox::{Control, Ending, Evidence, Purpose, Run, Sandbox, Touch};

pub(crate) struct Executor<'a> {
    cargo: &'a Cargo,
    build: &'a Build,
    rules: &'a Rules,
    pub(crate) sandbox: &'a Sandbox,
    cargo_view: OnceLock<CargoView>,
}

const STOPPED: &str = "the run was stopped while this target was running";

/// Absolute paths.
pub(crate) type Touches = BTreeMap<PathBuf, Touch>;

impl<'a> Executor<'a> {
    pub(crate) fn new(cargo: &'a Cargo, build: &'a Build, rules: &'a Rules, sandbox: &'a Sandbox) -> Self {
        Self { cargo, build, rules, sandbox, cargo_view: OnceLock::new() }
    }

    pub(crate) fn execute(&self, test: &Test, control: Control<'_>) -> Verdict {
        if let Some(why) = &test.unmet {
            return self.skip(test, why);
        }
        self.run(test, control).unwrap_or_else(|error| Verdict {
            reason: Some(format!("{error:#}")),
            set_up_failed: true,
            ..self.verdict(test, Status::Failed)
        })
    }

    pub(crate) fn skip(&self, test: &Test, why: &str) -> Verdict {
        Verdict { reason: Some(why.to_owned()), ..self.verdict(test, Status::Skipped) }
    }

    fn verdict(&self, test: &Test, status: Status) -> Verdict {
        Verdict::new(&test.id, test.target.as_deref(), self.sandbox.backend_for(&test.action), status)
    }

    fn run(&self, test: &Test, control: Control<'_>) -> Result<Verdict> {
        let with_cargo = test.action.has(Tag::UsesCargo).then(|| self.with_cargo(&test.action));
        let action = with_cargo.as_ref().unwrap_or(&test.action);
        let mut run = self.sandbox.run(action, Purpose::Verdict, control)?;
        if run.ending == Ending::Cancelled {
            return Ok(self.skip(test, STOPPED));
        }

        let mut verdict = self.verdict(test, Status::Passed);
        let mut touches = self.real_touches(&run.evidence);
        let mut lost = run.evidence.lost.take();
        if (lost.is_some() || !touches.is_empty()) && run.ending != Ending::TimedOut {
            // The first run names only the first unseen component of each path, and often stops at the
            // first one. Where tracing is not allowed, that is all there is to report.
            if let Ok(traced) = self.discover(action, &mut touches, control) {
                let was_stopped = traced.ending == Ending::Cancelled && control.cancelled.load(Ordering::Relaxed);
                if was_stopped && run.ending.is_success() && traced.evidence.touches.is_empty() {
                    // It might yet have passed, had all that it looked for been missing anyway.
                    return Ok(self.skip(test, STOPPED));
                }
                let missing = missing_anyway(&run.ending, &traced.ending, &traced.evidence);
                touches = refine(touches, self.real_touches(&traced.evidence), missing);
                if touches.is_empty()
                    && traced.evidence.lost.is_none()
                    && traced.ending != Ending::Cancelled
                    && run.ending.is_success()
                    && let Some(why) = lost.take()
                {
                    verdict
                        .notes
                        .push(format!("the evidence of its first run was lost ({why}); this is a second, traced run"));
                    run = traced;
                }
            }
        }

        verdict.reason = lost.map(|why| format!("the evidence of what it touched was lost: {why}"));
        verdict.status = match &run.ending {
            Ending::TimedOut => Status::TimedOut,
            ending if ending.is_success() && touches.is_empty() && verdict.reason.is_none() => Status::Passed,
            _ => Status::Failed,
        };
        let mut adviser = Adviser::new(self.rules, &self.sandbox.surroundings, &test.id, action);
        verdict.undeclared = adviser.on_touches(&touches, run.ending.is_success());
        verdict.notes.extend(adviser.on_not_found(&run.scratch.not_found()));
        verdict.notes.extend(adviser.on_withheld(&run.evidence.withheld));
        verdict.notes.extend(adviser.on_withheld_variables(&self.sandbox.withheld_variables(action)));
        verdict.advice = adviser.finish();
        verdict.saved_outputs = self.save_outputs(test, &run.scratch.outputs())?;
        Ok(Verdict { duration: run.duration, ending: Some(run.ending), output: Some(run.output), ..verdict })
    }

    /// Runs `action` with nothing undeclared hidden. If it turns out to run Cargo, `touches` says so
    /// and it starts again as if it had the tag, so that only what the tag does not show is named.
    fn discover(&self, action: &Action, touches: &mut Touches, control: Control<'_>) -> Result<Run> {
        let is_bookkeeping = |path: &Path| self.sandbox.surroundings.bookkeeping.iter().any(|known| known == path);
        if !touches.keys().any(|path| is_bookkeeping(path)) {
            let run = self.sandbox.run(action, Purpose::Discovery, control)?;
            let Some(path) = run.evidence.touches.keys().find(|path| is_bookkeeping(path)) else { return Ok(run) };
            touches.insert(path.to_path_buf(), Touch::Used);
        }
        touches.retain(|path, _| is_bookkeeping(path));
        self.sandbox.run(&self.with_cargo(action), Purpose::Discovery, control)
    }

    fn with_cargo(&self, action: &Action) -> Action {
        self.cargo_view.get_or_init(|| CargoView::new(self.cargo, self.build)).apply(action.clone())
    }

    /// The touches, less the looks for programs that were never built.
    fn real_touches(&self, evidence: &Evidence) -> Touches {
        let surroundings = &self.sandbox.surroundings;
        let is_real = |path: &Path| !surroundings.programs.contains_key(path) || path.exists();
        evidence
            .touches
            .iter()
            .filter(|(path, _)| is_real(path))
            .map(|(path, touch)| (path.to_path_buf(), *touch))
            .collect()
    }

    fn save_outputs(&self, test: &Test, outputs: &Path) -> Result<Option<PathBuf>> {
        let folder = self.cargo.workspace.state_folder().join("outputs");
        // No package or target has a dot in its name, so no two targets share a place.
        let mut name = test.id.to_string().replace("::", ".").replace('/', ".");
        if let Some(platform) = test.target.as_deref().and_then(|target| Path::new(target).file_name()) {
            name = format!("{name}@{}", platform.display());
        }
        let place = folder.join(name);
        let is_empty = files::names_in(outputs).map_or(true, |names| names.is_empty());
        if is_empty && !place.exists() {
            return Ok(None);
        }
        let _saving = files::lock(&folder.with_extension("lock"))?;
        files::remove(&place)?;
        if !is_empty {
            std::fs::create_dir_all(&folder).and_then(|()| std::fs::rename(outputs, &place))?;
        }
        Ok((!is_empty).then_some(place))
    }
}

/// The paths that a traced run shows not to exist anyway. One that was cut short shows none: it might
/// have gone on to a path that does exist, below the same undeclared folder.
fn missing_anyway<'e>(first: &Ending, traced: &Ending, evidence: &'e Evidence) -> Option<&'e BTreeSet<RawPath>> {
    (evidence.lost.is_none() && (traced.is_success() || traced == first)).then_some(&evidence.missing)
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
