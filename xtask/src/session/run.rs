//! Having the scheduler run tasks through the executors, and telling one listener what happens.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use data_rules::{Tag, TargetKind};

use super::executors::{ExecutionOptions, Executors};
use crate::action::{Control, Purpose, Subject};
use crate::cargo::options::cpus;
use crate::exec::Executor;
use crate::plan::Task;
use crate::schedule::{Demand, Interrupts, Scheduler, Slots};
use crate::verdict::Judge;
use crate::verdict::event::{Event, Status, Summary, Verdict};

/// A target as quick as this spends much of its time waiting for the kernel to set its sandbox up.
const QUICK: Duration = Duration::from_millis(30);
/// How many look-ups in a remote cache run ahead of the tasks at once.
const LOOK_UPS: usize = 16;

pub(super) struct Run<'a> {
    pub(super) executors: &'a Executors,
    pub(super) judge: Judge<'a>,
    pub(super) options: &'a ExecutionOptions,
    pub(super) stopped: Arc<AtomicBool>,
}

impl Run<'_> {
    /// Gives every task a verdict, if only that it was not run. Both closures are called on this thread: `more` at the
    /// start and with each verdict, for the tasks that can now be planned.
    pub(super) fn run(
        &self,
        mut more: impl FnMut(Option<&Verdict>) -> Result<Vec<Task>>,
        report: &mut dyn FnMut(Event),
    ) -> Result<Summary> {
        let (start, interrupted) = (Instant::now(), Arc::default());
        let _signals = Interrupts::set(&[&interrupted, &self.stopped, &self.executors.hang_up])?;
        let usual = self.options.jobs.unwrap_or_else(cpus);
        let slots = Slots { usual, spare: if self.options.jobs.is_none() { usual } else { 0 } };
        let summary = std::thread::scope(|scope| {
            let (scheduler, look_ups) =
                (Scheduler::new(scope, slots), Scheduler::new(scope, Slots { usual: LOOK_UPS, spare: 0 }));
            // Bounded, so that a slow reader of our output holds the run back instead of filling memory.
            let (events, received) = mpsc::sync_channel(64);
            let mut add = |after: Option<&Verdict>| {
                let tasks = more(after).inspect_err(|_| self.stopped.store(true, Ordering::Relaxed))?;
                let tasks = self.in_order(tasks, usual);
                let cached = &self.executors.cached;
                let ahead = tasks.iter().filter(|(_, task)| {
                    cached.caches.len() > 1 && self.purpose(task) == Purpose::Verdict && task.unmet.is_none()
                });
                let ahead = ahead.map(|(_, task)| Arc::clone(&task.action));
                look_ups.add(ahead.map(|action| (Demand::Slot, move || cached.prefetch(&action, &self.stopped))));
                let count = tasks.len();
                let jobs = tasks.into_iter().zip(std::iter::repeat(events.clone()));
                scheduler.add(jobs.map(|((demand, task), events)| (demand, move || self.run_one(&task, &events))));
                anyhow::Ok(count)
            };
            let (mut summary, mut open, mut fault) = (Summary::default(), add(None)?, None);
            while let Some(mut event) = (open > 0).then(|| received.recv().expect("a sender is held here")) {
                if let Event::Finished(verdict) = &mut event {
                    if verdict.status == Status::Skipped && !interrupted.load(Ordering::Relaxed) {
                        // What `--fail-fast` cut short would only bury the failure.
                        verdict.result.output = Default::default();
                    }
                    summary.add(verdict);
                    open = open - 1 + add(Some(verdict)).map_err(|error| _ = fault.get_or_insert(error)).unwrap_or(0);
                }
                report(event);
            }
            fault.map_or(Ok(summary), Err)
        })?;
        Ok(Summary { duration: start.elapsed(), interrupted: interrupted.load(Ordering::Relaxed), ..summary })
    }

    /// The slowest first, so that none is left to run alone at the end. One that is new may be slow, and doctests are.
    fn in_order(&self, mut tasks: Vec<Task>, slots: usize) -> Vec<(Demand, Task)> {
        let duration =
            |task: &Task| self.executors.cached.tracker.history.duration_of(&task.action.name).unwrap_or(Duration::MAX);
        let is_doctest = |task: &Task| matches!(&task.subject, Subject::Test(id) if id.kind == TargetKind::Doc);
        let demand = |task: &Task| match task.action.has(Tag::Exclusive) {
            true => Demand::Exclusive,
            false if duration(task) < QUICK => Demand::Little,
            false => Demand::Slot,
        };
        tasks.sort_by_cached_key(|task| {
            let is_last = demand(task) == Demand::Exclusive;
            (is_last, (slots > 1 && !is_last).then(|| Reverse((duration(task), is_doctest(task)))))
        });
        tasks.into_iter().map(|task| (demand(&task), task)).collect()
    }

    fn run_one(&self, task: &Task, events: &mpsc::SyncSender<Event>) {
        let send = |event| _ = events.send(event);
        let verdict = if self.is_stopped() {
            self.judge.skip(task, "the run was stopped before this target started")
        } else {
            send(Event::Started(task.subject.clone()));
            let on_slow = &|elapsed| send(Event::Slow(task.subject.clone(), elapsed));
            let control = Control { purpose: self.purpose(task), cancelled: &self.stopped, on_slow, streams: None };
            let judge =
                || self.judge.judge(task, &task.action, || self.executors.cached.execute(&task.action, control));
            // Without a verdict, the run would wait for ever.
            let panicked = |_| self.judge.judge(task, &task.action, || Err(anyhow!("the tool panicked")));
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(judge)).unwrap_or_else(panicked)
        };
        if self.options.fail_fast && verdict.status.is_failure() && task.action.outs.is_empty() {
            self.stopped.store(true, Ordering::Relaxed);
        }
        send(Event::Finished(Box::new(verdict)));
    }

    fn purpose(&self, task: &Task) -> Purpose {
        if self.options.update && task.action.outs.is_empty() { Purpose::Updating } else { Purpose::Verdict }
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}
