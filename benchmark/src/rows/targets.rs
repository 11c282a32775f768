//! Many trivial targets: what each one costs.

use super::{Limit, Row, Work, Workspace};

const HUNDRED: Workspace = Workspace::Targets(100);

pub(crate) fn rows() -> Vec<Row> {
    vec![
        Row::new("targets/no-cache", &HUNDRED, Work::Uncached, Work::CargoTest, 1.5),
        Row::new("targets/trace", &HUNDRED, Work::Traced, Work::CargoTest, 2.0),
        Row::new("targets/cached", &HUNDRED, Work::Cached, Work::CargoNoRun, 2.5),
    ]
}

pub(crate) fn nextest() -> Row {
    Row::new("targets/nextest", &HUNDRED, Work::SandboxedNextest, Work::Nextest, 1.5)
}

pub(crate) fn remote() -> Row {
    Row { limit: Limit::More(0.5), ..Row::new("targets/remote", &HUNDRED, Work::Downloaded, Work::Cached, 0.0) }
}
