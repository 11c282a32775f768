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
    /// The most that the subject may take, as a multiple of the baseline's time.
    pub(crate) limit: Option<f64>,
    pub(crate) memory: Option<MemoryLimit>,
}

#[derive(Clone, Copy)]
pub(crate) enum MemoryLimit {
    Megabytes(f64),
    /// A multiple of the baseline's peak.
    Times(f64),
}

impl Row {
    /// Two kinds of work in one workspace.
    fn new(name: &str, workspace: &Workspace, subject: Work, baseline: Work, limit: Option<f64>) -> Self {
        let side = |work| Side { work, workspace: workspace.clone() };
        Self { name: name.to_owned(), subject: side(subject), baseline: side(baseline), limit, memory: None }
    }

    /// Whether `name` is this row or a family that holds it.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}
