//! A shard is a share of a target's tests. A header line stands before each shard's output.

use std::fmt;

/// How a target's tests are to be split into shards.
#[derive(Clone, Copy)]
pub(crate) struct ShardingPlan {
    pub(crate) count: usize,
    /// The index in the test's command at which libtest's arguments start. `None` for any other harness.
    pub(crate) first_argument: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    /// The shard's number, counted from 1.
    pub(crate) number: usize,
    pub(crate) count: usize,
    /// How many tests this shard has. `all` is the number of tests in all shards together.
    pub(crate) tests: u64,
    pub(crate) all: u64,
}

impl Shard {
    pub(crate) const START: &str = "--- shard ";

    /// The tests of shard `number`, picked from `all` in the order of the harness's list. Neighbouring tests are often
    /// equally slow, so the tests are dealt out in turn.
    pub(crate) fn share<T>(all: &[T], number: usize, count: usize) -> impl Iterator<Item = &T> {
        all.iter().skip(number - 1).step_by(count)
    }

    /// Parses the header line that `Display` writes.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let (shards, tests) = line.strip_prefix(Self::START)?.strip_suffix(" tests ---")?.split_once(", with ")?;
        let (number, count) = shards.split_once(" of ")?;
        let (tests, all) = tests.split_once(" of the ")?;
        let count = count.parse().ok().filter(|count| *count > 0)?;
        Some(Self { number: number.parse().ok()?, count, tests: tests.parse().ok()?, all: all.parse().ok()? })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, count, tests, all } = self;
        write!(f, "{}{number} of {count}, with {tests} of the {all} tests ---", Self::START)
    }
}
