//! The table of all units and targets, with why each ran. `table.js` sorts and filters it.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::wording::{name_of, seconds};
use crate::report::excerpt::plain_text;
use crate::verdict::causes::RootCauses;
use crate::verdict::overview::{Outcome, RunOverview, Step};

/// A row names this many of its causes, and counts the others.
const MOST_CAUSES: usize = 4;

/// `steps` are those of the `overview`, and `path` is the critical path through them.
pub(super) fn section(overview: &RunOverview, steps: &[Step<'_>], causes: &RootCauses, path: &[usize]) -> Markup {
    let mut order: Vec<_> = (0..steps.len()).collect();
    order.sort_by_key(|position| {
        (steps[*position].outcome != Outcome::Failed, std::cmp::Reverse(steps[*position].duration()))
    });
    let outcomes: BTreeSet<_> = steps.iter().map(|step| step.outcome).collect();
    let first_target = steps.len() - overview.targets.len();
    let row = |position: usize| {
        let step = &steps[position];
        let start = step.span.as_ref().map(|span| span.start - overview.started);
        let own = &causes.of_step[position];
        let skipped_target = position.checked_sub(first_target).filter(|_| step.outcome == Outcome::Skipped);
        html! {
            tr id={ "step-" (position) } data-outcome=(name_of(step.outcome)) {
                td { (plain_text(step.title)) @if path.contains(&position) { " " span.critical { "critical path" } } }
                td { @if step.is_unit { "unit" } @else { "target" } }
                td { span.outcome.(name_of(step.outcome)) { (name_of(step.outcome)) } }
                td.number data-number=(start.map_or(-1.0, |start| start.as_secs_f64())) { (start.map(seconds).unwrap_or_default()) }
                td.number data-number=(step.duration().as_secs_f64()) { @if start.is_some() { (seconds(step.duration())) } }
                td {
                    @for cause in own.iter().take(MOST_CAUSES) { div { (plain_text(&causes.all[*cause].text)) } }
                    @if own.len() > MOST_CAUSES { div.quiet { "and " (own.len() - MOST_CAUSES) " more" } }
                    @if let Some(target) = skipped_target { (plain_text(&overview.targets[target].explanation.join("; "))) }
                }
            }
        }
    };
    html! {
        section #steps {
            h2 { "Units and targets" }
            p.controls {
                input #words type="search" placeholder="Filter by name or cause" aria-label="Filter by name or cause";
                select #outcome aria-label="Filter by result" {
                    option value="" { "every result" }
                    @for outcome in outcomes { option { (name_of(outcome)) } }
                }
                output #count .quiet {}
            }
            table {
                thead { tr {
                    @for (heading, class) in [("Name", "name"), ("Kind", "kind"), ("Result", "result"), ("Start", "number"), ("Time", "number"), ("Why it ran", "why")] {
                        th.(class) scope="col" { button type="button" { (heading) } }
                    }
                } }
                tbody { @for position in order { (row(position)) } }
            }
        }
    }
}
