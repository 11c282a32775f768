//! Where the cache is, and how it is kept within its size.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use crate::cargo::memo::{seal, unseal};
use crate::error::Usage;
use crate::files;

/// A bucket gets a new name whenever what it holds changes its shape. Results need none, as only the build of the tool
/// that wrote one can work out its key.
pub(super) const RESULTS: &str = "results-v1";
pub(super) const BLOBS: &str = "blobs-v1";
pub(super) const WORKSPACES: &str = "workspaces-v1";
const BUCKETS: [&str; 3] = [RESULTS, BLOBS, WORKSPACES];
/// Holds an estimate of the buckets' size, so that they seldom have to be walked.
const USAGE: &str = "usage-v1";
/// A killed run adds nothing to the estimate, so it is not trusted for longer than this.
const RECOUNT_AFTER: Duration = Duration::from_secs(24 * 3600);
const BLOCK: u64 = 4096;

const LIMIT_VARIABLE: &str = "CARGO_RUNFILES_CACHE_LIMIT";
const DEFAULT_LIMIT: u64 = 2 << 30;
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# This folder is the cache of cargo-runfiles.\n";

#[derive(Clone)]
pub(crate) struct CacheFolder {
    pub(crate) path: PathBuf,
    /// In bytes.
    pub(super) limit: u64,
}

impl CacheFolder {
    pub(crate) fn locate() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let path = match variable("CARGO_RUNFILES_CACHE_DIR") {
            Some(path) => std::path::absolute(path)?,
            None => etcetera::choose_base_strategy()
                .context("cannot find your cache folder; set CARGO_RUNFILES_CACHE_DIR")?
                .cache_dir()
                .join("cargo-runfiles"),
        };
        let limit = variable(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT), |text| {
            let complaint = || Usage(format!("{LIMIT_VARIABLE} is {text:?}, which is no size such as 500M or 2G"));
            crate::util::size::parse(&text.to_string_lossy()).ok_or_else(complaint)
        })?;
        Ok(Self { path: files::Route::of(&path).end, limit })
    }

    /// Makes the folder if it is missing. Only one that holds nothing else is marked as a cache.
    pub(crate) fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        if fs::read_dir(&self.path)?.next().is_none() {
            fs::write(self.path.join("CACHEDIR.TAG"), TAG)?;
        }
        Ok(())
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

    /// Counts `written` more bytes. Past the limit, the least recently used files go.
    pub(super) fn account(&self, written: u64) -> Result<()> {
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

    /// Returns the size that is left.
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

    /// When each file was last used, and the room that it takes.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let entries = BUCKETS.iter().flat_map(|bucket| fs::read_dir(self.path.join(bucket))).flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let found = entry.metadata().ok()?;
            Some((found.modified().ok()?, room_for(found.len()), entry.path()))
        };
        entries.filter_map(describe).collect()
    }
}

pub(super) fn room_for(bytes: u64) -> u64 {
    bytes.max(1).div_ceil(BLOCK).saturating_mul(BLOCK)
}

/// Opens a file of the cache, and marks it as used where that is allowed.
pub(super) fn open_used(path: &Path) -> io::Result<File> {
    File::open(path).inspect(|file| drop(file.set_modified(SystemTime::now())))
}
