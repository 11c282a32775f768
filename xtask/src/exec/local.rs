//! Running an action once, in this machine's sandbox.

use std::sync::Arc;

use anyhow::Result;
use data_rules::MadeFile;

use super::Executor;
use crate::action::cases::{self, CaseResult};
use crate::action::written::WorkspaceChanges;
use crate::action::{Action, ActionResult, RunControl, RunPurpose, ScratchFolders, WRITTEN};
use crate::files::{RawPath, slashed};
use crate::sandbox::Sandbox;
use crate::util::permits::Permits;

pub(crate) struct LocalExecutor(pub(crate) Arc<Sandbox>);

impl Executor for LocalExecutor {
    fn execute(&self, action: &Action, control: RunControl<'_>) -> Result<ActionResult> {
        // Take the turn before the slot. A run that waits for its turn must not hold a slot that the run ahead needs.
        let _turn = self.0.take_turn(action);
        let _slot = control.slots.map(Permits::take);
        Ok(self.completed(action, control.purpose, self.0.run(action, control)?))
    }
}

impl LocalExecutor {
    /// Completes the `result` of a local or remote launch with what only the files on this machine can tell.
    pub(super) fn completed(&self, action: &Action, purpose: RunPurpose, mut result: ActionResult) -> ActionResult {
        let layout = &self.0.layout;
        let log = &mut result.log;
        // To look for a program that was never built is no touch.
        let unbuilt =
            log.touches.extract_if(.., |path, _| layout.programs.contains_key(path) && !layout.would_exist(path));
        log.missing.extend(unbuilt.map(|(path, _)| RawPath(path)));
        log.hints.not_found = result.scratch.iter().flat_map(ScratchFolders::not_found).collect();
        if result.termination.is_success() {
            result.flaw = if action.outs.is_empty() { failed_case(&mut result) } else { lacking_outs(action, &result) };
        }
        if result.is_pass() && purpose != RunPurpose::Updating {
            let erased = std::mem::take(&mut result.log.erased);
            let written = result
                .scratch
                .iter()
                .filter(|_| !erased.is_empty() && !action.is_genrule())
                .map(|scratch| scratch.folder.join(WRITTEN));
            let changes =
                written.flat_map(|folder| WorkspaceChanges::of(folder, &erased, action, &layout.root).lasting(action));
            result.log.hints.rewritten = changes.map(RawPath).collect();
        }
        result
    }
}

fn failed_case(ActionResult { output, .. }: &mut ActionResult) -> Option<String> {
    let is_doubtful = output.is_cut_short || output.counts.is_some_and(|counts| counts.failed > 0);
    let cases = is_doubtful.then(|| output.reader().and_then(|text| cases::read(text, false)))?.ok()??;
    let has_failed = cases.iter().any(|case| case.result == CaseResult::Failed);
    has_failed.then(|| "it exited with status 0, but its harness reported a failure".to_owned())
}

fn lacking_outs(action: &Action, result: &ActionResult) -> Option<String> {
    let outputs = result.outputs()?;
    let is_written = |out: &MadeFile| {
        let found = outputs.join(&out.path).symlink_metadata();
        found.is_ok_and(|found| if out.is_folder { found.is_dir() } else { found.is_file() })
    };
    let lacking: Vec<_> = action.outs.iter().filter(|out| !is_written(out)).map(|out| slashed(&out.path)).collect();
    let rule = "an output goes to the path that `$(OUTS)` or `$(location …)` gives, and is no symlink";
    (!lacking.is_empty()).then(|| format!("it did not write {}; {rule}", lacking.join(", ")))
}
