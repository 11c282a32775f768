//! Prints what `fix` did, and why.

use std::time::Duration;

use data_rules::StaleDeclaration;

use super::Reporter;
use super::console::{HINT, counted, printable, say, status, warning};
use crate::adopt::fix::{CleanupEdit, DeclarationCleanup, Proposal};
use crate::cargo::options::CommonOptions;
use crate::files::slashed;
use crate::verdict::event::{Event, Status, Summary, Verdict};

pub(crate) fn proposal(proposal: Proposal, is_dry_run: bool, duration: Duration, options: &CommonOptions) {
    let mut reporter = Reporter::aside(options);
    let mut summary = Summary { duration, ..Summary::default() };
    let is_unexplained = |verdict: &&Verdict| verdict.status.is_failure() && verdict.undeclared.is_empty();
    let failed = proposal.verdicts.iter().filter(is_unexplained).count();
    for verdict in proposal.verdicts {
        summary.add(&verdict);
        if verdict.status != Status::Passed || !verdict.notes.is_empty() {
            reporter.report(Event::Finished(Box::new(verdict)));
        }
    }
    for DeclarationCleanup { manifest, change } in &proposal.repairs {
        let (removed, renamed) = if is_dry_run { ("Would remove", "Would change") } else { ("Removed", "Changed") };
        let (verb, what) = match change {
            CleanupEdit::Drop(StaleDeclaration::Entry { text, .. }) => {
                (removed, format!("{text:?}, which matches nothing,"))
            }
            CleanupEdit::Drop(StaleDeclaration::Table { kind, name }) => {
                (removed, format!("the table `{kind}.{name}`, whose target is gone,"))
            }
            CleanupEdit::DropUnused { table, entry } => {
                (removed, format!("{entry:?}, which no test used, from [{table}]"))
            }
            CleanupEdit::Replace { entry, with } => (renamed, format!("{entry:?} to {with:?}")),
            CleanupEdit::RenameTable { kind, name, to } => {
                (renamed, format!("the table `{kind}.{name}` to `{kind}.{to}`"))
            }
        };
        status(verb, &printable(&format!("{what} in {}", slashed(manifest))));
    }
    for table in proposal.additions.chunk_by(|a, b| a.manifest == b.manifest && a.table == b.table) {
        let place = format!("to [{}] in {}", table[0].table, slashed(&table[0].manifest));
        status(if is_dry_run { "Would add" } else { "Added" }, &printable(&place));
        for addition in table {
            say(&format!("{:13}{} {:?}: {}\n", "", addition.key.name(), addition.value, printable(&addition.why)));
        }
    }
    for (unused, spared) in &proposal.unused {
        let place = printable(&format!("{}:{}", slashed(&unused.manifest), unused.line));
        let entry = &unused.entry;
        let why =
            spared.as_ref().map_or("; `fix --prune` removes such entries".to_owned(), |why| format!(", as {why}"));
        say(&format!("{HINT}note{HINT:#}: {entry:?} at {place} is unused by the tests that ran, and was left{why}\n"));
    }
    if is_dry_run {
        for (path, after) in &proposal.after {
            super::data(crate::adopt::edit::diff(&slashed(path), &proposal.before[path], after));
        }
    }
    if proposal.after.is_empty() {
        status("Unchanged", "there is nothing to declare");
    }
    reporter.report(Event::RunFinished(summary));
    if failed > 0 {
        let targets = counted(failed, "failing target");
        warning(&format!("found no declaration that mends {targets}, and no failure was hidden"));
        say(&format!(
            "{HINT}help{HINT:#}: a target that passes only under `cargo test` needs `tags = [\"no-sandbox\"]`\n"
        ));
    }
    if let Some(error) = &proposal.stale {
        super::error(error);
        say(&format!("{HINT}help{HINT:#}: nothing that the tests used takes its place; `fix --prune` removes it\n"));
    }
}
