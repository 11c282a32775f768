//! The line that says what became of the units of a build.

use std::time::Duration;

use super::console::counted;
use crate::cache::{BuildSummary, UnitFate};

/// The counts of a build's units, and the time that the cache saved. `testing` is how long the cached passes took.
pub(super) fn line(built: &BuildSummary, testing: Duration) -> String {
    let mut text = format!("{} compiled, {} restored", counted(built.compiled(), "unit"), built.restored());
    if built.is_rehearsed {
        text += &format!(", {} fresh, {} skipped", built.count(&[UnitFate::Fresh]), built.count(&[UnitFate::Skipped]));
    }
    text.extend((built.verified > 0).then(|| format!(", {} compared with the cache", built.verified)));
    let saved = [(built.saved(), "build time"), (testing, "test time")].into_iter().filter(|(time, _)| !time.is_zero());
    let saved: Vec<_> = saved.map(|(time, work)| format!("{:.1}s of {work}", time.as_secs_f64())).collect();
    text.extend((!saved.is_empty()).then(|| format!("; the cache saved {}", saved.join(" and "))));
    text
}
