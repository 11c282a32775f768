//! The part of the workspace that an action sees, and so the names that are masked from it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use data_rules::{Folder, Node};

use super::{HostLayout, Mask};
use crate::action::{Action, Sources};
use crate::files;

/// Gives the sorted names in a folder.
pub(crate) type Lister<'a> = &'a dyn Fn(&Path) -> io::Result<Arc<[OsString]>>;

/// How much of a file or folder of the host a sandboxed run can see.
pub(crate) enum VisiblePart {
    All,
    /// Absent on purpose.
    Hidden,
    /// A folder of which only these entries are accounted for.
    Part(BTreeMap<OsString, VisiblePart>),
}

impl HostLayout {
    /// What `action` does not see of the workspace, as `lister` finds it, where it sees `more` than its own sources.
    pub(crate) fn masks(&self, action: &Action, more: Option<&Sources>, lister: Lister<'_>) -> Result<Vec<Mask>> {
        let mut masks = Vec::new();
        self.view(VisiblePart::of(action.data.root(), true), action, more).list(
            self.root.clone(),
            lister,
            &mut masks,
        )?;
        Ok(masks)
    }

    /// What `action` sees of the workspace, of which `seen` is its data.
    pub(super) fn view(&self, mut seen: VisiblePart, action: &Action, more: Option<&Sources>) -> VisiblePart {
        for sources in more.into_iter().chain([&action.sources]) {
            sources.folders.iter().for_each(|folder| _ = seen.descend(folder));
            sources.paths.iter().for_each(|path| seen.set(path, VisiblePart::All));
        }
        for (path, node) in action.listed_entries() {
            match node {
                // Never whole, as the use of a file that has just come would not be watched.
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
        // These are seen whole, whatever is hidden.
        for path in &self.ways_to_build {
            seen.set(path, VisiblePart::All);
        }
        seen
    }
}

impl VisiblePart {
    /// If it `may_widen`, a folder whose entries were all declared also shows those that have come since.
    pub(super) fn of(folder: &Folder, may_widen: bool) -> Self {
        if folder.whole && may_widen {
            return Self::All;
        }
        let entry = |(name, node): (&OsString, &Node)| match node {
            Node::Folder(folder) => (name.clone(), Self::of(folder, may_widen)),
            // What a link brings stands at its own place in the tree too.
            Node::File | Node::Link(_) => (name.clone(), Self::All),
        };
        Self::Part(folder.entries.iter().map(entry).collect())
    }

    /// The entry at `path`, made a folder if it is new; `None` if a folder above it already decides.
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

    fn list(&self, folder: PathBuf, lister: Lister<'_>, masks: &mut Vec<Mask>) -> Result<()> {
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
            masks.push(Mask { folder: files::RawPath(folder), undeclared, hidden });
        }
        Ok(())
    }
}
