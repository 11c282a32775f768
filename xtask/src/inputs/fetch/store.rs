//! Where archives are installed. A folder with its final name is whole.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::Archive;
use walkdir::WalkDir;

use super::url;
use crate::cache::CacheFolder;
use crate::cas::Hasher;
use crate::files;

/// A folder for each installed archive, named by its key.
const INSTALLED: &str = "archives-v1";
/// `KEY.lock`, and a folder `KEY` that only the holder of that lock may use.
const WORK: &str = "downloads-v1";

pub(crate) struct Store {
    cache: CacheFolder,
}

impl Store {
    pub(crate) fn locate() -> Result<Self> {
        Ok(Self { cache: CacheFolder::locate()? })
    }

    pub(super) fn installed(&self, archive: &Archive) -> Option<PathBuf> {
        Some(files::Route::of(&self.folder(INSTALLED).join(key(archive))).end).filter(|folder| folder.is_dir())
    }

    /// The bytes in the archive's files, if it is installed.
    pub(crate) fn size(&self, archive: &Archive) -> Result<Option<u64>> {
        self.installed(archive).as_deref().map(size_of).transpose()
    }

    /// Has `make` put the content inside an empty folder and say where, unless another run is quicker.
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
        let result = make(&files::Route::of(&work).end).and_then(|content| {
            fs::rename(content, &folder).with_context(|| format!("cannot create {}", folder.display()))
        });
        // What cannot be removed now is swept later.
        let _ = files::remove(&work);
        result.map(|()| files::Route::of(&folder).end)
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
            // It loses its name first, so that a kill leaves no half of it installed.
            if folder.exists() {
                fs::rename(&folder, &work)?;
            }
            files::remove(&work)
        };
        attempt().with_context(|| format!("cannot remove {}", folder.display()))?;
        Ok(freed)
    }

    /// Removes what killed runs left.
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

/// What a file that is not unpacked is called.
pub(super) fn file_name(archive: &Archive) -> String {
    archive.download.urls.first().and_then(|url| url::file_name(url)).unwrap_or_else(|| archive.name.clone())
}

/// A digest of all that decides the content.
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

/// Calls `each` with every file and link below `root`, in order, by its path from there.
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
