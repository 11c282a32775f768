//! Pinned archives: plain data.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::declared::ArrayId;
use crate::members::Selection;

/// An archive as it is declared for one platform.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    /// Its name in labels, and the first part of its runfiles paths.
    pub name: String,
    /// The file itself.
    pub download: Download,
    /// The folder inside it that becomes its top. It is relative, with no `.` or `..`.
    pub strip_prefix: Option<PathBuf>,
    /// If not, the file is kept as it is, under the last part of its first URL.
    pub extract: bool,
    /// Whether a file that is kept as it is may be run.
    pub executable: bool,
    /// A file with the names of its members, one a line.
    pub manifest: Option<Download>,
    /// What it is.
    pub description: Option<String>,
    /// The terms that it comes under.
    pub license: Option<String>,
    /// Links, by their titles.
    pub references: BTreeMap<String, String>,
    /// What to use instead.
    pub deprecated: Option<String>,
}

/// The part of an archive that a target names. [`crate::Rules::expand_archive`] gives its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveUse {
    /// The archive, as it is declared for the target's platform.
    pub archive: Archive,
    pub(crate) selections: Vec<Selection>,
    /// The paths in it that a `$(location)` names.
    pub(crate) locations: Vec<(PathBuf, ArrayId)>,
    /// Whether a symlink also brings what it points to at that place. `$(SRCS)` does not want it.
    pub(crate) with_link_targets: bool,
}

/// A file that is known by its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// Mirrors, in order; at least one. Each starts with `http://`, `https://` or `file://`.
    pub urls: Vec<String>,
    /// 64 hexadecimal digits in lower case.
    pub sha256: String,
}
