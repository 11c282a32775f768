//! The store of installed archives. An archive's folder has its final name only if it is complete.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::Archive;
use walkdir::WalkDir;

use super::url;
use crate::cache::CacheFolder;
use crate::cas::Hasher;
use crate::files;

/// The folder that holds a subfolder for each installed archive, named by the archive's key.
const INSTALLED: &str = "archives-v1";
/// The folder for installs in progress. Each has `KEY.lock`, and a folder `KEY` that only the lock's holder may use.
const WORK: &str = "downloads-v1";

pub(crate) struct ArchiveStore {
    cache: CacheFolder,
}

impl ArchiveStore {
    pub(crate) fn locate() -> Result<Self> {
        Ok(Self { cache: CacheFolder::locate()? })
    }

    pub(super) fn installed(&self, archive: &Archive) -> Option<PathBuf> {
        Some(files::PathResolution::of(&self.folder(INSTALLED).join(key(archive))).end).filter(|folder| folder.is_dir())
    }

    /// The total size in bytes of the archive's files, or `None` if it is not installed.
    pub(crate) fn size(&self, archive: &Archive) -> Result<Option<u64>> {
        self.installed(archive).as_deref().map(size_of).transpose()
    }

    /// Installs `archive` unless another run is quicker. `make` fills an empty folder and returns the content's path.
    pub(super) fn install(
        &self,
        archive: &Archive,
        on_wait: impl FnOnce(),
        make: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        let key = key(archive);
        let installed = self.folder(INSTALLED);
        let created = self.cache.create().and_then(|()| fs::create_dir_all(&installed));
        created.with_context(|| format!("cannot create {}", installed.display()))?;
        let free = self.try_lock(&key);
        if free.is_none() && self.lock_file(&key).exists() {
            on_wait();
        }
        let _lock = free.map_or_else(|| files::lock(&self.lock_file(&key)), Ok)?;
        if let Some(folder) = self.installed(archive) {
            return Ok(folder);
        }
        self.sweep();
        let work = self.folder(WORK).join(&key);
        let created = files::remove(&work).and_then(|()| fs::create_dir(&work));
        created.with_context(|| format!("cannot create {}", work.display()))?;
        let folder = installed.join(&key);
        let result = make(&files::PathResolution::of(&work).end).and_then(|content| {
            fs::rename(content, &folder).with_context(|| format!("cannot create {}", folder.display()))
        });
        // If this removal fails, a later sweep removes the folder.
        let _ = files::remove(&work);
        result.map(|()| files::PathResolution::of(&folder).end)
    }

    /// Removes an archive and its manifest, and returns how many bytes that freed.
    pub(crate) fn remove(&self, archive: &Archive) -> Result<u64> {
        let keys = [Some(key(archive)), manifest_of(archive).as_ref().map(key)];
        keys.iter().flatten().map(|key| self.remove_key(key)).sum()
    }

    /// Removes the archives of every workspace, and returns how many bytes that freed.
    pub(crate) fn remove_all(&self) -> Result<u64> {
        self.sweep();
        self.keys_in(INSTALLED).map(|key| self.remove_key(&key)).sum()
    }

    fn remove_key(&self, key: &str) -> Result<u64> {
        let folder = self.folder(INSTALLED).join(key);
        let work = self.folder(WORK).join(key);
        if !folder.exists() && !work.exists() {
            return Ok(0);
        }
        let _lock = files::lock(&self.lock_file(key))?;
        let freed = size_of(&folder).unwrap_or(0);
        let attempt = || {
            files::remove(&work)?;
            // The folder is renamed first, so that a kill cannot leave half an archive installed.
            if folder.exists() {
                fs::rename(&folder, &work)?;
            }
            files::remove(&work)
        };
        attempt().with_context(|| format!("cannot remove {}", folder.display()))?;
        Ok(freed)
    }

    /// Removes the work folders that killed runs left behind.
    fn sweep(&self) {
        for key in self.keys_in(WORK) {
            if let Some(_lock) = self.try_lock(&key) {
                let _ = files::remove(&self.folder(WORK).join(key));
            }
        }
    }

    fn keys_in(&self, bucket: &str) -> impl Iterator<Item = String> {
        let names = files::names_in(&self.folder(bucket)).unwrap_or_default();
        names.into_iter().filter_map(|name| name.into_string().ok()).filter(|name| !name.contains('.'))
    }

    fn try_lock(&self, key: &str) -> Option<File> {
        File::options().append(true).read(true).open(self.lock_file(key)).ok().filter(|file| file.try_lock().is_ok())
    }

    fn lock_file(&self, key: &str) -> PathBuf {
        self.folder(WORK).join(format!("{key}.lock"))
    }

    fn folder(&self, bucket: &str) -> PathBuf {
        self.cache.path.join(bucket)
    }
}

/// The archive's manifest, as a single file to install.
pub(super) fn manifest_of(archive: &Archive) -> Option<Archive> {
    let download = archive.manifest.clone()?;
    Some(Archive { download, strip_prefix: None, extract: false, executable: false, manifest: None, ..archive.clone() })
}

/// The file name under which a download that is not unpacked is stored.
pub(super) fn file_name(archive: &Archive) -> String {
    archive.download.urls.first().and_then(|url| url::file_name(url)).unwrap_or_else(|| archive.name.clone())
}

/// The archive's key in the store: a digest of all that decides its installed content.
fn key(archive: &Archive) -> String {
    let mut hasher = Hasher::default();
    hasher.bytes(&archive.download.sha256).bytes([u8::from(archive.extract)]);
    if archive.extract {
        hasher.text(archive.strip_prefix.as_deref().unwrap_or(Path::new("")));
    } else {
        hasher.bytes([u8::from(archive.executable)]).bytes(file_name(archive));
    }
    hasher.finish().to_string()
}

fn size_of(folder: &Path) -> Result<u64> {
    let mut size = 0;
    walk(folder, |_, found| size += if found.is_file() { found.len() } else { 0 })?;
    Ok(size)
}

/// Calls `each` for every file and link below `root`, sorted by name, with its path relative to `root`.
pub(super) fn walk(root: &Path, mut each: impl FnMut(&Path, &fs::Metadata)) -> Result<()> {
    let complaint = || format!("cannot read {}", root.display());
    for entry in WalkDir::new(root).sort_by_file_name() {
        let (found, entry) = entry.and_then(|entry| Ok((entry.metadata()?, entry))).with_context(complaint)?;
        if !found.is_dir() {
            each(entry.path().strip_prefix(root)?, &found);
        }
    }
    Ok(())
}
