//! Rows that measure the cost of each data file, with one test that has a great deal of data.

use super::{MemoryLimit, Row, Work, Workspace};

pub(crate) fn rows() -> Vec<Row> {
    let files = Workspace::Files(100_000);
    vec![
        Row {
            memory: Some(MemoryLimit::Megabytes(100.0)),
            ..Row::new("files/cached", &files, Work::Cached, Work::Find, 1.2)
        },
        Row::new("files/stage", &files, Work::FirstStage, Work::CopyAsLinks, 0.4),
    ]
}
