//! From the outcome of a test to its verdict.

use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{Rules, Tag};

use crate::advice::Adviser;
use crate::event::{Status, Verdict};
use crate::files;
use crate::plan::Test;
use crate::runner::Runner;
use crate::sandbox::{Control, Ending};

pub(crate) struct Executor<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) runner: &'a Runner<'a>,
}

impl Executor<'_> {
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
        Verdict::new(&test.id, test.target.as_deref(), self.runner.sandbox.backend_for(&test.action), status)
    }

    fn run(&self, test: &Test, control: Control<'_>) -> Result<Verdict> {
        let (sandbox, name) = (self.runner.sandbox, test.name());
        let (outcome, explanation) = self.runner.answer(&name, &test.action, control)?;
        let status = match outcome.ending {
            Ending::Cancelled => return Ok(self.skip(test, "the run was stopped while this target was running")),
            Ending::TimedOut => Status::TimedOut,
            _ if outcome.is_pass() => Status::Passed,
            _ => Status::Failed,
        };
        let with_cargo = test.action.has(Tag::UsesCargo).then(|| self.runner.with_cargo(&test.action));
        let action = with_cargo.as_ref().unwrap_or(&test.action);
        let mut adviser = Adviser::new(self.rules, &sandbox.surroundings, &test.id, action);
        let undeclared = adviser.on_touches(&outcome.touches, outcome.ending.is_success());
        let mut notes = outcome.notes.clone();
        notes.extend(adviser.on_not_found(&outcome.remarks.not_found));
        notes.extend(adviser.on_withheld(&outcome.remarks.withheld));
        notes.extend(adviser.on_withheld_variables(&sandbox.withheld_among(&outcome.remarks.variables, action)));
        Ok(Verdict {
            advice: adviser.finish(),
            saved_outputs: self.save_outputs(&name, outcome.outputs().as_deref())?,
            reason: outcome.lost.map(|why| format!("the evidence of what it touched was lost: {why}")),
            duration: outcome.duration,
            is_cached: outcome.is_cached,
            ending: Some(outcome.ending),
            output: Some(outcome.output),
            undeclared,
            notes,
            explanation,
            ..self.verdict(test, status)
        })
    }

    fn save_outputs(&self, name: &str, outputs: Option<&Path>) -> Result<Option<PathBuf>> {
        let folder = self.runner.cargo.workspace.state_folder().join("outputs");
        let place = folder.join(name);
        let outputs = outputs.filter(|outputs| files::names_in(outputs).is_ok_and(|names| !names.is_empty()));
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
