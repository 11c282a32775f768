//! A key that identifies a package by its name and version, whatever source it comes from.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// Names a package in both `cargo tree` and build messages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PackageKey {
    pub(crate) name: String,
    /// The package's version. `None` for a path package, which its name alone identifies.
    pub(crate) version: Option<String>,
}

impl PackageKey {
    pub(crate) fn local(name: &str) -> Self {
        Self { name: name.to_owned(), version: None }
    }

    pub(crate) fn is_local(&self) -> bool {
        self.version.is_none()
    }

    /// Parses Cargo's package id, `SOURCE#NAME@VERSION`. The id omits `NAME@` if the source ends in the name.
    pub(super) fn from_id(id: &str) -> Self {
        let (source, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
        let last_segment = source.split('?').next().and_then(|url| url.rsplit('/').next()).unwrap_or(source);
        let (name, version) = fragment.split_once('@').unwrap_or((last_segment, fragment));
        Self { name: name.to_owned(), version: (!id.starts_with("path+")).then(|| version.to_owned()) }
    }

    /// Parses a line of `cargo tree`: `NAME vVERSION (proc-macro) (SOURCE) (*)`. All after the version is optional.
    /// For a path package, the package's folder is returned too.
    pub(super) fn from_tree(line: &str) -> Option<(Self, Option<&Path>)> {
        let mut words = line.trim_end_matches(" (*)").splitn(3, ' ');
        let name = words.next()?;
        let version = words.next()?.strip_prefix('v')?;
        let source = words.next().unwrap_or_default().trim_start_matches("(proc-macro) ");
        let folder = source.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map(Path::new);
        let folder = folder.filter(|folder| folder.has_root());
        Some((Self { name: name.to_owned(), version: folder.is_none().then(|| version.to_owned()) }, folder))
    }
}
