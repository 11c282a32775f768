//! Deciding whether a change stops the run that is under way.
//!
//! A run may itself write a watched file, and only a run that ends can say so. If every such write stopped the run, none
//! would end. So the more runs in a row a file has stopped, the more often it has to change to stop the next.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(crate) struct StopPolicy {
    /// The files that the last complete run, or a later one, has written.
    written: BTreeSet<PathBuf>,
    /// How often each file has changed during this run.
    changes: HashMap<PathBuf, usize>,
    /// In how many stopped runs each file has changed, since the last complete run.
    stops: HashMap<PathBuf, usize>,
}

impl StopPolicy {
    /// Takes note that the file at `path` has changed during the run, and says whether to stop the run.
    pub(crate) fn is_stopped_by(&mut self, path: &Path) -> bool {
        let changes = self.changes.entry(path.to_owned()).or_default();
        *changes += 1;
        !self.written.contains(path) && *changes > self.stops.get(path).map_or(0, |stops| stops / 2)
    }

    pub(crate) fn end_run(&mut self, was_stopped: bool, written: &BTreeSet<PathBuf>) {
        self.changes.drain().for_each(|(path, _)| *self.stops.entry(path).or_default() += 1);
        if !was_stopped {
            *self = Self::default();
        }
        self.written.extend(written.iter().cloned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_writes_a_source_comes_to_an_end_and_is_then_not_stopped_by_it() {
        let (made, edited) = (Path::new("made.rs"), Path::new("lib.rs"));
        let mut policy = StopPolicy::default();
        let mut run = |writes: usize| {
            let is_stopped = (0..writes).any(|_| policy.is_stopped_by(made));
            policy.end_run(is_stopped, &(!is_stopped).then(|| made.to_owned()).into_iter().collect());
            is_stopped
        };
        assert_eq!([2; 7].map(&mut run), [true, true, true, true, false, false, false]);
        assert!(policy.is_stopped_by(edited));
    }
}
