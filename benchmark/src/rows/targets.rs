//! Rows that measure the cost of each target, with many trivial targets.

use super::{Limit, MemoryLimit, Row, Work, Workspace};

const HUNDRED: Workspace = Workspace::Targets(100);

pub(crate) fn rows() -> Vec<Row> {
    vec![
        Row::new("targets/no-cache", &HUNDRED, Work::Uncached, Work::CargoTest, 2.0),
        Row::new("targets/trace", &HUNDRED, Work::Traced, Work::CargoTest, 2.0),
        Row {
            limit: Limit::Seconds(1.0),
            memory: Some(MemoryLimit::Megabytes(100.0)),
            ..Row::new("targets/fresh", &HUNDRED, Work::FreshCheckout, Work::CargoNoRun, 0.0)
        },
        Row::new("targets/cached", &HUNDRED, Work::Cached, Work::CargoNoRun, 1.5),
        Row::new("targets/cached-all", &HUNDRED, Work::CachedAndBuilt, Work::CargoNoRun, 1.5),
    ]
}

pub(crate) fn nextest() -> Row {
    Row::new("targets/nextest", &HUNDRED, Work::SandboxedNextest, Work::Nextest, 1.5)
}

pub(crate) fn remote() -> Row {
    Row { limit: Limit::More(0.5), ..Row::new("targets/remote", &HUNDRED, Work::Downloaded, Work::Cached, 0.0) }
}
