//! The server in the tool that runs each test that a stand-in asks for.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use data_rules::Tag;

use super::wire::{self, Reply, RunRequest, StandInExit};
use crate::action::{AccessGrant, Action, Env, RunControl, RunPurpose, Termination};
use crate::cargo::is_never_given;
use crate::cas::Hasher;
use crate::error::Exit;
use crate::exec::Executor;
use crate::plan::Task;
use crate::schedule::{Scheduler, SlotCounts, SlotDemand};
use crate::util::frame;
use crate::util::streams::Streams;
use crate::verdict::Judge;
use crate::verdict::event::{Status, Verdict};

pub(super) struct Server<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) executor: &'a dyn Executor,
    pub(super) tasks: &'a [Task],
    pub(super) describe: &'a (dyn Fn(Verdict) -> String + Sync),
}

impl Server<'_> {
    /// Serves stand-ins while `nextest` runs. When this function returns, no process of any test is left.
    pub(super) fn serve(&self, folder: &Path, nextest: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
        let listener = &wire::listen(folder).context("cannot make a socket for nextest's tests")?;
        std::thread::scope(|scope| {
            // The scheduler has no limit, because nextest decides how many tests run at once.
            let scheduler = Scheduler::new(scope, SlotCounts { usual: usize::MAX, ..SlotCounts::default() });
            let stop = move || rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
            let accepting = scope.spawn(move || {
                let mut open = Vec::new();
                let error = loop {
                    let socket = match listener.accept() {
                        Ok((socket, _)) => Arc::new(socket),
                        Err(error) => break error,
                    };
                    open.retain(|socket: &Weak<_>| socket.strong_count() > 0);
                    open.push(Arc::downgrade(&socket));
                    let scheduler = scheduler.clone();
                    // A stand-in that gets no reply fails its test, and says so.
                    scope.spawn(move || _ = self.attend(&socket, &scheduler));
                };
                // Stand-ins outlive a killed nextest, and must not wait on a failed listener. So all are disconnected.
                open.iter().filter_map(Weak::upgrade).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
                if error.kind() == io::ErrorKind::InvalidInput {
                    return Ok(());
                }
                let _ = stop();
                listener.incoming().map_while(Result::ok).for_each(drop);
                Err(error)
            });
            let exit = nextest();
            stop()?;
            accepting.join().expect("accepting does not panic").context("cannot take a test from nextest")?;
            exit
        })
    }

    fn attend<'s>(&'s self, socket: &Arc<UnixStream>, scheduler: &Scheduler<'s, '_>) -> Result<()> {
        let (streams, RunRequest { index, command, env }) = wire::take_request(socket)?;
        let task = self.tasks.get(index).context("no such target")?;
        let digest = command.iter().fold(&mut Hasher::default(), |hasher, word| hasher.text(word)).finish();
        // This action runs one test of the target. It gets its own name, under which its outputs are kept.
        let action = Action {
            name: format!("{}~{:.16}", task.action.name, digest.to_string()),
            commands: vec![command],
            ..task.action.with(from_nextest(&task.action, env, &self.judge.cargo.launcher.env))
        };
        let demand = if action.has(Tag::Exclusive) { SlotDemand::Exclusive } else { SlotDemand::Slot };
        let cancelled = Arc::new(AtomicBool::new(false));
        let to = Arc::clone(socket);
        let flag = Arc::clone(&cancelled);
        scheduler.add([(demand, move || {
            let _ = frame::send(&*to, &self.answer(task, &action, streams, &flag));
            let _ = to.shutdown(Shutdown::Both);
        })]);
        // nextest stops a test by ending its stand-in.
        let _ = (&**socket).read(&mut [0]);
        cancelled.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Runs and judges one test. `streams` close before the reply, or nextest would report the test as leaky.
    fn answer(&self, task: &Task, action: &Action, streams: Streams, cancelled: &AtomicBool) -> Reply {
        let control = RunControl { cancelled, streams: Some(&streams), ..RunControl::unattended(RunPurpose::Verdict) };
        let mut verdict = if cancelled.load(Ordering::Relaxed) {
            self.judge.skip(task, "the run was stopped before this test started")
        } else {
            self.judge.judge(task, action, || self.executor.execute(action, control))
        };
        // The result holds output only if a second run gave the verdict.
        let mut output = std::mem::take(&mut verdict.result.output);
        let _ = output.reader().and_then(|mut text| io::copy(&mut text, &mut &streams.stderr));
        Reply { end: end_of(&verdict), details: (self.describe)(verdict) }
    }
}

/// Grants the variables of nextest and of its setup scripts. They override the `user`'s variables, but not Cargo's or
/// declared ones. If a setup script's value is an absolute path, the test may see that host path.
fn from_nextest(action: &Action, given: Env, user: &Env) -> Vec<AccessGrant> {
    let is_nextests = |name: &OsStr| name.as_encoded_bytes().starts_with(b"NEXTEST");
    // nextest decides by itself which tests run side by side.
    let mut grants = vec![AccessGrant::Tag(Tag::Concurrent)];
    for (name, value) in given {
        let is_new = is_nextests(&name) || (user.get(&name) != Some(&value) && !is_never_given(&name));
        if is_new && action.env.get(&name).is_none_or(|planned| user.get(&name) == Some(planned)) {
            if !is_nextests(&name) && Path::new(&value).is_absolute() {
                grants.push(AccessGrant::HostPath(value.clone().into()));
            }
            grants.push(AccessGrant::Variable(name, value));
        }
    }
    grants
}

fn end_of(verdict: &Verdict) -> StandInExit {
    match verdict.result.termination {
        _ if verdict.status == Status::Passed => StandInExit::Status(0),
        Termination::Signalled(signal) if verdict.status == Status::Failed => StandInExit::Signal(signal),
        Termination::Exited(code @ 1..=255) => StandInExit::Status(code as u8),
        _ => StandInExit::Status(1),
    }
}
