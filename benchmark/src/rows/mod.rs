//! What is compared with what: plain data, one file a family.

pub(crate) mod archives;
pub(crate) mod files;
pub(crate) mod given;
pub(crate) mod scale;
pub(crate) mod targets;

use crate::work::{Side, Work};
use crate::workspace::Workspace;

pub(crate) struct Row {
    /// The family and then the row, with `/` between.
    pub(crate) name: String,
    pub(crate) subject: Side,
    pub(crate) baseline: Side,
    pub(crate) limit: Limit,
    pub(crate) memory: Option<MemoryLimit>,
}

/// The most time that the subject may take.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    /// A multiple of the baseline's.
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
    /// Two kinds of work in one workspace.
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
