//! Decides which system calls of a traced run are touches, and whether each is allowed, redirected or refused.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::Errno;

use super::calls::PathEffect;
use super::checked_paths::CheckedPaths;
use super::enforce::{CallDecision, PendingCall, SyscallExitStep};
use super::follow::TraceObserver;
use super::host_use::{self, HostUseTracker};
use super::looks::{self, PathRecorder};
use super::loopback::LoopbackTracker;
use super::private_folder::PrivateFolderSupplier;
use super::request::{self, CallRequest, PathAccess};
use super::traced_view::TracedView;
use super::tracee::{SystemCall, Tracee};
use super::undo::WriteUndoLog;
use crate::action::{AccessLog, Cure, DeniedResource, NameLookUps, Termination, TouchKind, Untracked};
use crate::files::{PathComponentKind, PathResolution, RawPath};
use crate::sandbox::job::SandboxSpec;

/// The kernel's limit on scripts whose interpreters are scripts.
const MOST_INTERPRETERS: usize = 4;

pub(super) struct AccessPolicy<'a> {
    spec: &'a SandboxSpec,
    traced_view: TracedView<'a>,
    /// Records what the run uses of the host. `None` inside namespaces, where the tracer only observes.
    host_use: Option<HostUseTracker<'a>>,
    loopback: LoopbackTracker,
    /// The paths that need no second check. `None` inside namespaces, and after a write outside the scratch folders.
    checked_paths: Option<CheckedPaths>,
    /// Records the paths that the run did not find. `None` unless the run is on a remote worker.
    recorder: Option<PathRecorder<'a>>,
    /// Fills the run's private home and temporary folder from the user's. Empty inside namespaces.
    private_folders: Vec<PrivateFolderSupplier<'a>>,
    /// Keeps the originals of the workspace files that the run changes. `None` inside namespaces.
    undo: Option<WriteUndoLog<'a>>,
    /// True if the tracer may have given a call a different result than it would have had without the sandbox.
    has_interfered: bool,
    runs_cargo: bool,
    log: AccessLog,
}

impl TraceObserver for AccessPolicy<'_> {
    fn call(&mut self, tracee: Tracee, call: &SystemCall) -> io::Result<Option<PendingCall>> {
        self.rule(tracee, request::read(tracee, call)?).enforce(tracee)
    }

    fn lose(&mut self, _: Tracee, error: &io::Error) {
        self.log.lost = Some(format!("the paths that one process used could not be read: {error}"));
    }

    /// Takes note of the files that the kernel opened by itself to start a program, such as its loader.
    fn started(&mut self, tracee: Tracee) {
        let Some(host_use) = self.host_use.as_ref().filter(|_| !self.spec.watched.is_empty()) else { return };
        match tracee.mapped_files() {
            Ok(files) => {
                for end in files {
                    host_use.walked(
                        &PathResolution { end, ..PathResolution::default() },
                        PathEffect::Looks,
                        false,
                        &mut self.log,
                    );
                }
            }
            Err(error) => host_use::untracked(&mut self.log, format!("a program's loader is not known: {error}")),
        }
    }

    fn accepted(&mut self) {
        self.loopback.accepted();
    }

    fn lists(&self, path: &Path) -> bool {
        self.traced_view.lists(path)
    }

    /// True if a discovery run in namespaces has started Cargo, which would rebuild everything in vain.
    fn has_seen_enough(&self) -> bool {
        self.runs_cargo && self.spec.discover && self.spec.traced.is_none()
    }
}

impl<'a> AccessPolicy<'a> {
    pub(super) fn new(spec: &'a SandboxSpec) -> Self {
        let host_use = spec.traced.as_ref().map(|traced| HostUseTracker::new(spec, traced));
        let checked_paths = host_use.as_ref().map(|_| CheckedPaths::default());
        let log = AccessLog { names: spec.tells_names.then(NameLookUps::default), ..AccessLog::default() };
        Self {
            recorder: spec.shipped.as_ref().map(|_| PathRecorder::new(spec)),
            checked_paths,
            loopback: LoopbackTracker::default(),
            traced_view: TracedView::new(spec),
            private_folders: spec.traced.iter().flat_map(|traced| PrivateFolderSupplier::both(spec, traced)).collect(),
            undo: spec.traced.as_ref().map(|traced| WriteUndoLog::new(&spec.workspace, &traced.shadows)),
            has_interfered: false,
            runs_cargo: false,
            log,
            host_use,
            spec,
        }
    }

    /// Call once all the run's processes have ended. If the sandbox made the run fail, this undoes the run's writes.
    pub(super) fn finish(mut self, termination: &Termination) -> Result<AccessLog> {
        self.loopback.finish(&mut self.log);
        // A run that could not use ptrace may have skipped the tests that need it.
        self.log.lacks.extend((self.log.wanted_to_trace && self.undo.is_some()).then_some(DeniedResource::Tracing));
        let was_stopped = *termination == Termination::Signalled(libc::SIGKILL);
        let is_our_doing = was_stopped || !self.log.is_clean() || (self.has_interfered && !termination.is_success());
        if let Some(undo) = self.undo.filter(|_| is_our_doing) {
            self.log.erased = undo.restore().context("cannot put back a file that it changed")?;
        }
        Ok(self.log)
    }

