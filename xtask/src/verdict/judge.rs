//! From the outcome of a test or genrule to its verdict.

use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{Rules, Tag};

use crate::action::Action;
use crate::action::result::ActionResult;
use crate::cas::made;
use crate::exec::runner::Runner;
use crate::files;
use crate::plan::Task;
use crate::sandbox::{Backend, Control, Termination};
use crate::verdict::advice::{Adviser, OVERLAY_ERRORS};
use crate::verdict::event::{Status, Subject, Verdict};
use crate::verdict::written::Written;

pub(crate) struct Executor<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) runner: &'a Runner<'a>,
}

impl Executor<'_> {
    pub(crate) fn execute(&self, task: &Task, control: Control<'_>) -> Verdict {
        if let Some(why) = &task.unmet {
            return self.skip(task, why);
        }
        let answer = self.runner.answer(&task.name(), &task.action, control);
        let verdict = answer.and_then(|(result, explanation)| self.judge(task, result, explanation));
        verdict.unwrap_or_else(|error| self.not_set_up(task, &error))
    }

    /// Runs a task that holds only part of its target, and keeps its outputs under `name`. It is never cached.
    #[cfg(target_os = "linux")]
    pub(crate) fn execute_part(&self, task: &Task, name: &str, control: Control<'_>) -> Verdict {
        let result = self.runner.run(&task.action, crate::sandbox::Purpose::Verdict, control);
        let verdict = result.and_then(|result| self.judge_as(name, task, result, Vec::new()));
        verdict.unwrap_or_else(|error| self.not_set_up(task, &error))
    }

    fn not_set_up(&self, task: &Task, error: &anyhow::Error) -> Verdict {
        Verdict { reason: Some(format!("{error:#}")), set_up_failed: true, ..self.verdict(task, Status::Failed) }
    }

    pub(crate) fn skip(&self, task: &Task, why: &str) -> Verdict {
        Verdict { reason: Some(why.to_owned()), ..self.verdict(task, Status::Skipped) }
    }

    fn verdict(&self, task: &Task, status: Status) -> Verdict {
        Verdict::new(&task.subject, task.target.as_deref(), self.runner.sandbox.backend_for(&task.action), status)
    }

    pub(crate) fn judge(&self, task: &Task, result: ActionResult, explanation: Vec<String>) -> Result<Verdict> {
        self.judge_as(&task.name(), task, result, explanation)
    }

    fn judge_as(&self, name: &str, task: &Task, mut result: ActionResult, explanation: Vec<String>) -> Result<Verdict> {
        let sandbox = self.runner.sandbox;
        let status = match result.termination {
            Termination::Cancelled => {
                let skipped = self.skip(task, "the run was stopped while this target was running");
                return Ok(Verdict { output: Some(result.output), duration: result.duration, ..skipped });
            }
            Termination::TimedOut => Status::TimedOut,
            _ if result.is_pass() => Status::Passed,
            _ => Status::Failed,
        };
        let with_cargo = task.action.has(Tag::UsesCargo).then(|| self.runner.with_cargo(&task.action));
        let action = with_cargo.as_ref().unwrap_or(&task.action);
        let mut adviser = Adviser::new(self.rules, &sandbox.layout, &task.subject, action);
        let undeclared = adviser.on_touches(&result.touches, result.termination.is_success());
        let mut notes = [&task.notes[..], &result.notes, &result.hints.notes].concat();
        if !result.termination.is_success()
            && sandbox.backend_for(action) == Backend::Namespace
            && result.output.mentions(&OVERLAY_ERRORS)
        {
            notes.push(adviser.on_overlay_error());
        }
        if status == Status::Passed && result.output.is_cut_short && matches!(task.subject, Subject::Test(_)) {
            notes.push("it exited with status 0 before its tests had ended, so some may not have run".to_owned());
        }
        notes.extend(result.hints.was_cut_off.then(|| adviser.on_network()));
        notes.extend(adviser.on_not_found(&result.hints.not_found, &self.runner.cargo.toolchain.host));
        notes.extend(adviser.on_withheld(&result.hints.withheld));
        notes.extend(adviser.on_withheld_variables(&sandbox.withheld_among(&result.hints.variables, action)));
        let (mut saved_outputs, mut written, mut made) = (None, None, Vec::new());
        match (&task.subject, result.outputs()) {
            (Subject::Test(_), outputs) => {
                let outputs = outputs.filter(|outputs| files::names_in(outputs).is_ok_and(|names| !names.is_empty()));
                saved_outputs = self.save("outputs", name, outputs.as_deref())?;
                written = self.save_written(name, action, &result)?;
            }
            (Subject::Genrule(_), Some(outputs)) if status == Status::Passed => {
                for out in &action.outs {
                    made.push((out.clone(), made::keep(&self.runner.cargo.workspace, &outputs.join(&out.path))?));
                }
            }
            (Subject::Genrule(_), _) => {}
        }
        let lacking: Vec<_> = result.lacking.iter().map(|path| files::slashed(path)).collect();
        let lacking = (result.termination.is_success() && !lacking.is_empty()).then(|| format!("it did not write {}; an output goes to the path that `$(OUTS)` or `$(location …)` gives, and is no symlink", lacking.join(", ")));
        let contradicted =
            result.has_failed_case.then(|| "it exited with status 0, but its harness reported a failure".to_owned());
        Ok(Verdict {
            advice: adviser.finish(),
            saved_outputs,
            written,
            changed: result.changed,
            made,
            reason: result
                .lost
                .map(|why| format!("the evidence of what it touched was lost: {why}"))
                .or(lacking)
                .or(contradicted),
            duration: result.duration,
            is_cached: result.is_cached,
            termination: Some(result.termination),
            output: Some(result.output),
            undeclared,
            notes,
            explanation,
            ..self.verdict(task, status)
        })
    }

    fn save_written(&self, name: &str, action: &Action, result: &ActionResult) -> Result<Option<Written>> {
        let root = &self.runner.cargo.workspace.root;
        let scratch = result.scratch.as_ref().filter(|_| !result.erased.is_empty());
        let written = scratch.map(|scratch| Written::of(scratch.written(), &result.erased, action, root));
        let written = written.filter(|written| !written.changes.is_empty());
        written.iter().try_for_each(|written| std::fs::create_dir_all(&written.folder))?;
        let folder = self.save("written", name, written.as_ref().map(|written| &*written.folder))?;
        Ok(written.zip(folder).map(|(written, folder)| Written { folder, ..written }))
    }

    /// Moves `outputs` to where those of this `kind` are kept, in place of what the target left last time.
    fn save(&self, kind: &str, name: &str, outputs: Option<&Path>) -> Result<Option<PathBuf>> {
        let folder = self.runner.cargo.workspace.state_folder().join(kind);
        let place = folder.join(name);
        if outputs.is_none() && !place.exists() {
            return Ok(None);
        }
        let _saving = files::lock(&folder.with_extension("lock"))?;
        files::remove(&place)?;
        if let Some(outputs) = outputs {
            std::fs::create_dir_all(&folder).and_then(|()| std::fs::rename(outputs, &place))?;
        }
        Ok(outputs.map(|_| place))
    }
}
