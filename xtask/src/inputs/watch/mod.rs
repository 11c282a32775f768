//! Waiting for a change to a source, a manifest or declared data.
//!
//! A notification only makes the watcher look. A file counts as changed if its bytes or its permissions are others.

mod notifications;
mod stops;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use data_rules::{FileTree, Layout, Platform, Rules};
use walkdir::{DirEntry, WalkDir};

use crate::cargo::Cargo;
use crate::cas::{Digest, Hasher};
use crate::files::{self, FileKind, FileStat};
use notifications::FolderNotifications;
pub(crate) use stops::StopPolicy;

const LARGE_DATA: u64 = 1 << 20;

pub(crate) struct Watcher {
    layout: Layout,
    platform: Platform,
    lockfiles: Vec<PathBuf>,
    /// The files by which rustup chooses the toolchain.
    toolchain_files: Vec<PathBuf>,
    /// Files that are watched by name: Cargo's configuration, and the files that runs were seen to use.
    named: BTreeSet<PathBuf>,
    /// The declared data files, as of the last time that the declarations could be read.
    data: FileTree,
    /// The state of each watched file that exists, by its absolute path.
    files: BTreeMap<PathBuf, FileState>,
    last_look: SystemTime,
    notifications: FolderNotifications,
    /// True if something may have changed in a folder before it was watched.
    may_have_missed: bool,
}

#[derive(Clone, Copy)]
struct FileState {
    stat: FileStat,
    /// The digest of a file's bytes or a folder's names. Large data is read only once it has changed.
    content: Option<Digest>,
}

impl Watcher {
    /// Records the workspace's current state, and starts to watch it.
    pub(crate) fn new(cargo: &Cargo) -> Result<Self> {
        let here = std::env::current_dir()?;
        let names = ["rust-toolchain", "rust-toolchain.toml"];
        let mut toolchain_files: Vec<_> =
            here.ancestors().flat_map(|folder| names.map(|name| folder.join(name))).collect();
        toolchain_files.push(cargo.launcher.rustup_home().join("settings.toml"));
        let mut watcher = Self {
            layout: cargo.workspace.layout(),
            platform: cargo.toolchain.main_platform().clone(),
            lockfiles: Vec::new(),
            named: toolchain_files.iter().cloned().collect(),
            data: FileTree::default(),
            files: BTreeMap::new(),
            last_look: SystemTime::now(),
            notifications: FolderNotifications::new()?,
            may_have_missed: false,
            toolchain_files,
        };
        watcher.follow(cargo).map(|()| watcher)
    }

    /// Takes on the members and the configuration that `cargo` has found. What has changed until now is not reported.
    pub(crate) fn follow(&mut self, cargo: &Cargo) -> Result<()> {
        self.layout = cargo.workspace.layout();
        self.lockfiles = cargo.lockfiles().collect();
        let settings = [".cargo/config.toml", ".cargo/config"].map(|name| self.layout.root.join(name));
        // An update of the toolchain replaces its compiler.
        let compiler = cargo.toolchain.sysroot.join("bin/rustc");
        self.named.extend(settings.into_iter().chain(self.lockfiles.clone()).chain([compiler]));
        self.named.extend(cargo.launcher.config.files().map(Path::to_owned));
        self.look().map(drop)
    }

    /// Adds the `sources` of a run that began at `started`. Returns the files that have changed and were not yet reported.
    pub(crate) fn add_sources(
        &mut self,
        started: SystemTime,
        sources: impl Iterator<Item = PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        let mut changed = Vec::new();
        for path in sources.filter(|path| self.named.insert(path.clone())) {
            if let Some(state) = FileState::of(&path, true).filter(|_| !self.files.contains_key(&path)) {
                changed.extend(state.stat.changed_after(started).then(|| path.clone()));
                self.files.insert(path, state);
            }
        }
        Ok(changed.into_iter().chain(self.look()?.into_iter().map(|(path, _)| path)).collect())
    }

    /// Waits at most `patience` for a notification. Returns the files that have changed, each with whether it is new.
    pub(crate) fn changes_within(&mut self, patience: Duration) -> Result<Vec<(PathBuf, bool)>> {
        if self.notifications.wait(patience) || self.may_have_missed { self.look() } else { Ok(Vec::new()) }
    }

    pub(crate) fn is_lockfile(&self, path: &Path) -> bool {
        self.lockfiles.iter().any(|file| file == path)
    }

    pub(crate) fn chooses_toolchain(&self, path: &Path) -> bool {
        self.toolchain_files.iter().any(|file| file == path)
    }

