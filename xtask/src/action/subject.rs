//! Tests and genrules, by their ids.

use data_rules::{GenruleId, TargetId};

use crate::cas::Digest;

/// What an action is run for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Test(TargetId),
    Genrule(GenruleId),
}

impl Subject {
    /// Any name that is no member's stands for the root.
    pub(crate) fn package(&self) -> &str {
        match self {
            Self::Test(id) => &id.package,
            Self::Genrule(id) => id.package.as_deref().unwrap_or_default(),
        }
    }

    /// Tells it from all others in the workspace, and can be a file's name.
    pub(crate) fn file_name(&self) -> String {
        match self {
            // No package or target has a dot in its name.
            Self::Test(id) => id.to_string().replace("::", ".").replace('/', "."),
            Self::Genrule(id) => {
                format!("{}~{:.16}", id.name, Digest::of_bytes(format!("{id:?}").as_bytes()).to_string())
            }
        }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Test(id) => id.fmt(f),
            Self::Genrule(id) => id.fmt(f),
        }
    }
}
