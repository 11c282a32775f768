//! The process that Cargo gets in place of a unit. It asks the tool what to do, and runs the unit under a tracer.
//!
//! Observing must not change a build. If the tracer would disturb a unit, the unit is stopped and run again untraced,
//! before Cargo has seen a result.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Signal, WaitOptions, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::follow::{StoppedChild, follow_until};
use super::tracee::Tracee;
use super::unit::{UnitCommand, UnitWatch};
use crate::action::{Env, Termination};
use crate::cargo::UnitId;
use crate::cargo::observation::{LaunchAnswer, Observation, ObserverConfig, Request, SKIPPED, UnitOutcome, Wrapper};
use crate::cargo::units::expand_argfile;
use crate::sandbox::preload::Preload;
use crate::sandbox::process;
use crate::util::{frame, streams};

/// The result of one traced run of a unit, which the tracer's process sends to the unit runner.
#[derive(Serialize, Deserialize)]
struct TracedRun {
    /// How the unit ended. `Cancelled` means that it was stopped because the tracer would have disturbed it.
    termination: Termination,
    observation: Observation,
    /// Whether the compiler itself was seen to do the work, and not a cache in front of it.
    has_compiled: bool,
    /// True if the unit left a process running. The tracer then stays alive until that process ends.
    has_daemon: bool,
}

/// Runs or skips one unit. `arguments` are the descriptor of the socket to the tool, then the unit's command.
pub(in crate::sandbox) fn run_unit(arguments: &[OsString]) -> Result<Termination> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let (number, words) = arguments.split_first().context("no unit is named")?;
    let env: Env = std::env::vars_os().collect();
    let id = UnitId::of(&expand_argfile(words), &env).context("the command is no unit")?;
    let unit = UnitCommand { id, words: words.to_vec(), env };

    // SAFETY: the interceptor has left this descriptor open for the runner alone, and nothing else here uses it.
    let socket = unsafe { OwnedFd::from_raw_fd(number.to_string_lossy().parse()?) };
    // A wrapper script around Cargo may have closed the socket.
    let Ok(mut connection) = connect(&socket) else {
        std::mem::forget(socket);
        return unit.run_unobserved();
    };
    drop(socket);
    let described = |name| unit.env.get(OsStr::new(name)).map(|value| value.to_string_lossy()).unwrap_or_default();
    let package = format!("{} v{}", described("CARGO_PKG_NAME"), described("CARGO_PKG_VERSION"));
    frame::send(&connection, &Request::Launch { id: unit.id.clone(), package })?;
    let (termination, observation) = match frame::receive(&connection)? {
        LaunchAnswer::Skip => return Ok(Termination::Exited(SKIPPED.into())),
        LaunchAnswer::Run(None) => (unit.run_unobserved()?, None),
        LaunchAnswer::Run(Some(config)) => run_observed(unit, &config)?,
    };
    let outcome = if termination.is_success() { UnitOutcome::Succeeded(observation) } else { UnitOutcome::Failed };
    frame::send(&connection, &outcome)?;
    io::copy(&mut connection, &mut io::sink())?;
    Ok(termination)
}

/// Opens a private connection to the tool, by sending one end of it through the `socket` that all runners share.
pub(super) fn connect(socket: &OwnedFd) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    streams::send(&[theirs.as_fd()], socket).map(|()| ours)
}

/// Parses `entries` of the form `NAME=VALUE` into an environment.
pub(super) fn environment_of(entries: impl Iterator<Item = OsString>) -> Env {
    let split = |entry: OsString| {
        let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(|part| OsStr::from_bytes(part).to_owned());
        parts.next().zip(parts.next())
    };
    entries.filter_map(split).collect()
}

