//! The Markdown table.

use crate::measure::Figures;
use crate::rows::{Limit, MemoryLimit, Row};

pub(crate) const HEADER: &str =
    "| Row | Work | Median | Against | Median | Ratio | Limit | Peak memory |\n|---|---|--:|---|--:|--:|--:|---|";

pub(crate) fn line(row: &Row, figures: &Figures) -> String {
    let subject = figures.subject.median.as_secs_f64();
    let baseline = figures.baseline.median.as_secs_f64();
    let ratio = subject / baseline;
    let cells = [
        format!("`{}`", row.name),
        row.subject.to_string(),
        format!("{subject:.3} s"),
        row.baseline.to_string(),
        format!("{baseline:.3} s"),
        format!("{ratio:.3}"),
        match row.limit {
            Limit::Times(limit) => format!("{limit}{}", verdict(ratio, limit)),
            Limit::Seconds(limit) => format!("{limit} s{}", verdict(subject, limit)),
            Limit::More(limit) => format!("{limit} s more{}", verdict(subject - baseline, limit)),
        },
        row.memory.map(|limit| memory(limit, figures).unwrap_or("not measured".to_owned())).unwrap_or_default(),
    ];
    format!("| {} |", cells.map(|text| cell(&text)).join(" | "))
}

pub(crate) fn cell(text: &str) -> String {
    text.replace('|', r"\|").replace('\n', " ")
}

fn memory(limit: MemoryLimit, figures: &Figures) -> Option<String> {
    let subject = figures.subject.peak? as f64 / 1e6;
    Some(match limit {
        MemoryLimit::Megabytes(limit) => format!("{subject:.1} MB, limit {limit} MB{}", verdict(subject, limit)),
        MemoryLimit::Times(limit) => {
            let baseline = figures.baseline.peak? as f64 / 1e6;
            let ratio = subject / baseline;
            format!("{subject:.1} MB against {baseline:.1} MB: {ratio:.1} ×, limit {limit} ×{}", verdict(ratio, limit))
        }
    })
}

pub(crate) fn verdict(figure: f64, limit: f64) -> &'static str {
    if figure > limit { " (**missed**)" } else { "" }
}
