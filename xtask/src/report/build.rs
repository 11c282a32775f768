//! The lines that say what became of the units of a build.

use super::console::{BAD, counted, say, status};
use crate::cache::BuildSummary;

pub(super) fn summarise(built: &BuildSummary, is_quiet: bool) {
    built.differences.iter().for_each(|difference| say(&format!("{BAD}error{BAD:#}: {difference}\n")));
    if is_quiet || built.compiled + built.restored == 0 {
        return;
    }
    let others = [(built.fresh, "fresh"), (built.skipped, "skipped"), (built.verified, "compared with the cache")];
    let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    let saved =
        (built.restored > 0).then(|| format!("; the cache saved {:.1}s of compiling", built.saved.as_secs_f64()));
    let rest: String = others.chain(saved).collect();
    status("Built", &format!("{} compiled, {} restored{rest}", counted(built.compiled, "unit"), built.restored));
}
