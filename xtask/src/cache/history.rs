//! What the cache remembers of a workspace between commands. None of it decides a verdict, so it is safe to lose.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::digests::FileDigestCache;
use super::folder::{CacheFolder, WORKSPACES};
use super::merkle::{Listing, MerkleStore};
use crate::cas::Digest;
use crate::files::FileStat;

/// The prefix of the record that holds the digests of files outside workspaces.
const HOST: &str = "host";
/// The suffix that is added to a target's name to name the target's outline in the history.
pub(super) const OF_OUTLINE: &str = " outline";

/// The digests of files, and each target's last inputs and duration.
pub(crate) struct History {
    pub(super) folder: CacheFolder,
    pub(super) root: PathBuf,
    /// A name for the workspace that is the same in each of its checkouts.
    pub(super) workspace: String,
    /// The digests of the files in the workspace, then those of files outside it, which all workspaces share.
    digests: [FileDigestCache; 2],
    pub(super) trees: MerkleStore,
    /// The prefix of the names of this checkout's records.
    prefix: String,
    /// The prefix of the checkout that `earlier` comes from: this one, or if it is fresh, the most recently used one.
    source: String,
    /// The name of the record that holds the prefix of the workspace's most recently used checkout.
    last_checkout: String,
    earlier: BTreeMap<String, TargetHistory>,
    /// For a fresh checkout, the keys that targets' executables last had in the checkout that `earlier` comes from.
    keys_elsewhere: BTreeMap<String, Digest>,
    current: Mutex<BTreeMap<String, TargetHistory>>,
    /// Loads the listings of earlier inputs at most once. They are large, so they are read only when needed.
    recalled: Once,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct TargetHistory {
    key: Option<Digest>,
    duration: Option<Duration>,
}

impl History {
    /// Loads the history of the checkout at `root`. `name` identifies the workspace across its checkouts.
    pub(crate) fn load(folder: CacheFolder, root: &Path, name: &str) -> Self {
        // If the folder cannot be made, the error is reported with the first result that cannot be kept.
        let _ = folder.create();
        let prefix = Digest::of_bytes(root.as_os_str().as_encoded_bytes()).to_string();
        let last_checkout = format!("{}.last", Digest::of_bytes(name.as_bytes()));
        let targets = |prefix: String| Some((folder.record(WORKSPACES, &format!("{prefix}.targets"))?, prefix));
        let known = targets(prefix.clone()).or_else(|| targets(folder.record(WORKSPACES, &last_checkout)?));
        let (mut earlier, source): (BTreeMap<String, TargetHistory>, _) = known.unwrap_or_default();
        // Only the key of an outline can be compared from one checkout to another.
        let is_foreign = |name: &str| source != prefix && !name.ends_with(OF_OUTLINE);
        let foreign = earlier.iter_mut().filter(|(name, _)| is_foreign(name));
        let keys_elsewhere = foreign.filter_map(|(name, last)| Some((name.clone(), last.key.take()?))).collect();
        let digests =
            |owner| FileDigestCache::new(folder.record(WORKSPACES, &format!("{owner}.digests")).unwrap_or_default());
        Self {
            digests: [&*prefix, HOST].map(digests),
            trees: MerkleStore::default(),
            current: Mutex::new(earlier.clone()),
            recalled: Once::new(),
            root: root.to_owned(),
            workspace: name.to_owned(),
            folder,
            prefix,
            source,
            last_checkout,
            earlier,
            keys_elsewhere,
        }
    }

    pub(super) fn digests(&self, file: &Path) -> &FileDigestCache {
        &self.digests
            [usize::from(!file.as_os_str().as_encoded_bytes().starts_with(self.root.as_os_str().as_encoded_bytes()))]
    }

    /// Whether an earlier command has run the target with this `name`, or answered it from a cache.
    pub(crate) fn knows(&self, name: &str) -> bool {
        self.earlier.contains_key(name)
    }

    /// The digest of the file at `path`. The file is read only if it is new or has changed.
    pub(crate) fn digest_of(&self, path: &Path, stat: FileStat) -> std::io::Result<Digest> {
        self.digests(path).get(stat, || Digest::of_file(path))
    }

    /// How long the target with this `name` took when it last ran.
    pub(crate) fn duration_of(&self, name: &str) -> Option<Duration> {
        self.earlier.get(name)?.duration
    }

    pub(crate) fn took(&self, name: &str, duration: Duration) {
        self.current().entry(name.to_owned()).or_default().duration = Some(duration);
    }

    /// The key that the target `name` had in the last command. Also loads the key's listings into `trees`.
    pub(super) fn last_key(&self, name: &str) -> Option<Digest> {
        self.recall();
        self.earlier.get(name)?.key
    }

    /// For a target without a [last key](Self::last_key), a key that tells where it last ran, in any checkout.
    pub(super) fn key_elsewhere(&self, name: &str) -> Option<Digest> {
        self.last_key(&format!("{name}{OF_OUTLINE}")).or_else(|| self.keys_elsewhere.get(name).copied())
    }

    pub(super) fn remember_key(&self, name: &str, key: Digest) {
        self.current().entry(name.to_owned()).or_default().key = Some(key);
    }

    /// Writes the changed records to the cache folder, and brings the cache within its size limit.
    pub(crate) fn save(&self) -> Result<()> {
        let current = self.current().clone();
        let name = |ending: &str| format!("{}.{ending}", self.prefix);
        let has_changed =
            |(name, last): (&String, &TargetHistory)| last.key != self.earlier.get(name).and_then(|last| last.key);
        // The next miss is explained from these, however many commands are answered from the cache until then.
        for record in [&name("inputs"), &self.last_checkout] {
            self.folder.mark_used(WORKSPACES, record);
        }
        let write = || {
            if current == self.earlier {
                return Ok(());
            } else if self.source != self.prefix || current.iter().any(has_changed) {
                self.recall();
                let listings = self.trees.reachable(current.values().filter_map(|last| last.key), usize::MAX);
                self.folder.put_record(WORKSPACES, &name("inputs"), &listings)?;
                self.folder.put_record(WORKSPACES, &self.last_checkout, &self.prefix)?;
            }
            self.folder.put_record(WORKSPACES, &name("targets"), &current)
        };
        let keep = |(digests, owner): (&FileDigestCache, &str)| {
            digests.news().map_or(Ok(()), |all| self.folder.put_record(WORKSPACES, &format!("{owner}.digests"), &all))
        };
        let written = write();
        let news = self.digests.iter().zip([&*self.prefix, HOST]).try_for_each(keep);
        self.folder.trim().and(written).and(news)
    }

    fn recall(&self) {
        self.recalled.call_once(|| {
            let listings: Option<BTreeMap<Digest, Arc<Listing>>> =
                self.folder.record(WORKSPACES, &format!("{}.inputs", self.source));
            self.trees.extend(listings.unwrap_or_default());
        });
    }

    fn current(&self) -> MutexGuard<'_, BTreeMap<String, TargetHistory>> {
        self.current.lock().expect("nothing panics under this lock")
    }
}
