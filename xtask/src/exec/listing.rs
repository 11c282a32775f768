//! Asking a harness which tests it would run.

use std::io::BufRead;
use std::time::Duration;

use crate::action::{Action, RunControl};
use crate::sandbox::Sandbox;

/// The names of `action`'s tests, in starting order. `None` if there are none, or if the listing fails or times out.
pub(crate) fn list_tests(
    sandbox: &Sandbox,
    action: &Action,
    timeout: Option<Duration>,
    control: RunControl<'_>,
) -> Option<Vec<String>> {
    let mut listing = Action { timeout, ..action.clone() };
    let command = listing.commands.last_mut()?;
    // `--list` has to come before a `--` among the harness's arguments, or it would be taken for a filter.
    let end = command
        .iter()
        .position(|word| word == "--")
        .filter(|at| action.sharding.and_then(|sharding| sharding.first_argument).is_some_and(|first| *at >= first));
    let end = end.unwrap_or(command.len());
    let words = action.is_doctest.then_some("--test-args").into_iter().chain(["--list"]);
    command.splice(end..end, words.map(Into::into));
    let mut result = sandbox.run(&listing, control).ok()?;
    let name =
        |line: String| [": test", ": benchmark"].iter().find_map(|kind| line.strip_suffix(kind)).map(str::to_owned);
    let names: Vec<_> = result.output.reader().ok()?.lines().map_while(Result::ok).filter_map(name).collect();
    (result.termination.is_success() && !names.is_empty()).then_some(names)
}
