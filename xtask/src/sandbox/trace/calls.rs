//! The system calls that the tracer stops at, and where in their arguments each path is.

use libc::c_long;

/// One thing that a system call does. Each number is the index of an argument, except in `Listing`.
#[derive(Clone, Copy)]
pub(super) enum CallBehaviour {
    Path {
        folder: Option<usize>,
        path: usize,
        link: SymlinkHandling,
        effect: PathEffect,
    },
    /// Opens a path. The argument after the path holds the flags of `open`, which decide the effect.
    Open {
        folder: Option<usize>,
        path: usize,
    },
    /// `openat2`, whose flags are behind a pointer.
    OpenHow,
    /// Lists the folder whose descriptor is the first argument. The number is the offset of the name in each entry.
    Listing(usize),
    Socket,
    /// Connects or binds a socket to the address in the second argument.
    Address(PathEffect),
    /// `sendto`, at which the filter stops only if the call has an address.
    SendTo,
    /// Sends the messages whose headers are at the second argument. Their number is 1, or the argument with this index.
    SendMessages(Option<usize>),
    Accept,
    Ipc,
    Mount,
    Ptrace,
    /// `prctl`, at which the filter stops only for `PR_SET_PTRACER`.
    AllowTracer,
    Ring,
}

/// Whether a system call follows a symlink that is the last component of its path.
#[derive(Clone, Copy)]
pub(super) enum SymlinkHandling {
    Followed,
    Itself,
    /// The link is followed unless the argument with this index has `AT_SYMLINK_NOFOLLOW`.
    FollowedUnless(usize),
    /// The link is followed only if the argument with this index has `AT_SYMLINK_FOLLOW`.
    FollowedIf(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathEffect {
    Looks,
    Executes,
    /// Makes the path if it is missing, and otherwise leaves it alone.
    Adds,
    /// The system call creates the path, or changes it.
    Writes,
    /// The system call changes the path if it exists.
    Changes,
    Removes,
    /// Renames the path to something else. If the path is a folder, its contents move too.
    Moves,
    /// The system call renames something else to the path.
    Replaces,
}

impl PathEffect {
    pub(super) fn can_create(self) -> bool {
        matches!(self, Adds | Writes | Replaces)
    }

    /// True if a call with this effect changes a path that already exists.
    pub(super) fn alters(self) -> bool {
        !matches!(self, Looks | Executes | Adds)
    }
}

const fn path(path: usize, link: SymlinkHandling, effect: PathEffect) -> CallBehaviour {
    CallBehaviour::Path { folder: None, path, link, effect }
}

/// Describes a path argument of an `*at` call, which is relative to the descriptor in the argument before it.
const fn at(path: usize, link: SymlinkHandling, effect: PathEffect) -> CallBehaviour {
    CallBehaviour::Path { folder: Some(path - 1), path, link, effect }
}

use PathEffect::{Adds, Changes, Executes, Looks, Moves, Removes, Replaces, Writes};
use SymlinkHandling::{Followed, FollowedIf, FollowedUnless, Itself};

// Calls since Linux 5.1 have one number on every architecture; the C library's bindings lack these.
const FCHMODAT2: c_long = 452;
const XATTRAT: c_long = 463;
const FILE_GETATTR: c_long = 468;
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(target_arch = "x86_64")]
const RENAMEAT: c_long = libc::SYS_renameat;

const SHARED: &[(c_long, &[CallBehaviour])] = &[
    (libc::SYS_openat, &[CallBehaviour::Open { folder: Some(0), path: 1 }]),
    (libc::SYS_statx, &[at(1, FollowedUnless(2), Looks)]),
    (libc::SYS_newfstatat, &[at(1, FollowedUnless(3), Looks)]),
    (libc::SYS_getdents64, &[CallBehaviour::Listing(19)]),
    (libc::SYS_openat2, &[CallBehaviour::OpenHow]),
    (libc::SYS_faccessat, &[at(1, Followed, Looks)]),
    (libc::SYS_faccessat2, &[at(1, FollowedUnless(3), Looks)]),
    (libc::SYS_readlinkat, &[at(1, Itself, Looks)]),
    (libc::SYS_mkdirat, &[at(1, Itself, Adds)]),
    (libc::SYS_mknodat, &[at(1, Itself, Adds)]),
    (libc::SYS_unlinkat, &[at(1, Itself, Removes)]),
    (RENAMEAT, &[at(1, Itself, Moves), at(3, Itself, Replaces)]),
    (libc::SYS_renameat2, &[at(1, Itself, Moves), at(3, Itself, Replaces)]),
    (libc::SYS_linkat, &[at(1, FollowedIf(4), Looks), at(3, Itself, Adds)]),
    (libc::SYS_symlinkat, &[at(2, Itself, Adds)]),
    (libc::SYS_fchmodat, &[at(1, Followed, Changes)]),
    (FCHMODAT2, &[at(1, FollowedUnless(3), Changes)]),
    (libc::SYS_fchownat, &[at(1, FollowedUnless(4), Changes)]),
    (libc::SYS_utimensat, &[at(1, FollowedUnless(3), Changes)]),
    (libc::SYS_execve, &[path(0, Followed, Executes)]),
    (libc::SYS_execveat, &[at(1, FollowedUnless(4), Executes)]),
    (libc::SYS_chdir, &[path(0, Followed, Looks)]),
    (libc::SYS_truncate, &[path(0, Followed, Changes)]),
    (libc::SYS_statfs, &[path(0, Followed, Looks)]),
    (libc::SYS_inotify_add_watch, &[path(1, Followed, Looks)]),
    (libc::SYS_name_to_handle_at, &[at(1, FollowedIf(4), Looks)]),
    (libc::SYS_open_tree, &[at(1, FollowedUnless(2), Looks)]),
    (libc::SYS_getxattr, &[path(0, Followed, Looks)]),
    (libc::SYS_setxattr, &[path(0, Followed, Changes)]),
    (libc::SYS_listxattr, &[path(0, Followed, Looks)]),
    (libc::SYS_removexattr, &[path(0, Followed, Changes)]),
    (libc::SYS_lgetxattr, &[path(0, Itself, Looks)]),
    (libc::SYS_lsetxattr, &[path(0, Itself, Changes)]),
    (libc::SYS_llistxattr, &[path(0, Itself, Looks)]),
    (libc::SYS_lremovexattr, &[path(0, Itself, Changes)]),
    (XATTRAT, &[at(1, FollowedUnless(2), Changes)]),
    (XATTRAT + 1, &[at(1, FollowedUnless(2), Looks)]),
    (XATTRAT + 2, &[at(1, FollowedUnless(2), Looks)]),
    (XATTRAT + 3, &[at(1, FollowedUnless(2), Changes)]),
    (FILE_GETATTR, &[at(1, FollowedUnless(4), Looks)]),
    (FILE_GETATTR + 1, &[at(1, FollowedUnless(4), Changes)]),
    (libc::SYS_socket, &[CallBehaviour::Socket]),
    (libc::SYS_connect, &[CallBehaviour::Address(Looks)]),
    (libc::SYS_bind, &[CallBehaviour::Address(Adds)]),
    (libc::SYS_sendto, &[CallBehaviour::SendTo]),
    (libc::SYS_sendmsg, &[CallBehaviour::SendMessages(None)]),
    (libc::SYS_sendmmsg, &[CallBehaviour::SendMessages(Some(2))]),
    (libc::SYS_accept, &[CallBehaviour::Accept]),
    (libc::SYS_accept4, &[CallBehaviour::Accept]),
    (libc::SYS_shmget, &[CallBehaviour::Ipc]),
    (libc::SYS_semget, &[CallBehaviour::Ipc]),
    (libc::SYS_msgget, &[CallBehaviour::Ipc]),
    (libc::SYS_mq_open, &[CallBehaviour::Ipc]),
    (libc::SYS_mount, &[CallBehaviour::Mount]),
    (libc::SYS_move_mount, &[CallBehaviour::Mount]),
    (libc::SYS_chroot, &[CallBehaviour::Mount]),
    (libc::SYS_pivot_root, &[CallBehaviour::Mount]),
    (libc::SYS_open_by_handle_at, &[CallBehaviour::Mount]),
    (libc::SYS_ptrace, &[CallBehaviour::Ptrace]),
    (libc::SYS_prctl, &[CallBehaviour::AllowTracer]),
    (libc::SYS_io_uring_setup, &[CallBehaviour::Ring]),
];

#[cfg(target_arch = "aarch64")]
const OLD: &[(c_long, &[CallBehaviour])] = &[];
#[cfg(target_arch = "x86_64")]
const OLD: &[(c_long, &[CallBehaviour])] = &[
    (libc::SYS_open, &[CallBehaviour::Open { folder: None, path: 0 }]),
    (libc::SYS_creat, &[path(0, Followed, Writes)]),
    (libc::SYS_stat, &[path(0, Followed, Looks)]),
    (libc::SYS_lstat, &[path(0, Itself, Looks)]),
    (libc::SYS_access, &[path(0, Followed, Looks)]),
    (libc::SYS_readlink, &[path(0, Itself, Looks)]),
    (libc::SYS_getdents, &[CallBehaviour::Listing(18)]),
    (libc::SYS_mkdir, &[path(0, Itself, Adds)]),
    (libc::SYS_mknod, &[path(0, Itself, Adds)]),
    (libc::SYS_rmdir, &[path(0, Itself, Removes)]),
    (libc::SYS_unlink, &[path(0, Itself, Removes)]),
    (libc::SYS_rename, &[path(0, Itself, Moves), path(1, Itself, Replaces)]),
    (libc::SYS_link, &[path(0, Itself, Looks), path(1, Itself, Adds)]),
    (libc::SYS_symlink, &[path(1, Itself, Adds)]),
    (libc::SYS_chmod, &[path(0, Followed, Changes)]),
    (libc::SYS_chown, &[path(0, Followed, Changes)]),
    (libc::SYS_lchown, &[path(0, Itself, Changes)]),
    (libc::SYS_utime, &[path(0, Followed, Changes)]),
    (libc::SYS_utimes, &[path(0, Followed, Changes)]),
    (libc::SYS_futimesat, &[at(1, Followed, Changes)]),
];

/// Each traced system call's number, and what the call does. The filter tells the tracer an index into this list.
pub(super) fn all() -> impl Iterator<Item = &'static (c_long, &'static [CallBehaviour])> {
    SHARED.iter().chain(OLD)
}
