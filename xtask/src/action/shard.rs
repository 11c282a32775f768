//! A share of a target's tests, and the line that stands before its output.

use std::fmt;

/// How a target is to be split.
#[derive(Clone, Copy)]
pub(crate) struct Sharding {
    pub(crate) count: usize,
    /// Where the arguments of Rust's harness start in its command; `None` for any other harness.
    pub(crate) first_argument: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    /// From 1.
    pub(crate) number: usize,
    pub(crate) count: usize,
    /// How many tests it has, and how many all shards have.
    pub(crate) tests: u64,
    pub(crate) all: u64,
}

impl Shard {
    pub(crate) const START: &str = "--- shard ";

    /// Its share of `all` the tests, in the order of the harness's list. Neighbours are often equally slow, so they are
    /// dealt out in turn.
    pub(crate) fn share<T>(all: &[T], number: usize, count: usize) -> impl Iterator<Item = &T> {
        all.iter().skip(number - 1).step_by(count)
    }

    /// Reads what `Display` writes.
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
