//! Finds the declarations that no test used.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use data_rules::{DataProvenance, FileTree, Folder, Node};

use crate::files::RawPath;

/// One entry that declares data, identified by its manifest and line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Declaration {
    pub(crate) manifest: PathBuf,
    pub(crate) line: usize,
    pub(crate) entry: String,
    pub(crate) table: String,
}

impl Declaration {
    pub(super) fn of(DataProvenance { manifest, line, entry, table, .. }: &DataProvenance) -> Self {
        Self { manifest: manifest.clone(), line: *line, entry: entry.clone(), table: table.clone() }
    }
}

/// Maps each declaration that some target received to whether any target used it.
#[derive(Default)]
pub(super) struct DeclarationUsage(BTreeMap<Declaration, bool>);

impl DeclarationUsage {
    /// Records which of a target's `reasons` it used. `used` has the absolute paths, or is `None` if some are unknown.
    pub(super) fn add(&mut self, root: &Path, reasons: &[DataProvenance], used: Option<&BTreeSet<RawPath>>) {
        let paths = || used.into_iter().flatten();
        let names: HashSet<_> = paths().flat_map(|path| path.iter()).collect();
        let last_names: HashSet<_> = paths().filter_map(|path| path.file_name()).collect();
        // Optional data may be used only in checkouts that have more of it.
        for reason in reasons.iter().filter(|reason| !reason.is_optional) {
            let is_used = |used| {
                has_use(&reason.files, root, reason.files.root(), root, used)
                    || reason.programs.iter().any(|id| last_names.contains(OsStr::new(&id.name)))
                    || reason.made.iter().filter_map(|file| file.path.file_name()).any(|name| names.contains(name))
                    || reason.archives.iter().any(|name| names.contains(OsStr::new(name)))
            };
            let known = self.0.entry(Declaration::of(reason)).or_default();
            *known = *known || reason.files.root().whole || used.is_none_or(is_used);
        }
    }

    pub(super) fn unused(self) -> Vec<Declaration> {
        self.0.into_iter().filter(|(_, is_used)| !is_used).map(|(declaration, _)| declaration).collect()
    }
}

/// True if `folder` declares any of the `used` paths. `folder` is the subtree of `files` at the path `place`.
///
/// The search goes through the folder's entries or through the used paths below `place`, whichever are fewer.
fn has_use(files: &FileTree, root: &Path, folder: &Folder, place: &Path, used: &BTreeSet<RawPath>) -> bool {
    let is_declared = |path: &RawPath| {
        let node = path.strip_prefix(root).ok().and_then(|path| files.get(path));
        node.is_some_and(|node| !matches!(node, Node::Folder(folder) if !folder.whole))
    };
    let below = used.range::<Path, _>((Bound::Excluded(place), Bound::Unbounded));
    let mut below = below.take_while(|path| path.starts_with(place));
    if below.by_ref().take(folder.entries.len()).any(is_declared) {
        return true;
    }
    below.next().is_some()
        && folder.entries.iter().any(|(name, node)| {
            let path = place.join(name);
            used.get(&*path).is_some_and(is_declared)
                || node.folder().is_some_and(|inner| has_use(files, root, inner, &path, used))
        })
}
