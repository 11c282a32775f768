//! A test or a genrule, ready to run.

use std::path::Path;
use std::sync::Arc;

use data_rules::DataProvenance;

use crate::action::{Action, TestOrGenruleId};

#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) subject: TestOrGenruleId,
    /// The `--target` that the task is built for.
    pub(crate) target: Option<String>,
    pub(crate) action: Arc<Action>,
    /// The requirements that the host does not meet, if any. The task cannot run then.
    pub(crate) unmet: Option<String>,
    /// How many times the task is retried after a failure.
    pub(crate) retries: u32,
    /// For a task with `retries`, the index in its command of libtest's first argument. `None` for another harness.
    pub(crate) first_argument: Option<usize>,
    /// The entries that give a test its data.
    pub(crate) reasons: Vec<DataProvenance>,
    /// Notes for the report, on anything that makes the task's verdict doubtful.
    pub(crate) notes: Vec<String>,
    /// True if Cargo was asked to build the task's executable or its tools.
    pub(crate) is_built: bool,
    /// The lines that `--explain` prints about the task's build.
    pub(crate) explanation: Vec<String>,
}

impl Task {
    /// Makes a task, and names `action` after the subject and the platform. The action is immutable from here on.
    pub(super) fn new(subject: TestOrGenruleId, target: Option<String>, action: Action) -> Self {
        let platform = target.as_deref().and_then(|target| Path::new(target).file_name());
        let name = subject.file_name() + &platform.map_or(String::new(), |platform| format!("@{}", platform.display()));
        let action = Arc::new(Action { name, ..action });
        let (reasons, notes, explanation) = Default::default();
        let (unmet, first_argument) = (None, None);
        Self { subject, target, action, unmet, retries: 0, first_argument, reasons, notes, is_built: true, explanation }
    }

    /// Returns this task with a copy of its action that `change` has modified.
    pub(crate) fn changed(self, change: impl FnOnce(&mut Action)) -> Self {
        let mut action = Arc::unwrap_or_clone(self.action);
        change(&mut action);
        Self { action: Arc::new(action), ..self }
    }
}
