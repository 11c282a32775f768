//! The digests of files, remembered by what the file system says of them, so that none is read twice.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::listing::Item;
use crate::cas::Digest;

/// A file's time comes from a clock that lags by up to one tick of the kernel.
const TICK: Duration = Duration::from_millis(20);
/// The same on a file system that keeps whole seconds, or every second one.
const COARSE_TICK: Duration = Duration::from_secs(2);
/// How many records of files that a run did not ask about are always carried over.
const MOST_IDLE: usize = 50_000;

/// What `lstat` says. Any change to a file moves its ctime, which no program can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    /// The device and the inode.
    identity: (u64, u64),
    pub(super) size: u64,
    mode: u32,
    modified: (i64, u32),
    changed: (i64, u32),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Folder,
    Link,
    Device,
    /// A socket or a FIFO: a way to another process.
    Channel,
}

pub(super) struct Digests {
    /// From earlier runs, sorted.
    known: Vec<(FileStat, Digest)>,
    is_used: Vec<AtomicBool>,
    learned: Mutex<HashMap<(u64, u64), (FileStat, Digest)>>,
}

impl FileStat {
    #[cfg(unix)]
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        Self::at(rustix::fs::CWD, path)
    }

    /// Spares the kernel the walk to `folder`.
    #[cfg(unix)]
    pub(super) fn inside(folder: &fs::File, name: &Path) -> io::Result<Self> {
        Self::at(folder, name)
    }

    #[cfg(unix)]
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn at(folder: impl std::os::fd::AsFd, path: &Path) -> io::Result<Self> {
        let found = rustix::fs::statat(folder, path, rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Self {
            identity: (found.st_dev as u64, found.st_ino as u64),
            size: found.st_size as u64,
            mode: found.st_mode as u32,
            modified: (found.st_mtime as i64, found.st_mtime_nsec as u32),
            changed: (found.st_ctime as i64, found.st_ctime_nsec as u32),
        })
    }

    /// Only runs in a sandbox are cached, and there is none on these systems.
    #[cfg(not(unix))]
    pub(crate) fn of(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[cfg(not(unix))]
    pub(super) fn inside(_: &fs::File, name: &Path) -> io::Result<Self> {
        Self::of(name)
    }

    pub(super) fn kind(&self) -> Kind {
        // POSIX's numbers for the types of files.
        match self.mode & 0o170_000 {
            0o100_000 => Kind::File,
            0o040_000 => Kind::Folder,
            0o120_000 => Kind::Link,
            0o020_000 | 0o060_000 => Kind::Device,
            _ => Kind::Channel,
        }
    }

    pub(super) fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub(crate) fn changed_after(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanoseconds) > moment
    }

    /// Its type and permissions, for where nothing more of it counts.
    pub(super) fn mode(&self) -> Item {
        Item::value(self.mode.to_le_bytes())
    }

    /// Whether its last change came before `moment`, by so much that a later one gets another time.
    pub(super) fn was_settled(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        moment
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|moment| changed.saturating_add(if nanoseconds == 0 { COARSE_TICK } else { TICK }) < moment)
    }
}

impl Digests {
    pub(super) fn new(known: Vec<(FileStat, Digest)>) -> Self {
        Self { is_used: known.iter().map(|_| AtomicBool::new(false)).collect(), known, learned: Mutex::default() }
    }

    /// The digest of what has these `stat`. `compute` reads it, and must not have begun before they were taken.
    pub(super) fn get(&self, stat: FileStat, compute: impl FnOnce() -> io::Result<Digest>) -> io::Result<Digest> {
        if let Ok(index) = self.known.binary_search_by_key(&stat.identity, |(known, _)| known.identity)
            && self.known[index].0 == stat
        {
            self.is_used[index].store(true, Ordering::Relaxed);
            return Ok(self.known[index].1);
        }
        let learned = || self.learned.lock().expect("nothing panics under this lock");
        if let Some((_, digest)) = learned().get(&stat.identity).filter(|(known, _)| *known == stat) {
            return Ok(*digest);
        }
        let is_settled = stat.was_settled(SystemTime::now());
        let digest = compute()?;
        if is_settled {
            learned().insert(stat.identity, (stat, digest));
        }
        Ok(digest)
    }

    /// What to remember, if that is more than was known.
    pub(super) fn into_news(self) -> Option<Vec<(FileStat, Digest)>> {
        let learned = self.learned.into_inner().expect("nothing panics under this lock");
        if learned.is_empty() {
            return None;
        }
        let is_used: Vec<_> = self.is_used.into_iter().map(AtomicBool::into_inner).collect();
        let used = is_used.iter().filter(|used| **used).count();
        let keeps_idle = self.known.len() - used <= MOST_IDLE + 4 * (used + learned.len());
        let kept = self.known.into_iter().zip(is_used).filter(|(_, used)| *used || keeps_idle).map(|(known, _)| known);
        let mut all: Vec<_> = kept.filter(|(stat, _)| !learned.contains_key(&stat.identity)).collect();
        all.extend(learned.into_values());
        all.sort_unstable();
        Some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(changed: SystemTime) -> FileStat {
        let since = changed.duration_since(UNIX_EPOCH).unwrap();
        let changed = (since.as_secs().cast_signed(), since.subsec_nanos() | 1);
        FileStat { identity: (1, 2), size: 3, mode: 0o100_644, modified: (0, 0), changed }
    }

    #[test]
    fn a_file_is_read_again_only_if_it_changed_or_may_yet_change_unseen() {
        let [first, second] = [b"1", b"2"].map(|bytes| Digest::of_bytes(bytes));
        let hour = Duration::from_secs(3600);
        let (old, unsettled) = (stat(SystemTime::now() - hour), stat(SystemTime::now() + hour));

        let digests = Digests::new(Vec::new());
        assert_eq!(digests.get(old, || Ok(first)).unwrap(), first);
        let digests = Digests::new(digests.into_news().unwrap());
        assert_eq!(digests.get(old, || Ok(second)).unwrap(), first);
        assert_eq!(digests.get(unsettled, || Ok(second)).unwrap(), second);
        assert_eq!(digests.get(unsettled, || Ok(first)).unwrap(), first);
        assert!(digests.into_news().is_none());
    }
}
