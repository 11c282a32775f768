//! The process that Cargo gets in place of a unit. It asks the tool what to do, and restores the unit or traces it.
//!
//! Observing must not change a build. If the tracer would disturb a unit, the unit is stopped and run again untraced,
//! before Cargo has seen a result.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Signal, WaitOptions, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::captured_streams::CapturedStreams;
use super::follow::{StoppedChild, follow_until};
use super::unit::{UnitAccessRecorder, UnitCommand};
use crate::action::{Env, Termination};
use crate::cargo::UnitId;
use crate::cargo::observation::{
    LaunchAnswer, Observation, ObserverConfig, OutputsToRestore, RunnerRequest, RustcWrapperKind, SKIPPED,
    UnitLaunchRequest, UnitOutcome,
};
use crate::cargo::units::expand_argfile;
use crate::cas::{ContentStore, SavedFile};
use crate::files::{self, RawPath};
use crate::sandbox::preload::Preload;
use crate::sandbox::process;
use crate::util::{frame, own_socket};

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

/// Skips, restores or runs one unit. `arguments` are the name of the tool's socket, and then the unit's command.
pub(in crate::sandbox) fn run_unit(arguments: &[OsString]) -> Result<Termination> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let (socket, words) = arguments.split_first().context("no unit is named")?;
    let env: Env = std::env::vars_os().collect();
    let command = expand_argfile(words).into_owned();
    let id = UnitId::of(&command, &env).context("the command is no unit")?;
    let unit = UnitCommand { id: id.clone(), words: words.to_vec(), env: env.clone() };

    // A wrapper script around Cargo may have left the tool's network namespace.
    let Ok(mut connection) = own_socket::connect(socket.as_encoded_bytes()) else { return unit.run_unobserved() };
    frame::send(
        &connection,
        &RunnerRequest::Launch(UnitLaunchRequest { id, command, cwd: RawPath(std::env::current_dir()?), env }),
    )?;
    let (termination, observation) = loop {
        match frame::receive(&connection)? {
            LaunchAnswer::Skip => return Ok(Termination::Exited(SKIPPED.into())),
            LaunchAnswer::Run(None) => break (unit.run_unobserved()?, None),
            LaunchAnswer::Run(Some(config)) => break run_observed(unit, &config)?,
            // The runner writes the files, as a process that the tool forks meanwhile could keep a program from starting.
            LaunchAnswer::Restore(restoration) if restore(&unit.id, &restoration).is_ok() => {
                frame::send(&connection, &true)?;
                io::copy(&mut connection, &mut io::sink())?;
                // These lines tell Cargo that the metadata is ready, so they come once every file is there.
                io::stdout().write_all(&restoration.stdout.0)?;
                io::stderr().write_all(&restoration.stderr.0)?;
                return Ok(Termination::Exited(0));
            }
            LaunchAnswer::Restore(restoration) => {
                restoration.files.0.iter().for_each(|(path, _)| remove_output(&unit.id, path));
                frame::send(&connection, &false)?;
            }
        }
    };
    let outcome = UnitOutcome { has_succeeded: termination.is_success(), observation };
    frame::send(&connection, &outcome)?;
    io::copy(&mut connection, &mut io::sink())?;
    Ok(termination)
}

/// Leaves the files of the unit `id` as its run in a fresh build folder would.
fn restore(
    id: &UnitId,
    OutputsToRestore { store, files, permissions, values, dep_info, .. }: &OutputsToRestore,
) -> io::Result<()> {
    let folder = id.output_folder();
    if id.is_script() {
        files::names_in(&folder)?.iter().try_for_each(|name| files::remove(&folder.join(name)))?;
    } else {
        files::remove(&id.marker).and_then(|()| std::fs::write(&*id.marker, &dep_info.0))?;
    }
    files.restore(&folder, &ContentStore::new(store.0.clone()), &Vec::from_iter(values))?;
    permissions.iter().try_for_each(|(position, mode)| match files.0.get(*position) {
        Some((path, SavedFile::File { .. })) => {
            std::fs::set_permissions(folder.join(&**path), PermissionsExt::from_mode(mode & 0o777))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    })
}

/// Removes one of the outputs of a restoration that has failed, so that the unit's run does not find it.
fn remove_output(id: &UnitId, path: &Path) {
    // The path may come from another machine, so nothing but a plain name is believed.
    if path.file_name() == Some(path.as_os_str()) {
        let _ = files::remove(&id.output_folder().join(path));
    }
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
    unit.words.extend(config.more_options.iter().cloned());
    let mut is_wrapped = !unit.id.is_script() && config.wrapper != RustcWrapperKind::None;
    loop {
        if is_wrapped && config.wrapper == RustcWrapperKind::CompileCache {
            unit.words.remove(0);
            is_wrapped = false;
        }
        // Cargo needs a compiler's messages at once. A script's or a wrapper's output is held back, in case of a rerun.
        let streams = CapturedStreams::new(unit.id.is_script() || is_wrapped)?;
        let Ok(mut attempt) = attempt_in_child(&unit, config, &streams) else {
            return Ok((unit.run_unobserved()?, None));
        };
        if attempt.termination == Termination::Cancelled {
            let why = "cannot run under a tracer, so what it reads and writes is not known";
            attempt.observation.wrote = Some(why.into());
            return Ok((unit.run_unobserved()?, Some(attempt.observation)));
        } else if is_wrapped && attempt.termination.is_success() && !attempt.has_compiled {
            // The wrapper answered without running the compiler, so nothing was observed. Run again without it.
            unit.id.discard()?;
            unit.words.remove(0);
            is_wrapped = false;
            continue;
        }
        if !unit.id.is_script() && !attempt.has_compiled {
            attempt.observation.untracked.get_or_insert_with(|| "was not seen to be compiled".into());
        }
        attempt.observation.printed = streams.finish()?;
        return Ok((attempt.termination, Some(attempt.observation)));
    }
}

/// Traces `unit` from a forked process, because a daemon that the unit starts needs its tracer for as long as it lives.
fn attempt_in_child(unit: &UnitCommand, config: &ObserverConfig, streams: &CapturedStreams) -> Result<TracedRun> {
    let (answers, tell) = io::pipe()?;
    let Some(tracer) = process::unix::fork()? else {
        let has_worked = trace(unit, config, streams, tell).is_ok();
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

fn trace(unit: &UnitCommand, config: &ObserverConfig, streams: &CapturedStreams, tell: io::PipeWriter) -> Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let (copier, [stdout, stderr]) = streams.start_copier()?;
    let mut observed = unit.clone();
    let preload = Preload::add_to_unit(&mut observed.env, &config.by_name_only)?;
    let mut command = observed.command();
    command.stdout(stdout).stderr(stderr);

    let mut watch = UnitAccessRecorder::new(config, unit, &preload);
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
        follow_until(None, &mut AllowAllObserver)?;
    }
    Ok(())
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
struct AllowAllObserver;

impl super::follow::TraceObserver for AllowAllObserver {}
