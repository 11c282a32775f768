//! The rows of the benchmark, as plain data. Each row compares two commands, and each file has one family of rows.

pub(crate) mod archives;
pub(crate) mod files;
pub(crate) mod given;
pub(crate) mod scale;
pub(crate) mod targets;

use crate::work::{Side, Work};
use crate::workspace::Workspace;

pub(crate) struct Row {
    /// The name of the row's family, then `/`, then the row's own name.
    pub(crate) name: String,
    pub(crate) subject: Side,
    pub(crate) baseline: Side,
    pub(crate) limit: Limit,
    pub(crate) memory: Option<MemoryLimit>,
}

/// The most time that the subject may take.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// A multiple of the baseline's time.
    Times(f64),
    Seconds(f64),
    /// This many seconds more than the baseline.
    More(f64),
}

#[derive(Clone, Copy)]
pub(crate) enum MemoryLimit {
    Megabytes(f64),
    /// A multiple of the baseline's peak.
    Times(f64),
}

impl Row {
    /// A row that compares two kinds of work in one workspace. The subject may take `times` the baseline's time.
    fn new(name: &str, workspace: &Workspace, subject: Work, baseline: Work, times: f64) -> Self {
        let side = |work| Side { work, workspace: workspace.clone() };
        Self {
            name: name.to_owned(),
            subject: side(subject),
            baseline: side(baseline),
            limit: Limit::Times(times),
            memory: None,
        }
    }

    /// Whether `name` is this row or a family that holds it.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}
