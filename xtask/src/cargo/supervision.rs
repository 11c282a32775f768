//! The tool's side of an observed build: starting Cargo under the interceptor, and answering the runner of each unit.

use std::process::Command;
use std::sync::{Arc, Weak};

use anyhow::Result;

use super::launcher::{checked, run};
use super::observation::UnitObserver;
use super::options::CargoArgs;
use super::{BuildCommandLine, Cargo, UnitId};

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
pub(super) struct SupervisionGuard {
    #[cfg(target_os = "linux")]
    listener: Option<std::os::unix::net::UnixListener>,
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
    pub(super) fn building_all_of<T>(&self, line: &BuildCommandLine, build: impl FnOnce() -> Result<T>) -> Result<T> {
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
    pub(super) fn supervised(
        &self,
        line: &CargoArgs,
        policy: impl LaunchPolicy,
    ) -> Result<(Command, SupervisionGuard)> {
        let (mut command, supervision) = self.intercepted(self.launcher.command(line), policy)?;
        command.stdin(std::process::Stdio::null());
        Ok((command, supervision))
    }

    /// Puts the interceptor in front of a `plain` Cargo command, if builds are observed.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn intercepted(&self, plain: Command, policy: impl LaunchPolicy) -> Result<(Command, SupervisionGuard)> {
        #[cfg(target_os = "linux")]
        if let Some(observer) = self.observer() {
            let (listener, name) = crate::util::own_socket::listen()?;
            server::start(listener.try_clone()?, observer, Arc::new(policy));
            // `/proc/self/exe` still works after Cargo has rebuilt the tool itself.
            let mut command = Command::new("/proc/self/exe");
            command.args([super::observation::AS_INTERCEPTOR, &name]).arg(plain.get_program()).args(plain.get_args());
            command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
            return Ok((command, SupervisionGuard { listener: Some(listener) }));
        }
        Ok((plain, SupervisionGuard::default()))
    }
}

#[cfg(target_os = "linux")]
mod server {
    use std::ffi::OsStr;
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::{Arc, LaunchPolicy, Result, SupervisionGuard, UnitEvent, UnitObserver};
    use crate::cargo::observation::{
        LaunchAnswer, ObserverConfig, OutputsToRestore, RunnerRequest, UnitOutcome, UnitRunner,
    };
    use crate::util::{frame, own_socket};

    struct ConnectedRunner<'a> {
        connection: &'a UnixStream,
        policy: &'a dyn LaunchPolicy,
        /// The unit's package, written `NAME vVERSION`.
        package: String,
    }

    /// Serves each client of `listener` on a new thread.
    pub(super) fn start(listener: UnixListener, observer: Arc<dyn UnitObserver>, policy: Arc<dyn LaunchPolicy>) {
        std::thread::spawn(move || {
            for connection in listener.incoming().map_while(Result::ok).filter(own_socket::is_ours) {
                let observer = Arc::clone(&observer);
                let policy = Arc::clone(&policy);
                // `serve` fails only if the unit runner was killed, and Cargo then reports that.
                std::thread::spawn(move || serve(&connection, &*observer, &*policy));
            }
        });
    }

    /// Answers one client. The client waits for `connection` to close, so the tool learns each outcome before Cargo.
    fn serve(connection: &UnixStream, observer: &dyn UnitObserver, policy: &dyn LaunchPolicy) -> Result<()> {
        match frame::receive(connection)? {
            RunnerRequest::Intercepting => policy.notice(UnitEvent::Intercepting),
            RunnerRequest::CannotIntercept if policy.allows(None) => {
                observer.cannot_observe();
                frame::send(connection, &LaunchAnswer::Run(None))?;
            }
            RunnerRequest::Launch(launch) if policy.allows(Some(&launch.id)) => {
                let described =
                    |name| launch.env.get(OsStr::new(name)).map(|it| it.to_string_lossy()).unwrap_or_default();
                let package = format!("{} v{}", described("CARGO_PKG_NAME"), described("CARGO_PKG_VERSION"));
                let executed = observer.execute(launch, &ConnectedRunner { connection, policy, package });
                executed.inspect_err(|_| policy.notice(UnitEvent::Failed))?;
            }
            RunnerRequest::CannotIntercept | RunnerRequest::Launch(_) => frame::send(connection, &LaunchAnswer::Skip)?,
        }
        Ok(())
    }

    impl UnitRunner for ConnectedRunner<'_> {
        fn restore(&self, restoration: OutputsToRestore) -> Result<bool> {
            frame::send(self.connection, &LaunchAnswer::Restore(restoration))?;
            frame::receive(self.connection)
        }

        fn run(&self, config: Option<ObserverConfig>) -> Result<UnitOutcome> {
            self.policy.notice(UnitEvent::Started(self.package.clone()));
            frame::send(self.connection, &LaunchAnswer::Run(config))?;
            let outcome: UnitOutcome = frame::receive(self.connection)?;
            if !outcome.has_succeeded {
                self.policy.notice(UnitEvent::Failed);
            }
            Ok(outcome)
        }
    }

    impl Drop for SupervisionGuard {
        fn drop(&mut self) {
            // This ends the thread that accepts clients.
            let _ = self.listener.as_ref().map(|listener| rustix::net::shutdown(listener, rustix::net::Shutdown::Both));
        }
    }
}
