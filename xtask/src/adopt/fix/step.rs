//! One run of one target, and what `fix` learns from it.

use std::collections::BTreeSet;

use anyhow::Result;
use data_rules::Tag;

use super::needs::{NeedFinder, NeededManifestValue, Needs};
use crate::action::output::TestCounts;
use crate::action::{ActionResult, RunControl, RunPurpose, Termination};
use crate::exec::Executor;
use crate::plan::Task;
use crate::sandbox::Backend;
use crate::verdict::Judge;
use crate::verdict::advice::OVERLAY_ERRORS;
use crate::verdict::code::CodeFolders;
use crate::verdict::event::{Status, Verdict};
use crate::verdict::note::ManifestListKey;

/// What `fix` has learned about one target so far.
#[derive(Default)]
pub(super) struct TargetProgress {
    pub(super) needs: Needs,
    /// The target's last run with every file visible. It is set once another such run would reveal nothing new.
    pub(super) survey: Option<UnrestrictedRun>,

    pub(super) verdict: Option<Verdict>,
}

pub(super) struct UnrestrictedRun {
    pub(super) passed: bool,
    pub(super) counts: Option<TestCounts>,
    pub(super) used: Option<BTreeSet<crate::files::RawPath>>,
    /// The needs that the target has if no path is hidden from it.
    pub(super) unhidden: Needs,
}

pub(super) struct TargetTrial<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) executor: &'a dyn Executor,
    pub(super) code: &'a CodeFolders,
    pub(super) may_write: bool,
    pub(super) is_last: bool,
}

impl TargetTrial<'_> {
    /// Runs a target once, and either learns more of its needs or gives it a verdict.
    pub(super) fn take(&self, task: &Task, progress: &mut TargetProgress) -> Result<()> {
        let reader = NeedFinder { judge: self.judge, code: self.code, task };
        let run = || self.executor.execute(&task.action, RunControl::unattended(RunPurpose::Verdict));
        if task.unmet.is_some() || task.action.has(Tag::NoSandbox) {
            progress.verdict = Some(self.judge.judge(task, &task.action, run));
            return Ok(());
        }
        if progress.survey.is_none() && !self.is_last {
            return self.survey(&reader, progress);
        }
        let mut result = run()?;
        let ran = |counts: Option<TestCounts>| counts.map(|counts| (counts.passed, counts.ignored));
        let survey = progress.survey.as_ref();
        let fell_short = survey.is_some_and(|survey| survey.passed && ran(survey.counts) != ran(result.output.counts));
        if !self.is_last && (!result.is_pass() || fell_short || !result.log.hints.not_found.is_empty()) {
            let may_hide = survey.is_some_and(|survey| survey.passed);
            let mut needs = reader.needs(&result, may_hide);
            if self.may_write && self.has_failed_on_mounts(task, &mut result) {
                let need = NeededManifestValue { key: ManifestListKey::Tags, value: Tag::RealFilesystem.to_string() };
                needs.insert(need, "failed at a call that the sandbox's mounts refuse".to_owned());
            }
            let gets_further =
                needs.keys().any(|need| matches!(need.key, ManifestListKey::Tags | ManifestListKey::HostPaths));
            if learn(&mut progress.needs, needs) {
                // With a new tag or host path the test may get further and use more files, so it is surveyed again.
                progress.survey.take_if(|_| gets_further);
                return Ok(());
            }
            let misses_something = !result.termination.is_success() || fell_short;
            if let Some(survey) =
                progress.survey.as_mut().filter(|survey| misses_something && !survey.unhidden.is_empty())
            {
                progress.needs.retain(|need, _| need.key != ManifestListKey::Hidden);
                learn(&mut progress.needs, std::mem::take(&mut survey.unhidden));
                return Ok(());
            }
        }
        let mut verdict = self.judge.judge(task, &task.action, || Ok(result));
        if verdict.result.termination == Termination::TimedOut {
            self.judge.name_unfinished(&task.action, &mut verdict, true);
        }
        if !self.is_last && !verdict.undeclared.is_empty() {
            // The `data` entries that the verdict would advise are already in the draft, and did not help.
            verdict.advice.retain(|advice| advice.key != ManifestListKey::Data);
            verdict.notes.push("to declare this did not show it; if a `!` entry takes it out, narrow that entry or add the path to `hidden`".into());
        }
        if fell_short && verdict.status == Status::Passed {
            verdict.status = Status::Failed;
            verdict.reason = Some("it runs other tests in the sandbox than with every file visible".to_owned());
        }
        progress.verdict = Some(verdict);
        Ok(())
    }

    fn survey(&self, reader: &NeedFinder<'_>, progress: &mut TargetProgress) -> Result<()> {
        let task = reader.task;
        let mut result = self.executor.execute(&task.action, RunControl::unattended(RunPurpose::Survey))?;
        let passed = result.termination.is_success();
        // Hiding anything from a failing test could turn a real failure into a pass.
        let needs = reader.needs(&result, passed);
        let unhidden = Some(reader.needs(&result, false)).filter(|unhidden| *unhidden != needs).unwrap_or_default();
        // Even in a survey, a test gets no file from `data_path` and no unbuilt program until they are declared.
        let was_held_back = !result.log.hints.not_found.is_empty() || !result.log.lacks.is_empty() || !passed;
        let is_new = learn(&mut progress.needs, needs);
        if !(is_new && was_held_back) {
            let used = (passed && result.log.lost.is_none()).then(|| std::mem::take(&mut result.log.declared));
            progress.survey = Some(UnrestrictedRun { passed, counts: result.output.counts, used, unhidden });
        }
        // A run with real effects is not repeated if a second run would see the same files.
        if !is_new && result.is_pass() && self.judge.sandbox.has_real_effects(&task.action) {
            progress.verdict = Some(self.judge.judge(task, &task.action, || Ok(result)));
        }
        Ok(())
    }

    fn has_failed_on_mounts(&self, task: &Task, result: &mut ActionResult) -> bool {
        self.judge.sandbox.backend.of(&task.action) == Backend::Namespace
            && !result.termination.is_success()
            && result.log.is_clean()
            && (result.log.crossed_mounts || result.output.mentions(&OVERLAY_ERRORS))
    }
}

/// Adds `more` to `needs`. Returns true if any need was new.
fn learn(needs: &mut Needs, more: Needs) -> bool {
    let before = needs.len();
    for (need, why) in more {
        needs.entry(need).or_insert(why);
    }
    needs.len() > before
}
