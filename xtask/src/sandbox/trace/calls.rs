//! The system calls that take paths, and where in their arguments each path is.

use libc::c_long;

/// One use of a path or an open folder by a call. Numbers are positions among its arguments.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Path {
        folder: Option<usize>,
        path: usize,
        manner: Manner,
    },
    /// Reads the entries of the folder that the first argument has open.
    Listing,
}

#[derive(Clone, Copy)]
pub(super) enum Manner {
    /// Follows a last link.
    Follow,
    /// Acts on a last link itself.
    Link,
    /// Follows a last link unless this argument has `AT_SYMLINK_NOFOLLOW`.
    AtFlags(usize),
    /// As the flags of `open` in this argument say.
    Open(usize),
    /// As the `open_how` that this argument points to says.
    OpenHow(usize),
    /// Makes or replaces the last component.
    Create,
    /// Removes or moves the last component, and with it what a folder holds.
    Remove,
    Execute,
}

const fn path(path: usize, manner: Manner) -> Use {
    Use::Path { folder: None, path, manner }
}

/// A path that starts from the folder in the argument before it.
const fn at(path: usize, manner: Manner) -> Use {
    Use::Path { folder: Some(path - 1), path, manner }
}

use Manner::{AtFlags, Create, Execute, Follow, Link, Open, OpenHow, Remove};

// Calls since Linux 5.1 have one number on every architecture; the C library's bindings lack these.
const FCHMODAT2: c_long = 452;
const XATTRAT: c_long = 463;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;

const SHARED: &[(c_long, &[Use])] = &[
    (libc::SYS_openat, &[at(1, Open(2))]),
    (libc::SYS_statx, &[at(1, AtFlags(2))]),
    (libc::SYS_newfstatat, &[at(1, AtFlags(3))]),
    (libc::SYS_getdents64, &[Use::Listing]),
    (libc::SYS_openat2, &[at(1, OpenHow(2))]),
    (libc::SYS_faccessat, &[at(1, Follow)]),
    (libc::SYS_faccessat2, &[at(1, AtFlags(3))]),
    (libc::SYS_readlinkat, &[at(1, Link)]),
    (libc::SYS_mkdirat, &[at(1, Create)]),
    (libc::SYS_mknodat, &[at(1, Create)]),
    (libc::SYS_unlinkat, &[at(1, Remove)]),
    (RENAMEAT, &[at(1, Remove), at(3, Create)]),
    (libc::SYS_renameat2, &[at(1, Remove), at(3, Create)]),
    (libc::SYS_linkat, &[at(1, Link), at(3, Create)]),
    (libc::SYS_symlinkat, &[at(2, Create)]),
    (libc::SYS_fchmodat, &[at(1, Follow)]),
    (FCHMODAT2, &[at(1, AtFlags(3))]),
    (libc::SYS_fchownat, &[at(1, AtFlags(4))]),
    (libc::SYS_utimensat, &[at(1, AtFlags(3))]),
    (libc::SYS_execve, &[path(0, Execute)]),
    (libc::SYS_execveat, &[at(1, Execute)]),
    (libc::SYS_chdir, &[path(0, Follow)]),
    (libc::SYS_truncate, &[path(0, Follow)]),
    (libc::SYS_statfs, &[path(0, Follow)]),
    (libc::SYS_inotify_add_watch, &[path(1, Follow)]),
    (libc::SYS_name_to_handle_at, &[at(1, Link)]),
    (libc::SYS_open_tree, &[at(1, AtFlags(2))]),
    (libc::SYS_getxattr, &[path(0, Follow)]),
    (libc::SYS_setxattr, &[path(0, Follow)]),
    (libc::SYS_listxattr, &[path(0, Follow)]),
    (libc::SYS_removexattr, &[path(0, Follow)]),
    (libc::SYS_lgetxattr, &[path(0, Link)]),
    (libc::SYS_lsetxattr, &[path(0, Link)]),
    (libc::SYS_llistxattr, &[path(0, Link)]),
    (libc::SYS_lremovexattr, &[path(0, Link)]),
    (XATTRAT, &[at(1, AtFlags(2))]),
    (XATTRAT + 1, &[at(1, AtFlags(2))]),
    (XATTRAT + 2, &[at(1, AtFlags(2))]),
    (XATTRAT + 3, &[at(1, AtFlags(2))]),
];

#[cfg(target_arch = "aarch64")]
const OLD: &[(c_long, &[Use])] = &[];
#[cfg(target_arch = "x86_64")]
const OLD: &[(c_long, &[Use])] = &[
    (libc::SYS_open, &[path(0, Open(1))]),
    (libc::SYS_creat, &[path(0, Create)]),
    (libc::SYS_stat, &[path(0, Follow)]),
    (libc::SYS_lstat, &[path(0, Link)]),
    (libc::SYS_access, &[path(0, Follow)]),
    (libc::SYS_readlink, &[path(0, Link)]),
    (libc::SYS_getdents, &[Use::Listing]),
    (libc::SYS_mkdir, &[path(0, Create)]),
    (libc::SYS_mknod, &[path(0, Create)]),
    (libc::SYS_rmdir, &[path(0, Remove)]),
    (libc::SYS_unlink, &[path(0, Remove)]),
    (libc::SYS_rename, &[path(0, Remove), path(1, Create)]),
    (libc::SYS_link, &[path(0, Link), path(1, Create)]),
    (libc::SYS_symlink, &[path(1, Create)]),
    (libc::SYS_chmod, &[path(0, Follow)]),
    (libc::SYS_chown, &[path(0, Follow)]),
    (libc::SYS_lchown, &[path(0, Link)]),
    (libc::SYS_utime, &[path(0, Follow)]),
    (libc::SYS_utimes, &[path(0, Follow)]),
    (libc::SYS_futimesat, &[at(1, Follow)]),
];

/// Each call's number and its uses. The filter passes a position in this list to the tracer.
pub(super) fn all() -> impl Iterator<Item = &'static (c_long, &'static [Use])> {
    SHARED.iter().chain(OLD)
}
