//! Running one task to get its verdict. A task usually runs once, and more often if it is retried or repeated.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::executors::ExecutionOptions;
use crate::action::{ActionResult, RunControl, RunPurpose, Termination, TestOrGenruleId};
use crate::exec::Executor;
use crate::plan::Task;
use crate::verdict::Judge;
use crate::verdict::event::{RepeatCounts, Status, Verdict};
use crate::verdict::note::ManifestListKey;

pub(super) struct RetryingRunner<'a> {
    pub(super) executor: &'a dyn Executor,
    pub(super) judge: Judge<'a>,
    pub(super) options: &'a ExecutionOptions,
    pub(super) task: &'a Task,
    pub(super) control: RunControl<'a>,
    pub(super) interrupted: &'a AtomicBool,
}

impl RetryingRunner<'_> {
    /// Runs the task and judges it. An `answer` that the cache gave before the build replaces the first run.
    pub(super) fn verdict(&self, answer: Option<ActionResult>) -> Verdict {
        let Self { judge, task, .. } = self;
        let first = judge.judge(task, &task.action, || answer.map_or_else(|| self.execute(self.control.purpose), Ok));
        let first = self.completed(first);
        match (self.options.repeat, &task.subject) {
            (Some(times), TestOrGenruleId::Test(_)) if first.status != Status::Skipped => self.repeat(first, times),
            _ => self.retry(first),
        }
    }

    fn retry(&self, mut verdict: Verdict) -> Verdict {
        let mut retried = Vec::new();
        while retried.len() < self.task.retries as usize && verdict.may_be_chance() && !self.is_stopped() {
            // A pass on a retry says nothing about the next run, so it is not cached.
            match self.again(if self.options.update { RunPurpose::Updating } else { RunPurpose::Afresh }) {
                Verdict { status: Status::Skipped, .. } => break,
                next => retried.push(std::mem::replace(&mut verdict, next)),
            }
        }
        let scratch = retried.iter_mut().filter_map(|earlier| earlier.scratch.take()).next_back();
        Verdict { scratch: verdict.scratch.take().or(scratch), retried, ..verdict }
    }

    /// Repeats the task up to `times` runs. The first failing run gives the verdict, and later runs are only counted.
    fn repeat(&self, mut verdict: Verdict, times: u32) -> Verdict {
        let mut repeats = RepeatCounts { runs: 1, failed: verdict.status.is_failure().into() };
        while repeats.runs < times {
            let has_failed = match verdict.status {
                Status::Passed if self.is_stopped() => {
                    let why =
                        format!("the run was stopped after this target had passed {} of {times} times", repeats.runs);
                    return self.judge.skip(self.task, &why);
                }
                Status::Passed => {
                    verdict = self.again(RunPurpose::Afresh);
                    verdict.status.is_failure()
                }
                _ if self.is_stopped() || self.options.fail_fast || !verdict.may_be_chance() => break,
                _ => match self.execute(RunPurpose::Afresh) {
                    Ok(result) if result.termination != Termination::Cancelled => !result.is_pass(),
                    _ => break,
                },
            };
            repeats = RepeatCounts { runs: repeats.runs + 1, failed: repeats.failed + u32::from(has_failed) };
        }
        Verdict { repeats: Some(repeats).filter(|_| verdict.status != Status::Skipped), ..verdict }
    }

    fn again(&self, purpose: RunPurpose) -> Verdict {
        self.completed(self.judge.judge_again(self.task, &self.task.action, || self.execute(purpose)))
    }

    fn execute(&self, purpose: RunPurpose) -> Result<ActionResult> {
        self.executor.execute(&self.task.action, RunControl { purpose, ..self.control })
    }

    /// Adds notes on wrappers, and names the tests left unfinished by a timeout or signal (but not by `--fail-fast`).
    fn completed(&self, mut verdict: Verdict) -> Verdict {
        let result = &verdict.result;
        let is_wrapped = self.options.is_wrapped && self.task.action.outs.is_empty();
        let was_interrupted = result.termination == Termination::Cancelled && self.interrupted.load(Ordering::Relaxed);
        if is_wrapped && result.log.wanted_to_trace {
            verdict.notes.retain(|note| !note.fact.contains("ptrace"));
            verdict.advice.retain(|advice| advice.key != ManifestListKey::Tags);
            verdict.notes.push("a debugger cannot work in the `trace` sandbox; add `--sandbox none`".into());
        } else if is_wrapped
            && verdict.status == Status::Passed
            && result.output.counts.is_none()
            && self.options.streams.is_none()
        {
            verdict.notes.push("no harness reported on its tests, so this is only the wrapper's exit status".into());
        } else if was_interrupted || result.termination == Termination::TimedOut {
            self.judge.name_unfinished(self.task, &mut verdict, !is_wrapped);
        }
        verdict
    }

    fn is_stopped(&self) -> bool {
        self.control.cancelled.load(Ordering::Relaxed)
    }
}
