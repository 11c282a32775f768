//! Supplying a traced run's private home or temporary folder from the user's, as far as the run looks into it.
//!
//! A folder becomes an empty folder. A file becomes an empty stand-in, and a call that only looks at that is pointed at
//! the user's file. So the user's files are never changed, and none is copied unless the run changes it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::action::AccessLog;
use crate::files::{self, RawPath, Route};
use crate::sandbox::job::{PrivateFolder, SandboxSpec, Traced};

pub(super) struct FolderSupply<'a> {
    private: &'a Path,
    users: &'a Path,
    hidden: &'a [PathBuf],
    /// If not, a look for what the user has is only recorded.
    is_supplied: bool,
    /// Whether the run gets links to the user's real files, and can change those.
    is_shared: bool,
    /// Whether a listing of the top folder shows the user's entries.
    lists_top: bool,
    /// The paths that were considered. What the run has removed since does not come back.
    known: HashSet<PathBuf>,
    /// The folders that stand for the user's.
    folders: HashSet<PathBuf>,
    /// Each stand-in, with the user's file.
    stand_ins: BTreeMap<PathBuf, PathBuf>,
}

impl<'a> FolderSupply<'a> {
    /// Those of the home folder and of the temporary folder.
    pub(super) fn both(spec: &'a SandboxSpec, traced: &'a Traced) -> [Self; 2] {
        let home = Self { is_shared: spec.shares_home, lists_top: true, ..Self::new(spec, traced, &traced.home) };
        [home, Self::new(spec, traced, &traced.temporary)]
    }

    fn new(spec: &'a SandboxSpec, traced: &'a Traced, folder: &'a PrivateFolder) -> Self {
        let PrivateFolder { private, users } = folder;
        // The folders that lead to its `host-paths` are there already.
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

    /// To be called for each path on the way of a call. Returns the user's file, if `path` is a stand-in.
    ///
    /// A call that `claims_name` makes a file only if the name is free, as those do that pick a random one.
    pub(super) fn supply(&mut self, path: &Path, claims_name: bool, log: &mut AccessLog) -> Option<PathBuf> {
        let rest = path.strip_prefix(self.private).ok()?;
        let is_new =
            path.parent().is_some_and(|folder| self.folders.contains(folder)) && self.known.insert(path.to_owned());
        let original = self.users.join(rest);
        if is_new && path.symlink_metadata().is_err() && !self.hidden.iter().any(|hidden| original.starts_with(hidden))
        {
            let route = Route::of(&original);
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
            // The kernel follows some paths that cannot be pointed elsewhere: to a socket, or to an interpreter.
            files::symlink(original, path)
        }
    }

    /// Supplies all that the user has in the place of a `folder` that is being listed.
    pub(super) fn listed(&mut self, folder: &Path, log: &mut AccessLog) {
        let is_supplied = self.folders.contains(folder) && (self.lists_top || folder != self.private);
        if let Some(rest) = folder.strip_prefix(self.private).ok().filter(|_| is_supplied) {
            let original = Route::of(&self.users.join(rest)).end;
            for name in files::names_in(&original).unwrap_or_default() {
                self.supply(&folder.join(name), false, log);
            }
            log.host.insert(RawPath(original));
        }
    }

    /// Puts copies in place of the stand-ins at or below `path`, which the run is about to change. Says whether there were any.
    pub(super) fn copy_in(&mut self, path: &Path, log: &mut AccessLog) -> bool {
        let below = self.stand_ins.range(path.to_owned()..).take_while(|(stand_in, _)| stand_in.starts_with(path));
        let below: Vec<_> = below.map(|(stand_in, original)| (stand_in.clone(), original.clone())).collect();
        for (stand_in, original) in &below {
            // The run could not read the user's either.
            let _ = fs::copy(original, stand_in);
            self.stand_ins.remove(stand_in);
            log.host.insert(RawPath(original.clone()));
        }
        !below.is_empty()
    }
}
