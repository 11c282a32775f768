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

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions};

use super::job::{Ending, Evidence, Job, Walls};
use super::process;
use enforce::Pending;
use judge::Judge;
use tracee::Tracee;

/// With `PTRACE_O_TRACESYSGOOD`, the signal of a stop at the end of a call.
const CALL_RETURNED: i32 = libc::SIGTRAP | 0x80;

/// Runs `job`, and names in full each path that it uses beyond `walls`.
pub(super) fn run(job: &Job, walls: &Walls) -> Result<(Ending, Evidence)> {
    let mut judge = Judge::new(walls);
    let ending = process::supervise(job, |command| follow(command, &mut judge))?;
    Ok((ending, judge.evidence))
}

fn follow(command: &mut Command, judge: &mut Judge<'_>) -> Result<Ending> {
    let (first, mut failure) = start(command)?;
    process::started(first.id());
    let mut pending = HashMap::<Tracee, Pending>::new();
    let ending = loop {
        let waited =
            retry_on_intr(|| rustix::process::wait(WaitOptions::from_bits_retain(libc::__WALL.cast_unsigned())))?;
        let Some((pid, status)) = waited else { continue };
        let tracee = Tracee(pid);
        let Some(signal) = status.stopping_signal() else {
            if tracee == first {
                break process::unix::ending(status);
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
            0 => tracee.resume(signal),
            libc::PTRACE_EVENT_EXEC => {
                pending.remove(&tracee);
                judge.started(tracee);
                tracee.resume(0);
            }
            libc::PTRACE_EVENT_SECCOMP => {
                let call = decide(tracee, judge).inspect_err(|error| judge.lose(error));
                if judge.has_seen_enough() {
                    return Ok(Ending::Cancelled);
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
    Ok(match failure.read_exact(&mut number) {
        Ok(()) => process::not_started(command, &io::Error::from_raw_os_error(i32::from_ne_bytes(number))),
        Err(_) => ending,
    })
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

/// Starts `command` traced from its `execve` on. The pipe gives the error number if that call fails.
fn start(command: &mut Command) -> Result<(Tracee, io::PipeReader)> {
    let (mut wait, go) = io::pipe()?;
    let (failure, mut fail) = io::pipe()?;
    let program = filter::program();
    // SAFETY: the helper's only other thread is blocked reading standard input, which the child does
    // not use, and the C library keeps its allocator usable across a fork.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        drop(go);
        // Until the tracer is attached, the filter would make each call that it picks fail.
        let _ = wait.read(&mut [0]);
        let error = filter::install(&program).err().unwrap_or_else(|| command.exec());
        let _ = fail.write_all(&error.raw_os_error().unwrap_or(libc::EINVAL).to_ne_bytes());
        // SAFETY: `_exit` runs nothing of the parent's, and has no preconditions.
        unsafe { libc::_exit(127) }
    }
    let tracee = Tracee(Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?);
    if let Err(error) = tracee.seize() {
        let _ = rustix::process::kill_process(tracee.0, rustix::process::Signal::KILL);
        return Err(error).context("cannot trace a process");
    }
    Ok((tracee, failure))
}
