//! Records what a traced run uses of the host, and anything it does there that makes its result uncacheable.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::calls::PathEffect;
use crate::action::{AccessLog, Cure, Untracked};
use crate::files::{FileKind, FileStat, PathResolution, RawPath};
use crate::sandbox::job::{MOST_HOST_FILES, SandboxSpec, TraceSpec};

#[derive(Clone, Copy, PartialEq)]
enum HostRegion {
    /// Scratch folders and `/proc`, whose use is not recorded.
    Free,
    /// `/dev`. Only the existence of a device is an input.
    Devices,
    /// Paths whose use need not be recorded: they are in the cache key already, or no backend tracks them.
    Seen,
    /// Like `Seen`, but other runs rely on these paths, so writes are refused.
    ReadOnly,
    /// Programs, libraries and manifests, which become inputs only when the run uses them.
    Watched,
    /// The rest of the host. The names in a folder there become an input only when the run lists the folder.
    Outside,
}

/// Sorts each path that a traced run uses into a [`HostRegion`], which says whether that use is an input or rules out caching.
pub(super) struct HostUseTracker<'a> {
    workspace: &'a Path,
    /// The top path of each region. A path belongs to the region of its nearest ancestor in this map.
    regions: HashMap<&'a OsStr, HostRegion>,
    /// The folders and links that the `namespace` backend would create only to lead to a visible path.
    parent_folders: HashSet<&'a OsStr>,
}

impl<'a> HostUseTracker<'a> {
    pub(super) fn new(spec: &'a SandboxSpec, traced: &'a TraceSpec) -> Self {
        let mut regions = HashMap::new();
        let mut mark = |paths: &mut dyn Iterator<Item = &'a PathBuf>, region| {
            regions.extend(paths.map(|path| (path.as_os_str(), region)));
        };
        mark(&mut spec.host.iter().chain(&spec.build_folders).chain([&spec.workspace]), HostRegion::Seen);
        mark(&mut spec.watched.keys().chain(&spec.watched_sources), HostRegion::Watched);
        mark(&mut spec.target_tmp.iter(), HostRegion::Outside);
        mark(&mut traced.read_only.iter(), HostRegion::ReadOnly);
        mark(&mut traced.private.iter(), HostRegion::Free);
        regions.extend(["/dev/pts", "/proc"].map(|path| (path.as_ref(), HostRegion::Free)));
        regions.insert("/dev".as_ref(), HostRegion::Devices);
        regions.extend(["/dev/shm", "/tmp", "/var/tmp"].map(|path| (path.as_ref(), HostRegion::Outside)));
        let ends = regions.keys().map(|path| Path::new(*path)).chain(spec.links.keys().map(PathBuf::as_path));
        Self {
            workspace: &spec.workspace,
            parent_folders: ends.flat_map(Path::ancestors).map(Path::as_os_str).collect(),
            regions,
        }
    }

    pub(super) fn is_free(&self, path: &Path) -> bool {
        matches!(self.region(path), HostRegion::Free | HostRegion::Devices)
    }

    /// Whether neither the run nor others, such as a service, are expected to change what is at `path`.
    pub(super) fn is_steady(&self, path: &Path) -> bool {
        match self.region(path) {
            HostRegion::Free | HostRegion::Devices => false,
            HostRegion::Outside => self.parent_folders.contains(path.as_os_str()),
            HostRegion::Seen | HostRegion::ReadOnly | HostRegion::Watched => true,
        }
    }

    pub(super) fn is_read_only(&self, path: &Path) -> bool {
        self.region(path) == HostRegion::ReadOnly
    }

    /// Records an allowed call in `log`. `rest_of_build` is true if its path is a build file that is in no cache key.
    pub(super) fn walked(&self, route: &PathResolution, effect: PathEffect, rest_of_build: bool, log: &mut AccessLog) {
        let passed = route.passed();
        let last_found = route.end.ancestors().nth(route.missing).unwrap_or(&route.end);
        for path in passed.map(PathBuf::as_path).chain([last_found]) {
            // If a folder is in the log already, so are its ancestors.
            for above in path.ancestors() {
                if self.region(above) != HostRegion::Watched || !log.host.insert(above.into()) {
                    break;
                }
            }
        }
        let region = if rest_of_build { HostRegion::Outside } else { self.region(&route.end) };
        let is_beyond = |path: &Path| {
            matches!(self.region(path), HostRegion::Outside | HostRegion::Devices)
                && !self.parent_folders.contains(path.as_os_str())
        };
        log.host.extend(route.links.iter().map(|(link, _)| RawPath(link.clone())).filter(|link| is_beyond(link)));
        if writes(route, effect) && !matches!(region, HostRegion::Free | HostRegion::Devices) {
            if route.end.starts_with(self.workspace) {
                log.changed.insert(RawPath(route.end.clone()));
            }
            let cause = format!("it wrote {}, which is outside its scratch folders", route.end.display());
            untracked(log, Untracked::curable(cause, Cure::WriteToOwnFolders));
        } else if route.exists() && (rest_of_build || is_beyond(&route.end)) {
            match FileStat::of(&route.end).map(|stat| stat.kind()) {
                Ok(FileKind::Channel) => {
                    let cause = format!("it used {}, which leads to another process", route.end.display());
                    untracked(log, Untracked::curable(cause, Cure::KeepOffTheNetwork));
                }
                Ok(FileKind::Folder) => _ = log.present.insert(RawPath(route.end.clone())),
                _ => _ = log.host.insert(RawPath(route.end.clone())),
            }
        } else if !route.exists()
            && matches!(region, HostRegion::Outside | HostRegion::Devices)
            && log.untracked.is_none()
        {
            log.missing.extend(route.end.ancestors().nth(route.missing - 1).map(RawPath::from));
        }
        if log.host.len() + log.missing.len() > MOST_HOST_FILES {
            untracked(log, format!("it used more than {MOST_HOST_FILES} files of the host"));
        }
    }

    pub(super) fn listed(&self, folder: &Path, rest_of_build: bool, log: &mut AccessLog) {
        if rest_of_build || matches!(self.region(folder), HostRegion::Outside | HostRegion::Devices) {
            log.host.insert(folder.into());
        }
    }

    fn region(&self, path: &Path) -> HostRegion {
        path.ancestors().find_map(|above| self.regions.get(above.as_os_str())).copied().unwrap_or(HostRegion::Outside)
    }
}

/// True if a call with this `effect` creates or changes the path at the end of `route`.
pub(super) fn writes(route: &PathResolution, effect: PathEffect) -> bool {
    if route.exists() { effect.alters() } else { route.missing == 1 && effect.can_create() }
}

pub(super) fn untracked(log: &mut AccessLog, why: impl Into<Untracked>) {
    why.into().note_in(&mut log.untracked);
}
