//! Getting a helper process for each run.
//!
//! Starting this whole program again takes longer than a trivial test. So on Linux one "resident" copy is started. It
//! stays small, has one thread, and forks a helper for each set of standard streams that it is sent.

use std::io::{self, PipeReader};
use std::process::Command;

use anyhow::{Context, Result};

pub(super) const AS_HELPER: &str = "--serve-as-helper";

/// The tool's ends of the standard streams of one helper.
pub(super) struct HelperStreams {
    /// The helper's standard input. It is a socket, since only a socket can carry the descriptors of lent streams.
    #[cfg(target_os = "linux")]
    pub(super) input: std::os::unix::net::UnixStream,
    #[cfg(not(target_os = "linux"))]
    pub(super) input: io::PipeWriter,
    pub(super) answers: PipeReader,
    pub(super) printed: PipeReader,
}

#[cfg(target_os = "linux")]
pub(super) use forking::{ResidentHelper, await_turn};
#[cfg(not(target_os = "linux"))]
pub(super) use spawning::{ResidentHelper, await_turn};

/// Starts `command` as a helper, with a thread that reaps the process when it ends.
fn spawn(command: &mut Command) -> Result<()> {
    let mut child = command.arg(AS_HELPER).spawn().context("cannot start the helper process")?;
    std::thread::spawn(move || child.wait());
    Ok(())
}

#[cfg(target_os = "linux")]
mod forking {
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::net::UnixStream;
    use std::process::Stdio;

    use rustix::process::WaitOptions;

    use super::{Command, Context, HelperStreams, Result, io, spawn};
    use crate::sandbox::process;
    use crate::util::streams;

    /// The connection to the resident process, which forks the helpers. The process exits when this is dropped.
    pub(in crate::sandbox) struct ResidentHelper(UnixStream);

    impl ResidentHelper {
        pub(in crate::sandbox) fn start() -> Result<Self> {
            let (theirs, ours) = UnixStream::pair()?;
            // This path still works after Cargo has rebuilt this very tool.
            spawn(
                Command::new("/proc/self/exe").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()),
            )?;
            Ok(Self(ours))
        }

        pub(in crate::sandbox) fn helper(&self) -> Result<HelperStreams> {
            let (stdin, input) = UnixStream::pair()?;
            let (answers, stdout) = io::pipe()?;
            let (printed, stderr) = io::pipe()?;
            streams::send(&[stdin.as_fd(), stdout.as_fd(), stderr.as_fd()], &self.0)
                .context("the helper process has ended")?;
            Ok(HelperStreams { input, answers, printed })
        }
    }

    /// The resident's loop. Returns in each forked helper, with new streams. The resident exits when the tool hangs up.
    pub(in crate::sandbox) fn await_turn() -> Result<()> {
        // Ctrl-C is for the tool, which then stops each run.
        let _ = rustix::process::setsid();
        // Each thread of a helper would otherwise map a heap of its own, which a short run feels.
        // SAFETY: the call only sets a number, and no other thread exists yet.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1)
        };
        while let Ok([stdin, stdout, stderr]) = streams::receive(io::stdin()) {
            let forked = process::unix::fork();
            if let Ok(None) = forked {
                rustix::stdio::dup2_stdin(stdin)?;
                rustix::stdio::dup2_stdout(stdout)?;
                return Ok(rustix::stdio::dup2_stderr(stderr)?);
            } else if let Err(error) = forked {
                let _ = io::Write::write_all(&mut std::fs::File::from(stderr), format!("{error:#}").as_bytes());
            }
            while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        }
        std::process::exit(0)
    }
}

#[cfg(not(target_os = "linux"))]
mod spawning {
    use super::{Command, Context, HelperStreams, Result, io, spawn};

    pub(in crate::sandbox) struct ResidentHelper(std::path::PathBuf);

    impl ResidentHelper {
        pub(in crate::sandbox) fn start() -> Result<Self> {
            std::env::current_exe().map(Self).context("cannot find our own executable")
        }

        pub(in crate::sandbox) fn helper(&self) -> Result<HelperStreams> {
            let (stdin, input) = io::pipe()?;
            let (answers, stdout) = io::pipe()?;
            let (printed, stderr) = io::pipe()?;
            spawn(Command::new(&self.0).stdin(stdin).stdout(stdout).stderr(stderr))?;
            Ok(HelperStreams { input, answers, printed })
        }
    }

    pub(in crate::sandbox) fn await_turn() -> Result<()> {
        Ok(())
    }
}
