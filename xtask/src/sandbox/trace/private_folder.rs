//! Fills a traced run's private home or temporary folder from the user's real one, as the run looks up each path.
//!
//! A folder is mirrored as an empty folder, and a file as an empty stand-in. A call that only reads a stand-in is
//! redirected to the user's file. So the user's files never change, and a file is copied only if the run changes it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::action::AccessLog;
use crate::files::{self, PathResolution, RawPath};
use crate::sandbox::job::{PrivateFolder, SandboxSpec, TraceSpec};

pub(super) struct PrivateFolderSupplier<'a> {
    private: &'a Path,
    users: &'a Path,
    hidden: &'a [PathBuf],
    /// True if the run gets the user's files. If false, an attempt to use one of them is only recorded.
    is_supplied: bool,
    /// Whether the run gets links to the user's real files, and can change those.
    is_shared: bool,
    /// Whether a listing of the top folder shows the user's entries.
    lists_top: bool,
    /// The paths that were already considered. None is supplied twice, so a file that the run removes stays removed.
    known: HashSet<PathBuf>,
    /// The private folders that mirror a folder of the user's.
    folders: HashSet<PathBuf>,
    /// Maps each empty stand-in file to the user's real file.
    stand_ins: BTreeMap<PathBuf, PathBuf>,
}

impl<'a> PrivateFolderSupplier<'a> {
    /// Returns one supply for the home folder and one for the temporary folder.
    pub(super) fn both(spec: &'a SandboxSpec, traced: &'a TraceSpec) -> [Self; 2] {
        let home = Self { is_shared: spec.shares_home, lists_top: true, ..Self::new(spec, traced, &traced.home) };
        [home, Self::new(spec, traced, &traced.temporary)]
    }

    fn new(spec: &'a SandboxSpec, traced: &'a TraceSpec, folder: &'a PrivateFolder) -> Self {
        let PrivateFolder { private, users } = folder;
        // The folders that lead to the target's `host-paths` exist already.
        let entries = walkdir::WalkDir::new(private).into_iter().flatten();
        Self {
            folders: entries.filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect(),
            hidden: &spec.hidden_on_host,
            is_supplied: traced.supplies_users_files,
            is_shared: false,
            lists_top: false,
            known: HashSet::new(),
            stand_ins: BTreeMap::new(),
            private,
            users,
        }
    }

    /// Mirrors the user's entry at `path`. Call it for each path on a route. Returns the real file of a stand-in.
    ///
    /// `claims_name` is true for a call that creates a file only if the name is free, as for a random temporary name.
    pub(super) fn supply(&mut self, path: &Path, claims_name: bool, log: &mut AccessLog) -> Option<PathBuf> {
        let rest = path.strip_prefix(self.private).ok()?;
        let is_new =
            path.parent().is_some_and(|folder| self.folders.contains(folder)) && self.known.insert(path.to_owned());
        let original = self.users.join(rest);
        if is_new && path.symlink_metadata().is_err() && !self.hidden.iter().any(|hidden| original.starts_with(hidden))
        {
            let route = PathResolution::of(&original);
            log.host.extend(route.links.iter().map(|(link, _)| RawPath(link.clone())));
            if !route.exists() {
                let first_missing = route.end.ancestors().nth(route.missing - 1);
                log.missing.extend(first_missing.filter(|_| self.lists_top || !claims_name).map(RawPath::from));
            } else if !self.is_supplied {
                log.withheld.insert(RawPath(original));
            } else if let Err(error) = self.make(path, &route.end) {
                log.lost = Some(format!("{} could not be put in its scratch folder: {error}", original.display()));
            } else {
                log.present.insert(RawPath(route.end));
            }
        }
        self.stand_ins.get(path).cloned()
    }

    fn make(&mut self, path: &Path, original: &Path) -> std::io::Result<()> {
        let found = original.metadata()?;
        if self.is_shared && !self.hidden.iter().any(|hidden| hidden.starts_with(original)) {
            files::symlink(original, path)
        } else if found.is_dir() {
            self.folders.insert(path.to_owned());
            fs::create_dir(path)
        } else if found.is_file() && !files::is_executable(&found) {
            self.stand_ins.insert(path.to_owned(), original.to_owned());
            fs::write(path, "")
        } else {
            // The tracer cannot redirect the path of a socket or an interpreter, so these need a real link.
            files::symlink(original, path)
        }
    }

    /// Before the run lists the private `folder`, supplies every entry of the user's matching folder.
    pub(super) fn listed(&mut self, folder: &Path, log: &mut AccessLog) {
        let is_supplied = self.folders.contains(folder) && (self.lists_top || folder != self.private);
        if let Some(rest) = folder.strip_prefix(self.private).ok().filter(|_| is_supplied) {
            let original = PathResolution::of(&self.users.join(rest)).end;
            for name in files::names_in(&original).unwrap_or_default() {
                self.supply(&folder.join(name), false, log);
            }
            log.host.insert(RawPath(original));
        }
    }

    /// Replaces the stand-ins at or below `path` with real copies, before a change. Returns true if there were any.
    pub(super) fn copy_in(&mut self, path: &Path, log: &mut AccessLog) -> bool {
        let below = self.stand_ins.range(path.to_owned()..).take_while(|(stand_in, _)| stand_in.starts_with(path));
        let below: Vec<_> = below.map(|(stand_in, original)| (stand_in.clone(), original.clone())).collect();
        for (stand_in, original) in &below {
            // If the copy fails, the run could not have read the user's file either.
            let _ = fs::copy(original, stand_in);
            self.stand_ins.remove(stand_in);
            log.host.insert(RawPath(original.clone()));
        }
        !below.is_empty()
    }
}
