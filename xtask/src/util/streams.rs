//! Streams that one process lends to another over a socket.

use std::fs::File;
#[cfg(target_os = "linux")]
use std::{io, mem::MaybeUninit, os::fd::AsFd, os::fd::BorrowedFd, os::fd::OwnedFd};

#[cfg(target_os = "linux")]
use rustix::{io::retry_on_intr, net};

/// The streams to which a run prints directly, when its output is not captured.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux lends streams"))]
pub(crate) struct Streams {
    pub(crate) stdout: File,
    pub(crate) stderr: File,
}

impl Streams {
    /// This process's own standard output and error. `None` on a system that cannot lend streams.
    pub(crate) fn own() -> std::io::Result<Option<Self>> {
        #[cfg(target_os = "linux")]
        return Ok(Some(Self {
            stdout: io::stdout().as_fd().try_clone_to_owned()?.into(),
            stderr: io::stderr().as_fd().try_clone_to_owned()?.into(),
        }));
        #[cfg(not(target_os = "linux"))]
        Ok(None)
    }
}

#[cfg(target_os = "linux")]
impl Streams {
    /// Takes standard output and standard error from a [`send`].
    pub(crate) fn receive(socket: impl AsFd) -> io::Result<Self> {
        let [stdout, stderr] = receive(socket)?.map(File::from);
        Ok(Self { stdout, stderr })
    }
}

/// Sends up to three descriptors over `socket`. They travel with one byte of data, which only [`receive`] may read.
#[cfg(target_os = "linux")]
pub(crate) fn send(streams: &[BorrowedFd<'_>], socket: impl AsFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extras = net::SendAncillaryBuffer::new(&mut space);
    extras.push(net::SendAncillaryMessage::ScmRights(streams));
    retry_on_intr(|| net::sendmsg(&socket, &[io::IoSlice::new(&[0])], &mut extras, net::SendFlags::NOSIGNAL))?;
    Ok(())
}

#[cfg(target_os = "linux")]
pub(crate) fn receive<const N: usize>(socket: impl AsFd) -> io::Result<[OwnedFd; N]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut extras = net::RecvAncillaryBuffer::new(&mut space);
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    retry_on_intr(|| net::recvmsg(&socket, &mut [io::IoSliceMut::new(&mut [0])], &mut extras, flags))?;
    let streams = match extras.drain().next() {
        Some(net::RecvAncillaryMessage::ScmRights(streams)) => streams.collect(),
        _ => Vec::new(),
    };
    streams.try_into().map_err(|_| io::Error::other("the streams did not arrive"))
}
