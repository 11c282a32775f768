//! The tool's side of an observed build: starting Cargo under the interceptor, and answering the runner of each unit.

use std::process::Command;
use std::sync::{Arc, Weak};

use anyhow::Result;

use super::launcher::{checked, run};
use super::observation::UnitObserver;
use super::options::CargoArgs;
use super::{BuildLine, Cargo, UnitId};

/// An event of an observed build that the interceptor or a unit runner reports, apart from Cargo's own output.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) enum UnitEvent {
    Intercepting,
    /// A unit of the named package has started. The package is written `NAME vVERSION`.
    Started(String),
    Failed,
}

/// Decides which units of one Cargo command run.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) trait LaunchPolicy: Send + Sync + 'static {
    /// True if the unit `id` may run. With `None`, true if Cargo may run untraced, when no unit can be skipped.
    fn allows(&self, id: Option<&UnitId>) -> bool;

    fn notice(&self, event: UnitEvent);
}

struct RunAll;

impl LaunchPolicy for RunAll {
    fn allows(&self, _: Option<&UnitId>) -> bool {
        true
    }

    fn notice(&self, _: UnitEvent) {}
}

/// A guard for an observed build. The tool answers unit runners until this guard is dropped.
#[derive(Default)]
pub(super) struct Supervision {
    #[cfg(target_os = "linux")]
    socket: Option<std::os::unix::net::UnixStream>,
}

impl Cargo {
    /// Makes `observer` observe all later builds, for as long as it lives.
    pub(crate) fn observe_with(&self, observer: Weak<dyn UnitObserver>) {
        *self.observer.lock().expect("nothing panics under this lock") = Some(observer);
    }

    fn observer(&self) -> Option<Arc<dyn UnitObserver>> {
        self.observer.lock().expect("nothing panics under this lock").as_ref()?.upgrade()
    }

    /// Calls `build`, which has Cargo build all of `line`, and tells the observer before and after.
    pub(super) fn building_all_of<T>(&self, line: &BuildLine, build: impl FnOnce() -> Result<T>) -> Result<T> {
        let observer = self.observer();
        observer.iter().try_for_each(|observer| observer.before_build(line))?;
        build().inspect(|_| observer.iter().for_each(|observer| observer.after_build(line)))
    }

    /// Runs the build command `cargo LINE`, and returns its standard output. `prepare` can change the command first.
    pub(super) fn output_of_build(&self, line: &CargoArgs, prepare: impl FnOnce(&mut Command)) -> Result<String> {
        let what = format!("cargo {}", line.0[0].display());
        let (mut command, _supervision) = self.supervised(line, RunAll)?;
        prepare(&mut command);
        checked(run(&mut command, &what)?, &what)
    }

    /// Prepares the build command `cargo LINE`. The `policy` applies only if the build can be observed.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn supervised(&self, line: &CargoArgs, policy: impl LaunchPolicy) -> Result<(Command, Supervision)> {
        let plain = self.launcher.command(line);
        #[cfg(target_os = "linux")]
        if let Some(observer) = self.observer() {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            server::start(ours.try_clone()?, observer, Arc::new(policy));
            // `/proc/self/exe` still works after Cargo has rebuilt the tool itself.
            let mut command = self.launcher.tool("/proc/self/exe".as_ref());
            command.arg(super::observation::AS_INTERCEPTOR).arg(plain.get_program()).args(plain.get_args());
            command.stdin(std::os::fd::OwnedFd::from(theirs));
            return Ok((command, Supervision { socket: Some(ours) }));
        }
        Ok((plain, Supervision::default()))
    }
}

#[cfg(target_os = "linux")]
mod server {
    use std::os::unix::net::UnixStream;

    use super::{Arc, LaunchPolicy, Result, Supervision, UnitEvent, UnitObserver};
    use crate::cargo::observation::{LaunchAnswer, Request, UnitOutcome};
    use crate::util::{frame, streams};

    /// Serves clients on a new thread. Each client makes its own connection, and sends one end of it through `socket`.
    pub(super) fn start(socket: UnixStream, observer: Arc<dyn UnitObserver>, policy: Arc<dyn LaunchPolicy>) {
        std::thread::spawn(move || {
            while let Ok([connection]) = streams::receive(&socket) {
                let observer = Arc::clone(&observer);
                let policy = Arc::clone(&policy);
                // `serve` fails only if the unit runner was killed, and Cargo then reports that.
                std::thread::spawn(move || serve(&connection.into(), &*observer, &*policy));
            }
        });
    }

    /// Answers one client. The client waits for `connection` to close, so the tool learns each outcome before Cargo.
    fn serve(connection: &UnixStream, observer: &dyn UnitObserver, policy: &dyn LaunchPolicy) -> Result<()> {
        let (id, package) = match frame::receive(connection)? {
            Request::Intercepting => {
                policy.notice(UnitEvent::Intercepting);
                return Ok(());
            }
            Request::CannotIntercept => {
                return frame::send(
                    connection,
                    &if policy.allows(None) { LaunchAnswer::Run(None) } else { LaunchAnswer::Skip },
                );
            }
            Request::Launch { id, package } => (id, package),
        };
        if !policy.allows(Some(&id)) {
            return frame::send(connection, &LaunchAnswer::Skip);
        }
        policy.notice(UnitEvent::Started(package));
        frame::send(connection, &LaunchAnswer::Run(observer.config(&id)))?;
        match frame::receive(connection).unwrap_or(UnitOutcome::Failed) {
            UnitOutcome::Failed => policy.notice(UnitEvent::Failed),
            UnitOutcome::Succeeded(observation) => observation.into_iter().for_each(|seen| observer.record(&id, seen)),
        }
        Ok(())
    }

    impl Drop for Supervision {
        fn drop(&mut self) {
            // A daemon that Cargo has started may hold the other end for ever.
            let _ = self.socket.as_ref().map(|socket| socket.shutdown(std::net::Shutdown::Both));
        }
    }
}
