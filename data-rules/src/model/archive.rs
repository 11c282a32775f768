//! Pinned archives.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::diagnostics::{Problem, Spanned, redact};

/// An archive as it is declared for one platform.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    /// The archive's name, as labels spell it. It is also the first part of the archive's runfiles paths.
    pub name: String,
    /// Where to download the archive, and the digest that the download must have.
    pub download: Download,
    /// The folder inside the archive that becomes its top. The path is relative, with no `.` or `..`.
    pub strip_prefix: Option<PathBuf>,
    /// True to unpack the download. If false, the file is kept as it is, named after the last part of its first URL.
    pub extract: bool,
    /// True if a download that is not unpacked may be run as a program.
    pub executable: bool,
    /// A separate download that lists the files in the archive, one a line.
    pub manifest: Option<Download>,
    /// Free text that says what the archive holds.
    pub description: Option<String>,
    /// The license of the archive's content.
    pub license: Option<String>,
    /// Links to pages about the archive, keyed by their titles.
    pub references: BTreeMap<String, String>,
    /// Set if the archive is deprecated. The text says what to use instead.
    pub deprecated: Option<String>,
}

/// A file to download, pinned by its SHA-256 digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    /// Mirrors, in order; at least one. Each starts with `http://`, `https://` or `file://`.
    pub urls: Vec<String>,
    /// 64 hexadecimal digits in lower case.
    pub sha256: String,
}

/// One table that declares an archive: the main table, or a `target` table for some platforms.
pub(crate) struct ArchiveTable {
    pub(crate) platform: Option<cargo_platform::Platform>,
    pub(crate) values: BTreeMap<String, Spanned<ArchiveSettingValue>>,
}

impl ArchiveTable {
    pub(crate) fn value(&self, key: &str) -> Option<&ArchiveSettingValue> {
        self.values.get(key).map(|spanned| &spanned.value)
    }
}

#[derive(PartialEq)]
pub(crate) enum ArchiveSettingValue {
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
