//! Runs nextest and waits for it. Signals are left to nextest, which decides what they mean.

use std::process::Command;

use anyhow::{Context, Result};

use crate::error::Exit;

/// Unless this variable is 0, nextest starts each stand-in through a copy of itself, to be safe from a Ctrl-Z.
#[cfg(target_os = "linux")]
const DOUBLE_SPAWN: &str = "NEXTEST_DOUBLE_SPAWN";

#[cfg(target_os = "linux")]
pub(super) fn run(mut command: Command) -> Result<Exit> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let _handled = crate::util::temporary::SignalDeferralGuard::new()?;
    let mut signals = signal_hook::iterator::Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    // A terminal sends Ctrl-C to nextest too. It is not forwarded: a second signal makes nextest kill its tests.
    let has_terminal = std::fs::File::open("/dev/tty").is_ok();
    if !has_terminal && std::env::var_os(DOUBLE_SPAWN).is_none() {
        command.env(DOUBLE_SPAWN, "0");
    }
    let mut nextest = crate::util::lifetime::end_with_us(&mut command).spawn().context("cannot start nextest")?;
    loop {
        if let Some(status) = nextest.try_wait()? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok(Exit::Child(code.and_then(|code| code.try_into().ok()).unwrap_or(1)));
        }
        let is_news = |signal: &i32| *signal != SIGCHLD && !(has_terminal && [SIGINT, SIGQUIT].contains(signal));
        for signal in signals.wait().filter(is_news).filter_map(Signal::from_named_raw) {
            kill_process(Pid::from_child(&nextest), signal)?;
        }
    }
}

/// Runs nextest with no signal handling. Outside Linux no test depends on this process, so a signal may end it.
#[cfg(not(target_os = "linux"))]
pub(super) fn run(mut command: Command) -> Result<Exit> {
    let status = command.status().context("cannot start nextest")?;
    Ok(Exit::Child(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
