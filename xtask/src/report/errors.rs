//! Prints the errors that stop a command, and the warnings about declarations.

use data_rules::Diagnostics;

use super::console::{self, say};
use super::github;
use crate::error::Exit;

/// Returns the exit status for `result`. If `result` is an error, also prints it.
pub(crate) fn exit(result: anyhow::Result<Exit>) -> Exit {
    result.inspect_err(error).unwrap_or_else(|error| Exit::of_error(&error))
}

pub(crate) fn error(error: &anyhow::Error) {
    match error.downcast_ref::<Diagnostics>() {
        Some(faults) => diagnostics(faults),
        None => console::error(&format!("{error:#}")),
    }
}

pub(crate) fn diagnostics(diagnostics: &Diagnostics) {
    if !diagnostics.is_empty() {
        say(&format!("{}\n", diagnostics.render(true).trim_end()));
        github::annotate_diagnostics(diagnostics);
    }
}
