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

/// Asks `child` to end, so that it can tidy up first. Outside Unix, it is ended at once.
pub(crate) fn ask_to_end(child: &mut std::process::Child) {
    if let Ok(None) = child.try_wait() {
        #[cfg(unix)]
        let _ = rustix::process::kill_process(rustix::process::Pid::from_child(child), rustix::process::Signal::TERM);
        #[cfg(not(unix))]
        let _ = child.kill();
    }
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

/// While this guard lives, a signal that asks this process to end goes to a child instead, which decides what happens.
#[cfg(target_os = "linux")]
pub(crate) struct SignalForwarding(Vec<(i32, libc::sigaction)>);

#[cfg(target_os = "linux")]
impl SignalForwarding {
    pub(crate) fn to(child: u32) -> Self {
        use std::sync::atomic::{AtomicI32, Ordering};
        static CHILD: AtomicI32 = AtomicI32::new(0);
        extern "C" fn forward(signal: i32, info: &libc::siginfo_t, _: *mut libc::c_void) {
            // A terminal sends its signals to the child too.
            if info.si_code != libc::SI_KERNEL {
                // SAFETY: `kill` may be called in a handler, and has no preconditions.
                unsafe { libc::kill(CHILD.load(Ordering::Relaxed), signal) };
            }
        }
        CHILD.store(child.cast_signed(), Ordering::Relaxed);
        let signals = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].into_iter();
        // SAFETY: zeros are a valid `sigaction`, and `forward` has the type that `SA_SIGINFO` asks for.
        let install = |signal| unsafe {
            let [mut new, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
            new.sa_sigaction = forward as *const () as usize;
            new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &raw const new, &raw mut before);
            (signal, before)
        };
        Self(signals.filter(|signal| !is_ignored(*signal)).map(install).collect())
    }
}

#[cfg(target_os = "linux")]
impl Drop for SignalForwarding {
    fn drop(&mut self) {
        for (signal, before) in &self.0 {
            // SAFETY: the action is the one that the kernel gave for this signal.
            unsafe { libc::sigaction(*signal, before, std::ptr::null_mut()) };
        }
    }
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

/// Runs `command` to its end, and hands it the signals that would end this process. Returns its status as a shell would.
pub(crate) fn run_in_foreground(command: &mut Command) -> Result<Exit> {
    let started = end_with_us(command).spawn();
    let mut child = started.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    #[cfg(target_os = "linux")]
    let _forwarding = SignalForwarding::to(child.id());
    let status = child.wait()?;
    let code = status.code();
    #[cfg(unix)]
    let code = code.or(std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal));
    Ok(Exit::Child(code.and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
