//! Why a test or a unit cannot be cached, and what the user can do about it.

use serde::{Deserialize, Serialize};

/// A reason why the result of a run or of a unit cannot be reused.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Untracked {
    /// For a run, a whole clause such as "it used io_uring". For a unit, the words that follow the unit's name.
    pub(crate) cause: String,
    /// `None` if the cause will pass, or if the user can do nothing about it.
    pub(crate) cure: Option<Cure>,
}

/// A change by which the user can make a test or a unit cacheable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Cure {
    /// Stop using the network, or another way to a process outside the run.
    KeepOffTheNetwork,
    /// Write only to `OUT_DIR` in a build, and only to the scratch folders in a test.
    WriteToOwnFolders,
    /// Hide the variables that differ in each CI job. They match these patterns.
    HideJobVariables(Vec<String>),
    RaiseTheLimit,
    /// The text of the cause already says what to change.
    AsTheCauseSays,
}

impl Untracked {
    pub(crate) fn curable(cause: impl Into<String>, cure: Cure) -> Self {
        Self { cause: cause.into(), cure: Some(cure) }
    }

    /// Puts this reason into `known`, unless that holds an earlier one. A curable reason replaces an incurable one.
    pub(crate) fn note_in(self, known: &mut Option<Self>) {
        if known.as_ref().is_none_or(|known| known.cure.is_none() && self.cure.is_some()) {
            *known = Some(self);
        }
    }
}

impl<T: Into<String>> From<T> for Untracked {
    fn from(cause: T) -> Self {
        Self { cause: cause.into(), cure: None }
    }
}
