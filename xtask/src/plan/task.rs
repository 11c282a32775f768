//! A test or a genrule, ready to run.

use std::path::Path;
use std::sync::Arc;

use data_rules::Reason;

use crate::action::{Action, Subject};

#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) subject: Subject,
    /// The `--target` that it is built for.
    pub(crate) target: Option<String>,
    pub(crate) action: Arc<Action>,
    /// Why it cannot run on this machine.
    pub(crate) unmet: Option<String>,
    /// How often it is run again after a failure.
    pub(crate) retries: u32,
    /// The entries that give a test its data.
    pub(crate) reasons: Vec<Reason>,
    /// What makes any verdict on it doubtful.
    pub(crate) notes: Vec<String>,
    /// Whether Cargo was asked for its executable or its tools.
    pub(crate) is_built: bool,
    /// The lines of `--explain` on its build.
    pub(crate) explanation: Vec<String>,
}

impl Task {
    /// Names the action, which cannot change from here on.
    pub(super) fn new(subject: Subject, target: Option<String>, action: Action) -> Self {
        let platform = target.as_deref().and_then(|target| Path::new(target).file_name());
        let name = subject.file_name() + &platform.map_or(String::new(), |platform| format!("@{}", platform.display()));
        let action = Arc::new(Action { name, ..action });
        let (reasons, notes, explanation) = Default::default();
        Self { subject, target, action, unmet: None, retries: 0, reasons, notes, is_built: true, explanation }
    }

    /// Another task, with what `change` makes of its action.
    pub(crate) fn changed(self, change: impl FnOnce(&mut Action)) -> Self {
        let mut action = Arc::unwrap_or_clone(self.action);
        change(&mut action);
        Self { action: Arc::new(action), ..self }
    }
}
