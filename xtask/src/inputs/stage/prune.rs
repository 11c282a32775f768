//! Removing the programs and made files that no runfiles tree links to any more.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::action::{INDEX, Runfiles};
use crate::cargo::Workspace;
use crate::cas::{Digest, seal, unseal};
use crate::files::{self, RawPath};

const STORES: [&str; 2] = ["programs", "made"];
/// The folder of [`TreeLinks`] records. Raise its version whenever their format changes.
const RECORDS: &str = "links-v1";

#[derive(Serialize, Deserialize)]
struct TreeLinks {
    tree: RawPath,
    /// The names of the store entries that the tree links to.
    digests: Vec<OsString>,
}

/// Records which store entries `tree` links to. If the tree `was_current`, an existing record is kept.
pub(super) fn record(workspace: &Workspace, tree: &Path, runfiles: &Runfiles, was_current: bool) -> Result<()> {
    let file = || {
        workspace.state_folder().join(RECORDS).join(Digest::of_bytes(tree.as_os_str().as_encoded_bytes()).to_string())
    };
    if was_current && (runfiles.made.is_empty() || file().exists()) {
        return Ok(());
    } else if runfiles.made.is_empty() {
        return Ok(files::remove(&file())?);
    }
    let digests = runfiles.made.values().filter_map(|file| Some(file.parent()?.file_name()?.to_owned())).collect();
    files::publish(&file(), &seal(&TreeLinks { tree: tree.into(), digests })?)
}

/// Removes unlinked store entries, ignoring errors. Call it last. It does nothing while another command uses them.
pub(crate) fn prune(workspace: &Workspace) {
    let entries_of = |name: &str| {
        let folder = workspace.state_folder().join(name);
        Vec::from_iter(files::names_in(&folder).unwrap_or_default().into_iter().map(|name| folder.join(name)))
    };
    if !workspace.takes_stores_over() {
        return;
    }
    let mut linked = BTreeSet::new();
    for record in entries_of(RECORDS) {
        let links = std::fs::read(&record).ok().and_then(|bytes| unseal::<TreeLinks>(&bytes));
        match links.filter(|links| links.tree.join(INDEX).exists()) {
            Some(links) => linked.extend(links.digests),
            None => _ = files::remove(&record),
        }
    }
    let is_linked = |entry: &PathBuf| entry.file_name().is_some_and(|name| linked.contains(name));
    STORES
        .into_iter()
        .flat_map(entries_of)
        .filter(|entry| !is_linked(entry))
        .for_each(|entry| _ = files::remove(&entry));
}
