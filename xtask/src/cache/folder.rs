//! Where the cache is, and how it is kept within its size.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cas::{ContentStore, cache_folder, open_as_used, read_as_used, room_for, seal, unseal};
use crate::error::UsageError;
use crate::files;

/// A bucket is a subfolder of the cache, renamed whenever its format changes. The bucket of results needs no new name,
/// as only the build of the tool that wrote a result can compute the result's key.
pub(super) const RESULTS: &str = "results-v1";
const BLOBS: &str = "blobs-v1";
pub(super) const WORKSPACES: &str = "workspaces-v1";
pub(super) const LAST_RUNS: &str = "last-runs-v1";
const BUCKETS: [&str; 6] = [RESULTS, BLOBS, WORKSPACES, LAST_RUNS, crate::cargo::MEMO, crate::sandbox::SUPPLIES];
/// The file with an estimate of the buckets' total size, so that the buckets seldom have to be walked.
const USAGE: &str = "usage-v1";
/// How long the estimate of the cache's size is trusted. A killed command adds nothing to the estimate.
const RECOUNT_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The file with the times at which the latest CI jobs started, newest first.
const JOBS: &str = "jobs-v1";

const LIMIT_VARIABLE: &str = "CARGO_RUNFILES_CACHE_LIMIT";
/// The cache's size limit, unless the user sets one or the disk is nearly full.
const DEFAULT_LIMIT: u64 = 10 << 30;

pub(crate) struct CacheFolder {
    pub(crate) path: PathBuf,
    /// The size limit that the user has set, in bytes.
    limit: Option<u64>,
    pub(super) blobs: ContentStore,
}

impl CacheFolder {
    pub(crate) fn locate() -> Result<Self> {
        let limit = std::env::var_os(LIMIT_VARIABLE).filter(|text| !text.is_empty()).map(|text| {
            let complaint = || UsageError(format!("{LIMIT_VARIABLE} is {text:?}, which is no size such as 500M or 2G"));
            crate::util::size::parse(&text.to_string_lossy()).ok_or_else(complaint)
        });
        Ok(Self::at(cache_folder()?, limit.transpose()?))
    }

    pub(super) fn at(path: PathBuf, limit: Option<u64>) -> Self {
        Self { blobs: ContentStore::new(path.join(BLOBS)), path, limit }
    }

    /// Reads a record, and tries to mark it as used. `None` if it is missing, damaged or written under another name.
    pub(super) fn record<T: DeserializeOwned>(&self, bucket: &str, name: &str) -> Option<T> {
        let bytes = read_as_used(&self.path.join(bucket).join(name)).ok()?;
        unseal::<(String, T)>(&bytes).filter(|(written_as, _)| written_as == name).map(|(_, value)| value)
    }

    /// Keeps a record that this command does not read from being evicted as unused.
    pub(super) fn mark_used(&self, bucket: &str, name: &str) {
        let _ = open_as_used(&self.path.join(bucket).join(name));
    }

    pub(super) fn put_record(&self, bucket: &str, name: &str, value: &impl Serialize) -> Result<()> {
        let bytes = seal(&(name, value))?;
        self.blobs.written.fetch_add(room_for(bytes.len() as u64), Ordering::Relaxed);
        files::publish(&self.path.join(bucket).join(name), &bytes)
    }

    /// Makes the folder if it is missing. The folder is marked as a cache only if it holds nothing else.
    pub(crate) fn create(&self) -> io::Result<()> {
        files::create_cache(&self.path, "cargo-runfiles")
    }

