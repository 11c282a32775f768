//! `--explain`: one line for each root cause.

use super::console::{HINT, counted, printable, say};
use crate::verdict::causes::{RootCause, RootCauses};

/// Causes beyond this number are counted, and so are the targets of one cause beyond `MOST_TARGETS`.
const MOST_CAUSES: usize = 30;
const MOST_TARGETS: usize = 3;

pub(super) fn print(causes: &RootCauses) {
    let all = causes.widest_first();
    for cause in all.iter().take(MOST_CAUSES) {
        let mut targets: Vec<_> = cause.targets.iter().map(String::as_str).collect();
        targets.sort_unstable();
        let mut names = targets[..targets.len().min(MOST_TARGETS)].join(", ");
        names.extend((targets.len() > MOST_TARGETS).then(|| format!(" and {} more", targets.len() - MOST_TARGETS)));
        names.extend((!targets.is_empty()).then_some(": "));
        say(&format!("{HINT}explain{HINT:#}: {} ({})\n", printable(&(names + &cause.text)), reach(cause)));
    }
    if all.len() > MOST_CAUSES {
        say(&format!("    and {}; `--report FILE` lists them all\n", counted(all.len() - MOST_CAUSES, "more cause")));
    }
}

/// How many units and targets the `cause` has reached.
pub(super) fn reach(cause: &RootCause) -> String {
    let targets = counted(cause.targets.len(), "target");
    if cause.units == 0 { targets } else { format!("{}, {targets}", counted(cause.units, "unit")) }
}
