//! The same work at two sizes: time and memory must grow no faster than the input.

use super::{Limit, MemoryLimit, Row, Side, Work, Workspace};

pub(crate) fn rows(large: bool) -> Vec<Row> {
    let targets = if large { 100 } else { 10 };
    vec![
        tenfold("scale/files/cached", Work::Cached, Workspace::Files, 10_000),
        tenfold("scale/files/stage", Work::FirstStage, Workspace::Files, 10_000),
        tenfold("scale/targets/no-cache", Work::Uncached, Workspace::Targets, targets),
        tenfold("scale/targets/cached", Work::Cached, Workspace::Targets, targets),
        tenfold("scale/targets/fresh", Work::FreshCheckout, Workspace::Targets, targets),
        tenfold("scale/units/restored", Work::Restored, Workspace::Libraries, 200),
    ]
}

fn tenfold(name: &str, work: Work, workspace: fn(usize) -> Workspace, size: usize) -> Row {
    Row {
        name: name.to_owned(),
        subject: Side { work, workspace: workspace(10 * size) },
        baseline: Side { work, workspace: workspace(size) },
        limit: Limit::Times(11.0),
        memory: Some(MemoryLimit::Times(11.0)),
    }
}
