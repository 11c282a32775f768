//! Following a run's use of paths with ptrace, stopping only at the calls that a seccomp filter picks.
//!
//! As the `trace` backend it also hides what the run may not see. Inside namespaces it only looks on.

mod calls;
mod enforce;
mod filter;
mod freedom;
mod judge;
mod registers;
mod request;
mod settled;
mod sight;
mod tracee;
mod withheld;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, anyhow, bail};
use rustix::io::retry_on_intr;
use rustix::process::WaitOptions;

use super::backend::TRACE_CURE;
use super::job::{Job, SandboxSpec};
use super::process;
use crate::action::{AccessLog, Termination};
use enforce::Pending;
use judge::Judge;
use registers::Registers;
use tracee::Tracee;

/// With `PTRACE_O_TRACESYSGOOD`, the signal of a stop at the end of a call.
const CALL_RETURNED: i32 = libc::SIGTRAP | 0x80;
/// These interrupt a call with no tracer too.
const STOPS: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// Runs `job`, and names in full each path that it uses beyond `spec`.
pub(super) fn run(job: &Job, spec: &SandboxSpec) -> Result<(Termination, AccessLog)> {
    let mut judge = Judge::new(spec);
    let termination = process::supervise(job, Waiting::new, |child| follow(child, &mut judge))?;
    Ok((termination, judge.log))
}

fn follow(child: Waiting, judge: &mut Judge<'_>) -> Result<Termination> {
    let Waiting { tracee: first, command, mut go, mut failure } = child;
    first.seize().map_err(|error| anyhow!("cannot trace a process: {error}\n{TRACE_CURE}"))?;
    go.write_all(&[0])?;
    process::started(first.id());
    let mut pending = HashMap::<Tracee, Pending>::new();
    let termination = loop {
        let waited =
            retry_on_intr(|| rustix::process::wait(WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned())))?;
        let Some((pid, status)) = waited else { continue };
        let tracee = Tracee(pid);
        let Some(signal) = status.stopping_signal() else {
            if tracee == first {
                break process::unix::termination(status);
            }
            continue;
        };
        match status.as_raw() >> 16 {
            0 if signal == CALL_RETURNED => {
                if let Some(Err(error)) =
                    pending.remove(&tracee).map(|call| call.finish(tracee, |path| judge.sight.lists(path)))
                {
                    judge.lose(&error);
                }
                tracee.resume(0);
            }
            0 => {
                if !STOPS.contains(&signal) {
                    // It fails only if the thread is gone.
                    let _ = Registers::of(tracee).and_then(|registers| registers.forgive_interruption(tracee));
                }
                tracee.resume(signal);
            }
            libc::PTRACE_EVENT_EXEC => {
                pending.remove(&tracee);
                judge.started(tracee);
                tracee.resume(0);
            }
            libc::PTRACE_EVENT_SECCOMP => {
                let call = decide(tracee, judge).inspect_err(|error| judge.lose(error));
                if judge.has_seen_enough() {
                    return Ok(Termination::Cancelled);
                } else if let Ok(Some(call)) = call {
                    pending.insert(tracee, call);
                    tracee.finish_call();
                } else {
                    tracee.resume(0);
                }
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => tracee.stay_stopped(),
            _ => tracee.resume(0),
        }
    };
    let mut number = [0; 4];
    match failure.read_exact(&mut number).map(|()| i32::from_ne_bytes(number)) {
        Ok(number @ ..0) => bail!("cannot install a seccomp filter: {}", io::Error::from_raw_os_error(-number)),
        Ok(number) => Ok(process::not_started(&command, &io::Error::from_raw_os_error(number))),
        Err(_) => Ok(termination),
    }
}

/// Rules on the call at which `tracee` is stopped.
fn decide(tracee: Tracee, judge: &mut Judge<'_>) -> io::Result<Option<Pending>> {
    match request::read(tracee, &tracee.call()?) {
        Ok(requests) => judge.rule(tracee, requests).enforce(tracee),
        // A bad pointer, descriptor or length, with which the call fails by itself.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ENOENT | libc::ENAMETOOLONG)) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// A child that will start its command once it is traced. Until then, the filter would make each call that it picks fail.
struct Waiting {
    tracee: Tracee,
    command: Command,
    go: io::PipeWriter,
    /// Gives the error number of `execve`, or that of installing the filter with a minus sign.
    failure: io::PipeReader,
}

impl Waiting {
    fn new(mut command: Command) -> Result<Self> {
        let ((mut wait, go), (failure, mut fail)) = (io::pipe()?, io::pipe()?);
        if let Some(pid) = process::unix::fork()? {
            return Ok(Self { tracee: Tracee(pid), command, go, failure });
        }
        drop(go);
        if wait.read_exact(&mut [0]).is_ok() {
            let number = |error: io::Error| error.raw_os_error().unwrap_or(libc::EINVAL);
            let failed =
                filter::install(&filter::program()).map_or_else(|error| -number(error), |()| number(command.exec()));
            let _ = fail.write_all(&failed.to_ne_bytes());
        }
        // SAFETY: `_exit` runs nothing of the parent's, and has no preconditions.
        unsafe { libc::_exit(127) }
    }
}
