//! The process that starts Cargo, and puts a unit runner in the place of each unit that Cargo launches.
//!
//! Cargo gets the user's arguments and variables unchanged, so interception does not affect its fingerprints. Cargo's
//! own system calls are not traced. Only a child of Cargo is followed, from its fork until it executes a program.
//! A program that Cargo starts for the user, such as a test, is let go at that point.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::follow::{StoppedChild, next_change};
use super::registers::Registers;
use super::tracee::{AT_CALL, Tracee};
use super::unit_runner::environment_of;
use crate::action::Termination;
use crate::cargo::UnitId;
use crate::cargo::observation::{AS_UNIT_RUNNER, LaunchAnswer, RunnerRequest, SKIPPED};
use crate::cargo::units::expand_argfile;
use crate::sandbox::process;
use crate::util::lifetime::SignalForwarding;
use crate::util::{frame, own_socket, procfs};

/// Runs Cargo and intercepts its units. If tracing is impossible, just executes Cargo.
///
/// `arguments` are the name of the tool's socket, and then Cargo's command line.
pub(in crate::sandbox) fn intercept_units(arguments: &[OsString]) -> Result<Termination> {
    let (socket, words) = arguments.split_first().context("no socket is named")?;
    let command = || {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    };
    let cargo = StoppedChild::with(command(), || Ok(set_parent_process_death_signal(Some(Signal::KILL))?))?;
    let mut connection = own_socket::connect(socket.as_encoded_bytes())?;
    if cargo.tracee.seize_loosely().is_err() {
        drop(cargo);
        frame::send(&connection, &RunnerRequest::CannotIntercept)?;
        if let LaunchAnswer::Skip = frame::receive(&connection)? {
            return Ok(Termination::Exited(SKIPPED.into()));
        }
        return Err(command().exec()).with_context(|| format!("cannot start {}", words[0].display()));
    }
    frame::send(&connection, &RunnerRequest::Intercepting)?;
    io::copy(&mut connection, &mut io::sink())?;
    let _forwarding = SignalForwarding::to(cargo.tracee.id());
    cargo.run(|cargo| follow(cargo, socket))
}

fn follow(cargo: Tracee, socket: &OsStr) -> Result<Termination> {
    // The children of Cargo that have not executed a program yet. Each stops at every system call.
    let mut newborn = HashSet::new();
    loop {
        let (tracee, status) = next_change()?;
        let Some(signal) = status.stopping_signal() else {
            if tracee == cargo {
                return Ok(process::unix::termination(status));
            }
            newborn.remove(&tracee);
            continue;
        };
        let mut pending_signal = 0;
        match status.as_raw() >> 16 {
            // After an error the unit runs unobserved.
            0 if signal == AT_CALL && redirect_if_unit(tracee, socket).unwrap_or(false) => {
                newborn.remove(&tracee);
                tracee.detach();
                continue;
            }
            0 if signal == AT_CALL => {}
            0 => pending_signal = signal,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                tracee.stay_stopped();
                continue;
            }
            libc::PTRACE_EVENT_STOP => newborn.extend((tracee != cargo && !tracee.is_thread()).then_some(tracee)),
            libc::PTRACE_EVENT_EXEC => {
                newborn.remove(&tracee);
                // Cargo sets this variable for all that it runs on behalf of a package. The tool has removed it from Cargo's own.
                if tracee.has_variable("CARGO_MANIFEST_DIR") {
                    tracee.detach();
                    continue;
                }
            }
            _ => {}
        }
        if newborn.contains(&tracee) {
            tracee.run_to_call(pending_signal);
        } else {
            tracee.resume(pending_signal);
        }
    }
}

/// If `tracee` is about to start a unit, has it start a runner for that unit instead. Returns whether it did.
fn redirect_if_unit(tracee: Tracee, socket: &OsStr) -> io::Result<bool> {
    let call = tracee.call()?;
    if !call.is_entry() || call.number != libc::SYS_execve as u64 {
        return Ok(false);
    }
    let (addresses, words): (Vec<_>, Vec<_>) = tracee.words(call.arguments[1])?.into_iter().unzip();
    let entries = tracee.words(call.arguments[2])?.into_iter().map(|(_, entry)| entry);
    if UnitId::of(&expand_argfile(&words), &environment_of(entries)).is_none() {
        return Ok(false);
    }

    // No signal handler runs before the kernel has read the arguments, so the free part of the stack can hold them.
    let mut registers = Registers::of(tracee)?;
    let mut free = registers.free_stack();
    let mut push = |bytes: &[u8]| {
        free = (free - bytes.len() as u64) & !7;
        tracee.write(free, bytes).map(|()| free)
    };
    let program = format!("/proc/{}/exe", procfs::own_listed_id());
    let mut list = Vec::new();
    for word in [&program, AS_UNIT_RUNNER, &socket.to_string_lossy()] {
        list.push(push(format!("{word}\0").as_bytes())?);
    }
    *registers.argument(0) = list[0];
    let list: Vec<_> = list.into_iter().chain(addresses).chain([0]).flat_map(u64::to_ne_bytes).collect();
    *registers.argument(1) = push(&list)?;
    registers.give_to(tracee).map(|()| true)
}