    fn rule(&mut self, tracee: Tracee, requests: Vec<CallRequest>) -> CallDecision {
        let mut ruling = CallDecision::default();
        for request in requests {
            match request {
                CallRequest::Path(access) => match self.access(tracee, &access, MOST_INTERPRETERS) {
                    Ok(other) => ruling.redirects.extend(access.argument.zip(other)),
                    Err(errno) => {
                        ruling.refusal = Some(errno);
                        self.has_interfered = true;
                    }
                },
                CallRequest::Listing { folder, name_at } => {
                    self.listed(&folder);
                    self.private_folders.iter_mut().for_each(|private| private.listed(&folder, &mut self.log));
                    if self.traced_view.holds_rest_of_build(&folder) {
                        self.log.lacks.insert(DeniedResource::BuildPath(RawPath(folder.clone())));
                    }
                    let is_rest = self.traced_view.rest_of_build(&folder).is_some();
                    self.host_use.iter().for_each(|host_use| host_use.listed(&folder, is_rest, &mut self.log));
                    self.has_interfered |= self.traced_view.is_partial(&folder);
                    ruling.afterwards =
                        self.traced_view.is_partial(&folder).then_some(SyscallExitStep::Filter { folder, name_at });
                }
                // On a worker, namespaces isolate the run's network and IPC, so nothing is shared.
                CallRequest::Shares(_) if self.recorder.is_some() => {}
                CallRequest::Remounts if self.recorder.is_some() => {
                    host_use::untracked(&mut self.log, "it changes its mounts or its root folder");
                }
                CallRequest::Shares(what) => {
                    let why = Untracked::curable(format!("it {what}"), Cure::KeepOffTheNetwork);
                    host_use::untracked(&mut self.log, why);
                }
                // Inside namespaces the run has a network of its own.
                CallRequest::Network(_) if self.host_use.is_none() => {}
                CallRequest::Network(call) => {
                    let is_counted = self.loopback.call(tracee, &call, &mut self.log);
                    ruling.afterwards = is_counted.then_some(SyscallExitStep::CountConnection);
                }
                CallRequest::Remounts => ruling.afterwards = Some(SyscallExitStep::MustFail),
                CallRequest::Ring => {
                    host_use::untracked(&mut self.log, "it used io_uring, whose calls cannot be followed");
                }
                CallRequest::Traces => self.log.wanted_to_trace = true,
                CallRequest::AllowsTracer => {}
            }
        }
        if self.host_use.is_some() { ruling } else { CallDecision::default() }
    }

    /// Judges one use of a path. Returns the path to redirect the call to, if any, or the error to fail the call with.
    fn access(&mut self, tracee: Tracee, access: &PathAccess, interpreters: usize) -> Result<Option<PathBuf>, Errno> {
        let PathAccess { path, follows_link, .. } = access;
        let effect = access.effect;
        let is_plain_look = effect == PathEffect::Looks && access.root.is_none();
        if is_plain_look && self.checked_paths.as_mut().is_some_and(|known| known.looks(*follows_link).has(path)) {
            return Ok(None);
        }
        let (mut route, mut moved) = self.route(tracee, access);
        if effect.alters() || access.argument.is_none() {
            let path = moved.as_ref().unwrap_or(&route.end);
            let log = &mut self.log;
            if self.private_folders.iter_mut().any(|private| private.copy_in(path, log)) {
                (route, moved) = self.route(tracee, access);
            }
        }
        let writes = host_use::writes(&route, effect);
        let is_moved = moved.is_some();
        let first_missing = route.missing.checked_sub(1).and_then(|above| route.end.ancestors().nth(above));
        if let Some(path) = moved.as_deref().or(first_missing).filter(|path| self.spec.may_gain(path)) {
            self.log.names.iter_mut().for_each(|names| names.seek(path));
        }
        self.has_interfered |= moved.is_some_and(|path| !self.traced_view.lists(&path));
        let rest_of_build = self.traced_view.rest_of_build(&route.end);
        self.log.withheld.extend(rest_of_build.filter(|_| route.exists() && !effect.can_create()).map(RawPath::from));
        let is_rest_of_build = rest_of_build.is_some();
        self.recorder.iter().for_each(|recorder| recorder.walked(&self.traced_view, &route, effect, &mut self.log));
        if writes && !self.host_use.as_ref().is_some_and(|host_use| host_use.is_free(&route.end)) {
            self.checked_paths = None;
        }
        // A touch is let through, so that the run goes on as it would under Cargo.
        self.walked(&route, effect);
        if writes && self.host_use.as_ref().is_some_and(|host_use| host_use.is_read_only(&route.end)) {
            return Err(Errno::ROFS);
        } else if matches!(effect, PathEffect::Moves | PathEffect::Replaces)
            && self.traced_view.covers_hidden(&route.end)
        {
            return Err(Errno::XDEV);
        } else if is_moved && (access.argument.is_none() || !(route.exists() || writes)) {
            return Err(Errno::NOENT);
        }
        // The kernel opens a script's interpreter itself, so the tracer sees no call for that path.
        if effect == PathEffect::Executes
            && interpreters > 0
            && let Some(path) = interpreter_of(&route.end)
        {
            let path = tracee.folder(libc::AT_FDCWD).unwrap_or_default().join(path);
            let interpreter = PathAccess::new(path, (true, effect), None);
            self.access(tracee, &interpreter, interpreters - 1)?;
        }
        let is_built = self
            .spec
            .build_folders
            .iter()
            .any(|folder| route.end.starts_with(folder) && !self.spec.workspace.starts_with(folder));
        let is_users = writes
            && !is_built
            && route.end.starts_with(&self.spec.workspace)
            && !self.host_use.as_ref().is_some_and(|host_use| host_use.is_free(&route.end));
        if let Some(Err(error)) =
            self.undo.as_mut().filter(|_| is_users).map(|undo| undo.keep(&route.end, effect == PathEffect::Moves))
        {
            // An unreadable file gets no backup. After any other error, it is safest to refuse the write.
            if error.kind() != io::ErrorKind::PermissionDenied {
                return Err(Errno::from_io_error(&error).unwrap_or(Errno::IO));
            }
        }
        if writes && !route.exists() {
            self.traced_view.create(&route.end);
        }
        self.host_use.iter().for_each(|host_use| host_use.walked(&route, effect, is_rest_of_build, &mut self.log));
        let is_settled =
            is_plain_look && !is_moved && route.passed().chain([&route.end]).all(|path| self.is_steady(path));
        if let Some(known) = self.checked_paths.as_mut().filter(|_| is_settled) {
            known.looks(*follows_link).add(path);
        }
        Ok(is_moved.then_some(route.end))
    }

