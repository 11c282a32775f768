//! The parsed form of `visibility`: what it guards, and which packages it admits.

use std::path::{Path, PathBuf};

use crate::diagnostics::Span;
use crate::model::declared::ArrayId;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RestrictedItem {
    Filegroup(ArrayId),
    /// A genrule, given by the absolute folder of its manifest and by its name.
    Genrule(PathBuf, String),
    Archive(String),
}

pub(super) struct VisibilityRule {
    pub(super) admitted: Vec<VisibilityScope>,
    pub(super) span: Span,
}

/// The packages that one item of `visibility` admits. The folders are absolute.
pub(super) enum VisibilityScope {
    All,
    At(PathBuf),
    AtOrBelow(PathBuf),
}

impl VisibilityScope {
    pub(super) fn hold(&self, folder: &Path) -> bool {
        match self {
            Self::All => true,
            Self::At(own) => folder == own,
            Self::AtOrBelow(top) => folder.starts_with(top),
        }
    }
}
