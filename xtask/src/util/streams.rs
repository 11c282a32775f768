//! Output streams that one process lends to another over a socket.

use std::fs::File;
#[cfg(target_os = "linux")]
use std::{io, mem::MaybeUninit, os::fd::AsFd, os::fd::BorrowedFd};

#[cfg(target_os = "linux")]
use rustix::{io::retry_on_intr, net};

/// Where a run prints, when that is not to be kept.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux lends streams"))]
pub(crate) struct Streams {
    pub(crate) stdout: File,
    pub(crate) stderr: File,
}

#[cfg(target_os = "linux")]
impl Streams {
    /// Sends standard output and standard error with one byte, which only [`Streams::receive`] may read.
    pub(crate) fn send(streams: [BorrowedFd<'_>; 2], socket: impl AsFd) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut extras = net::SendAncillaryBuffer::new(&mut space);
        extras.push(net::SendAncillaryMessage::ScmRights(&streams));
        retry_on_intr(|| net::sendmsg(&socket, &[io::IoSlice::new(&[0])], &mut extras, net::SendFlags::NOSIGNAL))?;
        Ok(())
    }

    pub(crate) fn receive(socket: impl AsFd) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut extras = net::RecvAncillaryBuffer::new(&mut space);
        let flags = net::RecvFlags::CMSG_CLOEXEC;
        retry_on_intr(|| net::recvmsg(&socket, &mut [io::IoSliceMut::new(&mut [0])], &mut extras, flags))?;
        if let Some(net::RecvAncillaryMessage::ScmRights(mut files)) = extras.drain().next()
            && let (Some(stdout), Some(stderr)) = (files.next(), files.next())
        {
            return Ok(Self { stdout: stdout.into(), stderr: stderr.into() });
        }
        Err(io::Error::other("the output streams did not arrive"))
    }
}
