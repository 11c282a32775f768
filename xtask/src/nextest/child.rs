//! Waiting for nextest, which decides what a signal means.

use std::process::Command;

use anyhow::{Context, Result};

use crate::error::Exit;

/// Unless this is 0, nextest starts a copy of itself before each stand-in, to be safe from a Ctrl-Z at that moment.
#[cfg(target_os = "linux")]
const DOUBLE_SPAWN: &str = "NEXTEST_DOUBLE_SPAWN";

#[cfg(target_os = "linux")]
pub(super) fn run(mut command: Command) -> Result<Exit> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};

    let _handled = crate::util::temporary::SignalsHandled::new()?;
    let mut signals = signal_hook::iterator::Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    // A terminal gives its keys to nextest too, and at a second signal nextest kills its tests outright.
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

/// No test depends on this process here, so a signal may end it.
#[cfg(not(target_os = "linux"))]
pub(super) fn run(mut command: Command) -> Result<Exit> {
    let status = command.status().context("cannot start nextest")?;
    Ok(Exit::Child(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}
