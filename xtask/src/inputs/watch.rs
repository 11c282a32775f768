//! Waiting for a change to a source, a manifest or declared data.
//!
//! It polls, which works the same on every system and file system. A poll asks only about the files that matter and
//! about folders. The workspace is walked again once one of those has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use data_rules::{FileTree, Layout, Platform, Rules};
use walkdir::{DirEntry, WalkDir};

use crate::cargo::Cargo;
use crate::files::FileStat;

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// A pause lasts so many times as long as the last poll, so that a large workspace does not keep a CPU busy.
const IDLENESS: u32 = 10;

pub(crate) struct Watcher {
    layout: Layout,
    platform: Platform,
    lockfiles: Vec<PathBuf>,
    /// Cargo's configuration, and what builds were seen to read.
    named: BTreeSet<PathBuf>,
    /// What was declared when the declarations could last be read.
    data: FileTree,
    files: States,
    folders: States,
    last_look: SystemTime,
    /// What changed during the last run.
    changed: BTreeSet<PathBuf>,
}

/// By absolute paths. What is missing has no state.
type States = BTreeMap<PathBuf, Option<FileStat>>;

impl Watcher {
    /// Takes the workspace as it is now. It goes on watching the sources that an `earlier` one knew.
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

    /// Learns of more `sources` from a run that `started` then, and takes what it has `written` for no change.
    pub(crate) fn after_run(&mut self, started: SystemTime, sources: BTreeSet<PathBuf>, written: &BTreeSet<PathBuf>) {
        for path in sources {
            // One that changed during the run counts as new.
            self.files.entry(path.clone()).or_insert_with(|| state(&path).filter(|stat| !stat.changed_after(started)));
            self.named.insert(path);
        }
        let news = self.look().into_iter();
        self.changed = news.filter(|path| !written.contains(path) && !self.lockfiles.contains(path)).collect();
    }

    /// Returns the files that have changed, once the changes have stopped.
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

    /// Finds the files that matter anew, and returns those that have come, gone or changed.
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
        // Where a manifest has changed, files come into view and leave it without having changed themselves.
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

/// Editors and other tools keep their own files under names that start with a dot.
fn may_hold_code(entry: &DirEntry) -> bool {
    let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
    entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_cache())
}
