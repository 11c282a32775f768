//! What the file system says of a file.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::RawPath;

/// How far a file's timestamp can lag behind the real time: one tick of the kernel's clock.
const TICK: Duration = Duration::from_millis(20);
/// How far a timestamp can lag on a file system whose times have a resolution of one or two seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// What `lstat` says. Any change to a file moves its ctime, which no program can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    /// The device and the inode.
    pub(crate) identity: (u64, u64),
    pub(crate) size: u64,
    /// The file's type and permissions, as in `st_mode`.
    pub(crate) mode: u32,
    pub(crate) modified: (i64, u32),
    pub(crate) changed: (i64, u32),
}

/// A file as its writer left it. It tells that write from a later one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WrittenFile {
    pub(crate) path: RawPath,
    stat: Option<FileStat>,
}

impl WrittenFile {
    pub(crate) fn as_it_is_now(path: &Path) -> Self {
        Self { path: RawPath(path.to_owned()), stat: FileStat::of(path).ok() }
    }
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

    /// Like `of`, for `name` in an open `folder`. This spares the kernel from resolving the folder's path again.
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

    /// Always fails. Only sandboxed runs are cached, and systems other than Unix have no sandbox.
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

    /// True if the file last changed so long before `moment` that any later change gets a different ctime.
    pub(crate) fn was_settled(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds);
        moment
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|moment| changed.saturating_add(if nanoseconds == 0 { COARSE_TICK } else { TICK }) < moment)
    }
}
