//! Prints what `test --dry-run` predicts would be built and run.

use serde_json::{Value, json};

use super::console::{counted, printable, status};
use crate::action::TestOrGenruleId;
use crate::cargo::argument_for;
use crate::verdict::event::{AffectedTarget, Forecast};

/// The largest number of reasons that one line lists.
const MOST_REASONS: usize = 3;

pub(super) fn print(forecast: &Forecast) {
    let (local, others): (Vec<_>, Vec<_>) = forecast.packages.iter().partition(|(package, _)| package.is_local());
    if !others.is_empty() {
        status("Would build", &format!("{} from a registry or git", counted(others.len(), "package")));
    }
    local.iter().for_each(|(package, reasons)| status("Would build", &with_reasons(&package.name, reasons)));
    for AffectedTarget { id, target, reasons, .. } in &forecast.affected {
        status(
            "Would run",
            &with_reasons(&target.iter().fold(id.to_string(), |id, it| format!("{id} for {it}")), reasons),
        );
    }
    let Forecast { cached, skipped, .. } = forecast;
    let tests = arguments(forecast).count();
    let built = counted(forecast.packages.len(), "package");
    let all = counted(tests + cached + skipped, "target");
    status("Dry run", &format!("{all}: {tests} would run, {cached} cached, {skipped} skipped; {built} would be built"));
}

pub(super) fn json(forecast: &Forecast) -> Vec<Value> {
    let affected = forecast.affected.iter().map(|AffectedTarget { id, target, needs_build, reasons }| {
        let event = if matches!(id, TestOrGenruleId::Test(_)) { "test-affected" } else { "genrule-affected" };
        json!({ "event": event, "id": id.to_string(), "target": target, "build": needs_build, "explain": reasons })
    });
    let mut arguments: Vec<_> = arguments(forecast).collect();
    arguments.sort();
    arguments.dedup();
    let last = json!({
        "event": "dry-run-finished",
        "affected": arguments,
        "packages": Vec::from_iter(forecast.packages.keys().map(|package| &package.name)),
        "cached": forecast.cached,
        "skipped": forecast.skipped,
    });
    affected.chain([last]).collect()
}

fn arguments(forecast: &Forecast) -> impl Iterator<Item = String> {
    forecast
        .affected
        .iter()
        .filter_map(|it| if let TestOrGenruleId::Test(id) = &it.id { Some(argument_for(id)) } else { None })
}

fn with_reasons(name: &str, reasons: &[String]) -> String {
    let more = (reasons.len() > MOST_REASONS).then(|| format!("and {} more", reasons.len() - MOST_REASONS));
    let reasons: Vec<_> = reasons.iter().take(MOST_REASONS).cloned().chain(more).collect();
    printable(&if reasons.is_empty() { name.to_owned() } else { format!("{name}: {}", reasons.join("; ")) })
}
