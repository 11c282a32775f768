//! What we add to nextest's own report.

use std::collections::BTreeSet;

use super::{github, human, say};
use crate::verdict::event::{Status, Verdict};

/// What follows the output of one test.
#[cfg(target_os = "linux")]
pub(crate) fn details(verdict: &mut Verdict) -> String {
    use crate::sandbox::Termination;

    // nextest tells of these itself.
    verdict
        .termination
        .take_if(|termination| matches!(termination, Termination::Exited(_) | Termination::Signalled(_)));
    human::details(verdict)
}

/// Prints [`details`], in the process whose output nextest reads.
#[cfg(target_os = "linux")]
pub(crate) fn relay(details: &str) {
    say(details);
}

#[cfg(target_os = "linux")]
pub(crate) fn is_worth_repeating(verdict: &Verdict) -> bool {
    !verdict.undeclared.is_empty() || (verdict.status == Status::Passed && !human::details(verdict).is_empty())
}

/// After nextest's summary: the notes on passing tests, whose output it hides, and annotations. Each comes once.
/// Touches are repeated if nextest `has_forgiven` them.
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
