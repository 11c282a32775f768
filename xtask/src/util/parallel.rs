//! Doing the same work on many items at once.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Runs `work` on each of the `items`, on at most `threads` threads. The results are in the order of the items.
pub(crate) fn map<'i, T: Sync, U: Send>(items: &'i [T], threads: usize, work: impl Fn(&'i T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let worker = || -> Vec<(usize, U)> {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        taken.map_while(|index| Some((index, work(items.get(index)?)))).collect()
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        let own = worker();
        Vec::from_iter(others.into_iter().flat_map(|other| other.join().expect("the work does not panic")).chain(own))
    });
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
