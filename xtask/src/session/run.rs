//! Running tasks through the scheduler and the executors, and reporting each event to one listener.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use data_rules::{Tag, TargetKind};

use super::attempts::RetryingRunner;
use super::build_first::FullBuildNeeded;
use super::executors::{ExecutionOptions, Executors};
use crate::action::{ActionResult, RunControl, RunPurpose, TestOrGenruleId};
use crate::cache::LOOK_UPS;
use crate::cargo::options::cpus;

use crate::plan::Task;
use crate::reapi::RemoteProgress;
use crate::schedule::{InterruptGuard, Scheduler, SlotCounts, SlotDemand};
use crate::util::permits::Permits;
use crate::verdict::Judge;
use crate::verdict::event::{Event, Status, Summary, Verdict};

/// A target that takes less than this may use a spare slot. It spends much of its time waiting for sandbox set-up.
const QUICK: Duration = Duration::from_millis(30);
/// How often a `TaskSource` is polled for more tasks while it is waiting.
const TICK: Duration = Duration::from_millis(5);
/// How often a remote executor is polled for its progress.
const PROGRESS: Duration = Duration::from_millis(100);

/// A callback that receives each event of a run. It is called on the command's own thread.
pub(crate) type Listener<'a> = &'a mut dyn FnMut(Event);

pub(super) struct TaskRunner<'a> {
    pub(super) executors: &'a Executors,
    pub(super) judge: Judge<'a>,
    pub(super) options: &'a ExecutionOptions,
    pub(super) stopped: Arc<AtomicBool>,
    /// True if a signal stopped the run.
    pub(super) interrupted: Arc<AtomicBool>,
}

/// A task, and its cached result if the cache answered before anything was built.
pub(super) type ScheduledTask = (Task, Option<ActionResult>);

/// Supplies a run with tasks as they become ready. It is asked at the start, after each verdict, and while it waits.
pub(super) trait TaskSource {
    fn more(&mut self, after: Option<&Verdict>, is_stopped: bool, report: Listener<'_>) -> Result<Vec<ScheduledTask>>;

    /// May return a job to run in place of the job that ended with this verdict. The verdict is then not reported.
    fn replacement(&mut self, _: &Verdict) -> Result<Option<ScheduledTask>> {
        Ok(None)
    }

    /// True if the feed has tasks that wait for something other than a verdict, such as a build.
    fn is_waiting(&self) -> bool {
        false
    }
}

impl<F: FnMut(Option<&Verdict>) -> Result<Vec<ScheduledTask>>> TaskSource for F {
    fn more(&mut self, after: Option<&Verdict>, _: bool, _: Listener<'_>) -> Result<Vec<ScheduledTask>> {
        self(after)
    }
}

impl TaskRunner<'_> {
    /// Runs the tasks from `feed`. Each gets a verdict, even if skipped. `feed` and `report` are called on this thread.
    pub(super) fn run(&self, feed: &mut dyn TaskSource, report: Listener<'_>) -> Result<Summary> {
        let start = Instant::now();
        let [cache, executor] = &self.executors.hang_up;
        let remote = self.executors.remote();
        let _signals = InterruptGuard::set(&[&self.interrupted, &self.stopped, cache, executor])?;
        // Live output from several tests would be mixed up, so it defaults to one job at a time.
        let jobs = self.options.jobs.or(self.options.is_live.then_some(1));
        let usual = jobs.unwrap_or_else(cpus);
        let spare = if jobs.is_none() && remote.is_none() { usual } else { 0 };
        let slots = SlotCounts {
            usual,
            spare,
            remote: self.options.remotes.executor.as_ref().map_or(0, |cluster| cluster.jobs),
        };
        // Permits limit local launches. A task may need extra ones for its shards, or if a cluster declines it.
        let permits = &Permits::new(usual + spare);
        let mut tally = RemoteProgress::default();
        let summary = std::thread::scope(|scope| {
            let scheduler = Scheduler::new(scope, slots);
            let look_ups = Scheduler::new(scope, SlotCounts { usual: LOOK_UPS, ..SlotCounts::default() });
            // Bounded, so that a slow reader of our output holds the run back instead of filling memory.
            let (events, received) = mpsc::sync_channel(if self.options.is_attached { 0 } else { 64 });
            let add = |jobs: Vec<ScheduledTask>| {
                let count = jobs.len();
                let jobs = self.in_order(jobs, usual);
                let cached = &self.executors.cached;
                let ahead = jobs.iter().filter(|(_, (task, answer))| {
                    cached.caches.len() > 1
                        && self.purpose(task) == RunPurpose::Verdict
                        && task.unmet.is_none()
                        && answer.is_none()
                });
                let ahead = ahead.map(|(_, (task, _))| Arc::clone(&task.action));
                look_ups.add(ahead.map(|action| (SlotDemand::Slot, move || cached.prefetch(&action, &self.stopped))));
                let jobs = jobs.into_iter().zip(std::iter::repeat(events.clone()));
                scheduler
                    .add(jobs.map(|((demand, job), events)| (demand, move || self.run_one(job, permits, &events))));
                count
            };
            let mut summary = Summary::default();
            let mut open = add(feed.more(None, false, report)?);
            let mut fault = None;
            while open > 0 || (fault.is_none() && feed.is_waiting()) {
                let idle = if remote.is_some() { PROGRESS } else { Duration::MAX };
                let mut event = received.recv_timeout(if feed.is_waiting() { TICK } else { idle }).ok();
                if let Some(remote) = remote {
                    let is_news = std::mem::replace(&mut tally, remote.tally()) != tally;
                    let warning = remote.take_warning(false).map(Event::Warning);
                    warning.into_iter().chain(is_news.then_some(Event::Executing(tally))).for_each(&mut *report);
                }
                if let Some(Event::Finished(verdict)) = event.as_ref().filter(|_| !self.is_stopped()) {
                    match feed.replacement(verdict) {
                        Ok(None) => {}
                        Ok(Some(job)) => {
                            add(vec![job]);
                            continue;
                        }
                        Err(error) => fault = Some(error),
                    }
                }
                let mut after = None;
                if let Some(Event::Finished(verdict)) = &mut event {
                    if verdict.status == Status::Skipped && !self.is_interrupted() {
                        // The output of a test that `--fail-fast` cut short would only bury the real failure.
                        verdict.result.output = Default::default();
                    }
                    summary.add(verdict);
                    open -= 1;
                    after = Some(&**verdict);
                }
                if fault.is_none() && (after.is_some() || feed.is_waiting()) {
                    match feed.more(after, self.is_stopped(), report) {
                        Ok(jobs) => open += add(jobs),
                        Err(error) => fault = Some(error),
                    }
                }
                self.stopped.fetch_or(fault.is_some(), Ordering::Relaxed);
                // `FullBuildNeeded` restarts the run. The targets that it stopped will run again, so do not report them.
                let starts_again = fault.as_ref().is_some_and(anyhow::Error::is::<FullBuildNeeded>);
                event.into_iter().filter(|_| !starts_again).for_each(&mut *report);
            }
            // After a signal, an error is ignored: the signal has ended Cargo too.
            fault.filter(|_| !self.is_interrupted()).map_or(Ok(summary), Err)
        })?;
        Ok(Summary { duration: start.elapsed(), interrupted: self.is_interrupted(), ..summary })
    }

