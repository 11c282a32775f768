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
    /// The entries that give a test its data.
    pub(crate) reasons: Vec<Reason>,
    /// What makes any verdict on it doubtful.
    pub(crate) notes: Vec<String>,
}

impl Task {
    /// Names the action, which cannot change from here on.
    pub(super) fn new(subject: Subject, target: Option<String>, action: Action) -> Self {
        let platform = target.as_deref().and_then(|target| Path::new(target).file_name());
        let name = subject.file_name() + &platform.map_or(String::new(), |platform| format!("@{}", platform.display()));
        let action = Arc::new(Action { name, ..action });
        Self { subject, target, action, unmet: None, reasons: Vec::new(), notes: Vec::new() }
    }
}
