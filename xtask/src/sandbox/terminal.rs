//! A terminal for one run, joined to the user's.
//!
//! A run is in a session of its own, so it cannot take over the user's terminal. With a separate terminal, a shell in
//! the run has job control, and Ctrl-C reaches a debugger and not the tool.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::stdio::stdin;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

/// How long the end of the run, or a new size of the window, can go unnoticed.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// A pseudo-terminal for one run. The user's terminal is in raw mode, and passes every key on, until this is dropped.
pub(super) struct Terminal {
    ours: File,
    before: Termios,
}

impl Terminal {
    /// Opens a pseudo-terminal. The returned descriptor is the end that the run gets.
    pub(super) fn open() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = open_pair()?;
        let before = tcgetattr(stdin())?;
        tcsetattr(&theirs, OptionalActions::Now, &before)?;
        tcsetwinsize(&theirs, tcgetwinsize(stdin())?)?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Drain, &raw)?;
        Ok((Self { ours, before }, theirs))
    }

    /// Passes keys and the size of the window on, until the run `has_ended`.
    pub(super) fn relay_input(&self, has_ended: &AtomicBool) -> io::Result<()> {
        let mut keys = [0; 256];
        while !has_ended.load(Ordering::Relaxed) {
            // The kernel signals the run only if the window's size has changed.
            tcsetwinsize(&self.ours, tcgetwinsize(stdin())?)?;
            // If the run does not read, a long paste has to wait. The wait must end when the run ends.
            if is_ready(PollFd::new(&self.ours, PollFlags::OUT))? && is_ready(PollFd::new(&stdin(), PollFlags::IN))? {
                match rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut keys))? {
                    0 => break,
                    length => (&self.ours).write_all(&keys[..length])?,
                }
            }
        }
        Ok(())
    }
}

/// Opens a pseudo-terminal. Returns the end that the tool keeps, and the end that a run gets.
pub(super) fn open_pair() -> io::Result<(File, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours.into(), theirs))
}

fn is_ready(stream: PollFd<'_>) -> io::Result<bool> {
    match poll(&mut [stream], Some(&TICK)) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// Reads what the run prints on its terminal.
impl Read for &Terminal {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match rustix::io::retry_on_intr(|| rustix::io::read(&self.ours, &mut *buffer)) {
            // Nothing has the other end open any more.
            Err(Errno::IO) => Ok(0),
            read => Ok(read?),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // Restoring the settings fails only if the user's terminal is gone.
        let _ = tcsetattr(stdin(), OptionalActions::Drain, &self.before);
    }
}

/// Has `command` lead a session, with its standard input as the controlling terminal.
pub(super) fn hand_to(command: &mut Command) {
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(stdin()))?))
    };
}
