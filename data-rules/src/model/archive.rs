//! Pinned archives.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnostics::{Problem, Spanned, redact};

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

/// A file that is known by its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// Mirrors, in order; at least one. Each starts with `http://`, `https://` or `file://`.
    pub urls: Vec<String>,
    /// 64 hexadecimal digits in lower case.
    pub sha256: String,
}

/// An archive's plain table, or its twin for a platform, as it was read.
pub(crate) struct ArchiveTable {
    pub(crate) platform: Option<cargo_platform::Platform>,
    pub(crate) values: BTreeMap<String, Spanned<Value>>,
}

impl ArchiveTable {
    pub(crate) fn value(&self, key: &str) -> Option<&Value> {
        self.values.get(key).map(|spanned| &spanned.value)
    }
}

#[derive(PartialEq)]
pub(crate) enum Value {
    Urls(Vec<String>),
    Text(String),
    Prefix(Option<PathBuf>),
    Flag(bool),
    Download(Download),
    Links(BTreeMap<String, String>),
}

pub(crate) fn no_digest(owner: &str, urls: &[String]) -> Problem {
    let needs_no_quotes = |url: &str| url.chars().all(|c| c.is_alphanumeric() || ":/.-_+%~".contains(c));
    let url = urls.first().filter(|url| redact(url) == **url && needs_no_quotes(url)).map_or("URL", String::as_str);
    Problem::new(format!("{owner} has no `sha256`"))
        .help(format!("add `sha256 = \"…\"` with the digits that `curl -L {url} | sha256sum` prints"))
}