    /// Sorts jobs slowest first, so none runs alone at the end. New targets may be slow and lead, new doctests first.
    fn in_order(&self, mut jobs: Vec<ScheduledTask>, slots: usize) -> Vec<(SlotDemand, ScheduledTask)> {
        let duration = |task: &Task| self.executors.history().duration_of(&task.action.name).unwrap_or(Duration::MAX);
        let is_doctest = |task: &Task| matches!(&task.subject, TestOrGenruleId::Test(id) if id.kind == TargetKind::Doc);
        let demand = |(task, answer): &ScheduledTask| match task.action.has(Tag::Exclusive) {
            true if answer.is_none() => SlotDemand::Exclusive,
            _ if answer.is_none() && self.executors.is_remote(&task.action) => SlotDemand::Remote,
            _ if answer.is_some() || duration(task) < QUICK => SlotDemand::Little,
            _ => SlotDemand::Slot,
        };
        jobs.sort_by_cached_key(|job @ (task, _)| {
            let is_last = demand(job) == SlotDemand::Exclusive;
            (
                is_last,
                ((slots > 1 || demand(job) == SlotDemand::Remote) && !is_last)
                    .then(|| Reverse((duration(task), is_doctest(task)))),
            )
        });
        jobs.into_iter().map(|job| (demand(&job), job)).collect()
    }

    fn run_one(&self, (task, answer): ScheduledTask, permits: &Permits, events: &mpsc::SyncSender<Event>) {
        let task = &task;
        let send = |event| _ = events.send(event);
        let started = Instant::now();
        let mut verdict = if self.is_stopped() {
            self.judge.skip(task, "the run was stopped before this target started")
        } else {
            send(Event::Started(task.subject.clone()));
            let options = self.options;
            let is_test = matches!(task.subject, TestOrGenruleId::Test(_));
            let on_output = &|bytes: &[u8]| send(Event::Printed(task.subject.clone(), bytes.to_vec()));
            let is_attached = is_test && options.is_attached;
            if is_attached {
                // The call returns once earlier events are reported, so they print before the terminal changes mode.
                on_output(&[]);
            }
            let on_slow = &|elapsed| {
                if !is_attached {
                    send(Event::Slow(task.subject.clone(), elapsed));
                }
            };
            let control = RunControl {
                purpose: self.purpose(task),
                cancelled: &self.stopped,
                streams: options.streams.as_ref().filter(|_| is_test),
                on_output: (is_test && options.is_live).then_some(on_output),
                slots: Some(permits),
                is_attached,
                on_slow,
            };
            let attempts = RetryingRunner {
                executor: &self.executors.cached,
                judge: self.judge,
                options,
                task,
                control,
                interrupted: &self.interrupted,
            };
            let judge = || attempts.verdict(answer);
            // Without a verdict, the run would wait for ever.
            let panicked = |_| self.judge.judge(task, &task.action, || Err(anyhow!("the tool panicked")));
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(judge)).unwrap_or_else(panicked)
        };
        verdict.span = (verdict.status != Status::Skipped).then(|| span_of(&verdict, started));
        if self.options.fail_fast && verdict.status.is_failure() && task.action.outs.is_empty() {
            self.stopped.store(true, Ordering::Relaxed);
        }
        send(Event::Finished(Box::new(verdict)));
    }

    fn purpose(&self, task: &Task) -> RunPurpose {
        match self.options {
            _ if !task.action.outs.is_empty() => RunPurpose::Verdict,
            ExecutionOptions { update: true, .. } => RunPurpose::Updating,
            ExecutionOptions { repeat: Some(_), .. } | ExecutionOptions { is_wrapped: true, .. } => RunPurpose::Afresh,
            _ => RunPurpose::Verdict,
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}

/// When a target that has just ended was at work. After it `started`, it may first have waited for a slot or its turn.
fn span_of(verdict: &Verdict, started: Instant) -> std::ops::Range<Instant> {
    let ended = Instant::now();
    let running = verdict.retried.iter().chain([verdict]).map(|attempt| attempt.result.duration).sum();
    let began = ended.checked_sub(running).filter(|_| verdict.repeats.is_none());
    began.map_or(started, |began| began.max(started))..ended
}
