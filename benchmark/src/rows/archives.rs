//! Rows that time the checking and unpacking of a local archive against `tar`, and check that memory stays constant.

use super::{Limit, MemoryLimit, Row, Side, Work, Workspace};
use crate::archive::{Archive, Compression};

pub(crate) fn rows() -> Vec<Row> {
    let of = |compression, megabytes| Workspace::Archive(Archive { compression, megabytes });
    let against_tar = |compression: Compression| {
        Row::new(&format!("archives/{compression}"), &of(compression, 100), Work::Fetch, Work::Tar, 1.5)
    };
    let mut rows =
        Vec::from([Compression::Gzip, Compression::Bzip2, Compression::Xz, Compression::Zstd].map(against_tar));
    let side = |megabytes| Side { work: Work::Fetch, workspace: of(Compression::Gzip, megabytes) };
    rows.push(Row {
        name: "archives/memory".to_owned(),
        subject: side(1_000),
        baseline: side(100),
        limit: Limit::Times(11.0),
        memory: Some(MemoryLimit::Times(1.2)),
    });
    rows
}
