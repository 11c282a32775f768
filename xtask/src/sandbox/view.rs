//! The part of the workspace that an action sees, and so the names that are masked from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use data_rules::{Folder, Node};

use super::{HiddenEntries, HostLayout};
use crate::action::{Action, VisibleSources};
use crate::files;

/// Gives the sorted names in a folder.
pub(crate) type Lister<'a> = &'a dyn Fn(&Path) -> io::Result<Arc<[OsString]>>;

/// How much of a file or folder of the host a sandboxed run can see.
pub(crate) enum VisiblePart {
    All,
    /// The path is absent on purpose.
    Hidden,
    /// A folder in which only these entries are visible or hidden. Any other entry is undeclared.
    Part(BTreeMap<OsString, VisiblePart>),
}

impl HostLayout {
    /// The workspace entries that `action` must not see. `lister` lists folders, and `more` adds visible sources.
    pub(crate) fn masks(
        &self,
        action: &Action,
        more: Option<&VisibleSources>,
        lister: Lister<'_>,
    ) -> Result<Vec<HiddenEntries>> {
        let mut masks = Vec::new();
        self.view(VisiblePart::of(action.data.root(), true), action, more).list(
            self.root.clone(),
            lister,
            &mut masks,
        )?;
        Ok(masks)
    }

    /// What `action` sees of the workspace. `seen` starts as the action's data, and `more` adds visible sources.
    pub(super) fn view(&self, mut seen: VisiblePart, action: &Action, more: Option<&VisibleSources>) -> VisiblePart {
        for sources in more.into_iter().chain([&action.sources]) {
            sources.folders.iter().for_each(|folder| _ = seen.descend(folder));
            sources.paths.iter().for_each(|path| seen.set(path, VisiblePart::All));
        }
        for (path, node) in action.listed_entries() {
            match node {
                // A listed folder is never shown whole, since the use of a newly added file would not be watched.
                Node::Folder(_) => _ = seen.descend(&path),
                Node::File | Node::Link(_) => seen.set(&path, VisiblePart::All),
            }
        }
        for path in action.archives().filter_map(|mount| mount.folder.strip_prefix(&self.root).ok()) {
            seen.set(path, VisiblePart::All);
        }
        for path in action.hidden.leaves() {
            seen.set(&path, VisiblePart::Hidden);
        }
        // The paths that lead to the build folders are visible even if the manifest hides them.
        for path in &self.ways_to_build {
            seen.set(path, VisiblePart::All);
        }
        seen
    }
}

impl VisiblePart {
    /// The view of a declared `folder`. With `may_widen`, a wholly declared folder also shows entries added since.
    pub(super) fn of(folder: &Folder, may_widen: bool) -> Self {
        if folder.whole && may_widen {
            return Self::All;
        }
        let entry = |(name, node): (&OsString, &Node)| match node {
            Node::Folder(folder) => (name.clone(), Self::of(folder, may_widen)),
            // The target of a link is also in the tree, at its own path.
            Node::File | Node::Link(_) => (name.clone(), Self::All),
        };
        Self::Part(folder.entries.iter().map(entry).collect())
    }

    /// Returns the entry at `path`, added as a folder if new. `None` if a folder above is wholly visible or hidden.
    fn descend(&mut self, path: &Path) -> Option<&mut Self> {
        path.iter().try_fold(self, |seen, name| match seen {
            Self::Part(entries) => Some(entries.entry(name.to_owned()).or_insert_with(|| Self::Part(BTreeMap::new()))),
            Self::All | Self::Hidden => None,
        })
    }

    fn set(&mut self, path: &Path, value: Self) {
        if let Some(seen) = self.descend(path) {
            *seen = value;
        }
    }

    fn list(&self, folder: PathBuf, lister: Lister<'_>, masks: &mut Vec<HiddenEntries>) -> Result<()> {
        let Self::Part(entries) = self else { return Ok(()) };
        let names = match lister(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            listed => listed.with_context(|| format!("cannot list {}", folder.display()))?,
        };
        let mut undeclared = Vec::new();
        let mut hidden = Vec::new();
        for name in names.iter() {
            match entries.get(name) {
                None => undeclared.push(name.clone()),
                Some(Self::Hidden) => hidden.push(name.clone()),
                Some(Self::All) => {}
                Some(part) => part.list(folder.join(name), lister, masks)?,
            }
        }
        if !(undeclared.is_empty() && hidden.is_empty()) {
            masks.push(HiddenEntries { folder: files::RawPath(folder), undeclared, hidden });
        }
        Ok(())
    }
}
