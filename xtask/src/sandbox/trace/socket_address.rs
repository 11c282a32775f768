//! Reading the address that a traced thread gives to `bind`, `connect` or a call that sends.

use std::ffi::OsStr;
use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::tracee::Tracee;

pub(super) enum SocketAddress {
    Path(PathBuf),
    /// A Unix socket without a path.
    Abstract,
    Internet(SocketAddr),
    /// No address, or one of another family.
    Other,
}

impl SocketAddress {
    /// Reads the `sockaddr` of this `length` at `pointer`.
    pub(super) fn read(tracee: Tracee, pointer: u64, length: i32) -> io::Result<Self> {
        let mut bytes = [0; size_of::<libc::sockaddr_un>()];
        let wanted = bytes.len().min(length as usize);
        let read = if pointer == 0 { 0 } else { tracee.read(pointer, &mut bytes[..wanted])? };
        Ok(Self::parse(&bytes[..read]).unwrap_or(Self::Other))
    }

    /// Reads the address of the message whose `msghdr` is at `header`. That starts with a pointer and a length.
    pub(super) fn of_message(tracee: Tracee, header: u64) -> io::Result<Self> {
        let mut words = [[0; 8]; 2];
        tracee.read(header, words.as_flattened_mut())?;
        let [pointer, length] = words.map(u64::from_le_bytes);
        Self::read(tracee, pointer, length as i32)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = || rest.first_chunk().copied().map(u16::from_be_bytes);
        Some(match (i32::from(u16::from_ne_bytes(*family)), rest) {
            (libc::AF_UNIX, [1..=u8::MAX, ..]) => {
                Self::Path(OsStr::from_bytes(rest.split(|byte| *byte == 0).next()?).into())
            }
            (libc::AF_UNIX, _) => Self::Abstract,
            // An IPv4 socket that sends takes an address without a family for one of its own.
            (libc::AF_INET | libc::AF_UNSPEC, _) => {
                let address = SocketAddr::from((*rest.get(2..)?.first_chunk::<4>()?, port()?));
                (address.port() != 0 || *family != [0, 0]).then_some(Self::Internet(address))?
            }
            // The four bytes after the port label a flow.
            (libc::AF_INET6, _) => Self::Internet((*rest.get(6..)?.first_chunk::<16>()?, port()?).into()),
            _ => Self::Other,
        })
    }
}
