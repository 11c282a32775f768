//! Running one task to get its verdict. A task usually runs once, and more often if it is retried or repeated.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::executors::ExecutionOptions;
use crate::action::cases::{self, CaseResult};
use crate::action::libtest::LibtestCommand;
use crate::action::output::TestCounts;
use crate::action::{Action, ActionResult, RunControl, RunPurpose, Termination, TestOrGenruleId};
use crate::exec::Executor;
use crate::plan::Task;
use crate::verdict::Judge;
use crate::verdict::event::{RepeatCounts, Status, Verdict};
use crate::verdict::note::ManifestListKey;

/// The status with which libtest exits if a test has failed.
const LIBTEST_FAILED: i32 = 101;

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
        let first = judge
            .judge(task, &task.action, || answer.map_or_else(|| self.execute(&task.action, self.control.purpose), Ok));
        let first = self.completed(&task.action, first);
        match (self.options.repeat, &task.subject) {
            (Some(times), TestOrGenruleId::Test(_)) if first.status != Status::Skipped => self.repeat(first, times),
            _ => self.retry(first),
        }
    }

    fn retry(&self, mut verdict: Verdict) -> Verdict {
        let mut retried = Vec::new();
        let mut action = Arc::clone(&self.task.action);
        // The tests of earlier attempts that `action` no longer runs.
        let mut settled = TestCounts::default();
        let mut filtered_out = None;
        // A pass on a retry says nothing about the next run, so it is not cached.
        let purpose = if self.options.update { RunPurpose::Updating } else { RunPurpose::Afresh };
        let whole = verdict.counts();
        while retried.len() < self.task.retries as usize && verdict.may_be_chance() && !self.is_stopped() {
            if let Some((narrowed, counts)) = self.only_failed_tests(&mut verdict).zip(verdict.counts()) {
                // Under a name of its own, the retry leaves the duration and the last inputs of the whole target alone.
                action = Arc::new(Action { name: format!("{}~retry", narrowed.name), ..narrowed });
                settled = TestCounts { failed: 0, ..counts };
                filtered_out.get_or_insert(counts.filtered_out);
            }
            let mut next = self.again(&action, purpose);
            if next.status == Status::Skipped {
                break;
            } else if let (Some(counts), Some(filtered_out)) = (&mut next.result.output.counts, filtered_out) {
                *counts += settled;
                counts.filtered_out = filtered_out;
            }
            let has_all = |counts: TestCounts| whole.is_some_and(|whole| whole.tests() == counts.tests());
            if next.status == Status::Passed && filtered_out.is_some() && !next.counts().is_some_and(has_all) {
                next.status = Status::Failed;
                next.reason = Some("its retry did not run the tests that had failed".to_owned());
            }
            retried.push(std::mem::replace(&mut verdict, next));
        }
        verdict.is_flaky = verdict.status == Status::Passed && !retried.is_empty();
        if verdict.is_flaky && self.options.fails_flaky {
            verdict.status = Status::Failed;
            verdict.reason = Some("it passed only when it was retried, and `--flaky-result` is `fail`".to_owned());
        }
        let scratch = retried.iter_mut().filter_map(|earlier| earlier.scratch.take()).next_back();
        Verdict { scratch: verdict.scratch.take().or(scratch), retried, ..verdict }
    }

    /// The action that runs just the tests that failed in this `attempt`. `None` unless they alone made it fail.
    fn only_failed_tests(&self, attempt: &mut Verdict) -> Option<Action> {
        // A retry replaces the files that the attempt left, also those of the tests that passed.
        let has_left_files = self.options.update || attempt.saved_outputs.is_some();
        let ActionResult { termination, output, .. } = &mut attempt.result;
        if has_left_files || *termination != Termination::Exited(LIBTEST_FAILED) || output.is_cut_short {
            return None;
        }
        let command = LibtestCommand::of(&self.task.action, self.task.first_argument?)?;
        let cases = cases::read(output.reader().ok()?, false).ok()??;
        let failed = cases.iter().filter(|case| case.result == CaseResult::Failed);
        let names: Vec<_> = failed.filter_map(|case| case.name.as_deref()).collect();
        (!names.is_empty() && names.len() as u64 == output.counts?.failed).then(|| command.with_only(&names))?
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
                    verdict = self.again(&self.task.action, RunPurpose::Afresh);
                    verdict.status.is_failure()
                }
                _ if self.is_stopped() || self.options.fail_fast || !verdict.may_be_chance() => break,
                _ => match self.execute(&self.task.action, RunPurpose::Afresh) {
                    Ok(result) if result.termination != Termination::Cancelled => !result.is_pass(),
                    _ => break,
                },
            };
            repeats = RepeatCounts { runs: repeats.runs + 1, failed: repeats.failed + u32::from(has_failed) };
        }
        Verdict { repeats: Some(repeats).filter(|_| verdict.status != Status::Skipped), ..verdict }
    }

    fn again(&self, action: &Action, purpose: RunPurpose) -> Verdict {
        self.completed(action, self.judge.judge_again(self.task, &self.task.action, || self.execute(action, purpose)))
    }

    fn execute(&self, action: &Action, purpose: RunPurpose) -> Result<ActionResult> {
        self.executor.execute(action, RunControl { purpose, ..self.control })
    }

    /// Adds notes on wrappers, and names the tests left unfinished by a timeout or signal (but not by `--fail-fast`).
    fn completed(&self, action: &Action, mut verdict: Verdict) -> Verdict {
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
            self.judge.name_unfinished(action, &mut verdict, !is_wrapped);
        }
        verdict
    }

    fn is_stopped(&self) -> bool {
        self.control.cancelled.load(Ordering::Relaxed)
    }
}
