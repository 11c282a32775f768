//! Asking a harness which tests it would run.

use std::io::BufRead;
use std::time::Duration;

use crate::action::libtest::LibtestCommand;
use crate::action::{Action, RunControl};
use crate::sandbox::Sandbox;

/// The names of `action`'s tests, in starting order. `None` if there are none, or if the listing fails or times out.
pub(crate) fn list_tests(
    sandbox: &Sandbox,
    action: &Action,
    timeout: Option<Duration>,
    control: RunControl<'_>,
) -> Option<Vec<String>> {
    let first_argument = action.sharding.and_then(|sharding| sharding.first_argument);
    let list = |action: &Action| {
        let mut result = sandbox.run(&Action { timeout, ..listing(action, first_argument)? }, control).ok()?;
        let names = names_in(result.output.reader().ok()?.lines().map_while(Result::ok));
        result.termination.is_success().then_some(names)
    };
    let mut names = list(action).filter(|names| !names.is_empty())?;
    if let Some(command) = first_argument.and_then(|first| LibtestCommand::of(action, first)) {
        let has_any =
            |names: &[&str]| command.with_only(names).and_then(|it| list(&it)).is_some_and(|it| !it.is_empty());
        names[0] = real_name(&names[0], has_any)?.to_owned();
    }
    Some(names)
}

/// The action that lists the tests of `action`. `first_argument` is the index of the harness's first, if that is known.
fn listing(action: &Action, first_argument: Option<usize>) -> Option<Action> {
    let mut listing = action.clone();
    let command = listing.commands.last_mut()?;
    // At the end, `--list` would be taken for a filter if the harness's arguments have a `--`.
    let place = first_argument.unwrap_or(command.len());
    let words = action.is_doctest.then_some("--test-args").into_iter().chain(["--list"]);
    command.splice(place..place, words.map(Into::into));
    Some(listing)
}

/// The names in the `lines` of a listing. The lines that a program prints before its harness starts are left out.
fn names_in(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut names = Vec::new();
    let mut counted = None;
    for line in lines {
        names.extend([": test", ": benchmark"].iter().find_map(|kind| line.strip_suffix(kind)).map(str::to_owned));
        if let Some(count) = count_in(&line) {
            *counted.get_or_insert(0) += count;
        }
    }
    names.split_off(counted.map_or(0, |counted| names.len().saturating_sub(counted)))
}

/// The sum in a line such as `3 tests, 0 benchmarks`, which ends a listing. rustdoc may print several listings.
fn count_in(line: &str) -> Option<usize> {
    match line.rsplitn(4, ' ').collect::<Vec<_>>()[..] {
        // In an empty listing this is the first line, which the program may have begun.
        ["benchmark" | "benchmarks", benchmarks, "test," | "tests,", tests] => {
            Some(tests.parse().unwrap_or(0) + benchmarks.parse::<usize>().ok()?)
        }
        _ => None,
    }
}

/// The name of the first test, given the `line` that lists it. A program may have begun that line before its harness did.
///
/// The name is the longest ending of the line that the harness knows. `has_any` asks it whether it knows any of some names.
fn real_name(line: &str, has_any: impl Fn(&[&str]) -> bool) -> Option<&str> {
    if has_any(&[line]) {
        return Some(line);
    }
    let endings: Vec<_> = line.char_indices().map(|(at, _)| &line[at..]).collect();
    let counts: Vec<_> = (1..=endings.len()).collect();
    endings.get(counts.partition_point(|count| !has_any(&endings[..*count]))).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_program_prints_before_its_harness_is_no_name() {
        let listing = "mode: test\nloading…a::one: test\ntwo: benchmark\n\n1 test, 1 benchmark";
        assert_eq!(names_in(listing.lines().map(str::to_owned)), ["loading…a::one", "two"]);
        let has_any = |names: &[&str]| names.iter().any(|name| ["a::one", "one"].contains(name));
        let found = ["loading…a::one", "one", "other"].map(|line| real_name(line, has_any));
        assert_eq!(found, [Some("a::one"), Some("one"), None]);
    }
}
