//! A pass as a cache stores it, and the code that stores the files that the run left.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use data_rules::MadeFile;
use serde::{Deserialize, Serialize};

use super::discovered::DiscoveredInputs;
use super::redaction::VariableReference;
use crate::action::RunHints;
use crate::cas::{BlobId, SavedFile, SavedOutputs, StoredContentRef};
use crate::files::{self, RawPath};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActionCacheEntry {
    pub(super) duration: Duration,
    pub(super) is_remote: bool,
    pub(super) output: StoredContentRef,
    pub(super) saved: SavedOutputs,
    /// The variables whose values were taken out of `output` and `saved`.
    pub(super) references: Vec<VariableReference>,
    pub(super) hints: RunHints,
    /// When the run started, if the run read the time of day.
    pub(super) clock: Option<SystemTime>,
    /// Why every variable is an input of this pass, if so. The text continues a sentence that starts with "it".
    pub(super) reads_any_variable: Option<String>,
    /// The blob with the paths on the host that the run read or looked for. Many entries share one such blob.
    pub(super) used: BlobId,
    /// The discovered inputs that are specific to this run, and so are not in the shared blob `used`.
    pub(super) own: DiscoveredInputs,
}

/// Lists everything below `folder`. A folder comes before its contents.
pub(super) fn survey(folder: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let describe = |entry: walkdir::DirEntry| Ok((crate::cargo::relative(entry.path(), folder), entry.metadata()?));
    walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter().map(|entry| describe(entry?)).collect()
}

/// Stores what [`survey`] found, each file with `store`. A socket or FIFO means nothing after its run, and is left out.
pub(super) fn save(
    folder: &Path,
    found: &[(PathBuf, fs::Metadata)],
    store: impl Fn(&Path) -> Result<StoredContentRef>,
) -> Result<SavedOutputs> {
    let mut saved = Vec::new();
    for (path, metadata) in found {
        let file = folder.join(path);
        let content = if metadata.is_file() {
            SavedFile::File { content: store(&file)?, is_executable: files::is_executable(metadata) }
        } else if metadata.is_symlink() {
            SavedFile::Link(RawPath(fs::read_link(file)?))
        } else if metadata.is_dir() {
            SavedFile::Folder
        } else {
            continue;
        };
        saved.push((RawPath(path.clone()), content));
    }
    Ok(SavedOutputs(saved))
}

/// Each link's target and each saved path. For a path in one of the declared `outs`, only the part below the out.
pub(super) fn names<'s>(saved: &'s SavedOutputs, outs: &'s [MadeFile]) -> impl Iterator<Item = &'s [u8]> {
    let names = saved.0.iter().flat_map(|(path, content)| {
        let chosen = outs.iter().find_map(|out| path.strip_prefix(&out.path).ok()).unwrap_or(path);
        let is_declared = outs.iter().any(|out| out.path.starts_with(&**path));
        let link = if let SavedFile::Link(text) = content { Some(&**text) } else { None };
        (!is_declared).then_some(chosen).into_iter().chain(link)
    });
    names.map(|name| name.as_os_str().as_encoded_bytes())
}
