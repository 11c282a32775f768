//! Tying a child process's life to ours.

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

/// Runs `command` in our place, so that signals and the exit status are its own.
pub(crate) fn hand_over(mut command: Command) -> Result<Exit> {
    #[cfg(unix)]
    let status: std::io::Result<std::process::ExitStatus> = Err(std::os::unix::process::CommandExt::exec(&mut command));
    #[cfg(not(unix))]
    let status = command.status();
    let status = status.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(Exit::Child(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
