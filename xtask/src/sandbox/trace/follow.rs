//! Starting a process under the tracer, and handing each stop of it and of its descendants to an observer.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow, bail};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{WaitOptions, WaitStatus};

use super::enforce::PendingCall;
use super::filter;
use super::registers::Registers;
use super::tracee::{AT_CALL, SystemCall, Tracee};
use crate::action::Termination;
use crate::sandbox::backend::TRACE_CURE;
use crate::sandbox::process;

/// The signals that stop a process. They interrupt a system call even when there is no tracer.
const STOPS: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Receives the events of traced threads. A method that takes a `Tracee` is called while that thread is stopped.
pub(super) trait TraceObserver {
    /// Decides what happens to a system call that the seccomp filter has sent to the tracer.
    fn call(&mut self, _: Tracee, _: &SystemCall) -> io::Result<Option<PendingCall>> {
        Ok(None)
    }

    /// Called when the tracer failed to read or change the tracee, so that evidence may be lost.
    fn lose(&mut self, _: Tracee, _: &io::Error) {}

    /// Called when the tracee has executed a new program.
    fn started(&mut self, _: Tracee) {}

    /// Called when a tracee has accepted a connection that the observer wanted to count.
    fn accepted(&mut self) {}

    /// True if a folder listing may show this path to the tracee.
    fn lists(&self, _: &Path) -> bool {
        true
    }

    fn has_seen_enough(&self) -> bool {
        false
    }
}

/// A forked child that waits to be traced before it starts its command. Untraced, each filtered call would fail.
pub(super) struct StoppedChild {
    pub(super) tracee: Tracee,
    command: Command,
    go: io::PipeWriter,
    /// Yields the error number if `execve` fails, or the negated error number if the filter cannot be installed.
    failure: io::PipeReader,
}

impl StoppedChild {
    pub(super) fn new(command: Command) -> Result<Self> {
        Self::with(command, filter::install)
    }

    /// Like `new`, but the child calls `prepare` instead of installing the seccomp filter.
    pub(super) fn with(mut command: Command, prepare: fn() -> io::Result<()>) -> Result<Self> {
        let (mut wait, go) = io::pipe()?;
        let (failure, mut fail) = io::pipe()?;
        if let Some(pid) = process::unix::fork()? {
            return Ok(Self { tracee: Tracee(pid), command, go, failure });
        }
        drop(go);
        if wait.read_exact(&mut [0]).is_ok() {
            let number = |error: io::Error| error.raw_os_error().unwrap_or(libc::EINVAL);
            let failed = prepare().map_or_else(|error| -number(error), |()| number(command.exec()));
            let _ = fail.write_all(&failed.to_ne_bytes());
        }
        // SAFETY: `_exit` runs nothing of the parent's, and has no preconditions.
        unsafe { libc::_exit(127) }
    }

    /// Starts the child's command and traces it to its end. An error means that the command has not started.
    pub(super) fn follow(self, observer: &mut impl TraceObserver) -> Result<Termination> {
        self.tracee.seize().map_err(|error| anyhow!("cannot trace a process: {error}\n{TRACE_CURE}"))?;
        self.run(|tracee| follow_until(Some(tracee), observer))
    }

    /// Lets the child, which must already be seized, start its command. `follow` has to wait until the child ends.
    pub(super) fn run(mut self, follow: impl FnOnce(Tracee) -> Result<Termination>) -> Result<Termination> {
        self.go.write_all(&[0])?;
        process::started(self.tracee.id());
        let termination = follow(self.tracee)?;
        if termination == Termination::Cancelled {
            return Ok(termination);
        }
        let mut number = [0; 4];
        match self.failure.read_exact(&mut number).map(|()| i32::from_ne_bytes(number)) {
            Ok(number @ ..0) => bail!("cannot install a seccomp filter: {}", io::Error::from_raw_os_error(-number)),
            Ok(number) => Ok(process::not_started(&self.command, &io::Error::from_raw_os_error(number))),
            Err(_) => Ok(termination),
        }
    }
}

/// Follows every tracee until `last` has ended. If `last` is `None`, goes on until no tracee is left.
pub(super) fn follow_until(last: Option<Tracee>, observer: &mut impl TraceObserver) -> Result<Termination> {
    let mut pending = HashMap::<Tracee, PendingCall>::new();
    loop {
        let (tracee, status) = match next_change() {
            Err(Errno::CHILD) if last.is_none() => return Ok(Termination::Exited(0)),
            changed => changed?,
        };
        let Some(signal) = status.stopping_signal() else {
            if Some(tracee) == last {
                return Ok(process::unix::termination(status));
            }

            continue;
        };
        match status.as_raw() >> 16 {
            0 if signal == AT_CALL => {
                if pending.get(&tracee).is_some_and(|call| call.has_accepted(tracee)) {
                    observer.accepted();
                }
                let finished = pending.remove(&tracee).map(|call| call.finish(tracee, |path| observer.lists(path)));
                finished.and_then(Result::err).iter().for_each(|error| lose(observer, tracee, error));
            }
            0 => {
                if !STOPS.contains(&signal) {
                    // It fails only if the thread is gone.
                    let _ = Registers::of(tracee).and_then(|registers| registers.forgive_interruption(tracee));
                }
                tracee.resume(signal);
                continue;
            }
            libc::PTRACE_EVENT_EXEC => {
                pending.remove(&tracee);
                observer.started(tracee);
            }
            libc::PTRACE_EVENT_SECCOMP => match tracee.call().and_then(|call| observer.call(tracee, &call)) {
                _ if observer.has_seen_enough() => return Ok(Termination::Cancelled),
                Ok(Some(call)) => {
                    pending.insert(tracee, call);
                    tracee.run_to_call(0);
                    continue;
                }
                Ok(None) => {}
                Err(error) => lose(observer, tracee, &error),
            },
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                tracee.stay_stopped();
                continue;
            }

            _ => {}
        }
        tracee.resume(0);
    }
}

/// Waits until a tracee or a child has stopped or ended.
pub(super) fn next_change() -> Result<(Tracee, WaitStatus), Errno> {
    loop {
        let all = WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned());
        if let Some((pid, status)) = retry_on_intr(|| rustix::process::wait(all))? {
            return Ok((Tracee(pid), status));
        }
    }
}

fn lose(observer: &mut impl TraceObserver, tracee: Tracee, error: &io::Error) {
    // `ESRCH` only means that the thread is gone.
    if error.raw_os_error() != Some(libc::ESRCH) {
        observer.lose(tracee, error);
    }
}
