//! Giving a test what it asks of the host beyond its declarations.
//!
//! A run in namespaces starts with little of the host. If it looks for a path that the host has, it is rerun with that
//! path supplied, and the path's use is recorded. This is safe because the first run had no effect. A run with real
//! effects cannot be repeated, so it gets the whole host from the start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::job::SandboxSpec;
use super::layout::HostLayout;
use super::scratch::INSIDE;
use crate::action::{AccessLog, ScratchFolders, TARGET_TMP};
use crate::cas::{Hasher, read_as_used, seal, unseal};
use crate::files::{self, FileKind, FileStat, PathResolution, RawPath};

/// The bucket of the cache folder that holds each target's [`RememberedSandboxNeeds`].
pub(crate) const SUPPLIES: &str = "supplies-v2";
/// The most host paths that one run is supplied with. Each path costs a mount.
pub(super) const MOST_PATHS: usize = 1_000;
/// Below this folder, a run with the whole host sees the real folders that its scratch folders stand for.
const REAL_SCRATCH: &str = "/tmp/.runfiles-host";

/// What earlier runs of one target asked for. It is saved only so that the next command needs no reruns to learn it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RememberedSandboxNeeds {
    pub(super) paths: BTreeSet<RawPath>,
    /// Whether `CARGO_TARGET_TMPDIR` is a link into `/tmp`, so that a file can be renamed from one to the other.
    pub(super) joins_scratch: bool,
}

/// Where the targets of one workspace have their needs saved. That is in the cache folder, so a new clone has them too.
pub(super) struct SandboxNeedsStore {
    pub(super) cache_folder: PathBuf,
    /// A name for the workspace that is the same in each of its checkouts.
    pub(super) workspace: String,
    pub(super) checkout: RawPath,
}

impl SandboxNeedsStore {
    /// The saved needs of a `target`, without the paths that are gone or that lie in another checkout.
    pub(super) fn load(&self, target: &str) -> RememberedSandboxNeeds {
        let saved = read_as_used(&self.file_of(target)).ok().and_then(|bytes| unseal(&bytes));
        let Some((checkout, mut needs)): Option<(RawPath, RememberedSandboxNeeds)> = saved else {
            return RememberedSandboxNeeds::default();
        };
        let is_of_other_checkout = |path: &Path| checkout != self.checkout && path.starts_with(&*checkout);
        needs.paths.retain(|path| !is_of_other_checkout(path) && path.symlink_metadata().is_ok());
        needs
    }

    /// Saves the `needs` of a `target`. A failure is ignored, since it only costs the next command a rerun.
    pub(super) fn save(&self, target: &str, needs: &RememberedSandboxNeeds) {
        let _ = seal(&(&self.checkout, needs)).and_then(|bytes| files::publish(&self.file_of(target), &bytes));
    }

    fn file_of(&self, target: &str) -> PathBuf {
        let name = Hasher::default().bytes(&self.workspace).bytes(target).finish();
        self.cache_folder.join(SUPPLIES).join(name.to_string())
    }
}

impl RememberedSandboxNeeds {
    /// Records in a run's `log` that the run depends on the supplied paths, and on the links that lead to them.
    pub(super) fn note_in(&self, log: &mut AccessLog) {
        for route in self.paths.iter().map(|path| PathResolution::of(path)) {
            if route.end.starts_with("/dev") {
                log.host.insert(Path::new("/dev").into());
                // Terminals come and go in `/dev/pts`.
                log.host.extend((!route.end.starts_with("/dev/pts")).then(|| RawPath(route.end.clone())));
            }
            log.host.extend(route.links.into_iter().map(|(link, _)| RawPath(link)));
            log.present.insert(RawPath(route.end));
        }
    }
}

impl HostLayout {
    pub(super) fn supply(
        &self,
        spec: &mut SandboxSpec,
        supplies: &RememberedSandboxNeeds,
        scratch: &ScratchFolders,
    ) -> std::io::Result<()> {
        self.supply_paths(spec, supplies.paths.iter().map(|path| path.0.clone()));
        if supplies.joins_scratch && !spec.build_is_open {
            for (index, place) in std::mem::take(&mut spec.target_tmp).into_iter().enumerate() {
                let name = format!("{TARGET_TMP}{index}");
                std::fs::create_dir(scratch.own().join(&name))?;
                files::symlink(&scratch.own().join(&name), &scratch.folder.join(&name))?;
                spec.links.insert(place, Path::new(INSIDE).join(name));
            }
        }
        Ok(())
    }

