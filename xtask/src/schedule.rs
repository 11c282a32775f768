//! Running targets side by side, and telling one listener what happens.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use data_rules::{Tag, TargetKind};
use signal_hook::consts::TERM_SIGNALS;

use crate::cargo::options::cpus;
use crate::event::{Event, Summary};
use crate::execute::Executor;
use crate::plan::Test;
use crate::sandbox::Control;

/// A target as quick as this spends much of its time waiting for the kernel to set its sandbox up.
const QUICK: Duration = Duration::from_millis(30);

pub(crate) struct Schedule {
    /// `None` for one on each CPU.
    pub(crate) jobs: Option<usize>,
    pub(crate) fail_fast: bool,
}

impl Schedule {
    /// Gives every test a verdict, if only that it was not run. `listener` is called on this thread.
    pub(crate) fn run(
        &self,
        executor: &Executor<'_>,
        tests: &[Test],
        mut listener: impl FnMut(Event),
    ) -> Result<Summary> {
        let (stopped, interrupted) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        for &signal in TERM_SIGNALS {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
            signal_hook::flag::register(signal, Arc::clone(&stopped))?;
        }
        let start = Instant::now();
        let mut summary = Summary::default();
        let (alone, mut together): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.action.has(Tag::Exclusive));
        let jobs = self.jobs.unwrap_or_else(cpus);
        let duration_of = |test: &Test| executor.runner.history.duration_of(&test.name()).unwrap_or(Duration::MAX);
        if jobs > 1 {
            // The slowest first, so that none is left to run alone at the end. One that is new may be slow, and doctests are.
            together.sort_by_cached_key(|test| std::cmp::Reverse((duration_of(test), test.id.kind == TargetKind::Doc)));
        }
        // Spare workers fill those waits, and take only quick targets.
        let spare = if self.jobs.is_none() { jobs } else { 0 };
        for (batch, jobs, spare) in [(together, jobs, spare), (alone, 1, 0)] {
            let workers = (jobs + spare).min(batch.len());
            let queue = Mutex::new(VecDeque::from(batch));
            // Bounded, so that a slow reader of our output holds the run back instead of filling memory.
            let (events, received) = mpsc::sync_channel(64);
            std::thread::scope(|scope| {
                for (worker, events) in vec![events; workers].into_iter().enumerate() {
                    let (stopped, queue) = (&*stopped, &queue);
                    let next = move || {
                        let mut queue = queue.lock().expect("taking the next test does not panic");
                        if worker < jobs {
                            queue.pop_front()
                        } else {
                            queue.pop_back_if(|test| duration_of(test) < QUICK)
                        }
                    };
                    scope.spawn(move || {
                        std::iter::from_fn(next).for_each(|test| self.run_one(executor, test, stopped, &events))
                    });
                }
                for event in received {
                    if let Event::TestFinished(verdict) = &event {
                        summary.add(verdict);
                    }
                    listener(event);
                }
            });
        }
        Ok(Summary { duration: start.elapsed(), interrupted: interrupted.load(Ordering::Relaxed), ..summary })
    }

    fn run_one(&self, executor: &Executor<'_>, test: &Test, stopped: &AtomicBool, events: &mpsc::SyncSender<Event>) {
        let send = |event| events.send(event).expect("the listener outlives the workers");
        let verdict = if stopped.load(Ordering::Relaxed) {
            executor.skip(test, "the run was stopped before this target started")
        } else {
            send(Event::TestStarted(test.id.clone()));
            executor.execute(
                test,
                Control { cancelled: stopped, on_slow: &|elapsed| send(Event::Slow(test.id.clone(), elapsed)) },
            )
        };
        if self.fail_fast && verdict.status.is_failure() {
            stopped.store(true, Ordering::Relaxed);
        }
        send(Event::TestFinished(Box::new(verdict)));
    }
}
