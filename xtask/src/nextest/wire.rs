//! The protocol between a stand-in and the tool: the stand-in sends two streams and a request, and gets a reply.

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
pub(super) struct RunRequest {
    /// The index of the test's task among the tool's tasks.
    pub(super) index: usize,
    pub(super) command: Vec<OsString>,
    /// The variables that nextest gave to the stand-in.
    pub(super) env: Env,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    /// The notes and errors that `test` would print below a target's output.
    pub(super) details: String,
    pub(super) end: StandInExit,
}

/// The exit status or signal with which the stand-in must end.
#[derive(Serialize, Deserialize)]
pub(super) enum StandInExit {
    Status(u8),
    Signal(i32),
}

pub(super) fn listen(folder: &Path) -> io::Result<UnixListener> {
    at_socket(folder, UnixListener::bind)
}

/// Sends this process's standard output, standard error and `request` to the tool, and waits for the reply.
pub(super) fn ask(folder: &Path, request: &RunRequest) -> Result<Reply> {
    let socket = at_socket(folder, UnixStream::connect)?;
    crate::util::streams::send(&[io::stdout().as_fd(), io::stderr().as_fd()], &socket)?;
    frame::send(&socket, request)?;
    frame::receive(&socket)
}

pub(super) fn take_request(socket: &UnixStream) -> Result<(Streams, RunRequest)> {
    Ok((Streams::receive(socket)?, frame::receive(socket)?))
}

/// Calls `open` with the socket's path. That has room for only 107 bytes, so it names `folder` by a descriptor.
fn at_socket<T>(folder: &Path, open: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/.socket", folder.as_raw_fd()))
}
