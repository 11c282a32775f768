//! A real workspace, named with `--workspace`. The limits are those set for BurntSushi/rust-csv.

use std::path::PathBuf;

use super::{Row, Work, Workspace};

pub(crate) fn rows(root: PathBuf) -> Vec<Row> {
    let given = Workspace::Given(root);
    vec![
        Row::new("workspace/no-cache", &given, Work::Uncached, Work::CargoTest, 1.05),
        Row::new("workspace/trace", &given, Work::Traced, Work::CargoTest, 1.5),
        Row::new("workspace/cached", &given, Work::Cached, Work::CargoTest, 0.02),
    ]
}
