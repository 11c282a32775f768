//! Where the cache is, and how it is kept within its size.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cas::{ContentStore, room_for, seal, unseal};
use crate::error::Usage;
use crate::files;

/// A bucket is a subfolder of the cache, renamed whenever its format changes. The bucket of results needs no new name,
/// as only the build of the tool that wrote a result can compute the result's key.
pub(super) const RESULTS: &str = "results-v1";
const BLOBS: &str = "blobs-v1";
pub(super) const WORKSPACES: &str = "workspaces-v1";
pub(super) const LAST_RUNS: &str = "last-runs-v1";
const BUCKETS: [&str; 4] = [RESULTS, BLOBS, WORKSPACES, LAST_RUNS];
/// The file with an estimate of the buckets' total size, so that the buckets seldom have to be walked.
const USAGE: &str = "usage-v1";
/// How long the estimate of the cache's size is trusted. A killed command adds nothing to the estimate.
const RECOUNT_AFTER: Duration = Duration::from_secs(24 * 3600);

const LIMIT_VARIABLE: &str = "CARGO_RUNFILES_CACHE_LIMIT";
const NO_FOLDER: &str = "cannot find your cache folder; set CARGO_RUNFILES_CACHE_DIR";
const DEFAULT_LIMIT: u64 = 2 << 30;

pub(crate) struct CacheFolder {
    pub(crate) path: PathBuf,
    /// The cache's size limit, in bytes.
    limit: u64,
    pub(super) blobs: ContentStore,
}

impl CacheFolder {
    pub(crate) fn locate() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let path = match variable("CARGO_RUNFILES_CACHE_DIR") {
            Some(path) => std::path::absolute(path)?,
            None => etcetera::choose_base_strategy().context(NO_FOLDER)?.cache_dir().join("cargo-runfiles"),
        };
        let limit = variable(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT), |text| {
            let complaint = || Usage(format!("{LIMIT_VARIABLE} is {text:?}, which is no size such as 500M or 2G"));
            crate::util::size::parse(&text.to_string_lossy()).ok_or_else(complaint)
        })?;
        Ok(Self::at(files::Route::of(&path).end, limit))
    }

    pub(super) fn at(path: PathBuf, limit: u64) -> Self {
        Self { blobs: ContentStore::new(path.join(BLOBS)), path, limit }
    }

    /// Reads a record, and tries to mark it as used. `None` if it is missing, damaged or written under another name.
    pub(super) fn record<T: DeserializeOwned>(&self, bucket: &str, name: &str) -> Option<T> {
        let mut file = File::open(self.path.join(bucket).join(name)).ok()?;
        let mut bytes = Vec::new();
        let _ = file.set_modified(SystemTime::now());
        file.read_to_end(&mut bytes).ok()?;
        unseal::<(String, T)>(&bytes).filter(|(written_as, _)| written_as == name).map(|(_, value)| value)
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
        for path in BUCKETS.into_iter().chain([USAGE]).map(|name| self.path.join(name)) {
            files::remove(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(freed)
    }

    /// Whether a result with files of these sizes is small enough to keep.
    pub(super) fn has_room_for(&self, sizes: impl Iterator<Item = u64>) -> bool {
        sizes.map(room_for).fold(0, u64::saturating_add) <= self.limit / 4
    }

    /// Adds the bytes written to the size estimate. Past the limit, removes the least recently used files.
    pub(super) fn trim(&self) -> Result<()> {
        let written = self.blobs.written.swap(0, Ordering::Relaxed);
        let file = self.path.join(USAGE);
        let estimate = || {
            let (bytes, counted) = unseal::<(u64, SystemTime)>(&fs::read(&file).ok()?)?;
            let is_good = bytes + written <= self.limit && counted.elapsed().is_ok_and(|age| age < RECOUNT_AFTER);
            is_good.then_some((bytes + written, counted))
        };
        if written == 0 && estimate().is_some() {
            return Ok(());
        }
        let _counting = files::lock(&file.with_extension("lock"))?;
        files::publish(&file, &seal(&estimate().unwrap_or_else(|| (self.evict(), SystemTime::now())))?)
    }

    /// Removes the least recently used files if the cache is over its limit. Returns the size that is left.
    fn evict(&self) -> u64 {
        let mut all = self.files();
        let mut total: u64 = all.iter().map(|(_, size, _)| size).sum();
        let goal = if total > self.limit { self.limit / 5 * 4 } else { total };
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
