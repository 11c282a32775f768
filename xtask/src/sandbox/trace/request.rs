//! What a call asks for, read from its arguments and the thread's memory.

use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::calls::{self, CallBehaviour, PathEffect, SymlinkHandling};
use super::socket_address::SocketAddress;
use super::tracee::{SystemCall, Tracee};

pub(super) enum CallRequest {
    Path(PathAccess),
    Listing {
        folder: PathBuf,
        name_at: usize,
    },
    /// The call can reach other processes without a path, as by the network. The text completes a sentence after "it".
    Shares(&'static str),
    /// The call opens or uses a socket with which the process may be talking only to itself.
    Network(NetworkCall),
    /// The call changes the mounts or the root folder, and so what paths mean.
    Remounts,
    Traces,
    /// The process lets another process trace it, as LeakSanitizer does before it looks for leaks.
    AllowsTracer,
    /// io_uring, which opens files with no call that the tracer stops at.
    Ring,
}

/// A call on a TCP or UDP socket. Each `i32` is the socket's descriptor.
pub(super) enum NetworkCall {
    /// Opens such a socket, or one for asking the kernel about its routes, as `getaddrinfo` does.
    Open,
    Bind(i32, SocketAddr),
    /// Connects to these addresses, or sends datagrams to them.
    Reach(i32, Vec<SocketAddr>),
    /// Accepts a connection. The socket may be of any kind.
    Accept(i32),
}

pub(super) struct PathAccess {
    /// The call's path, made absolute. Links and `..` are not resolved.
    pub(super) path: PathBuf,
    /// The folder that stands for `/` in this call.
    pub(super) root: Option<PathBuf>,
    pub(super) follows_link: bool,
    pub(super) effect: PathEffect,
    /// The index of the argument that holds the path. `None` if the call cannot be redirected to another path.
    pub(super) argument: Option<usize>,
    /// True if the call opens the file in a way that lets its content be read.
    pub(super) is_read: bool,
    /// True if the call opens the file only to add to its end.
    pub(super) is_append: bool,
}

impl PathAccess {
    pub(super) fn new(path: PathBuf, (follows_link, effect): (bool, PathEffect), argument: Option<usize>) -> Self {
        Self { path, root: None, follows_link, effect, argument, is_read: false, is_append: false }
    }

    /// The access that `open` makes to `path` with these `flags`.
    fn opened(path: PathBuf, flags: i32, argument: Option<usize>) -> Self {
        let has = |flag: i32| flags & flag != 0;
        let effect = if has(libc::O_PATH) {
            PathEffect::Looks
        } else if has(libc::O_CREAT) {
            if has(libc::O_EXCL) { PathEffect::Adds } else { PathEffect::Writes }
        } else if has(libc::O_WRONLY | libc::O_RDWR | libc::O_TRUNC) {
            PathEffect::Changes
        } else {
            PathEffect::Looks
        };
        let follows_link = !has(libc::O_NOFOLLOW) && effect != PathEffect::Adds;
        Self {
            is_read: !has(libc::O_WRONLY | libc::O_TRUNC | libc::O_PATH),
            is_append: has(libc::O_APPEND) && has(libc::O_WRONLY),
            ..Self::new(path, (follows_link, effect), argument)
        }
    }
}

pub(super) const NETWORK: &str = "used the host's network";

pub(super) fn read(tracee: Tracee, call: &SystemCall) -> io::Result<Vec<CallRequest>> {
    let known = calls::all().nth(call.position as usize);
    let (_, uses) = known.ok_or_else(|| io::Error::other("it is built for another architecture"))?;
    match uses.iter().filter_map(|used| read_one(tracee, call, *used).transpose()).collect() {
        Err::<_, io::Error>(error) if is_bad_argument(&error) => Ok(Vec::new()),
        read => read,
    }
}

/// True if `error` is due to a bad pointer, descriptor or length, for which the kernel fails the call anyway.
fn is_bad_argument(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOENT | libc::ENAMETOOLONG))
}