    /// Removes every result, and returns how many bytes that freed.
    pub(crate) fn clean(&self) -> Result<u64> {
        let freed = self.files().iter().map(|(_, size, _)| size).sum();
        for path in BUCKETS.into_iter().chain([USAGE, JOBS]).map(|name| self.path.join(name)) {
            files::remove(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(freed)
    }

    /// Takes note that a CI job starts now, and removes the files that none of the last `jobs` jobs has used.
    /// Returns how many bytes that freed.
    pub(crate) fn start_job(&self, jobs: usize) -> Result<u64> {
        let file = self.path.join(JOBS);
        self.create().with_context(|| format!("cannot make {}", self.path.display()))?;
        let _counting = files::lock(&self.path.join(USAGE).with_extension("lock"))?;
        let mut starts: Vec<SystemTime> = fs::read(&file).ok().and_then(|bytes| unseal(&bytes)).unwrap_or_default();
        starts.truncate(jobs);
        // An archive of the folder may keep only whole seconds, and a file's time lags behind the clock.
        let oldest = starts.get(jobs - 1).map(|start| *start - Duration::from_secs(1));
        let unused = self.files().into_iter().filter(|(used, ..)| oldest.is_some_and(|oldest| *used < oldest));
        let freed = unused.filter(|(.., path)| fs::remove_file(path).is_ok()).map(|(_, size, _)| size).sum();
        starts.insert(0, SystemTime::now());
        files::publish(&file, &seal(&starts)?)?;
        files::publish(&self.path.join(USAGE), &seal(&(self.evict(), SystemTime::now()))?).map(|()| freed)
    }

    /// Whether a result with files of these sizes is small enough to keep.
    pub(super) fn has_room_for(&self, sizes: impl Iterator<Item = u64>) -> bool {
        sizes.map(room_for).fold(0, u64::saturating_add) <= self.limit.unwrap_or(DEFAULT_LIMIT) / 4
    }

    /// Whether `bytes` more would leave the disk at least as much free space as this command has taken for the cache.
    pub(super) fn can_spare(&self, bytes: u64) -> bool {
        let written = self.blobs.written.load(Ordering::Relaxed);
        free_space(&self.path).saturating_sub(bytes) >= written.saturating_add(bytes)
    }

    /// Adds the bytes written to the size estimate. Past the limit, removes the least recently used files.
    pub(super) fn trim(&self) -> Result<()> {
        let written = self.blobs.written.swap(0, Ordering::Relaxed);
        let file = self.path.join(USAGE);
        let estimate = || {
            let (bytes, counted) = usage_of(&self.path)?;
            let is_good = bytes + written <= self.budget(bytes + written)
                && counted.elapsed().is_ok_and(|age| age < RECOUNT_AFTER);
            is_good.then_some((bytes + written, counted))
        };
        if written == 0 && estimate().is_some() {
            return Ok(());
        }
        let _counting = files::lock(&file.with_extension("lock"))?;
        files::publish(&file, &seal(&estimate().unwrap_or_else(|| (self.evict(), SystemTime::now())))?)
    }

    /// How large the cache may be, now that it takes `used` bytes.
    fn budget(&self, used: u64) -> u64 {
        self.limit.unwrap_or_else(|| default_limit(used, free_space(&self.path)))
    }

    /// Removes the least recently used files if the cache is over its limit. Returns the size that is left.
    fn evict(&self) -> u64 {
        let mut all = self.files();
        let mut total: u64 = all.iter().map(|(_, size, _)| size).sum();
        let budget = self.budget(total);
        let goal = if total > budget { budget / 5 * 4 } else { total };
        all.sort_unstable();
        for (_, size, path) in all {
            if total > goal && fs::remove_file(path).is_ok() {
                total -= size;
            }
        }
        total
    }

    /// Each file of the cache: when it was last used, the disk space that it takes, and its path.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let entries = BUCKETS.iter().flat_map(|bucket| fs::read_dir(self.path.join(bucket))).flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((found.modified().ok()?, room_for(found.len()), entry.path()))
        };
        entries.filter_map(describe).collect()
    }
}

/// The estimated size of the cache in `folder`, and when its files were last counted.
fn usage_of(folder: &Path) -> Option<(u64, SystemTime)> {
    unseal(&fs::read(folder.join(USAGE)).ok()?)
}

/// The size limit of a cache that takes `used` bytes, on a disk with `free` bytes left: at most half of their sum.
fn default_limit(used: u64, free: u64) -> u64 {
    DEFAULT_LIMIT.min(used.saturating_add(free) / 2)
}

/// The bytes that the user may still write to the disk of `path`, which need not exist. `u64::MAX` if that is not known.
fn free_space(path: &Path) -> u64 {
    #[cfg(unix)]
    if let Some(disk) =
        path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok()).filter(|it| it.f_blocks > 0)
    {
        return disk.f_bavail.saturating_mul(disk.f_frsize);
    }
    let _ = path;
    u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_nearly_full_disk_the_cache_leaves_half_of_the_room() {
        let limits = [(0, 100), (0, 6), (6, 0)].map(|(used, free)| default_limit(used << 30, free << 30) >> 30);
        assert_eq!(limits, [10, 3, 3]);
    }
}
