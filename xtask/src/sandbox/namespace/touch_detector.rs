//! Learning what a run touched, without tracing it.
//!
//! A fresh overlay has a name cache of its own, so a masked name is in that cache only if the run
//! looked it up, and `RESOLVE_CACHED` can ask. Listings leave no such mark, and a removal erases
//! one; inotify reports both. Memory pressure can empty the cache, so a canary name, looked up
//! before the run and therefore evicted first, shows whether it is whole.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::AtFlags;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::connections::RefusedConnections;
use super::host::{FILE_CANARY, files_used_in};
use super::look_up_recorder::LookUpRecorder;
use super::name_cache::{CANARY, FORGOTTEN, cached, open_folder};
use crate::action::{AccessLog, DeniedResource, NameLookUps, TouchKind};
use crate::files::RawPath;
use crate::sandbox::job::{SandboxSpec, WithheldFolder};

/// Finds the withheld paths that a test in a namespace looked for.
pub(super) struct TouchDetector<'a> {
    watch: Arc<FolderWatcher>,
    spec: &'a SandboxSpec,
}

struct FolderWatcher {
    inotify: OwnedFd,
    /// The guarded folders, by inotify's watch number.
    guards: HashMap<i32, GuardedFolder>,
    /// The withheld folders, by inotify's watch number. A folder may also be in `guards`.
    withheld_folders: HashMap<i32, WithheldFolder>,
    seen: Mutex<WatchedEvents>,
}

#[derive(Default)]
struct WatchedEvents {
    log: AccessLog,
    /// inotify's numbers for the withheld folders that the run listed.
    listed: BTreeSet<i32>,
    /// The host paths at which the run created a file or folder of its own.
    created: BTreeSet<RawPath>,
}

/// A folder, and the names in it that must not be used.
struct GuardedFolder {
    path: PathBuf,
    /// The names that the run must not use, sorted.
    names: Vec<OsString>,
    /// True if listing the folder is a touch.
    holds_unseen: bool,
}

impl<'a> TouchDetector<'a> {
    /// Starts watching. The detector's thread also reads the refusals of the run's `connections` as they arrive.
    pub(super) fn new(spec: &'a SandboxSpec, connections: Option<RefusedConnections>) -> Result<Self> {
        let mut folders: BTreeMap<&Path, (Vec<OsString>, bool)> = BTreeMap::new();
        for mask in spec.masks.iter().filter(|mask| !mask.undeclared.is_empty()) {
            folders.insert(&mask.folder, (mask.undeclared.clone(), true));
        }
        let programs = spec.other_programs.iter().map(|path| (path, true));
        for (path, is_program) in programs.chain(spec.bookkeeping.iter().map(|path| (path, false))) {
            if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                let (names, holds_unseen) = folders.entry(folder).or_default();
                names.push(name.to_owned());
                *holds_unseen |= is_program;
            }
        }

        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("cannot use inotify; fs.inotify.max_user_instances may be too low")?;
        let present = folders.into_iter().filter(|(path, _)| path.is_dir());
        let guards =
            present.map(|(path, (names, holds_unseen))| GuardedFolder::new(&inotify, path, names, holds_unseen));
        let guards = guards.collect::<Result<_>>()?;
        let watch = |withheld_folder: &WithheldFolder| {
            let mut events = WatchFlags::MASK_ADD | WatchFlags::CREATE | WatchFlags::MOVED_TO;
            events.set(WatchFlags::ACCESS, !withheld_folder.is_scratch);
            Some((inotify::add_watch(&inotify, &withheld_folder.seen_at, events).ok()?, withheld_folder.clone()))
        };
        let withheld_folders = spec
            .withheld_folders
            .iter()
            .filter(|withheld_folder| withheld_folder.seen_at != spec.workspace)
            .filter_map(watch)
            .collect();
        let watch = Arc::new(FolderWatcher { inotify, guards, withheld_folders, seen: Mutex::default() });
        let reader = Arc::clone(&watch);
        std::thread::spawn(move || {
            let sources = connections.iter().flat_map(RefusedConnections::sockets).chain([&reader.inotify]);
            let mut sources: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::IN)).collect();
            while matches!(poll(&mut sources, None), Ok(_) | Err(Errno::INTR)) {
                connections.iter().for_each(|connections| drop(connections.read()));
                reader.read_events();
                // Each read of a file in a watched folder is an event: take them in batches.
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        Ok(Self { watch, spec })
    }