fn read_one(tracee: Tracee, call: &SystemCall, used: CallBehaviour) -> io::Result<Option<CallRequest>> {
    let number = |position: usize| call.arguments[position] as i32;
    let path_in = |argument: usize| tracee.path(call.arguments[argument]);
    let from = |folder: Option<usize>| folder.map_or(libc::AT_FDCWD, number);
    match used {
        CallBehaviour::Path { folder, path, link, effect } => {
            let follows = match link {
                SymlinkHandling::Followed => true,
                SymlinkHandling::Itself => false,
                SymlinkHandling::FollowedUnless(flags) => number(flags) & libc::AT_SYMLINK_NOFOLLOW == 0,
                SymlinkHandling::FollowedIf(flags) => number(flags) & libc::AT_SYMLINK_FOLLOW != 0,
            };
            access(tracee, from(folder), PathAccess::new(path_in(path)?, (follows, effect), Some(path)))
        }
        CallBehaviour::Open { folder, path } => {
            access(tracee, from(folder), PathAccess::opened(path_in(path)?, number(path + 1), Some(path)))
        }
        CallBehaviour::OpenHow => {
            let mut how = [[0; 8]; 3];
            tracee.read(call.arguments[2], how.as_flattened_mut())?;
            let [flags, _, resolve] = how.map(u64::from_ne_bytes);
            let mut path = path_in(1)?;
            let mut root = None;
            if resolve & libc::RESOLVE_IN_ROOT != 0 && !path.as_os_str().is_empty() {
                (path, root) = (Path::new("/").join(path), Some(tracee.folder(number(0))?));
            }
            // A confined call cannot be redirected: the new path would lead out of its folder.
            let argument = (resolve & (libc::RESOLVE_IN_ROOT | libc::RESOLVE_BENEATH) == 0).then_some(1);
            access(tracee, number(0), PathAccess { root, ..PathAccess::opened(path, flags as i32, argument) })
        }
        CallBehaviour::Listing(name_at) => {
            Ok(Some(CallRequest::Listing { folder: tracee.folder(number(0))?, name_at }))
        }
        CallBehaviour::Socket => Ok(match (number(0), number(1) & 0xF) {
            // Each datagram may carry an address of its own.
            (libc::AF_UNIX, libc::SOCK_DGRAM) => Some(CallRequest::Shares("used a datagram socket")),
            (libc::AF_UNIX, _) => None,
            // Some builds of curl open and close such a socket as Cargo starts, to learn whether there is IPv6.
            (libc::AF_INET6, libc::SOCK_DGRAM) if tracee.program().is_ok_and(|file| file.ends_with("cargo")) => None,
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM | libc::SOCK_DGRAM) => {
                Some(CallRequest::Network(NetworkCall::Open))
            }
            (libc::AF_NETLINK, _) if number(2) == libc::NETLINK_ROUTE => Some(CallRequest::Network(NetworkCall::Open)),
            _ => Some(CallRequest::Shares(NETWORK)),
        }),
        CallBehaviour::Address(effect) => match SocketAddress::read(tracee, call.arguments[1], number(2))? {
            SocketAddress::Path(path) => {
                access(tracee, libc::AT_FDCWD, PathAccess::new(path, (effect == PathEffect::Looks, effect), None))
            }
            // An abstract name belongs to the network namespace.
            SocketAddress::Abstract => Ok(Some(CallRequest::Shares(NETWORK))),
            SocketAddress::Internet(address) if effect == PathEffect::Adds => {
                Ok(Some(CallRequest::Network(NetworkCall::Bind(number(0), address))))
            }
            address => Ok(reach(number(0), [address])),
        },
        CallBehaviour::SendTo => Ok(reach(number(0), [SocketAddress::read(tracee, call.arguments[4], number(5))?])),
        CallBehaviour::SendMessages(count) => {
            let count = count.map_or(1, |count| number(count).cast_unsigned().min(libc::UIO_MAXIOV.cast_unsigned()));
            let headers = (0..u64::from(count)).map(|at| call.arguments[1] + at * size_of::<libc::mmsghdr>() as u64);
            let addresses = headers.map(|header| SocketAddress::of_message(tracee, header));
            Ok(reach(number(0), addresses.collect::<io::Result<Vec<_>>>()?))
        }
        CallBehaviour::Accept => Ok(Some(CallRequest::Network(NetworkCall::Accept(number(0))))),
        CallBehaviour::Ipc => {
            Ok(Some(CallRequest::Shares("used the host's message queues, semaphores or shared memory")))
        }
        CallBehaviour::Mount => Ok(Some(CallRequest::Remounts)),
        CallBehaviour::Ptrace => Ok(Some(CallRequest::Traces)),
        CallBehaviour::AllowTracer => Ok(Some(CallRequest::AllowsTracer)),
        CallBehaviour::Ring => Ok(Some(CallRequest::Ring)),
    }
}

/// The request to reach those of the `addresses` that have a port. A socket for any other was judged when it was opened.
fn reach(socket: i32, addresses: impl IntoIterator<Item = SocketAddress>) -> Option<CallRequest> {
    let with_port = |address| if let SocketAddress::Internet(address) = address { Some(address) } else { None };
    let addresses: Vec<_> = addresses.into_iter().filter_map(with_port).collect();
    (!addresses.is_empty()).then_some(CallRequest::Network(NetworkCall::Reach(socket, addresses)))
}

fn access(tracee: Tracee, folder: i32, mut access: PathAccess) -> io::Result<Option<CallRequest>> {
    if access.path.as_os_str().is_empty() {
        // The call is about a descriptor, which was judged when it was opened.
        return Ok(None);
    }
    // A last slash makes the kernel follow a link, whatever the call.
    access.follows_link |= access.path.as_os_str().as_bytes().ends_with(b"/");
    if access.path.is_relative() {
        access.path = tracee.folder(folder)?.join(access.path);
    }
    Ok(Some(CallRequest::Path(access)))
}
