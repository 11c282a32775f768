//! How this process ends, and tying a child process's life to ours.

use std::process::Command;

use anyhow::{Context, Result};

use crate::error::Exit;

/// On Linux, has the kernel end the child if the calling thread dies first.
pub(crate) fn end_with_us(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Signal, set_parent_process_death_signal};
        let tie = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
        // SAFETY: `tie` makes one system call and allocates nothing, as code between fork and exec must.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, tie) };
    }
    command
}

/// True if this process ignores `signal`. A process that a script starts in the background ignores some signals.
#[cfg(unix)]
pub(crate) fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only writes the present one to it.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
pub(crate) fn is_ignored(_: i32) -> bool {
    false
}

/// Runs `command` in place of this process, so that the command receives the signals and decides the exit status.
pub(crate) fn hand_over(mut command: Command) -> Result<Exit> {
    #[cfg(unix)]
    let status: std::io::Result<std::process::ExitStatus> = Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    let status = status.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(Exit::Child(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