fn run_observed(mut unit: UnitCommand, config: &ObserverConfig) -> Result<(Termination, Option<Observation>)> {
    unit.env.retain(|name, _| !config.hidden.contains(name));
    let mut is_wrapped = !unit.id.is_script() && config.wrapper != Wrapper::None;
    loop {
        if is_wrapped && config.wrapper == Wrapper::CompileCache {
            unit.words.remove(0);
            is_wrapped = false;
        }
        // Cargo needs a compiler's messages at once. A script's or a wrapper's output is held back, in case of a rerun.
        let held = (unit.id.is_script() || is_wrapped).then(|| Ok::<_, io::Error>([in_memory()?, in_memory()?]));
        let held = held.transpose()?;
        let Ok(mut attempt) = attempt_in_child(&unit, config, held.as_ref()) else {
            return Ok((unit.run_unobserved()?, None));
        };
        if attempt.termination == Termination::Cancelled {
            let why = "cannot run under a tracer, so what it reads and writes is not known".to_owned();
            attempt.observation.wrote = Some(why);
            return Ok((unit.run_unobserved()?, Some(attempt.observation)));
        } else if is_wrapped && attempt.termination.is_success() && !attempt.has_compiled {
            // The wrapper answered without running the compiler, so nothing was observed. Run again without it.
            unit.id.discard()?;
            unit.words.remove(0);
            is_wrapped = false;
            continue;
        }
        if let Some([mut stdout, mut stderr]) = held {
            stdout.rewind().and_then(|()| io::copy(&mut stdout, &mut io::stdout()))?;
            stderr.rewind().and_then(|()| io::copy(&mut stderr, &mut io::stderr()))?;
        }
        return Ok((attempt.termination, Some(attempt.observation)));
    }
}

/// Traces `unit` from a forked process, because a daemon that the unit starts needs its tracer for as long as it lives.
fn attempt_in_child(unit: &UnitCommand, config: &ObserverConfig, held: Option<&[File; 2]>) -> Result<TracedRun> {
    let (answers, tell) = io::pipe()?;
    let Some(tracer) = process::unix::fork()? else {
        let has_worked = trace(unit, config, held, tell).is_ok();
        std::process::exit(i32::from(!has_worked))
    };
    drop(tell);
    let attempt: Result<TracedRun> = frame::receive(answers);
    if !attempt.as_ref().is_ok_and(|attempt| attempt.has_daemon) {
        // This also adds the unit's processor time to ours.
        rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(tracer), WaitOptions::empty()))?;
    }
    attempt
}

fn trace(unit: &UnitCommand, config: &ObserverConfig, held: Option<&[File; 2]>, tell: io::PipeWriter) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let (copier, [stdout, stderr]) = start_copier(held)?;
    let mut observed = unit.clone();
    let preload = Preload::add_to_unit(&mut observed.env, &config.by_name_only)?;
    let mut command = observed.command();
    command.stdout(stdout).stderr(stderr);

    let mut watch = UnitWatch::new(config, unit, &preload);
    let mut termination = StoppedChild::new(command)?.follow(&mut watch)?;
    // Cargo reads a unit's output to its end, and so waits for a child that the unit itself did not wait for.
    if termination != Termination::Cancelled && follow_until(Some(copier), &mut watch)? == Termination::Cancelled {
        termination = Termination::Cancelled;
    }
    if termination == Termination::Cancelled {
        process::unix::end_descendants();
        watch.remove_what_it_made();
    }
    let has_daemon = watch.has_processes() && termination != Termination::Cancelled;
    let attempt = TracedRun {
        observation: watch.finish(&termination)?,
        has_compiled: watch.has_compiled,
        termination,
        has_daemon,
    };

    set_parent_process_death_signal(None)?;
    process::close_stderr();
    process::finish();
    frame::send(tell, &attempt)?;
    if has_daemon {
        let _ = rustix::process::setsid();
        follow_until(None, &mut LetThrough)?;
    }
    Ok(())
}

/// Forks a process that copies two pipes to our stdout and stderr, or to the `held` files, until both are closed.
fn start_copier(held: Option<&[File; 2]>) -> Result<(Tracee, [io::PipeWriter; 2])> {
    let (mut printed, stdout) = io::pipe()?;
    let (mut complaints, stderr) = io::pipe()?;
    let [mut out, mut err] = match held {
        Some([out, err]) => [out.try_clone()?, err.try_clone()?],
        None => [io::stdout().as_fd().try_clone_to_owned()?.into(), io::stderr().as_fd().try_clone_to_owned()?.into()],
    };
    if let Some(copier) = process::unix::fork()? {
        return Ok((Tracee(copier), [stdout, stderr]));
    }
    drop([stdout, stderr]);
    std::thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut printed, &mut out));
        let _ = io::copy(&mut complaints, &mut err);
    });
    std::process::exit(0)
}

fn in_memory() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

impl UnitCommand {
    fn run_unobserved(&self) -> Result<Termination> {
        let mut command = self.command();
        crate::util::lifetime::end_with_us(&mut command);
        process::run_plainly(command)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear().envs(&self.env);
        command
    }
}

/// An observer that allows every call. It follows the daemons of a unit that has ended.
struct LetThrough;

impl super::follow::Observer for LetThrough {}