    /// Resolves the path of `access` as the run sees it. Also returns the first path on the way that was redirected.
    fn route(&mut self, tracee: Tracee, access: &PathAccess) -> (PathResolution, Option<PathBuf>) {
        let mut moved = None;
        let route = PathResolution::confined(access.root.as_deref(), &access.path, access.follows_link, |path| {
            if self.checked_paths.as_ref().is_some_and(|known| known.plain.has(path)) {
                return PathComponentKind::Plain;
            }
            let claims_name = access.effect == PathEffect::Adds;
            let supplied =
                self.private_folders.iter_mut().find_map(|private| private.supply(path, claims_name, &mut self.log));
            let step =
                supplied.map_or_else(|| self.traced_view.step(path, || tracee.step(path)), PathComponentKind::Moved);
            if matches!(step, PathComponentKind::Moved(_)) {
                moved.get_or_insert_with(|| path.to_owned());
            }
            if matches!(step, PathComponentKind::Plain) && self.checked_paths.is_some() && self.is_steady(path) {
                self.checked_paths.iter_mut().for_each(|known| known.plain.add(path));
            }
            step
        });
        (route, moved)
    }

    fn is_steady(&self, path: &Path) -> bool {
        self.host_use.as_ref().is_some_and(|host_use| host_use.is_steady(path))
    }

    /// Records the touches that a system call makes on the `route` by which its path is resolved.
    fn walked(&mut self, route: &PathResolution, effect: PathEffect) {
        route.passed().for_each(|passed| self.used(passed));
        if let Some(guarded) = self.traced_view.guarded(&route.end) {
            self.runs_cargo |= self.spec.bookkeeping.iter().any(|path| path == guarded);
            self.log.add(guarded.to_owned(), TouchKind::Used);
        } else if route.exists() {
            if effect == PathEffect::Removes && route.end.is_dir() {
                self.listed(&route.end);
            }
            self.used(&route.end);
        } else if effect.can_create() && route.missing == 1 {
            // To create a file is to use its parent folder.
            route.end.parent().into_iter().for_each(|folder| self.used(folder));
        } else if let Some(first) =
            route.end.ancestors().nth(route.missing - 1).filter(|first| self.traced_view.is_undeclared(first))
        {
            self.log.missing.insert(RawPath::from(first));
        }
    }

    fn used(&mut self, path: &Path) {
        if self.traced_view.is_undeclared(path) {
            self.log.add(path.to_owned(), TouchKind::Used);
        } else if self.spec.discover {
            self.log.declared.insert(path.into());
        }
    }

    fn listed(&mut self, folder: &Path) {
        if self.recorder.is_some() {
            looks::listed(&self.traced_view, folder, &mut self.log);
        }
        if self.spec.may_gain(folder) {
            self.log.names.iter_mut().for_each(|names| _ = names.listed.insert(folder.into()));
        }
        if self.traced_view.holds_unseen(folder) {
            self.log.add(folder.to_owned(), TouchKind::Listed);
        }
    }
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    script.is_file().then(|| std::fs::File::open(script))?.ok()?.take(256).read_to_end(&mut start).ok()?;
    let word = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(OsStr::from_bytes(word).into())
}
