//! Turns the result of a test or genrule into a verdict.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::Rules;

use super::advice::{ManifestAdviser, OVERLAY_ERRORS};
use super::event::{Status, Verdict};
use super::note::Note;
use super::unfinished;
use crate::action::written::WorkspaceChanges;
use crate::action::{AccessLog, Action, ActionResult, ScratchFolders, Termination, TestOrGenruleId, WRITTEN};
use crate::cargo::Cargo;
use crate::files;
use crate::plan::Task;
use crate::sandbox::{Backend, Sandbox};

/// The folder that keeps the scratch folders of failed runs.
const FAILED: &str = "failed";

#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) cargo: &'a Cargo,
    pub(crate) rules: &'a Rules,
    pub(crate) sandbox: &'a Sandbox,
}

impl<'a> Judge<'a> {
    /// Calls `execute` to run `action`, and judges the result. `action` is the `task`'s action, or a part of it.
    pub(crate) fn judge(
        &self,
        task: &Task,
        action: &Action,
        execute: impl FnOnce() -> Result<ActionResult>,
    ) -> Verdict {
        // Removes the last failure's scratch folders. If that fails, the next failure reports the error.
        let _ = self.save(FAILED, &action.name, None);
        self.judge_again(task, action, execute)
    }

    /// Like [`Judge::judge`], but the scratch folders of an earlier failure stay unless this run fails too.
    pub(crate) fn judge_again(
        &self,
        task: &Task,
        action: &Action,
        execute: impl FnOnce() -> Result<ActionResult>,
    ) -> Verdict {
        if let Some(why) = &task.unmet {
            return self.skip(task, why);
        }
        execute().and_then(|result| self.weigh(task, action, result)).unwrap_or_else(|error| Verdict {
            status: Status::Failed,
            set_up_failed: true,
            ..self.skip(task, &format!("{error:#}"))
        })
    }

    pub(crate) fn skip(&self, task: &Task, why: &str) -> Verdict {
        Verdict {
            id: task.subject.clone(),
            target: task.target.clone(),
            status: Status::Skipped,
            sandbox: self.sandbox.backend.of(&task.action),
            is_built: task.is_built,
            result: ActionResult::default(),
            undeclared: Vec::new(),
            reason: Some(why.to_owned()),
            unfinished: Vec::new(),
            retried: Vec::new(),
            is_flaky: false,
            action: std::sync::Arc::clone(&task.action),
            span: None,
            uncacheable: None,
            repeats: None,
            rerun: None,
            scratch: None,
            notes: Vec::new(),
            advice: Vec::new(),
            saved_outputs: None,
            written: None,
            made: Vec::new(),
            set_up_failed: false,
        }
    }

    /// Adds to a stopped test's `verdict` the tests that were running. If `may_ask`, the harness may run to list them.
    pub(crate) fn name_unfinished(&self, action: &Action, verdict: &mut Verdict, may_ask: bool) {
        let TestOrGenruleId::Test(_) = &verdict.id else { return };
        let output = &mut verdict.result.output;
        let sandbox = may_ask.then_some(self.sandbox);
        match unfinished::of(action, output, sandbox) {
            Ok(names) => verdict.unfinished = names,
            Err(why) => verdict.notes.push(why.into()),
        }
    }