    /// Returns what the run touched and looked for. Call this once every process of the run has ended.
    pub(super) fn log(self, mirror: Option<&LookUpRecorder>) -> AccessLog {
        let names = mirror.map(LookUpRecorder::take);
        self.watch.read_events();
        let WatchedEvents { mut log, listed, created } =
            std::mem::take(&mut *self.watch.seen.lock().expect("the reader does not panic"));
        for guard in self.watch.guards.values() {
            let Ok(folder) = open_folder(&guard.path) else {
                // The run removed a folder that is not empty in the workspace.
                log.add(guard.path.clone(), TouchKind::Listed);
                continue;
            };
            for name in guard.names.iter().filter(|name| cached(&folder, name) != Err(Errno::AGAIN)) {
                let path = guard.path.join(name);
                // The run could enter this undeclared folder, and there will be no second run to name the files used.
                let is_entered = self.spec.shows_undeclared && path.is_dir();
                let used = if is_entered { files_used_in(&path) } else { vec![path] };
                used.into_iter().for_each(|path| log.add(path, TouchKind::Used));
            }
            if cached(&folder, CANARY.as_ref()) != Err(Errno::NOENT) {
                log.lost = Some(FORGOTTEN.to_owned());
            }
        }
        let mut sought = withheld(self.spec);
        log.names = names.map(|names| self.split(names, &mut sought, &mut log));
        log.withheld.extend(&sought - &created);
        for withheld_folder in listed.iter().map(|number| &self.watch.withheld_folders[number]) {
            let mut absent = withheld_folder
                .names
                .iter()
                .filter(|name| withheld_folder.seen_at.join(name).symlink_metadata().is_err());
            let folder = RawPath(withheld_folder.real.clone());
            if withheld_folder.is_built {
                log.lacks.extend(
                    (withheld_folder.is_partial || absent.next().is_some())
                        .then_some(DeniedResource::BuildPath(folder)),
                );
            } else if withheld_folder.is_partial {
                log.lacks.insert(DeniedResource::HostPath(folder));
            } else {
                log.withheld.extend(absent.map(|name| RawPath(withheld_folder.real.join(name))));
                log.host.insert(folder);
            }
        }
        let is_unwatched = |withheld_folder: &&WithheldFolder| {
            self.spec.tells_names
                && !(withheld_folder.is_scratch || withheld_folder.is_built)
                && withheld_folder.seen_at != self.spec.workspace
                && mirror.is_none_or(|mirror| !mirror.covers(&withheld_folder.seen_at))
        };
        log.unwatched.extend(
            self.spec
                .withheld_folders
                .iter()
                .filter(is_unwatched)
                .map(|withheld_folder| RawPath(withheld_folder.real.clone())),
        );
        log
    }

    /// Returns the `names` in the workspace and the build folders. Names in withheld folders go to `of_host` too.
    fn split(&self, mut names: NameLookUps, of_host: &mut BTreeSet<RawPath>, log: &mut AccessLog) -> NameLookUps {
        // The sandbox looked the canaries up, and the run did not.
        names.sought.retain(|path| !path.ends_with(CANARY) && !path.ends_with(FILE_CANARY));
        let withheld_folders: HashMap<_, _> = self
            .watch
            .withheld_folders
            .values()
            .map(|withheld_folder| (&*withheld_folder.seen_at, withheld_folder))
            .collect();
        let real = |path: &RawPath| Some(RawPath(withheld_folders.get(path.parent()?)?.real.join(path.file_name()?)));
        // Making a mount point also looks its name up, so a path that exists does not count as sought.

        of_host.extend(names.sought.iter().filter_map(|path| real(path).filter(|_| path.symlink_metadata().is_err())));
        // The mirror counts a folder as listed once it has no room for the names that are sought there.
        let listed = names.listed.iter().filter_map(|folder| withheld_folders.get(&*folder.0));
        log.host.extend(
            listed
                .filter(|it| !(it.is_scratch || it.is_built))
                .map(|withheld_folder| RawPath(withheld_folder.real.clone())),
        );
        for paths in [&mut names.sought, &mut names.listed] {
            paths.retain(|path| self.spec.may_gain(path));
        }
        names
    }
}

/// The paths of the host that something in the sandbox has looked for in vain.
pub(super) fn withheld(spec: &SandboxSpec) -> BTreeSet<RawPath> {
    let mut paths = BTreeSet::new();
    for withheld_folder in &spec.withheld_folders {
        let Ok(folder) = open_folder(&withheld_folder.seen_at) else { continue };

        let missed = withheld_folder.names.iter().filter(|name| cached(&folder, name) == Err(Errno::NOENT));
        paths.extend(missed.map(|name| RawPath(withheld_folder.real.join(name))));
    }
    paths
}

impl GuardedFolder {
    fn new(inotify: &OwnedFd, path: &Path, mut names: Vec<OsString>, holds_unseen: bool) -> Result<(i32, Self)> {
        names.sort_unstable();
        let handle = open_folder(path).with_context(|| format!("cannot open {}", path.display()))?;
        // The name cache is kernel behaviour and not a promised interface, so each run tests it.
        let before = cached(&handle, CANARY.as_ref());
        let _ = rustix::fs::statat(&handle, CANARY, AtFlags::SYMLINK_NOFOLLOW);
        ensure!(before == Err(Errno::AGAIN), "this kernel does not tell which names were looked up");
        let events = WatchFlags::ACCESS | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let number = inotify::add_watch(inotify, path, events)
            .with_context(|| format!("cannot watch {}; fs.inotify.max_user_watches may be too low", path.display()))?;
        Ok((number, Self { path: path.to_owned(), names, holds_unseen }))
    }
}

impl FolderWatcher {
    fn read_events(&self) {
        let WatchedEvents { log, listed, created } = &mut *self.seen.lock().expect("the reader does not panic");
        let mut buffer = vec![MaybeUninit::uninit(); 64 * 1024];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                log.lost = Some("the kernel's queue of file events overflowed".to_owned());
            }
            let is_read = event.events().contains(ReadFlags::ACCESS);
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            match (self.withheld_folders.get(&event.wd()), name) {
                (Some(_), None) if is_read => _ = listed.insert(event.wd()),
                (Some(withheld_folder), Some(name))
                    if event.events().intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) =>
                {
                    // In the user's home the run would have met the real file. Elsewhere such a file is its leftover.
                    let is_home = withheld_folder.seen_at != withheld_folder.real;
                    if is_home { &mut log.withheld } else { &mut *created }
                        .insert(RawPath(withheld_folder.real.join(name)));
                }
                _ => {}
            }
            let Some(guard) = self.guards.get(&event.wd()) else { continue };
            match name {
                None if is_read && guard.holds_unseen => log.add(guard.path.clone(), TouchKind::Listed),
                Some(name) if !is_read && guard.names.binary_search_by(|known| known.as_os_str().cmp(name)).is_ok() => {
                    log.add(guard.path.join(name), TouchKind::Used);
                }
                _ => {}
            }
        }
    }
}
