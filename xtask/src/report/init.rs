//! Prints what `init` wrote, and what it left for the user to do.

use super::console::{DOUBTFUL, HINT, printable, say, status};
use crate::adopt::init::InitOutcome;
use crate::files::slashed;

pub(crate) fn done(done: &InitOutcome, is_quiet: bool) {
    for change in done.changes.iter().filter(|_| !is_quiet) {
        status("Added", &printable(&format!("to {}: {}", slashed(&change.path), change.what)));
    }
    if done.changes.is_empty() && !is_quiet {
        status("Unchanged", "there is nothing to add");
    }
    for note in &done.notes {
        let (style, kind) = if note.is_warning { (DOUBTFUL, "warning") } else { (HINT, "note") };
        say(&format!("{style}{kind}{style:#}: {}\n{HINT}help{HINT:#}: {}\n", printable(&note.fact), note.help));
    }
    if !done.changes.is_empty() && !is_quiet {
        let tool = if done.has_alias { "cargo xtask" } else { "cargo runfiles" };
        status("Next", &format!("`{tool} fix` declares what the tests use, and `{tool} test` runs them"));
    }
}
