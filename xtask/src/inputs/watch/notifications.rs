//! The system's notifications of changes in folders. They only say when to look; the files say what has changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use notify::{ErrorKind, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

/// Changes count as over once none has come for this long. An editor saves a file in several steps.
const QUIET: Duration = Duration::from_millis(50);
/// A file that is written without a pause, such as a log, delays a look at the others by at most this long.
const LONGEST_BURST: Duration = Duration::from_millis(500);

pub(super) struct FolderNotifications {
    system: RecommendedWatcher,
    /// Each watched folder, with its identity on the disk. A folder that was made anew has to be watched anew.
    watched: BTreeSet<(PathBuf, Option<(u64, u64)>)>,
    /// Holds a message if something has happened since the last one was taken.
    news: Receiver<()>,
}

impl FolderNotifications {
    pub(super) fn new() -> Result<Self> {
        let (sender, news) = mpsc::sync_channel(1);
        let system = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                let _ = sender.try_send(());
            }
        });
        Ok(Self { system: system.context("cannot watch for changes")?, watched: BTreeSet::new(), news })
    }

    /// Watches the entries of these `folders`, and of no others. Returns whether one of them was not watched before.
    pub(super) fn watch(&mut self, folders: BTreeSet<PathBuf>) -> Result<bool> {
        let identified = |folder: PathBuf| {
            let identity = crate::files::FileStat::of(&folder.join(".")).ok().map(|stat| stat.identity);
            (folder, identity)
        };
        let before = std::mem::replace(&mut self.watched, folders.into_iter().map(identified).collect());
        // The system has already dropped the watch on a folder that is gone.
        before.difference(&self.watched).for_each(|(folder, _)| _ = self.system.unwatch(folder));
        for (folder, _) in self.watched.difference(&before) {
            if let Err(error) = self.system.watch(folder, RecursiveMode::NonRecursive)
                && matches!(error.kind, ErrorKind::MaxFilesWatch)
            {
                let cure = "on Linux, raise `fs.inotify.max_user_watches`";
                return Err(error).with_context(|| format!("cannot watch {} folders; {cure}", self.watched.len()));
            }
        }
        Ok(!self.watched.is_subset(&before))
    }

    /// Waits at most `patience` for something to happen, and then until it is over. Returns whether anything happened.
    pub(super) fn wait(&self, patience: Duration) -> bool {
        let has_news = self.news.recv_timeout(patience).is_ok();
        let start = Instant::now();
        while has_news && start.elapsed() < LONGEST_BURST && self.news.recv_timeout(QUIET).is_ok() {}
        has_news
    }
}
