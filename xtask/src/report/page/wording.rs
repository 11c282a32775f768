//! The words that the parts of the page share.

use std::time::Duration;

use crate::report::console::counted;
use crate::verdict::overview::{Outcome, Step};

pub(in crate::report) fn seconds(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    format!("{seconds:.*} s", if seconds < 10.0 { 2 } else { 1 })
}

/// The word for an `outcome`, which is also the class that gives it its colour.
pub(super) fn name_of(outcome: Outcome) -> String {
    format!("{outcome:?}").to_lowercase()
}

/// A sentence on the critical `path` through the `steps`. `None` if the path is empty.
pub(in crate::report) fn longest_chain(steps: &[Step<'_>], path: &[usize]) -> Option<String> {
    let on_path = || path.iter().map(|position| &steps[*position]);
    let slowest = on_path().max_by_key(|step| step.duration())?;
    Some(format!(
        "The critical path has {} and takes {}. Its slowest step is {}, with {}.",
        counted(path.len(), "step"),
        seconds(on_path().map(Step::duration).sum()),
        slowest.title,
        seconds(slowest.duration()),
    ))
}
