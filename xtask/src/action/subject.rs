//! Tests and genrules, by their ids.

use data_rules::{GenruleId, TargetId};

use crate::cas::Digest;

/// The test or genrule that an action is run for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TestOrGenruleId {
    Test(TargetId),
    Genrule(GenruleId),
}

impl TestOrGenruleId {
    /// The name of the subject's package. A name that belongs to no member means the workspace root.
    pub(crate) fn package(&self) -> &str {
        match self {
            Self::Test(id) => &id.package,
            Self::Genrule(id) => id.package.as_deref().unwrap_or_default(),
        }
    }

    /// A name for the subject that is unique in the workspace, and usable as a file name.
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

impl std::fmt::Display for TestOrGenruleId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Test(id) => id.fmt(f),
            Self::Genrule(id) => id.fmt(f),
        }
    }
}
