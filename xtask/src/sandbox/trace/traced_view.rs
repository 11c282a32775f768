//! What a traced run is meant to see at each path, worked out from its `SandboxSpec`.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::files::{PathComponentKind, PathResolution};
use crate::sandbox::job::{HiddenEntries, SandboxSpec};

/// The file system as a traced test is meant to see it, with undeclared and hidden paths taken out.
pub(super) struct TracedView<'a> {
    spec: &'a SandboxSpec,
    masks: HashMap<&'a OsStr, &'a HiddenEntries>,
    /// The paths that the run may not use: undeclared programs, and Cargo's own bookkeeping files.
    guarded: HashSet<&'a OsStr>,
    /// The folders of the build that the run sees only in part, each with the names that are visible in it.
    partial: HashMap<&'a OsStr, HashSet<&'a OsStr>>,
    /// Redirections: from a program's path to its copy, and from a hidden path to its shadow in the scratch folder.
    moved: HashMap<OsString, PathBuf>,
    /// The paths that the run created. The run may see these wherever they are.
    created: HashSet<OsString>,
}

impl<'a> TracedView<'a> {
    pub(super) fn new(spec: &'a SandboxSpec) -> Self {
        let moved =
            spec.built.iter().filter(|(place, from)| place != from && spec.traced.is_some() && !spec.build_is_open);
        // Drop a redirection whose source resolves to its own place, as it would loop for ever.
        let moved =
            moved.map(|(place, from)| (place, PathResolution::of(from).end)).filter(|(place, from)| *place != from);
        Self {
            masks: spec.masks.iter().map(|mask| (mask.folder.as_os_str(), mask)).collect(),
            guarded: spec.other_programs.iter().chain(&spec.bookkeeping).map(|path| path.as_os_str()).collect(),
            partial: partial_build_folders(spec),
            moved: moved.map(|(place, from)| (place.into(), from)).collect(),
            created: HashSet::new(),
            spec,
        }
    }

    /// What the run finds at `path`. `real` tells what the host has. Undeclared paths are visible, to be named in full.
    ///
    /// A hidden path is redirected to a shadow path in the scratch folder, which is missing until the run creates it.
    pub(super) fn step(&mut self, path: &Path, real: impl FnOnce() -> PathComponentKind) -> PathComponentKind {
        let Some(traced) = &self.spec.traced else { return real() };
        if let Some(other) = self.moved.get(path.as_os_str()) {
            return PathComponentKind::Moved(other.clone());
        }
        let step = real();
        if matches!(step, PathComponentKind::Missing) || !self.is_hidden(path) {
            return step;
        }
        let shadow = traced.shadows.join(self.moved.len().to_string());
        self.moved.insert(path.into(), shadow.clone());
        PathComponentKind::Moved(shadow)
    }

    pub(super) fn create(&mut self, path: &Path) {
        self.created.insert(path.into());
    }

    /// Whether the run made `path`, or a folder above it.
    pub(super) fn is_own(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.created.contains(above.as_os_str()))
    }

    /// Whether a listing of `folder` may have to leave something out.
    pub(super) fn is_partial(&self, folder: &Path) -> bool {
        self.spec.traced.is_some() && self.masks.get(folder.as_os_str()).is_some_and(|mask| !mask.hidden.is_empty())
    }

    /// True if the run sees `path` when it lists the parent folder.
    pub(super) fn lists(&self, path: &Path) -> bool {
        self.moved.get(path.as_os_str()).map_or_else(|| !self.is_hidden(path), |other| other.symlink_metadata().is_ok())
    }

    /// The undeclared program, or the bookkeeping path of Cargo's, that is `path` or an ancestor of it.
    pub(super) fn guarded<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().find(|above| self.guarded.contains(above.as_os_str()))
    }

    pub(super) fn is_undeclared(&self, path: &Path) -> bool {
        path.starts_with(&self.spec.workspace)
            && path.ancestors().any(|above| self.is_masked(above, |mask| &mask.undeclared))
            && !self.is_own(path)
    }

    /// True if `folder` is undeclared or holds something undeclared, so that listing it is a touch.
    pub(super) fn holds_unseen(&self, folder: &Path) -> bool {
        self.masks.get(folder.as_os_str()).is_some_and(|mask| !mask.undeclared.is_empty())
            || self.spec.other_programs.iter().any(|program| program.parent() == Some(folder))
            || self.is_undeclared(folder)
    }

    /// True if renaming `path` would reveal a hidden entry below it.
    pub(super) fn covers_hidden(&self, path: &Path) -> bool {
        self.spec.masks.iter().any(|mask| !mask.hidden.is_empty() && mask.folder.starts_with(path))
    }

    /// The entry of a build folder at or above `path` that the `namespace` backend would withhold, if there is one.
    pub(super) fn rest_of_build<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_built = self.spec.build_folders.iter().any(|folder| path.starts_with(folder));
        path.ancestors().take_while(|_| is_built).find(|above| self.is_rest_of_build(above))
    }

    /// Whether `folder` is in a build folder, and holds something that is not for this run.
    pub(super) fn holds_rest_of_build(&self, folder: &Path) -> bool {
        let names = || crate::files::names_in(folder).unwrap_or_default();
        self.partial.contains_key(folder.as_os_str())
            && names().iter().any(|name| self.is_rest_of_build(&folder.join(name)))
    }

    /// True if `path` itself is a withheld entry of a build folder. Its ancestors are not checked.
    fn is_rest_of_build(&self, path: &Path) -> bool {
        let shown = path.parent().and_then(|folder| self.partial.get(folder.as_os_str()));
        let is_rest = shown.zip(path.file_name()).is_some_and(|(shown, name)| !shown.contains(name));
        is_rest && !self.created.contains(path.as_os_str())
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.is_masked(path, |mask| &mask.hidden)
    }

    fn is_masked(&self, path: &Path, names: impl Fn(&HiddenEntries) -> &Vec<OsString>) -> bool {
        let mask = path.parent().and_then(|folder| self.masks.get(folder.as_os_str()));
        let search =
            |(mask, name): (&&HiddenEntries, &OsStr)| names(mask).binary_search_by(|known| known.as_os_str().cmp(name));
        mask.zip(path.file_name()).is_some_and(|pair| search(pair).is_ok())
    }
}

fn partial_build_folders(spec: &SandboxSpec) -> HashMap<&OsStr, HashSet<&OsStr>> {
    let Some(traced) = spec.traced.as_ref().filter(|_| !spec.build_is_open) else { return HashMap::new() };
    let whole = spec.built.keys().chain(&spec.target_tmp).chain(&traced.private).chain([&spec.workspace]);
    let whole: HashSet<_> = whole.map(PathBuf::as_path).collect();
    let folders = spec.build_folders.iter().chain(&spec.searched);
    let ways = spec.other_programs.iter().chain(&spec.bookkeeping).chain(spec.links.keys()).chain(folders.clone());

    let mut partial: HashMap<_, HashSet<_>> = folders.map(|folder| (folder.as_os_str(), HashSet::new())).collect();
    for path in ways.map(PathBuf::as_path).chain(whole.iter().copied()).flat_map(Path::ancestors) {
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            partial.entry(folder.as_os_str()).or_default().insert(name);
        }
    }
    // Keep a folder only if a build folder is nearer above it than any path that is visible in whole.
    let is_build_folder = |path: &Path| spec.build_folders.iter().any(|folder| folder == path);
    partial.retain(|folder, _| {
        let nearest = Path::new(folder).ancestors().find(|above| whole.contains(above) || is_build_folder(above));
        nearest.is_some_and(|nearest| !whole.contains(nearest))
    });
    partial
}
