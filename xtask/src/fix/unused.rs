//! Which declarations no test used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use data_rules::{Node, Reason};

use crate::files::RawPath;

/// An entry, by its manifest and line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Declaration {
    pub(crate) manifest: PathBuf,
    pub(crate) line: usize,
    pub(crate) entry: String,
}

/// Whether each declaration that some target got was used.
#[derive(Default)]
pub(super) struct Usage(BTreeMap<Declaration, bool>);

impl Usage {
    /// `used` holds the absolute paths that a target used; `None` if they are not all known.
    pub(super) fn add(&mut self, root: &Path, reasons: &[Reason], used: Option<&BTreeSet<RawPath>>) {
        for reason in reasons {
            let is_used = |path: &RawPath| {
                let is_declared = |node: &Node| !matches!(node, Node::Folder(folder) if !folder.whole);
                let is_named = |name: &std::ffi::OsStr| path.iter().any(|part| part == name);
                path.strip_prefix(root).ok().and_then(|path| reason.files.get(path)).is_some_and(is_declared)
                    || reason.programs.iter().any(|id| path.ends_with(&id.name))
                    || reason.made.iter().filter_map(|file| file.path.file_name()).any(is_named)
                    || reason.archives.iter().any(|name| is_named(name.as_ref()))
            };
            let declaration =
                Declaration { manifest: reason.manifest.clone(), line: reason.line, entry: reason.entry.clone() };
            *self.0.entry(declaration).or_default() |=
                reason.files.root().whole || used.is_none_or(|used| used.iter().any(is_used));
        }
    }

    pub(super) fn unused(self) -> Vec<Declaration> {
        self.0.into_iter().filter(|(_, is_used)| !is_used).map(|(declaration, _)| declaration).collect()
    }
}
