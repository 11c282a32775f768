//! What the file system says of a file.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use serde::{Deserialize, Serialize};

/// A file's time comes from a clock that lags by up to one tick of the kernel.
const TICK: Duration = Duration::from_millis(20);
/// The same on a file system that keeps whole seconds, or every second one.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What `lstat` says. Any change to a file moves its ctime, which no program can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    /// The device and the inode.
    pub(crate) identity: (u64, u64),
    pub(crate) size: u64,
    /// Its type and permissions.
    pub(crate) mode: u32,
    pub(crate) modified: (i64, u32),
    pub(crate) changed: (i64, u32),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FileKind {
    File,
    Folder,
    Link,
    Device,
    /// A socket or a FIFO: a way to another process.
    Channel,
}

impl FileStat {
    #[cfg(unix)]
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        Self::at(rustix::fs::CWD, path)
    }

    /// Spares the kernel the walk to `folder`.
    #[cfg(unix)]
    pub(crate) fn inside(folder: &fs::File, name: &Path) -> io::Result<Self> {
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
    pub(crate) fn inside(_: &fs::File, name: &Path) -> io::Result<Self> {
        Self::of(name)
    }

    pub(crate) fn kind(&self) -> FileKind {
        // POSIX's numbers for the types of files.
        match self.mode & 0o170_000 {
            0o100_000 => FileKind::File,
            0o040_000 => FileKind::Folder,
            0o120_000 => FileKind::Link,
            0o020_000 | 0o060_000 => FileKind::Device,
            _ => FileKind::Channel,
        }
    }

    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    pub(crate) fn changed_after(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        UNIX_EPOCH + Duration::new(seconds.try_into().unwrap_or(0), nanoseconds) > moment
    }

    /// Whether its last change came before `moment`, by so much that a later one gets another time.
    pub(crate) fn was_settled(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        moment
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|moment| changed.saturating_add(if nanoseconds == 0 { COARSE_TICK } else { TICK }) < moment)
    }
}
