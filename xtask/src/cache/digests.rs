//! Remembers the digests of files by their `stat` data, so that an unchanged file is not read twice.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use crate::cas::Digest;
use crate::files::FileStat;

/// Up to this many digests that a command did not ask for are always kept for the next command.
const MOST_IDLE: usize = 50_000;

pub(super) struct FileDigestCache {
    /// The digests that earlier commands computed, sorted.
    known: Vec<(FileStat, Digest)>,
    is_used: Vec<AtomicBool>,
    learned: Mutex<HashMap<(u64, u64), (FileStat, Digest)>>,
}

impl FileDigestCache {
    pub(super) fn new(known: Vec<(FileStat, Digest)>) -> Self {
        Self { is_used: known.iter().map(|_| AtomicBool::new(false)).collect(), known, learned: Mutex::default() }
    }

    /// The digest of the file with this `stat`. `compute` reads the file, and must not start before `stat` is taken.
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

    /// Takes note of the `digest` of a file that the tool has just had written, and that nothing else writes to.
    pub(super) fn learn(&self, stat: FileStat, digest: Digest) {
        self.learned.lock().expect("nothing panics under this lock").insert(stat.identity, (stat, digest));
    }

    /// All the digests to store for the next command. `None` if this command has learned no new digest.
    pub(super) fn news(&self) -> Option<Vec<(FileStat, Digest)>> {
        let learned = self.learned.lock().expect("nothing panics under this lock");
        if learned.is_empty() {
            return None;
        }
        let is_used: Vec<_> = self.is_used.iter().map(|used| used.load(Ordering::Relaxed)).collect();
        let used = is_used.iter().filter(|used| **used).count();
        let keeps_idle = self.known.len() - used <= MOST_IDLE + 4 * (used + learned.len());
        let kept =
            self.known.iter().copied().zip(is_used).filter(|(_, used)| *used || keeps_idle).map(|(known, _)| known);
        let mut all: Vec<_> = kept.filter(|(stat, _)| !learned.contains_key(&stat.identity)).collect();
        all.extend(learned.values());
        all.sort_unstable();
        Some(all)
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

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
        let old = stat(SystemTime::now() - hour);
        let unsettled = stat(SystemTime::now() + hour);

        let digests = FileDigestCache::new(Vec::new());
        assert_eq!(digests.get(old, || Ok(first)).unwrap(), first);
        let digests = FileDigestCache::new(digests.news().unwrap());
        assert_eq!(digests.get(old, || Ok(second)).unwrap(), first);
        assert_eq!(digests.get(unsettled, || Ok(second)).unwrap(), second);
        assert_eq!(digests.get(unsettled, || Ok(first)).unwrap(), first);
        assert!(digests.news().is_none());
    }
}
