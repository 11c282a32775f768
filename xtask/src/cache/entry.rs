//! A pass as a cache stores it, and the code that stores and restores the files that the run left.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use data_rules::MadeFile;
use serde::{Deserialize, Serialize};

use super::discovered::DiscoveredInputs;
use super::redaction::{Redactor, Reference, StoredContent};
use crate::action::RunHints;
use crate::cas::{Blob, ContentStore};
use crate::files::{self, RawPath};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionCacheEntry {
    pub(super) duration: Duration,
    pub(super) is_remote: bool,
    pub(super) output: StoredContent,
    pub(super) saved: SavedOutputs,
    /// The variables whose values were taken out of `output` and `saved`.
    pub(super) references: Vec<Reference>,
    pub(super) hints: RunHints,
    /// When the run started, if the run read the time of day.
    pub(super) clock: Option<SystemTime>,
    /// Why every variable is an input of this pass, if so. The text continues a sentence that starts with "it".
    pub(super) reads_any_variable: Option<String>,
    /// The blob with the paths on the host that the run read or looked for. Many entries share one such blob.
    pub(super) used: Blob,
    /// The discovered inputs that are specific to this run, and so are not in the shared blob `used`.
    pub(super) own: DiscoveredInputs,
}

/// The files that a run left, by their paths from its outputs folder. A folder comes before its contents.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct SavedOutputs(pub(super) Vec<(RawPath, Content)>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Content {
    File { content: StoredContent, is_executable: bool },
    Link(RawPath),
    Folder,
}

/// Lists everything below `folder`. A folder comes before its contents.
pub(super) fn survey(folder: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let describe = |entry: walkdir::DirEntry| Ok((crate::cargo::relative(entry.path(), folder), entry.metadata()?));
    walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().map(|entry| describe(entry?)).collect()
}

impl SavedOutputs {
    /// Stores what [`survey`] found. A socket or FIFO means nothing once its run is over, and is left out.
    pub(super) fn store(
        folder: &Path,
        found: Vec<(PathBuf, fs::Metadata)>,
        redactor: &Redactor<'_>,
        store: &ContentStore,
    ) -> Result<Self> {
        let mut saved = Vec::new();
        for (path, metadata) in found {
            let file = folder.join(&path);
            let content = if metadata.is_file() {
                let content = redactor.store(File::open(file)?, store)?;
                Content::File { content, is_executable: files::is_executable(&metadata) }
            } else if metadata.is_symlink() {
                Content::Link(RawPath(fs::read_link(file)?))
            } else if metadata.is_dir() {
                Content::Folder
            } else {
                continue;
            };
            saved.push((RawPath(path), content));
        }
        Ok(Self(saved))
    }

    /// Each link's target and each saved path. For a path in one of the declared `outs`, only the part below the out.
    pub(super) fn names<'s>(&'s self, outs: &'s [MadeFile]) -> impl Iterator<Item = &'s Path> {
        self.0.iter().flat_map(|(path, content)| {
            let chosen = outs.iter().find_map(|out| path.strip_prefix(&out.path).ok()).unwrap_or(path);
            let is_declared = outs.iter().any(|out| out.path.starts_with(&**path));
            let link = if let Content::Link(text) = content { Some(&**text) } else { None };
            (!is_declared).then_some(chosen).into_iter().chain(link)
        })
    }

    /// Writes copies into the empty `folder`. `values` has the value of each of the entry's references.
    pub(super) fn restore(&self, folder: &Path, store: &ContentStore, values: &[&OsString]) -> io::Result<()> {
        let mut made = std::collections::HashSet::from([Path::new("")]);
        for (path, content) in &self.0 {
            // An entry may come from another machine, and none of its files may land outside the folder.
            let is_plain = matches!(path.components().next_back(), Some(Component::Normal(_)));
            if !(is_plain && path.parent().is_some_and(|parent| made.contains(parent))) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let place = folder.join(&**path);
            match content {
                Content::Folder => {
                    fs::create_dir(place)?;
                    made.insert(path);
                }
                Content::Link(text) => files::symlink(text, &place)?,
                Content::File { content, is_executable } => {
                    content.restore(store, values, &mut files::create_new(&place, *is_executable)?)?;
                }
            }
        }
        Ok(())
    }
}
