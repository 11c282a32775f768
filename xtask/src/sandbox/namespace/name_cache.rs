//! Asking the kernel's name cache whether a name was looked up.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags};

/// A name that is looked up before a run. It is evicted first, so it shows whether the cache is whole.
pub(super) const CANARY: &str = ".cargo-runfiles-canary";
pub(super) const FORGOTTEN: &str = "the kernel dropped its record of looked-up names, as it does when memory is short";

pub(super) fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
}

/// `AGAIN` if nothing has looked `name` up; `NOENT` if something did, in vain.
pub(super) fn cached(folder: &OwnedFd, name: &OsStr) -> rustix::io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat2(folder, name, flags, Mode::empty(), ResolveFlags::CACHED).map(drop)
}
