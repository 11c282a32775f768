//! The system's notifications of changes in folders. They only say when to look; the files say what has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use notify::event::ModifyKind;
use notify::{ErrorKind, Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

/// Changes count as over once none has come for this long. An editor saves a file in several steps.
const QUIET: Duration = Duration::from_millis(50);
/// A file that is written without a pause, such as a log, delays a look at the others by at most this long.
const LONGEST_BURST: Duration = Duration::from_millis(500);

pub(super) struct FolderNotifications {
    system: RecommendedWatcher,
    /// Each watched folder, with its identity on the disk. A path that leads to another folder has to be watched anew.
    watched: BTreeSet<(PathBuf, Option<(u64, u64)>)>,
    /// The paths that were removed or renamed. A folder that is made in the place of one may get its identity too.
    gone: Receiver<PathBuf>,
    /// Holds a message if something has happened since the last one was taken.
    news: Receiver<()>,
}

impl FolderNotifications {
    pub(super) fn new() -> Result<Self> {
        let (sender, news) = mpsc::sync_channel(1);
        let (gone_sender, gone) = mpsc::channel();
        let system = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let paths = match event {
                // Notifications were lost, so anything may be gone. The empty path stands for all.
                Ok(event) if event.need_rescan() => vec![PathBuf::new()],
                Ok(Event { kind: EventKind::Access(_), .. }) => return,
                Ok(Event { kind: EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)), paths, .. }) => paths,
                _ => Vec::new(),
            };
            paths.into_iter().for_each(|path| _ = gone_sender.send(path));
            let _ = sender.try_send(());
        });
        Ok(Self { system: system.context("cannot watch for changes")?, watched: BTreeSet::new(), gone, news })
    }

    /// Watches the entries of these `folders`, and of no others. Returns whether one of them was not watched before.
    pub(super) fn watch(&mut self, folders: BTreeSet<PathBuf>) -> Result<bool> {
        let identified = |folder: PathBuf| {
            let identity = crate::files::FileStat::of(&folder.join(".")).ok().map(|stat| stat.identity);
            (folder, identity)
        };
        let gone: BTreeSet<_> = self.gone.try_iter().collect();
        let is_gone = |folder: &Path| gone.contains(Path::new("")) || folder.ancestors().any(|it| gone.contains(it));
        let before = std::mem::replace(&mut self.watched, folders.into_iter().map(identified).collect());
        let (kept, ended): (BTreeSet<_>, _) =
            before.into_iter().partition(|watched| self.watched.contains(watched) && !is_gone(&watched.0));
        // The system has already dropped the watch on a folder that was removed.
        ended.iter().for_each(|(folder, _)| _ = self.system.unwatch(folder));
        for (folder, _) in self.watched.difference(&kept) {
            if let Err(error) = self.system.watch(folder, RecursiveMode::NonRecursive)
                && matches!(error.kind, ErrorKind::MaxFilesWatch)
            {
                let cure = "on Linux, raise `fs.inotify.max_user_watches`";
                return Err(error).with_context(|| format!("cannot watch {} folders; {cure}", self.watched.len()));
            }
        }
        Ok(!self.watched.is_subset(&kept))
    }

    /// Waits at most `patience` for something to happen, and then until it is over. Returns whether anything happened.
    pub(super) fn wait(&self, patience: Duration) -> bool {
        let has_news = self.news.recv_timeout(patience).is_ok();
        let start = Instant::now();
        while has_news && start.elapsed() < LONGEST_BURST && self.news.recv_timeout(QUIET).is_ok() {}
        has_news
    }
}
