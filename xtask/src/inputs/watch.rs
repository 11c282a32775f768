//! Waiting for a change to a source, a manifest or declared data.
//!
//! The watcher polls, which works the same on every system and file system. A poll checks only the watched files and
//! folders. The workspace is walked again only after one of them has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use data_rules::{FileTree, Layout, Platform, Rules};
use walkdir::{DirEntry, WalkDir};

use crate::cargo::Cargo;
use crate::files::FileStat;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause lasts this many times as long as the last poll, so that a large workspace does not keep a CPU busy.
const IDLENESS: u32 = 10;

pub(crate) struct Watcher {
    layout: Layout,
    platform: Platform,
    lockfiles: Vec<PathBuf>,
    /// Files that are watched by name: Cargo's configuration, and the files that builds were seen to read.
    named: BTreeSet<PathBuf>,
    /// The declared data files, as of the last time that the declarations could be read.
    data: FileTree,
    files: States,
    folders: States,
    last_look: SystemTime,
    /// The files that changed during the last run.
    changed: BTreeSet<PathBuf>,
}

/// The state of each watched path, by absolute path. A missing path has `None`.
type States = BTreeMap<PathBuf, Option<FileStat>>;

impl Watcher {
    /// Records the workspace's current state. It keeps watching the sources that an `earlier` watcher knew.
    pub(crate) fn new(cargo: &Cargo, earlier: Option<Self>) -> Self {
        let layout = cargo.workspace.layout();
        let lockfiles = Vec::from_iter(cargo.lockfiles());
        let (mut named, data) = earlier.map(|earlier| (earlier.named, earlier.data)).unwrap_or_default();
        let settings = [".cargo/config.toml", ".cargo/config", "rust-toolchain", "rust-toolchain.toml"];
        named.extend(settings.map(|name| layout.root.join(name)).into_iter().chain(lockfiles.clone()));
        named.extend(cargo.launcher.config.files().map(Path::to_owned));
        let platform = cargo.toolchain.main_platform().clone();
        let files = States::new();
        let folders = States::new();
        let last_look = SystemTime::now();
        let changed = BTreeSet::new();
        let mut watcher = Self { layout, platform, lockfiles, named, data, files, folders, last_look, changed };
        watcher.look();
        watcher
    }

    /// Adds the `sources` of a run that began at `started`. Files that the run has `written` do not count as changed.
    pub(crate) fn after_run(&mut self, started: SystemTime, sources: BTreeSet<PathBuf>, written: &BTreeSet<PathBuf>) {
        for path in sources {
            // A source that changed during the run gets no state, so that the next look reports it.
            self.files.entry(path.clone()).or_insert_with(|| state(&path).filter(|stat| !stat.changed_after(started)));
            self.named.insert(path);
        }
        let news = self.look().into_iter();
        self.changed = news.filter(|path| !written.contains(path) && !self.lockfiles.contains(path)).collect();
    }

    /// Blocks until files have changed and the changes have stopped. Returns the changed files.
    pub(crate) fn wait(&mut self) -> Vec<PathBuf> {
        let mut changed = std::mem::take(&mut self.changed);
        loop {
            let start = Instant::now();
            let is_calm = self.files.iter().chain(&self.folders).all(|(path, before)| state(path) == *before);
            let news = if is_calm { Vec::new() } else { self.look() };
            if news.is_empty() && !changed.is_empty() {
                let from_root = |path: &PathBuf| path.strip_prefix(&self.layout.root).unwrap_or(path).to_owned();
                return changed.iter().map(from_root).collect();
            }
            changed.extend(news);
            std::thread::sleep(SHORTEST_PAUSE.max(start.elapsed() * if changed.is_empty() { IDLENESS } else { 0 }));
        }
    }

    /// Walks the workspace for the files to watch. Returns the files that appeared, vanished or changed.
    fn look(&mut self) -> Vec<PathBuf> {
        let last_look = std::mem::replace(&mut self.last_look, SystemTime::now());
        let root = &self.layout.root;
        let mut files = self.named.clone();
        let mut folders = States::new();
        let outside = self.layout.packages.iter().filter(|package| package.folder.starts_with(".."));
        let tops = outside.map(|package| root.join(&package.folder)).chain([root.clone()]);
        for entry in tops
            .flat_map(|top| {
                WalkDir::new(top).into_iter().filter_entry(|entry| {
                    may_hold_code(entry) && !self.layout.build_folders.iter().any(|built| built == entry.path())
                })
            })
            .flatten()
        {
            if entry.file_type().is_dir() {
                folders.insert(entry.path().to_owned(), state(entry.path()));
            } else if entry.path().extension() == Some("rs".as_ref()) || entry.file_name() == "Cargo.toml" {
                files.insert(entry.into_path());
            }
        }
        if let Ok(rules) = Rules::load(self.layout.clone()) {
            self.data = rules.all_files(&self.platform);
            // Optional data may appear in a folder that the walk above passes over, such as `.cache`.
            for prefix in rules.optional_prefixes(&self.platform) {
                let way = prefix.ancestors().map(|folder| root.join(folder));
                folders.extend(way.map(|folder| (folder.clone(), state(&folder))));
            }
        }
        for path in self.data.leaves().map(|path| root.join(path)) {
            let folder = path.parent().unwrap_or(root);
            if !folders.contains_key(folder) {
                folders.insert(folder.to_owned(), state(folder));
            }
            files.insert(path);
        }
        let now: States =
            files.into_iter().map(|path| (state(&path), path)).map(|(state, path)| (path, state)).collect();
        let before = std::mem::replace(&mut self.files, now);
        self.folders = folders;
        let differs =
            |path: &&PathBuf| before.get(*path).copied().flatten() != self.files.get(*path).copied().flatten();
        let news: BTreeSet<_> = before.keys().chain(self.files.keys()).filter(differs).collect();
        // A changed manifest can add files to the watched set, or drop them, although the files did not change.
        let has_manifest = news.iter().any(|path| path.ends_with("Cargo.toml"));
        let is_as_it_was = |path: &Path| {
            !(before.contains_key(path) && self.files.contains_key(path))
                && state(path).is_some_and(|stat| !stat.changed_after(last_look))
        };
        news.into_iter()
            .filter(|path| path.ends_with("Cargo.toml") || !(has_manifest && is_as_it_was(path)))
            .cloned()
            .collect()
    }
}

fn state(path: &Path) -> Option<FileStat> {
    FileStat::of(path).ok()
}

/// False for cache folders, and for names that start with a dot, where editors and other tools keep their files.
fn may_hold_code(entry: &DirEntry) -> bool {
    let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
    entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_cache())
}
