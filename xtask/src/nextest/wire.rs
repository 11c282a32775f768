//! What a stand-in and the tool say to each other: two streams and a request, then a reply.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::action::Env;
use crate::util::frame;
use crate::util::streams::Streams;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// Among the tool's tasks.
    pub(super) index: usize,
    pub(super) command: Vec<OsString>,
    /// All that nextest gave.
    pub(super) env: Env,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    /// What `test` prints below a target's output.
    pub(super) details: String,
    pub(super) end: End,
}

/// How the stand-in has to end.
#[derive(Serialize, Deserialize)]
pub(super) enum End {
    Status(u8),
    Signal(i32),
}

pub(super) fn listen(folder: &Path) -> io::Result<UnixListener> {
    at_socket(folder, UnixListener::bind)
}

/// Hands our own output streams over with the request, and waits.
pub(super) fn ask(folder: &Path, request: &Request) -> Result<Reply> {
    let socket = at_socket(folder, UnixStream::connect)?;
    crate::util::streams::send(&[io::stdout().as_fd(), io::stderr().as_fd()], &socket)?;
    frame::send(&socket, request)?;
    frame::receive(&socket)
}

pub(super) fn take_request(socket: &UnixStream) -> Result<(Streams, Request)> {
    Ok((Streams::receive(socket)?, frame::receive(socket)?))
}

/// A socket's path has room for 107 bytes, so the folder is named by a descriptor.
fn at_socket<T>(folder: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/.socket", folder.as_raw_fd()))
}