    /// `path` from the workspace root, unless it lies outside the workspace.
    pub(crate) fn shown(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.layout.root).unwrap_or(path).to_owned()
    }

    /// Returns the files that have appeared, vanished or changed since the last look, each with whether it has appeared.
    fn look(&mut self) -> Result<Vec<(PathBuf, bool)>> {
        let last_look = std::mem::replace(&mut self.last_look, SystemTime::now());
        let (code, mut folders) = self.walk();
        let data = self.data.leaves().map(|path| self.layout.root.join(path));
        let watched: BTreeSet<_> = data.chain(code.iter().cloned()).collect();
        let parents: BTreeSet<_> = watched.iter().filter_map(|path| path.parent()).collect();
        folders.extend(parents.into_iter().map(Path::to_owned));
        folders.extend(self.named.iter().filter(|path| path.is_dir()).cloned());
        // A missing folder is made in the nearest one above it.
        let existing = folders.iter().filter_map(|folder| folder.ancestors().find(|above| above.is_dir()));
        self.may_have_missed = self.notifications.watch(existing.map(Path::to_owned).collect())?;

        let mut before = std::mem::take(&mut self.files);
        let mut news = Vec::new();
        for path in watched {
            let earlier = before.remove(&path);
            let now = match earlier {
                Some(earlier) if FileStat::of(&path).is_ok_and(|stat| stat == earlier.stat) => Some(earlier),
                _ => FileState::of(&path, earlier.is_some() || code.contains(&path)),
            };
            if !earlier.zip(now).map_or(earlier.is_none() && now.is_none(), |(earlier, now)| earlier.is_like(now)) {
                news.push((path.clone(), earlier.is_none()));
            }
            self.files.extend(now.map(|now| (path, now)));
        }
        news.extend(before.into_keys().filter(|path| path.symlink_metadata().is_err()).map(|path| (path, false)));
        // A changed manifest can add files to the watched set, although the files did not change.
        if news.iter().any(|(path, _)| path.ends_with("Cargo.toml")) {
            let is_old = |path: &Path| !path.ends_with("Cargo.toml") && !self.files[path].stat.changed_after(last_look);
            news.retain(|(path, is_new)| !(*is_new && is_old(path)));
        }
        Ok(news)
    }

    /// Reads the declarations again. Returns the files to watch besides the data, and the folders where more may appear.
    fn walk(&mut self) -> (BTreeSet<PathBuf>, BTreeSet<PathBuf>) {
        let root = &self.layout.root;
        let mut files = self.named.clone();
        let mut folders = BTreeSet::new();
        let outside = self.layout.packages.iter().filter(|package| package.folder.starts_with(".."));
        let tops = outside.map(|package| root.join(&package.folder)).chain([root.clone()]);
        let is_walked = |entry: &DirEntry| {
            may_hold_code(entry) && !self.layout.build_folders.iter().any(|built| built == entry.path())
        };
        for entry in tops.flat_map(|top| WalkDir::new(top).into_iter().filter_entry(is_walked)).flatten() {
            if entry.file_type().is_dir() {
                folders.insert(entry.into_path());
            } else if entry.path().extension() == Some("rs".as_ref()) || entry.file_name() == "Cargo.toml" {
                files.insert(entry.into_path());
            }
        }
        if let Ok(rules) = Rules::load(self.layout.clone()) {
            self.data = rules.all_files(&self.platform);
            // Optional data may appear in a folder that the walk above passes over, such as `.cache`.
            for prefix in rules.optional_prefixes(&self.platform) {
                folders.extend(prefix.ancestors().map(|folder| root.join(folder)));
            }
        }
        (files, folders)
    }
}

impl FileState {
    /// `None` if nothing is at `path`.
    fn of(path: &Path, even_if_large: bool) -> Option<Self> {
        let stat = FileStat::of(path).ok()?;
        let of_names = |names: Vec<_>| names.iter().fold(&mut Hasher::default(), Hasher::text).finish();
        let content = match stat.kind() {
            FileKind::File if even_if_large || stat.size <= LARGE_DATA => Digest::of_file(path).ok(),
            FileKind::Folder => files::sorted_names_in(path).ok().map(of_names),
            _ => None,
        };
        Some(Self { stat, content })
    }

    fn is_like(self, other: Self) -> bool {
        self.stat == other.stat
            || (self.content.is_some() && (self.content, self.stat.mode) == (other.content, other.stat.mode))
    }
}

/// False for cache folders, and for names that start with a dot, where editors and other tools keep their files.
fn may_hold_code(entry: &DirEntry) -> bool {
    let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
    entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_cache())
}
