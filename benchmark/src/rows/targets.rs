//! Many trivial targets: what each one costs.

use super::{Row, Work, Workspace};

const HUNDRED: Workspace = Workspace::Targets(100);

pub(crate) fn rows() -> Vec<Row> {
    vec![
        Row::new("targets/no-cache", &HUNDRED, Work::Uncached, Work::CargoTest, Some(1.5)),
        Row::new("targets/cached", &HUNDRED, Work::Cached, Work::CargoNoRun, Some(2.5)),
    ]
}

pub(crate) fn nextest() -> Row {
    Row::new("targets/nextest", &HUNDRED, Work::Nextest, Work::CargoTest, None)
}
