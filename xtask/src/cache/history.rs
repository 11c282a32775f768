//! What is remembered of one workspace. None of it decides a verdict, and all of it can be lost.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::digests::Digests;
use super::folder::{CacheFolder, WORKSPACES};
use super::merkle::{Listing, MerkleStore};
use crate::cas::Digest;

/// The digests of files, and each target's last inputs and duration.
pub(crate) struct History {
    pub(super) folder: CacheFolder,
    pub(super) digests: Digests,
    pub(super) trees: MerkleStore,
    /// Starts the name of each of its records.
    prefix: String,
    earlier: BTreeMap<String, Last>,
    now: Mutex<BTreeMap<String, Last>>,
    /// The listings of earlier inputs are large, and read only when they are needed.
    recalled: Once,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Last {
    key: Option<Digest>,
    duration: Option<Duration>,
}

impl History {
    pub(crate) fn load(folder: CacheFolder, root: &Path) -> Self {
        // If it cannot be made, the first result that cannot be kept says so.
        let _ = folder.create();
        let prefix = Digest::of_bytes(root.as_os_str().as_encoded_bytes()).to_string();
        let known = folder.record(WORKSPACES, &format!("{prefix}.digests"));
        let earlier: BTreeMap<_, _> = folder.record(WORKSPACES, &format!("{prefix}.targets")).unwrap_or_default();
        Self {
            digests: Digests::new(known.unwrap_or_default()),
            trees: MerkleStore::default(),
            now: Mutex::new(earlier.clone()),
            recalled: Once::new(),
            folder,
            prefix,
            earlier,
        }
    }

    /// How long it took when it last ran.
    pub(crate) fn duration_of(&self, name: &str) -> Option<Duration> {
        self.earlier.get(name)?.duration
    }

    pub(crate) fn took(&self, name: &str, duration: Duration) {
        self.now().entry(name.to_owned()).or_default().duration = Some(duration);
    }

    /// The key that it had in the last command, whose listings are then in the pool.
    pub(super) fn last_key(&self, name: &str) -> Option<Digest> {
        self.recall();
        self.earlier.get(name)?.key
    }

    pub(super) fn has_key(&self, name: &str, key: Digest) {
        self.now().entry(name.to_owned()).or_default().key = Some(key);
    }

    /// Writes down what is new, and brings the cache within its limit.
    pub(crate) fn save(&self) -> Result<()> {
        let (now, name) = (self.now().clone(), |ending: &str| format!("{}.{ending}", self.prefix));
        let write = || {
            if now.iter().any(|(name, last)| last.key != self.earlier.get(name).and_then(|last| last.key)) {
                self.recall();
                let listings = self.trees.reachable(now.values().filter_map(|last| last.key), usize::MAX);
                self.folder.put_record(WORKSPACES, &name("inputs"), &listings)?;
            }
            if now == self.earlier { Ok(()) } else { self.folder.put_record(WORKSPACES, &name("targets"), &now) }
        };
        let (written, digests) = (write(), name("digests"));
        let news = self.digests.news().map_or(Ok(()), |all| self.folder.put_record(WORKSPACES, &digests, &all));
        self.folder.trim().and(written).and(news)
    }

    fn recall(&self) {
        self.recalled.call_once(|| {
            let listings: Option<BTreeMap<Digest, Arc<Listing>>> =
                self.folder.record(WORKSPACES, &format!("{}.inputs", self.prefix));
            self.trees.extend(listings.unwrap_or_default());
        });
    }

    fn now(&self) -> MutexGuard<'_, BTreeMap<String, Last>> {
        self.now.lock().expect("nothing panics under this lock")
    }
}