    pub(crate) fn adviser(&self, task: &'a Task) -> ManifestAdviser<'a> {
        ManifestAdviser::new(self.rules, &self.sandbox.layout, &task.subject, &task.action)
    }

    fn weigh(&self, task: &Task, action: &Action, mut result: ActionResult) -> Result<Verdict> {
        let outputs = result.outputs();
        let scratch = result.scratch.take();
        let mut verdict = self.skip(task, "the run was stopped while this target was running");
        verdict.status = match result.termination {
            Termination::Cancelled => return Ok(Verdict { result, ..verdict }),
            Termination::TimedOut => Status::TimedOut,
            _ if result.is_pass() => Status::Passed,
            _ => Status::Failed,
        };
        if !task.explanation.is_empty() {
            // The reasons for the build say more than the line that calls this a first run.
            result.explanation.retain(|line| line != crate::cache::FIRST_RUN);
        }
        result.explanation.splice(..0, task.explanation.iter().cloned());
        let mut adviser = self.adviser(task);
        // A run with real effects could read what it touched, so its success does not show that it can do without.
        let passed_without = result.termination.is_success() && !self.sandbox.has_real_effects(action);
        verdict.undeclared = adviser.on_touches(&result.log.touches, passed_without);
        verdict.notes = task.notes.iter().map(Note::from).chain(self.notes(task, &mut result, &adviser)).collect();
        let (not_found, lacks_runfile) = adviser.on_not_found(&result.log.hints.not_found, &self.cargo.toolchain.host);
        verdict.notes.extend(not_found.into_iter().map(Note::from));
        verdict.notes.extend(result.log.lacks.iter().map(|lack| adviser.on_lack(lack)));
        if !result.log.lacks.is_empty() || (lacks_runfile && !action.is_genrule()) {
            result.flaw = result.flaw.or(Some("it asked for something that the sandbox withholds".to_owned()));
            verdict.status = if verdict.status == Status::Passed { Status::Failed } else { verdict.status };
        }
        verdict.uncacheable = result.uncacheable.take().map(|why| (why, adviser.site("")));
        verdict.advice = adviser.finish();
        if let TestOrGenruleId::Test(_) = task.subject {
            let outputs = outputs.filter(|outputs| files::names_in(outputs).is_ok_and(|names| !names.is_empty()));
            verdict.saved_outputs = self.save("outputs", &action.name, outputs.as_deref())?;
            verdict.written = self.save_written(action, &result.log, scratch.as_ref())?;
        } else if let Some(outputs) = outputs.filter(|_| result.is_pass()) {
            let store = self.cargo.workspace.store("made");
            let made = action.outs.iter().map(|out| Ok((out.clone(), store.take(&outputs.join(&out.path))?)));
            verdict.made = made.collect::<Result<_>>()?;
        }
        if let Some(scratch) = scratch.filter(|_| verdict.status.is_failure()) {
            // An error in keeping the folders is only a note, so that it does not hide the test's failure.
            let kept = scratch.gather().map_err(Into::into).and_then(|all| self.save(FAILED, &action.name, Some(&all)));
            verdict.scratch = kept
                .inspect_err(|error| verdict.notes.push(format!("its scratch folders were not kept: {error:#}").into()))
                .ok()
                .flatten();
        }
        let lost = result.log.lost.as_ref().map(|why| format!("the evidence of what it touched was lost: {why}"));
        Ok(Verdict { reason: lost.or(result.flaw.take()), result, ..verdict })
    }

    fn notes(&self, task: &Task, result: &mut ActionResult, adviser: &ManifestAdviser<'_>) -> Vec<Note> {
        let action = &task.action;
        let mut notes: Vec<_> = result.log.hints.notes.iter().map(Note::from).collect();
        if result.is_pass() && result.output.is_cut_short && action.outs.is_empty() {
            notes.push("it exited with status 0 before its tests had ended, so some may not have run".into());
        } else if !result.termination.is_success() {
            let is_overlaid = self.sandbox.backend.of(action) == Backend::Namespace;
            let has_met_mounts = result.log.crossed_mounts || result.output.mentions(&OVERLAY_ERRORS);
            notes.extend((is_overlaid && has_met_mounts).then(|| adviser.on_overlay_error()));
        }
        let hints = &result.log.hints;
        notes.extend(hints.excused.iter().map(|lack| adviser.describe(lack)));
        notes.extend(hints.rewritten.first().map(|first| {
            let more = Some(hints.rewritten.len() - 1).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
            let selection = match &task.subject {
                TestOrGenruleId::Test(id) if !id.to_string().contains("::") => format!("--package {id} --lib"),
                subject => subject.to_string(),
            };
            let written = files::slashed(first) + &more.unwrap_or_default();
            Note::from(format!("it changed {written}, and the sandbox threw that away; to keep it, run `cargo xtask test --update {selection}`"))
        }));
        notes
    }

    fn save_written(
        &self,
        action: &Action,
        log: &AccessLog,
        scratch: Option<&ScratchFolders>,
    ) -> Result<Option<WorkspaceChanges>> {
        let root = &self.cargo.workspace.root;
        let erased = &log.erased;
        let scratch = scratch.filter(|_| !erased.is_empty());
        let written = scratch.map(|scratch| WorkspaceChanges::of(scratch.folder.join(WRITTEN), erased, action, root));
        let written = written.filter(|written| !written.changes.is_empty());
        written.iter().try_for_each(|written| std::fs::create_dir_all(&written.folder))?;
        let folder = self.save("written", &action.name, written.as_ref().map(|written| &*written.folder))?;
        if let Some(folder) = folder.as_ref().filter(|_| self.sandbox.backend.of(action) == Backend::Trace) {
            self.keep_undone(&action.name, folder).context("cannot keep the files that were put back")?;
        }
        Ok(written.zip(folder).map(|(written, folder)| WorkspaceChanges { folder, ..written }))
    }

    /// Copies the files that a traced run wrote in the workspace to a folder that no later run replaces. Another
    /// process may have written to the same files meanwhile, and this copy is then all that is left of its work.
    fn keep_undone(&self, name: &str, written: &Path) -> Result<()> {
        let time = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        let folder = self.cargo.workspace.state_folder().join("undone").join(format!("{name}-{time}"));
        for path in crate::action::written::files_below(written, "".as_ref()) {
            let copy = folder.join(&path);
            std::fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
            files::copy(&written.join(path), &copy)?;
        }
        Ok(())
    }

    /// Moves `outputs` to `kind/name` in the state folder, replacing the last run's. `None` only removes the old ones.
    fn save(&self, kind: &str, name: &str, outputs: Option<&Path>) -> Result<Option<PathBuf>> {
        let folder = self.cargo.workspace.state_folder().join(kind);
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
