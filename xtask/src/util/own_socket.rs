//! Abstract Unix sockets that connect only processes of this user. They need no file, and no inherited descriptor.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// Listens under a new name, and returns the listener and the name.
pub(crate) fn listen() -> io::Result<(UnixListener, String)> {
    let name = format!("{}/{:016x}", env!("CARGO_PKG_NAME"), RandomState::new().hash_one(()));
    Ok((UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name))
}

pub(crate) fn connect(name: &[u8]) -> io::Result<UnixStream> {
    let connection = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if is_ours(&connection) { Ok(connection) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Whether the process at the other end of `connection` is this user's. Any user can reach an abstract name.
pub(crate) fn is_ours(connection: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(connection).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}
