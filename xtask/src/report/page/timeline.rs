//! The timeline: a bar for each unit and target that started, in as few rows as hold them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use maud::{Markup, html};

use super::wording::{longest_chain, name_of, seconds};
use crate::verdict::overview::Step;

/// `path` is the critical path through the `steps`. The run began at `started` and took `duration`.
pub(super) fn section(steps: &[Step<'_>], path: &[usize], started: Instant, duration: Duration) -> Markup {
    let percent = |part: Duration| 100.0 * part.div_duration_f64(duration);
    let bar = |position: &usize| {
        let step = &steps[*position];
        let start = step.span.as_ref().map_or(Duration::ZERO, |span| span.start - started);
        let (left, width) = (percent(start), percent(step.duration()));
        html! {
            a.bar.(name_of(step.outcome)) href={ "#step-" (position) } tabindex="-1"
                style=(format!("left:{left:.3}%;width:{width:.3}%"))
                title={ (step.title) ": " (name_of(step.outcome)) ", " (seconds(step.duration())) } {
                @if width > 3.0 { (step.title.trim_start_matches("the ")) }
            }
        }
    };
    let groups = [
        ("Critical path", rows(steps, path.to_vec())),
        ("Units", rows_of(steps, true)),
        ("Targets", rows_of(steps, false)),
    ];
    let outcomes: BTreeSet<_> = steps.iter().filter(|step| step.span.is_some()).map(|step| step.outcome).collect();
    html! {
        section #timeline {
            h2 { "Timeline" }
            p { (longest_chain(steps, path).unwrap_or_else(|| "Nothing was built or run.".to_owned())) }
            p.legend { @for outcome in outcomes { span.outcome.(name_of(outcome)) { (name_of(outcome)) } " " } }
            div.chart {
                span {}
                div.axis {
                    @for tick in ticks(duration) { span style=(format!("left:{:.3}%", percent(tick))) { (tick.as_secs_f64()) " s" } }
                }
                @for (name, rows) in groups.iter().filter(|(_, rows)| !rows.is_empty()) {
                    span.quiet { (name) }
                    div.rows { @for row in rows { div.row { @for position in row { (bar(position)) } } } }
                }
            }
        }
    }
}

fn rows_of(steps: &[Step<'_>], of_units: bool) -> Vec<Vec<usize>> {
    rows(steps, (0..steps.len()).filter(|position| steps[*position].is_unit == of_units).collect())
}

/// Deals the steps at these `positions` into rows, so that no two in a row overlap.
fn rows(steps: &[Step<'_>], positions: Vec<usize>) -> Vec<Vec<usize>> {
    let mut spans: Vec<_> = positions.into_iter().filter_map(|at| Some((steps[at].span.clone()?, at))).collect();
    spans.sort_by_key(|(span, _)| span.start);
    let mut rows = Vec::<(Instant, Vec<usize>)>::new();
    for (span, position) in spans {
        match rows.iter_mut().find(|(end, _)| *end <= span.start) {
            Some((end, row)) => {
                *end = span.end;
                row.push(position);
            }
            None => rows.push((span.end, vec![position])),
        }
    }
    rows.into_iter().map(|(_, row)| row).collect()
}

/// Round times, at most ten, from zero up to near the end of the `duration`.
fn ticks(duration: Duration) -> impl Iterator<Item = Duration> {
    let intervals = (0..12).flat_map(|power| [1, 2, 5].map(|digit| Duration::from_millis(digit * 10_u64.pow(power))));
    let interval = intervals.into_iter().find(|interval| *interval * 10 >= duration).unwrap_or(duration);
    (0..10).map(move |count| interval * count).take_while(move |tick| *tick < duration.mul_f64(0.96))
}