    /// Shows all of the host that is not hidden. `is_for_others` picks the files of the build that stay withheld.
    pub(super) fn supply_everything(&self, spec: &mut SandboxSpec, is_for_others: impl Fn(&Path) -> bool) {
        let entries = |spec: &SandboxSpec, is_wanted: &dyn Fn(&super::job::WithheldFolder) -> bool| {
            let withheld_folders = self.withheld_folders.of(spec).into_iter().filter(is_wanted);
            Vec::from_iter(
                withheld_folders.flat_map(|it| Vec::from_iter(it.names.iter().map(|name| it.real.join(name)))),
            )
        };
        // A test may write in its home folder and beside what is built, so there it gets overlays.
        let mut writable = entries(spec, &|withheld_folder| {
            withheld_folder.seen_at.starts_with(INSIDE) || (withheld_folder.is_built && !withheld_folder.is_scratch)
        });
        writable.retain(|path| !is_for_others(path));
        self.supply_paths(spec, writable.into_iter());
        if spec.shares_home {
            let of_home = spec.supplied.extract_if(.., |path, _| !self.is_built(path));
            spec.aliases.extend(of_home.map(|(path, _)| (path.clone(), path)));
        }

        let is_private = |path: &Path| ["/dev", "/proc", "/tmp"].iter().any(|folder| path == Path::new(folder));
        let is_of_host = |withheld_folder: &super::job::WithheldFolder| {
            !(withheld_folder.is_scratch || withheld_folder.is_built) && withheld_folder.seen_at == withheld_folder.real
        };
        let mut others = entries(spec, &is_of_host);
        others.retain(|path| {
            !is_private(path)
                && !spec.hides_any_of(path)
                && !spec.supplied.contains_key(path)
                && !spec.aliases.contains_key(path)
        });
        for route in others.iter().map(|path| PathResolution::of(path)).filter(|route| route.end.parent().is_some()) {
            let is_shown = route.exists() && !route.end.starts_with(&self.root) && !self.is_built(&route.end);
            spec.host
                .extend((is_shown && !is_private(&route.end) && !route.end.starts_with("/proc")).then_some(route.end));
            spec.links.extend(route.links);
        }

        // Pairs of a sandbox path and a real folder. Of two files with one name, the file in the user's `TMPDIR` wins.
        let mut folders = vec![(Path::new("/tmp"), &*self.withheld_folders.temporary)];
        folders.extend(super::withheld_folders::SCRATCH_FOLDERS.map(|folder| (Path::new(folder), Path::new(folder))));
        folders.dedup();
        for (index, (seen_at, real)) in folders.into_iter().enumerate() {
            let alias = Path::new(REAL_SCRATCH).join(index.to_string());
            let Ok(names) = files::names_in(real) else { continue };
            // If the tool itself runs in a sandbox, the real folder has that sandbox's own entries too.
            let is_ours = |path: &Path| path == Path::new(INSIDE) || path == Path::new(REAL_SCRATCH);
            for name in names.iter().filter(|name| !is_ours(&seen_at.join(name))) {
                if !spec.hides_any_of(&real.join(name)) {
                    spec.links.entry(seen_at.join(name)).or_insert_with(|| alias.join(name));
                }
            }
            spec.aliases.insert(alias, real.to_owned());
        }
    }

    fn supply_paths(&self, spec: &mut SandboxSpec, paths: impl Iterator<Item = PathBuf>) {
        let private_home = Path::new(INSIDE).join("home");
        let folders: BTreeSet<_> =
            self.withheld_folders.of(spec).into_iter().map(|withheld_folder| withheld_folder.seen_at).collect();
        let mut ends = BTreeSet::new();
        for path in paths.filter(|path| path.symlink_metadata().is_ok()).collect::<Vec<_>>() {
            if spec.hidden_on_host.iter().any(|hidden| path.starts_with(hidden)) {
                continue;
            }
            // The run's own `~` is a scratch folder, in which only the folders on the way to something exist.
            let in_home = path.strip_prefix(&self.withheld_folders.home).map(|rest| private_home.join(rest));
            if let Some(link) = in_home.ok().filter(|link| !folders.contains(link))
                && link.parent().is_some_and(|folder| folders.contains(folder))
            {
                spec.links.insert(link, path.clone());
            }
            let temporary = &self.withheld_folders.temporary;
            if let Some(name) = path.file_name().filter(|_| path.parent() == Some(temporary) && temporary != "/tmp") {
                spec.links.insert(Path::new("/tmp").join(name), path.clone());
            }
            let route = PathResolution::of(&path);
            ends.extend(route.exists().then_some(route.end));
            spec.links.extend(route.links);
        }
        // Deepest paths first. A folder that holds another supplied path is then only watched, as a `WithheldFolder`.
        for end in ends.into_iter().rev() {
            let shown = spec.host.iter().chain(spec.built.keys()).chain(spec.supplied.keys()).chain(&spec.inner_build);
            let is_settled = shown.into_iter().any(|shown| end.starts_with(shown) || shown.starts_with(&end))
                || folders.contains(&end)
                || (end.starts_with(&self.root) && !self.is_built(&end))
                || self.root.starts_with(&end)
                || end.starts_with("/proc");
            if end.starts_with("/dev") {
                spec.has_few_devices = false;
            } else if !is_settled {
                spec.supplied.insert(end.clone(), self.mounts_in(&end));
            }
        }
    }
}

impl SandboxSpec {
    /// Whether `path` is hidden, lies in a hidden folder, or holds something hidden.
    fn hides_any_of(&self, path: &Path) -> bool {
        self.hidden_on_host.iter().any(|hidden| path.starts_with(hidden) || hidden.starts_with(path))
    }
}

/// Whether `path` leads to a socket or a FIFO, and so to another process.
pub(super) fn is_channel(path: &Path) -> bool {
    FileStat::of(&PathResolution::of(path).end).is_ok_and(|stat| stat.kind() == FileKind::Channel)
}

/// Whether `path` leads to a socket or a FIFO, or to a folder that may have one at any depth.
pub(super) fn holds_channel(path: &Path) -> bool {
    const MOST_ENTRIES: usize = 500_000;
    let is_kernels = |entry: &walkdir::DirEntry| ["/proc", "/sys"].iter().any(|top| entry.path().starts_with(top));
    let entries = walkdir::WalkDir::new(path).into_iter().filter_entry(|entry| !is_kernels(entry)).flatten();
    let may_be_channel = |(count, entry): (usize, walkdir::DirEntry)| {
        let kind = entry.file_type();
        count >= MOST_ENTRIES || (!kind.is_file() && !kind.is_dir() && is_channel(entry.path()))
    };
    is_channel(path) || entries.enumerate().any(may_be_channel)
}
