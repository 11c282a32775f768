//! What we add to nextest's own report.

use std::collections::BTreeSet;

use super::{github, human, say};
use crate::action::Termination;
use crate::verdict::event::{Status, Verdict};

/// Returns the text to print after one test's output, and whether the verdict must be passed to [`afterword`].
pub(crate) fn details(verdict: &mut Verdict) -> (String, bool) {
    // nextest itself reports exit statuses and signals.
    if matches!(verdict.result.termination, Termination::Exited(_) | Termination::Signalled(_)) {
        verdict.result.termination = Termination::NotRun;
    }
    let text = human::details(verdict);
    let is_worth_repeating = !verdict.undeclared.is_empty() || (verdict.status == Status::Passed && !text.is_empty());
    (text, is_worth_repeating)
}

/// Prints, after nextest's summary and without duplicates, annotations and the notes on passing tests, whose output
/// nextest hides. `has_forgiven` means that nextest passed the run despite touches, which are then printed again.
pub(crate) fn afterword(mut verdicts: Vec<Verdict>, has_forgiven: bool) {
    verdicts.sort_by(|a, b| a.id.cmp(&b.id));
    let mut seen = BTreeSet::new();
    for verdict in &verdicts {
        if verdict.status == Status::Passed {
            Some(human::details(verdict)).filter(|text| seen.insert(text.clone())).iter().for_each(|text| say(text));
        } else if seen.insert(human::touches(verdict)) {
            if has_forgiven {
                say(&human::details(verdict));
            }
            github::annotate_touches(verdict);
        }
    }
}
