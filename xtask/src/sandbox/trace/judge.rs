//! Deciding which of a traced run's calls are touches, and what becomes of each.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::calls::Effect;
use super::enforce::{Afterwards, Pending, Ruling};
use super::follow::Observer;
use super::freedom::{self, Freedom};
use super::looks::{self, Recorder};
use super::request::{self, Access, Request};
use super::settled::Settled;
use super::sight::Sight;
use super::tracee::{Call, Tracee};
use super::withheld;
use crate::action::{AccessLog, Names, Touch};
use crate::files::{RawPath, Route, Step};
use crate::sandbox::job::SandboxSpec;

/// The kernel's limit on scripts whose interpreters are scripts.
const MOST_INTERPRETERS: usize = 4;

pub(super) struct Judge<'a> {
    spec: &'a SandboxSpec,
    sight: Sight<'a>,
    /// `None` inside namespaces, where the tracer only looks on.
    freedom: Option<Freedom<'a>>,
    /// `None` inside namespaces, and from the first write outside the scratch folders on.
    settled: Option<Settled>,
    /// Only on a worker.
    recorder: Option<Recorder<'a>>,
    runs_cargo: bool,
    pub(super) log: AccessLog,
}

impl Observer for Judge<'_> {
    fn call(&mut self, tracee: Tracee, call: &Call) -> io::Result<Option<Pending>> {
        self.rule(tracee, request::read(tracee, call)?).enforce(tracee)
    }

    fn lose(&mut self, _: Tracee, error: &io::Error) {
        self.log.lost = Some(format!("the paths that one process used could not be read: {error}"));
    }

    /// Takes note of the files that the kernel opened by itself to start a program, such as its loader.
    fn started(&mut self, tracee: Tracee) {
        let Some(freedom) = self.freedom.as_ref().filter(|_| !self.spec.watched.is_empty()) else { return };
        match tracee.mapped_files() {
            Ok(files) => {
                for end in files {
                    freedom.walked(&Route { end, ..Route::default() }, Effect::Looks, &mut self.log);
                }
            }
            Err(error) => freedom::untracked(&mut self.log, || format!("a program's loader is not known: {error}")),
        }
    }

    fn lists(&self, path: &Path) -> bool {
        self.sight.lists(path)
    }

    /// Whether a discovery has started a Cargo that would now build everything again, in vain.
    fn has_seen_enough(&self) -> bool {
        self.runs_cargo && self.spec.discover
    }
}

impl<'a> Judge<'a> {
    pub(super) fn new(spec: &'a SandboxSpec) -> Self {
        let freedom = spec.traced.as_ref().map(|traced| Freedom::new(spec, traced));
        let settled = freedom.as_ref().map(|_| Settled::default());
        let log = AccessLog { names: spec.tells_names.then(Names::default), ..AccessLog::default() };
        Self {
            recorder: spec.shipped.as_ref().map(|_| Recorder::new(spec)),
            settled,
            sight: Sight::new(spec),
            runs_cargo: false,
            log,
            freedom,
            spec,
        }
    }

    fn rule(&mut self, tracee: Tracee, requests: Vec<Request>) -> Ruling {
        let mut ruling = Ruling::default();
        for request in requests {
            match request {
                Request::Path(access) => match self.access(tracee, &access, MOST_INTERPRETERS) {
                    Ok(other) => ruling.redirects.extend(access.argument.zip(other)),
                    Err(errno) => ruling.refusal = Some(errno),
                },
                Request::Listing { folder, name_at } => {
                    self.listed(&folder);
                    withheld::listed(&self.sight, &folder, &mut self.log);
                    self.freedom.iter().for_each(|freedom| freedom.listed(&folder, &mut self.log));
                    ruling.afterwards =
                        self.sight.is_partial(&folder).then_some(Afterwards::Filter { folder, name_at });
                }
                // A worker's namespaces keep it to itself.
                Request::Shares(_) if self.recorder.is_some() => {}
                Request::Remounts if self.recorder.is_some() => {
                    freedom::untracked(&mut self.log, || "it changes its mounts or its root folder".to_owned());
                }
                Request::Shares(what) => freedom::untracked(&mut self.log, || format!("it {what}")),
                Request::Remounts => ruling.afterwards = Some(Afterwards::MustFail),
                Request::Traces => self.log.wanted_to_trace = true,
            }
        }
        if self.freedom.is_some() { ruling } else { Ruling::default() }
    }

