//! Finds out which tests a harness was running when it was stopped.
//!
//! With several threads, libtest names a test only once the test has ended. But it starts tests in the order of its
//! list, one for each thread. So the running tests are the first ones on the list that have no result.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};

use std::time::Duration;

use crate::action::cases::{self, Case, CaseResult};
use crate::action::output::{Output, TestCounts};
use crate::action::{Action, RunControl, RunPurpose, Shard};
use crate::cargo::options::cpus;
use crate::exec::list_tests;
use crate::sandbox::Sandbox;

/// The time limit for listing a harness's tests. It is short, as the user may be waiting for Ctrl-C to take effect.
const PATIENCE: Duration = Duration::from_secs(5);

/// Returns the names of the tests that were running, or why they are not known. Stores the counts of the finished tests
/// in `output`. The harness is run to list its tests only if a `sandbox` is given.
pub(super) fn of(action: &Action, output: &mut Output, sandbox: Option<&Sandbox>) -> Result<Vec<String>, &'static str> {
    let is_cut_short = output.is_cut_short;
    let cases =
        output.reader().ok().filter(|_| is_cut_short).and_then(|text| cases::read(text, action.is_doctest).ok()?);
    let Some(cases) = cases else { return Ok(Vec::new()) };
    let words: Vec<_> = action.commands.iter().flatten().filter(|word| *word != "--test-args").collect();
    if words.iter().any(|word| ["--quiet", "-q", "terse", "--format=terse"].iter().any(|terse| word == terse)) {
        return Err("its harness was quiet, so which tests were running is not known; run it without `--quiet`");
    }
    let count = |is: fn(&CaseResult) -> bool| cases.iter().filter(|case| is(&case.result)).count() as u64;
    output.counts = Some(TestCounts {
        passed: count(|result| *result == CaseResult::Passed),
        failed: count(|result| *result == CaseResult::Failed),
        ignored: count(|result| matches!(result, CaseResult::Ignored(_))),
        ..TestCounts::default()
    });
    let (begun, ended): (Vec<_>, Vec<_>) = cases.into_iter().partition(|case| case.result == CaseResult::Unfinished);
    let names = |cases: Vec<Case>| cases.into_iter().filter_map(|case| case.name);
    let threads = threads(&words, action);
    let list = |sandbox| list_tests(sandbox, action, Some(PATIENCE), RunControl::unattended(RunPurpose::Verdict));
    match sandbox.filter(|_| threads > 1 || begun.is_empty()).and_then(list) {
        Some(all) => {
            let ended: HashSet<_> = names(ended).collect();
            let shards = output.shard.map_or(1, |shard| shard.count.min(all.len()));
            let running =
                |number| Shard::share(&all, number, shards).filter(|name| !ended.contains(*name)).take(threads);
            Ok((1..=shards).flat_map(running).cloned().collect())
        }
        None if begun.is_empty() => Err("to learn which test was running, add `-- --test-threads=1`"),
        None => Ok(names(begun).collect()),
    }
}

fn threads(words: &[&OsString], action: &Action) -> usize {
    let next = words.iter().skip(1).map(|word| word.to_str()).chain([None]);
    let given =
        words.iter().zip(next).find_map(|(word, next)| match word.to_str()?.strip_prefix("--test-threads")? {
            "" => next,
            value => value.strip_prefix('='),
        });
    let inherited = || action.env.get(OsStr::new("RUST_TEST_THREADS"))?.to_str();
    given.or_else(inherited).and_then(|count| count.parse().ok()).unwrap_or_else(cpus)
}
