//! The host folders and build folders that a sandbox shows only in part, or replaces with an empty folder.
//!
//! A look-up of any withheld path fails in one of these folders. So only their entries need checking after a run.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::job::{SandboxSpec, WithheldFolder};
use super::scratch::INSIDE;
use crate::cargo::has_cargos_hash;
use crate::files::PathResolution;

/// These folders are shown empty, so that a test is supplied with the entry it looked for and not with all of `/srv`.
const DATA_FOLDERS: [&str; 7] = ["/srv", "/opt", "/mnt", "/media", "/home", "/run", "/var"];
pub(super) const SCRATCH_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];
/// The most names that are kept for one folder. Each costs a query of the kernel's name cache after every run.
const MOST_NAMES: usize = 10_000;

#[derive(Default)]
pub(super) struct WithheldFolders {
    /// The user's home folder, free of links.
    pub(super) home: PathBuf,
    /// The user's folder for temporary files, free of links.
    pub(super) temporary: PathBuf,
    /// The withheld folders that every sandbox has.
    fixed: Vec<PathBuf>,
    /// The folder above the workspace that holds its repository.
    pub(super) repository: Option<PathBuf>,
    listed: Mutex<HashMap<OsString, FolderNames>>,
}

/// The names in a folder, and whether some were left out.
type FolderNames = (Arc<[OsString]>, bool);

impl WithheldFolders {
    pub(super) fn new(root: &Path, home: &Path) -> Self {
        let real = DATA_FOLDERS.iter().chain(&SCRATCH_FOLDERS).map(Path::new).chain([home]);
        let real = real
            .filter(|folder| folder.is_absolute() && PathResolution::of(folder).links.is_empty())
            .map(Path::to_owned);
        let repository = root.ancestors().find(|above| above.join(".git").symlink_metadata().is_ok());
        Self {
            fixed: real.chain([Path::new(INSIDE).join("home")]).collect(),
            repository: repository.filter(|above| *above != root).map(Path::to_owned),
            home: home.to_owned(),
            temporary: PathResolution::of(&std::env::temp_dir()).end,
            listed: Mutex::default(),
        }
    }

    pub(super) fn of(&self, spec: &SandboxSpec) -> Vec<WithheldFolder> {
        let private_home = Path::new(INSIDE).join("home");
        let whole = spec.host.iter().chain(spec.built.keys()).chain(spec.supplied.keys()).chain(spec.aliases.keys());
        let whole = whole.chain(&spec.inner_build).chain([&spec.workspace]);
        let partial = spec.build_folders.iter().chain(&spec.searched).chain(&spec.target_tmp).chain(&self.fixed);
        // Each sibling of a hidden path has to be supplied separately.
        let in_private_home = |path: &PathBuf| Some(private_home.join(path.strip_prefix(&self.home).ok()?));
        let hidden = spec.hidden_on_host.iter().filter(|path| path.symlink_metadata().is_ok());
        let hidden: Vec<_> = hidden.flat_map(|path| in_private_home(path).into_iter().chain([path.clone()])).collect();
        let inner = whole.clone().chain(spec.links.keys()).chain(&spec.other_programs).chain(&hidden);
        let inner = inner.filter_map(|path| path.parent()).chain(spec.has_few_devices.then_some(Path::new("/dev")));
        let mut folders = HashSet::new();
        for start in inner.chain(partial.map(PathBuf::as_path)) {
            start.ancestors().all(|folder| folders.insert(folder.as_os_str()));
        }
        let live = if spec.has_few_devices { &["/proc"][..] } else { &["/dev", "/proc"] };
        let whole: HashSet<_> = whole.map(|path| path.as_os_str()).chain(live.iter().map(OsStr::new)).collect();
        let is_build_folder = |path: &Path| spec.build_folders.iter().any(|folder| folder.as_os_str() == path);
        let withheld_folder = |seen_at: &Path| {
            let nearest = seen_at.ancestors().find(|above| whole.contains(above.as_os_str()) || is_build_folder(above));
            if nearest.is_some_and(|above| !is_build_folder(above) || spec.build_is_open)
                || (seen_at.starts_with(INSIDE) && !seen_at.starts_with(&private_home))
            {
                return None;
            }
            let real = seen_at
                .strip_prefix(&private_home)
                .map_or(seen_at.to_owned(), |rest| self.home.join(rest).components().collect());
            let (names, is_partial) = self.names_in(&real, nearest.is_some());
            let is_scratch = SCRATCH_FOLDERS.iter().any(|folder| seen_at.as_os_str() == *folder)
                || spec.target_tmp.iter().any(|folder| folder == seen_at);
            Some(WithheldFolder {
                seen_at: seen_at.to_owned(),
                real,
                names,
                is_scratch,
                is_partial,
                is_built: nearest.is_some(),
            })
        };
        // Git looks no further than the workspace, which is a file system of its own.
        let repository = self
            .repository
            .iter()
            .filter(|above| !above.join(".git").ancestors().any(|path| whole.contains(path.as_os_str())));
        let repository = repository.map(|above| WithheldFolder {
            seen_at: spec.workspace.clone(),
            real: above.clone(),
            names: [".git".into()].into(),
            is_scratch: false,
            is_partial: false,
            is_built: false,
        });
        // The user's `TMPDIR` is listed before the real `/tmp`, so `/tmp` wins where only one can be watched.
        let temporary = (self.temporary != Path::new("/tmp")).then(|| {
            let (names, is_partial) = self.names_in(&self.temporary, false);
            let real = self.temporary.clone();
            WithheldFolder { seen_at: "/tmp".into(), real, names, is_scratch: true, is_partial, is_built: false }
        });
        temporary
            .into_iter()
            .chain(folders.into_iter().map(Path::new).filter_map(withheld_folder))
            .chain(repository)
            .collect()
    }

    fn names_in(&self, folder: &Path, is_built: bool) -> FolderNames {
        let list = || {
            let mut names = crate::files::names_in(folder).unwrap_or_default();
            let all = names.len();
            // Thousands of names have Cargo's hash in them, and a test can learn such a name only from a listing.
            names.retain(|name| !(is_built && has_cargos_hash(name)));
            names.truncate(MOST_NAMES);
            let is_partial = names.len() < all;
            (names.into(), is_partial)
        };
        self.listed.lock().expect("nothing panics under this lock").entry(folder.into()).or_insert_with(list).clone()
    }
}
