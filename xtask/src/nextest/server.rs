//! Running each test that a stand-in asks for.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock, Weak, mpsc};

use anyhow::{Context, Result};
use data_rules::{HostPath, Tag};

use super::wire::{self, End, Reply, Request};
use crate::action::Action;
use crate::cargo::{Env, is_never_given};
use crate::cas::Hasher;
use crate::error::Exit;
use crate::plan::Task;
use crate::report;
use crate::sandbox::{Control, Termination};
use crate::util::frame;
use crate::verdict::event::{Status, Verdict};
use crate::verdict::judge::Executor;

struct Server<'a> {
    executor: &'a Executor<'a>,
    tests: &'a [Task],
    /// Shared by all running tests, unless one is `exclusive`.
    turn: RwLock<()>,
}

/// Answers stand-ins while `nextest` runs. When it returns, no process of any test is left.
pub(super) fn serve(
    executor: &Executor<'_>,
    tests: &[Task],
    folder: &Path,
    nextest: impl FnOnce() -> Result<Exit>,
) -> Result<(Exit, Vec<Verdict>)> {
    let listener = wire::listen(folder).context("cannot make a socket for nextest's tests")?;
    let server = &Server { executor, tests, turn: RwLock::default() };
    let (keep, kept) = mpsc::channel();
    let exit = std::thread::scope(|scope| {
        let (listener, keep) = (&listener, &keep);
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
                scope.spawn(move || {
                    // A stand-in that gets no reply fails its test, and says so.
                    if let Ok(verdict) = server.answer(&socket)
                        && report::nextest::is_worth_repeating(&verdict)
                    {
                        let _ = keep.send(verdict);
                    }
                });
            };
            // Stand-ins outlive a nextest that was killed. And none may wait for a listener that has failed.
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
    })?;
    Ok((exit, kept.try_iter().collect()))
}

impl Server<'_> {
    fn answer(&self, socket: &UnixStream) -> Result<Verdict> {
        let (streams, request) = wire::take_request(socket)?;
        let (task, name) = self.task(request)?;
        let cancelled = AtomicBool::new(false);
        std::thread::scope(|scope| {
            // nextest stops a test by ending its stand-in.
            scope.spawn(|| {
                let _ = (&*socket).read(&mut [0]);
                cancelled.store(true, Ordering::Relaxed);
            });
            let mut verdict =
                self.run(&task, &name, Control { cancelled: &cancelled, on_slow: &|_| {}, streams: Some(&streams) });
            // There is some only where a second run gave the verdict.
            if let Some(mut output) = verdict.output.take() {
                let _ = output.reader().and_then(|mut text| io::copy(&mut text, &mut &streams.stderr));
            }
            // nextest calls a test leaky if they outlive the stand-in.
            drop(streams);
            let end = end_of(&verdict);
            let _ = frame::send(socket, &Reply { details: report::nextest::details(&mut verdict), end });
            let _ = socket.shutdown(Shutdown::Both);
            Ok(verdict)
        })
    }

    fn run(&self, task: &Task, name: &str, control: Control<'_>) -> Verdict {
        let is_exclusive = task.action.has(Tag::Exclusive);
        let _turn = (is_exclusive.then(|| self.turn.write()), (!is_exclusive).then(|| self.turn.read()));
        if control.cancelled.load(Ordering::Relaxed) {
            return self.executor.skip(task, "the run was stopped before this test started");
        }
        self.executor.execute_part(task, name, control)
    }

    /// The target's task narrowed to one test, and the name under which its outputs are kept.
    fn task(&self, Request { index, command, env }: Request) -> Result<(Task, String)> {
        let whole = self.tests.get(index).context("no such target")?;
        let digest = command.iter().fold(&mut Hasher::default(), |hasher, word| hasher.text(word)).finish();
        let mut action = whole.action.clone();
        action.commands = vec![command];
        add_from_nextest(&mut action, env, &self.executor.runner.cargo.launcher.env);
        let task =
            Task { notes: whole.notes.clone(), ..Task::new(whole.subject.clone(), whole.target.clone(), action) };
        Ok((task, format!("{}~{:.16}", whole.name(), digest.to_string())))
    }
}

/// Adds nextest's own variables and those of its setup scripts. They beat the `user`'s, but not Cargo's or declared ones.
/// A path of the host that a setup script names is shown.
fn add_from_nextest(action: &mut Action, given: Env, user: &Env) {
    let is_nextests = |name: &OsStr| name.as_encoded_bytes().starts_with(b"NEXTEST");
    for (name, value) in given {
        let is_new = is_nextests(&name) || (user.get(&name) != Some(&value) && !is_never_given(&name));
        if is_new && action.env.get(&name).is_none_or(|planned| user.get(&name) == Some(planned)) {
            if !is_nextests(&name) && Path::new(&value).is_absolute() {
                action.host_paths.push(HostPath::Absolute(value.clone().into()));
            }
            action.env.insert(name, value);
        }
    }
}

fn end_of(verdict: &Verdict) -> End {
    match verdict.termination {
        _ if verdict.status == Status::Passed => End::Status(0),
        Some(Termination::Signalled(signal)) if verdict.status == Status::Failed => End::Signal(signal),
        Some(Termination::Exited(code @ 1..=255)) => End::Status(code as u8),
        _ => End::Status(1),
    }
}
