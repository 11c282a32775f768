//! Asking the kernel's name cache whether a name was looked up.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};

/// A name that is looked up before a run. The kernel evicts it first, so if it is still cached, nothing was evicted.
pub(super) const CANARY: &str = ".cargo-runfiles-canary";
pub(super) const FORGOTTEN: &str = "the kernel dropped its record of looked-up names, as it does when memory is short";

pub(super) fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

/// Queries the name cache. Fails with `AGAIN` if nothing has looked `name` up, and `NOENT` if a look-up found nothing.
pub(super) fn cached(folder: &OwnedFd, name: &OsStr) -> rustix::io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(folder, name, flags, Mode::empty(), ResolveFlags::CACHED).map(drop)
}