    /// The path that the call has to get in place of its own, if any; or the error that it has to give.
    fn access(&mut self, tracee: Tracee, access: &Access, interpreters: usize) -> Result<Option<PathBuf>, Errno> {
        let (Access { path, follows_link, .. }, effect) = (access, access.effect);
        let is_plain_look = effect == Effect::Looks && access.root.is_none();
        if is_plain_look && self.settled.as_mut().is_some_and(|known| known.looks(*follows_link).has(path)) {
            return Ok(None);
        }
        let (route, moved) = self.route(tracee, access);
        let (writes, is_moved) = (freedom::writes(&route, effect), moved.is_some());
        let first_missing = route.missing.checked_sub(1).and_then(|above| route.end.ancestors().nth(above));
        if let Some(path) = moved.as_deref().or(first_missing).filter(|path| self.spec.may_gain(path)) {
            self.log.names.iter_mut().for_each(|names| names.seek(path));
        }
        withheld::walked(self.spec, &self.sight, &route, moved, effect, &mut self.log);
        self.recorder.iter().for_each(|recorder| recorder.walked(&self.sight, &route, effect, &mut self.log));
        if writes && !self.freedom.as_ref().is_some_and(|freedom| freedom.is_free(&route.end)) {
            self.settled = None;
        }
        let is_touch = self.walked(&route, effect);
        let spares_undeclared = self.spec.traced.as_ref().is_some_and(|traced| traced.spares_undeclared);
        if is_touch && !self.spec.discover {
            return Err(Errno::NOENT);
        } else if writes
            && ((is_touch && spares_undeclared)
                || self.freedom.as_ref().is_some_and(|freedom| freedom.is_read_only(&route.end)))
        {
            return Err(Errno::ROFS);
        } else if matches!(effect, Effect::Moves | Effect::Replaces) && self.sight.covers_unseen(&route.end) {
            return Err(Errno::XDEV);
        } else if is_moved && (access.argument.is_none() || !(route.exists() || writes)) {
            return Err(Errno::NOENT);
        }
        // The kernel opens a script's interpreter with no call of the run's.
        if effect == Effect::Executes
            && interpreters > 0
            && let Some(path) = interpreter_of(&route.end)
        {
            let path = tracee.folder(libc::AT_FDCWD).unwrap_or_default().join(path);
            let interpreter = Access::new(path, (true, effect), None);
            self.access(tracee, &interpreter, interpreters - 1)?;
        }
        if writes && !route.exists() {
            self.sight.create(&route.end);
        }
        self.freedom.iter().for_each(|freedom| freedom.walked(&route, effect, &mut self.log));
        let is_settled =
            is_plain_look && !is_moved && route.passed().chain([&route.end]).all(|path| self.is_steady(path));
        if let Some(known) = self.settled.as_mut().filter(|_| is_settled) {
            known.looks(*follows_link).add(path);
        }
        Ok(is_moved.then_some(route.end))
    }

    /// The way that `access` takes, and the first path on it that stands for another.
    fn route(&mut self, tracee: Tracee, access: &Access) -> (Route, Option<PathBuf>) {
        let mut moved = None;
        let route = Route::confined(access.root.as_deref(), &access.path, access.follows_link, |path| {
            if self.settled.as_ref().is_some_and(|known| known.plain.has(path)) {
                return Step::Plain;
            }
            let step = self.sight.step(path, || tracee.step(path));
            if matches!(step, Step::Moved(_)) {
                moved.get_or_insert_with(|| path.to_owned());
            }
            if matches!(step, Step::Plain) && self.settled.is_some() && self.is_steady(path) {
                self.settled.iter_mut().for_each(|known| known.plain.add(path));
            }
            step
        });
        (route, moved)
    }

    fn is_steady(&self, path: &Path) -> bool {
        self.freedom.as_ref().is_some_and(|freedom| freedom.is_steady(path))
    }

    /// Records the touches on a route, and says whether there was one.
    fn walked(&mut self, route: &Route, effect: Effect) -> bool {
        let mut is_touch = false;
        for passed in route.passed() {
            is_touch |= self.used(passed);
        }
        if let Some(guarded) = self.sight.guarded(&route.end) {
            self.runs_cargo |= self.spec.bookkeeping.iter().any(|path| path == guarded);
            self.log.add(guarded.to_owned(), Touch::Used);
            is_touch = true;
        } else if route.exists() {
            if effect == Effect::Removes && route.end.is_dir() {
                self.listed(&route.end);
            }
            is_touch |= self.used(&route.end);
        } else if effect.can_create() && route.missing == 1 {
            // It needs its folder.
            is_touch |= route.end.parent().is_some_and(|folder| self.used(folder));
        } else if let Some(first) =
            route.end.ancestors().nth(route.missing - 1).filter(|first| self.sight.is_undeclared(first))
        {
            self.log.missing.insert(RawPath::from(first));
        }
        is_touch
    }

    fn used(&mut self, path: &Path) -> bool {
        let is_touch = self.sight.is_undeclared(path);
        if is_touch {
            self.log.add(path.to_owned(), Touch::Used);
        } else if self.spec.discover {
            self.log.declared.insert(path.into());
        }
        is_touch
    }

    fn listed(&mut self, folder: &Path) {
        if self.recorder.is_some() {
            looks::listed(&self.sight, folder, &mut self.log);
        }
        if self.spec.may_gain(folder) {
            self.log.names.iter_mut().for_each(|names| _ = names.listed.insert(folder.into()));
        }
        if self.sight.holds_unseen(folder) {
            self.log.add(folder.to_owned(), Touch::Listed);
        }
    }
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    script.is_file().then(|| std::fs::File::open(script))?.ok()?.take(256).read_to_end(&mut start).ok()?;
    let word = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(OsStr::from_bytes(word).into())
}
