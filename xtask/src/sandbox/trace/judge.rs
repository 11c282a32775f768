//! Deciding which of a traced run's calls are touches.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::calls::{self, Manner, Use};
use super::tracee::{Call, Tracee};
use crate::files::{RawPath, Route};
use crate::sandbox::job::{Evidence, Mask, Touch, Walls};

pub(super) struct Judge<'a> {
    walls: &'a Walls,
    masks: HashMap<&'a OsStr, &'a Mask>,
    /// Other programs and Cargo's bookkeeping.
    guarded: HashSet<&'a OsStr>,
    /// What the run made itself, which is no touch wherever it is.
    created: HashSet<PathBuf>,
    runs_cargo: bool,
    pub(super) evidence: Evidence,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Looks,
    Creates,
    Removes,
}

impl<'a> Judge<'a> {
    pub(super) fn new(walls: &'a Walls) -> Self {
        Self {
            masks: walls.masks.iter().map(|mask| (mask.folder.as_os_str(), mask)).collect(),
            guarded: walls.other_programs.iter().chain(&walls.bookkeeping).map(|path| path.as_os_str()).collect(),
            created: HashSet::new(),
            runs_cargo: false,
            evidence: Evidence::default(),
            walls,
        }
    }

    /// Whether the run has started a Cargo that would now build everything again, in vain.
    pub(super) fn has_seen_enough(&self) -> bool {
        self.runs_cargo
    }

    /// Takes note of the call at which `tracee` is stopped.
    pub(super) fn observe(&mut self, tracee: Tracee) {
        let observed = tracee.call().and_then(|call| {
            let known = calls::all().nth(call.position as usize);
            let (_, uses) = known.ok_or_else(|| io::Error::other("it is built for another architecture"))?;
            uses.iter().try_for_each(|used| self.observe_use(tracee, &call, *used))
        });
        // With these the call fails by itself, or its thread is gone.
        let is_harmless = |error: &io::Error| {
            matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EFAULT | libc::ENOENT | libc::ENAMETOOLONG))
        };
        if let Some(error) = observed.err().filter(|error| !is_harmless(error)) {
            self.evidence.lost = Some(format!("the paths that one process used could not be read: {error}"));
        }
    }

    fn observe_use(&mut self, tracee: Tracee, call: &Call, used: Use) -> io::Result<()> {
        let number = |position: usize| call.arguments[position] as i32;
        let Use::Path { folder, path, manner } = used else {
            self.listed(tracee.folder(number(0))?);
            return Ok(());
        };
        let path = tracee.path(call.arguments[path])?;
        if path.as_os_str().is_empty() {
            // The call is about a descriptor, which was judged when it was opened.
            return Ok(());
        }
        let of_open = |flags: i32| {
            let creates = flags & libc::O_CREAT != 0;
            let follows = flags & libc::O_NOFOLLOW == 0 && !(creates && flags & libc::O_EXCL != 0);
            (follows, if creates { Effect::Creates } else { Effect::Looks })
        };
        let (follows, effect) = match manner {
            Manner::Follow | Manner::Execute => (true, Effect::Looks),
            Manner::Link => (false, Effect::Looks),
            Manner::AtFlags(flags) => (number(flags) & libc::AT_SYMLINK_NOFOLLOW == 0, Effect::Looks),
            Manner::Open(flags) => of_open(number(flags)),
            Manner::OpenHow(how) => {
                let mut flags = [0; 8];
                tracee.read(call.arguments[how], &mut flags)?;
                of_open(u64::from_ne_bytes(flags) as i32)
            }
            Manner::Create => (false, Effect::Creates),
            Manner::Remove => (false, Effect::Removes),
        };
        let route = route(tracee, folder.map_or(libc::AT_FDCWD, number), &path, follows)?;
        // The kernel opens a script's interpreter with no call of the run's.
        if let Some(interpreter) = matches!(manner, Manner::Execute).then(|| interpreter_of(&route.end)).flatten() {
            self.walked(self::route(tracee, libc::AT_FDCWD, &interpreter, true)?, Effect::Looks);
        }
        self.walked(route, effect);
        Ok(())
    }

    fn walked(&mut self, route: Route, effect: Effect) {
        let exists = route.exists();
        for passed in route.links.into_iter().map(|(link, _)| link).chain(route.detours) {
            self.used(passed);
        }
        if let Some(guarded) = route.end.ancestors().find(|path| self.guarded.contains(path.as_os_str())) {
            self.runs_cargo |= self.walls.bookkeeping.iter().any(|path| path == guarded);
            self.evidence.add(guarded.to_owned(), Touch::Used);
        } else if exists {
            if effect == Effect::Removes && route.end.is_dir() {
                self.listed(route.end.clone());
            }
            self.used(route.end);
        } else if effect == Effect::Creates && route.missing == 1 {
            // It needs its folder.
            route.end.parent().into_iter().for_each(|folder| self.used(folder.to_owned()));
            self.created.insert(route.end);
        } else if let Some(first) =
            route.end.ancestors().nth(route.missing - 1).filter(|first| self.is_undeclared(first))
        {
            self.evidence.missing.insert(RawPath::from(first));
        }
    }

    fn used(&mut self, path: PathBuf) {
        if self.is_undeclared(&path) {
            self.evidence.add(path, Touch::Used);
        } else {
            self.evidence.declared.insert(RawPath(path));
        }
    }

    fn listed(&mut self, folder: PathBuf) {
        let holds_unseen = self.masks.get(folder.as_os_str()).is_some_and(|mask| !mask.undeclared.is_empty())
            || self.walls.other_programs.iter().any(|program| program.parent() == Some(&folder));
        if holds_unseen || self.is_undeclared(&folder) {
            self.evidence.add(folder, Touch::Listed);
        }
    }

    fn is_undeclared(&self, path: &Path) -> bool {
        let is_masked = |entry: &Path| {
            let mask = entry.parent().and_then(|folder| self.masks.get(folder.as_os_str()));
            let search =
                |(mask, name): (&&Mask, &OsStr)| mask.undeclared.binary_search_by(|known| known.as_os_str().cmp(name));
            mask.zip(entry.file_name()).is_some_and(|pair| search(pair).is_ok())
        };
        path.starts_with(&self.walls.workspace)
            && path.ancestors().any(is_masked)
            && !path.ancestors().any(|above| self.created.contains(above))
    }
}

fn route(tracee: Tracee, folder: i32, path: &Path, follow_last: bool) -> io::Result<Route> {
    let absolute = if path.is_absolute() { path.to_owned() } else { tracee.folder(folder)?.join(path) };
    // A last slash makes the kernel follow a link, whatever the call.
    let follow_last = follow_last || path.as_os_str().as_bytes().ends_with(b"/");
    Ok(Route::with(&absolute, follow_last, |link| tracee.read_link(link)))
}

fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    script.is_file().then(|| std::fs::File::open(script))?.ok()?.take(256).read_to_end(&mut start).ok()?;
    let word = start.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(OsStr::from_bytes(word).into())
}
