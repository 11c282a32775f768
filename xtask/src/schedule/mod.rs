//! Running targets side by side, and telling one listener what happens.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use data_rules::{Tag, TargetKind};
use signal_hook::consts::TERM_SIGNALS;

use crate::cache::Cache;
use crate::cargo::options::cpus;
use crate::plan::Task;
use crate::sandbox::Control;
use crate::verdict::event::{Event, Status, Subject, Summary};
use crate::verdict::judge::Executor;

/// A target as quick as this spends much of its time waiting for the kernel to set its sandbox up.
const QUICK: Duration = Duration::from_millis(30);

/// How many look-ups in the remote cache run ahead of the workers at once.
const LOOK_UPS: usize = 16;

/// The handlers that give signals their usual effect while no schedule is running.
static BETWEEN_RUNS: Mutex<Vec<signal_hook::SigId>> = Mutex::new(Vec::new());

/// Keeps signals from ending the command after an earlier schedule, for a caller that handles them itself.
pub(crate) fn take_signals_over() {
    for handler in std::mem::take(&mut *BETWEEN_RUNS.lock().expect("nothing panics under this lock")) {
        signal_hook::low_level::unregister(handler);
    }
}

pub(crate) struct Schedule {
    /// `None` for one on each CPU.
    pub(crate) jobs: Option<usize>,
    pub(crate) fail_fast: bool,
}

impl Schedule {
    /// Gives every task a verdict, if only that it was not run. `listener` is called on this thread.
    pub(crate) fn run(
        &self,
        executor: &Executor<'_>,
        tasks: &[Task],
        mut listener: impl FnMut(Event),
    ) -> Result<Summary> {
        let (stopped, interrupted) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        take_signals_over();
        let is_over = Arc::new(AtomicBool::new(false));
        let sharing = Some(&executor.runner.cache).filter(|cache| cache.remote.is_some());
        let mut handlers = Vec::new();
        for &signal in TERM_SIGNALS {
            handlers.push(signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_over))?);
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
            signal_hook::flag::register(signal, Arc::clone(&stopped))?;
            sharing
                .and_then(|cache| cache.remote)
                .map(|remote| signal_hook::flag::register(signal, remote.switch()))
                .transpose()?;
        }
        let start = Instant::now();
        let mut summary = Summary::default();
        let (alone, mut together): (Vec<_>, Vec<_>) = tasks.iter().partition(|task| task.action.has(Tag::Exclusive));
        let jobs = self.jobs.unwrap_or_else(cpus);
        let duration_of = |task: &Task| executor.runner.history.duration_of(&task.name()).unwrap_or(Duration::MAX);
        if jobs > 1 {
            // The slowest first, so that none is left to run alone at the end. One that is new may be slow, and doctests are.
            together.sort_by_cached_key(|task| {
                std::cmp::Reverse((
                    duration_of(task),
                    matches!(&task.subject, Subject::Test(id) if id.kind == TargetKind::Doc),
                ))
            });
        }
        // Spare workers fill those waits, and take only quick targets.
        let spare = if self.jobs.is_none() { jobs } else { 0 };
        for (batch, jobs, spare) in [(together, jobs, spare), (alone, 1, 0)] {
            let workers = (jobs + spare).min(batch.len());
            let ahead = Mutex::new(batch.clone().into_iter().filter(|task| task.unmet.is_none()));
            let queue = Mutex::new(VecDeque::from(batch));
            // Bounded, so that a slow reader of our output holds the run back instead of filling memory.
            let (events, received) = mpsc::sync_channel(64);
            std::thread::scope(|scope| {
                // `--update` runs every test.
                if let Some(cache) = sharing.filter(|_| workers > 0 && !executor.runner.wishes.update) {
                    for _ in 0..LOOK_UPS {
                        scope.spawn(|| look_ahead(cache, &ahead, &stopped));
                    }
                }
                for (worker, events) in vec![events; workers].into_iter().enumerate() {
                    let (stopped, queue) = (&*stopped, &queue);
                    let next = move || {
                        let mut queue = queue.lock().expect("taking the next task does not panic");
                        if worker < jobs {
                            queue.pop_front()
                        } else {
                            queue.pop_back_if(|task| duration_of(task) < QUICK)
                        }
                    };
                    scope.spawn(move || {
                        std::iter::from_fn(next).for_each(|task| self.run_one(executor, task, stopped, &events))
                    });
                }
                for mut event in received {
                    if let Event::Finished(verdict) = &mut event {
                        // What `--fail-fast` cut short would only bury the failure.
                        verdict
                            .output
                            .take_if(|_| verdict.status == Status::Skipped && !interrupted.load(Ordering::Relaxed));
                        summary.add(verdict);
                    }
                    listener(event);
                }
            });
        }
        // From here on a signal ends the command at once, until a later schedule takes this back.
        is_over.store(true, Ordering::Relaxed);
        *BETWEEN_RUNS.lock().expect("nothing panics under this lock") = handlers;
        Ok(Summary { duration: start.elapsed(), interrupted: interrupted.load(Ordering::Relaxed), ..summary })
    }

    fn run_one(&self, executor: &Executor<'_>, task: &Task, stopped: &AtomicBool, events: &mpsc::SyncSender<Event>) {
        let send = |event| events.send(event).expect("the listener outlives the workers");
        let verdict = if stopped.load(Ordering::Relaxed) {
            executor.skip(task, "the run was stopped before this target started")
        } else {
            send(Event::Started(task.subject.clone()));
            let on_slow = &|elapsed| send(Event::Slow(task.subject.clone(), elapsed));
            executor.execute(task, Control { cancelled: stopped, on_slow, streams: None })
        };
        if self.fail_fast && verdict.status.is_failure() {
            stopped.store(true, Ordering::Relaxed);
        }
        send(Event::Finished(Box::new(verdict)));
    }
}

fn look_ahead<'t>(cache: &Cache<'_>, tasks: &Mutex<impl Iterator<Item = &'t Task>>, stopped: &AtomicBool) {
    let next = || tasks.lock().expect("taking the next task does not panic").next();
    let wanted = std::iter::from_fn(next).take_while(|_| !stopped.load(Ordering::Relaxed));
    wanted.for_each(|task| cache.look_ahead(&task.name(), &task.action));
}
