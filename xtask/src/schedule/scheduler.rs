//! Running jobs in parallel, in the order of their arrival. Any thread can add jobs while others are running.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::thread::Scope;

/// Which of the scheduler's slots a job needs, and so which other jobs may run at the same time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SlotDemand {
    Slot,
    /// The job mostly waits for the kernel, so it can also run in a spare slot.
    Little,
    /// The job runs alone. It waits for the running jobs, and later jobs wait for it.
    Exclusive,
    /// The job runs on another machine, so it competes for slots only with other remote jobs.
    Remote,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct SlotCounts {
    pub(crate) usual: usize,
    pub(crate) spare: usize,
    pub(crate) remote: usize,
}

/// Runs jobs on scoped threads, one thread for each slot in use. All jobs have run when the scope ends.
#[derive(Clone)]
pub(crate) struct Scheduler<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    queue: Arc<Mutex<JobQueue<QueuedJob<'scope>>>>,
}

type QueuedJob<'scope> = Box<dyn FnOnce() + Send + 'scope>;

struct JobQueue<J> {
    waiting: VecDeque<(SlotDemand, J)>,
    remote: VecDeque<J>,
    all: SlotCounts,
    busy: SlotCounts,
}

impl<'scope, 'env> Scheduler<'scope, 'env> {
    pub(crate) fn new(scope: &'scope Scope<'scope, 'env>, slots: SlotCounts) -> Self {
        Self {
            scope,
            queue: Arc::new(Mutex::new(JobQueue {
                waiting: VecDeque::new(),
                remote: VecDeque::new(),
                all: slots,
                busy: SlotCounts::default(),
            })),
        }
    }

    pub(crate) fn add(&self, jobs: impl IntoIterator<Item = (SlotDemand, impl FnOnce() + Send + 'scope)>) {
        let mut queue = self.queue.lock().expect("no job runs under this lock");
        jobs.into_iter().for_each(|(demand, job)| queue.push(demand, Box::new(job)));
        self.fill(&mut queue);
    }

    fn fill(&self, queue: &mut JobQueue<QueuedJob<'scope>>) {
        while let Some(first) = queue.take() {
            let scheduler = self.clone();
            self.scope.spawn(move || {
                let mut next = Some(first);
                while let Some((held, job)) = next {
                    job();
                    let mut queue = scheduler.queue.lock().expect("no job runs under this lock");
                    queue.release(held);
                    next = queue.take();
                    scheduler.fill(&mut queue);
                }
            });
        }
    }
}

impl<J> JobQueue<J> {
    fn push(&mut self, demand: SlotDemand, job: J) {
        if demand == SlotDemand::Remote { self.remote.push_back(job) } else { self.waiting.push_back((demand, job)) }
    }

    /// Takes the next job that may start, and returns it with the slots that it occupies.
    fn take(&mut self) -> Option<(SlotCounts, J)> {
        let Self { waiting, remote, all, busy } = self;
        if busy.remote < all.remote && !remote.is_empty() {
            busy.remote += 1;
            return remote.pop_front().map(|job| (SlotCounts { remote: 1, ..SlotCounts::default() }, job));
        }
        let (at, held) = match waiting.front()?.0 {
            SlotDemand::Exclusive => (*busy == SlotCounts::default()).then_some((0, *all))?,
            _ if busy.usual < all.usual => (0, SlotCounts { usual: 1, ..SlotCounts::default() }),
            _ if busy.spare < all.spare => {
                let last = waiting.iter().rposition(|(demand, _)| *demand != SlotDemand::Exclusive)?;
                (waiting[last].0 == SlotDemand::Little)
                    .then_some((last, SlotCounts { spare: 1, ..SlotCounts::default() }))?
            }
            _ => return None,
        };
        *busy = SlotCounts {
            usual: busy.usual + held.usual,
            spare: busy.spare + held.spare,
            remote: busy.remote + held.remote,
        };
        waiting.remove(at).map(|(_, job)| (held, job))
    }

    fn release(&mut self, held: SlotCounts) {
        let SlotCounts { usual, spare, remote } = self.busy;
        self.busy = SlotCounts { usual: usual - held.usual, spare: spare - held.spare, remote: remote - held.remote };
    }
}

#[cfg(test)]
mod tests {
    use super::SlotDemand::{Exclusive, Little, Slot};
    use super::*;

    #[test]
    fn spare_slots_take_quick_jobs_remote_ones_have_their_own_and_an_exclusive_one_runs_alone() {
        let waiting = [(Slot, 'a'), (Slot, 'b'), (Slot, 'c'), (Little, 'd'), (Exclusive, 'e'), (Exclusive, 'f')].into();
        let mut queue = JobQueue {
            waiting,
            remote: ['x', 'y'].into(),
            all: SlotCounts { usual: 2, spare: 2, remote: 1 },
            busy: SlotCounts::default(),
        };
        let mut running = std::collections::BTreeMap::new();
        for (ended, expected) in
            [('-', "abdx"), ('d', "abx"), ('a', "bcx"), ('x', "bcy"), ('b', "cy"), ('c', "y"), ('y', "e"), ('e', "f")]
        {
            running.remove(&ended).into_iter().for_each(|held| queue.release(held));
            running.extend(std::iter::from_fn(|| queue.take()).map(|(held, job)| (job, held)));
            assert_eq!(String::from_iter(running.keys()), expected);
        }
    }

    #[test]
    fn a_job_may_add_another() {
        let (done, order) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            let scheduler = Scheduler::new(scope, SlotCounts { usual: 1, ..SlotCounts::default() });
            let done = &done;
            scheduler.clone().add([(Slot, move || {
                scheduler.add([(Slot, || done.send(2).unwrap())]);
                done.send(1).unwrap();
            })]);
        });
        assert_eq!(Vec::from_iter(order.try_iter()), [1, 2]);
    }
}
