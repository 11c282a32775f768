//! An `Action` describes one run. The sandbox and the cache both read it, and nothing else decides what a run sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use data_rules::{FileTree, HiddenOnHost, HostPath, MadeFile, Node, Tag};

use super::runfiles::{Runfiles, RunfilesRoot, manifest_of, tree_of};
use super::shard::ShardingPlan;
use crate::cas::Digest;

pub(crate) type Env = BTreeMap<OsString, OsString>;

#[derive(Clone, Default)]
pub(crate) struct Action {
    /// Identifies the action from one command to the next. It is usable as a file name, and is not an input.
    pub(crate) name: String,
    /// The commands, each a program with its arguments. They run in order until one fails.
    pub(crate) commands: Vec<Vec<OsString>>,
    pub(crate) cwd: PathBuf,
    /// The variables that are inputs even if the run never reads them. A test gets the user's other variables too.
    pub(crate) env: Env,
    /// The names in `env` whose values come from the user, and that the run is known to need.
    pub(crate) private: BTreeSet<OsString>,
    /// The names in `env` whose values may come from the user, and that the run might never read.
    pub(crate) personal: BTreeSet<OsString>,
    /// The declared files, relative to the workspace root.
    pub(crate) data: FileTree,
    /// Files that an entry names singly, relative to the root. Workers get them even if git ignores them. Not an input.
    #[cfg_attr(not(remote_execution), expect(dead_code))]
    pub(crate) named_files: BTreeSet<PathBuf>,
    /// Further files that the run sees. The content of such a file is an input only if the run looks at the file.
    pub(crate) listed: FileTree,
    /// The variables and host paths that the manifest hides. The run does not get them even if it asks.
    pub(crate) hidden_on_host: HiddenOnHost,
    /// For a test that runs Cargo only as trybuild does: the one folder of the build that this inner Cargo needs.
    pub(crate) inner_build: Option<PathBuf>,
    /// The paths that are absent on purpose, relative to the workspace root.
    pub(crate) hidden: FileTree,
    pub(crate) sources: VisibleSources,
    /// The built files and folders that the run depends on. Maps the path in the sandbox to the real path.
    pub(crate) built: BTreeMap<PathBuf, PathBuf>,
    /// Visible paths that follow from the other fields: runfiles trees, debug files, linkers' search paths.
    pub(crate) derived: BTreeSet<PathBuf>,
    /// The folders in `built` that the run may write to. The writes are thrown away.
    pub(crate) out_dirs: BTreeSet<PathBuf>,
    /// The sources of the programs that the run may start, absolute or relative to the root. The run does not see them.
    pub(crate) program_sources: BTreeSet<PathBuf>,
    /// Each runfiles tree that the run sees, with the executable that the tree is beside. The run's own tree is first.
    pub(crate) trees: Vec<(PathBuf, Runfiles)>,
    /// The files and folders that a genrule has to write. Empty for a test.
    pub(crate) outs: Vec<MadeFile>,
    pub(crate) host_paths: Vec<HostPath>,
    pub(crate) tags: BTreeSet<Tag>,
    pub(crate) timeout: Option<Duration>,
    /// True if the action's command is rustdoc.
    pub(crate) is_doctest: bool,
    pub(crate) sharding: Option<ShardingPlan>,
    /// The user's variables that the action's sources read at compile time. The run gets each of them that is set.
    pub(crate) compiled_in: BTreeSet<String>,
    /// Only in an outline: for each built file, the identity of the unit that makes it.
    pub(crate) compiled: BTreeMap<PathBuf, Digest>,
    /// The outline of this action, if its build could be rehearsed.
    pub(crate) outline: Option<Arc<ActionOutline>>,
}

/// The part of an action that is known before anything is built. A pass is also cached under the outline's key.
pub(crate) struct ActionOutline {
    /// An action that is only looked up in the cache, and never run.
    pub(crate) action: Action,
    /// The time at which the built files were found to match the identities of their units.
    pub(crate) checked: SystemTime,
    /// Whether another checkout could arrive at this outline. If not, it is kept in the local cache alone.
    pub(crate) is_shared: bool,
}

/// What a run sees of the workspace without declaring it. Paths are relative to the root, and free of links.
#[derive(Clone, Default)]
pub(crate) struct VisibleSources {
    /// The source files, symlinks and whole folders that the run sees without declaring them.
    pub(crate) paths: BTreeSet<PathBuf>,
    /// Folders that exist in the sandbox even if nothing in them is visible.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Absolute paths of sources that lie outside the workspace.
    pub(crate) outside: BTreeSet<PathBuf>,
}

/// A tag, variable or host path that a run gets in addition to what was planned.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) enum AccessGrant {
    Tag(Tag),
    Variable(OsString, OsString),
    /// An absolute path. A path in the user's home folder also appears in the run's home folder.
    HostPath(PathBuf),
}

impl Action {
    /// Returns a copy of this action with the `grants` added. A planned action is never changed.
    pub(crate) fn with(&self, grants: impl IntoIterator<Item = AccessGrant>) -> Self {
        let mut action = self.clone();
        for grant in grants {
            match grant {
                AccessGrant::Tag(tag) => _ = action.tags.insert(tag),
                AccessGrant::Variable(name, value) => _ = action.env.insert(name, value),

                AccessGrant::HostPath(path) => {
                    let in_home = std::env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned()));
                    action.host_paths.push(in_home.map_or(HostPath::Absolute(path), HostPath::Home));
                }
            }
        }
        action
    }

    /// Adds built files that the run sees at their real paths.
    pub(crate) fn add_built(&mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        self.built.extend(paths.into_iter().map(Into::into).map(|path: PathBuf| (path.clone(), path)));
    }

    pub(crate) fn has(&self, tag: Tag) -> bool {
        self.tags.contains(&tag)
    }

    pub(crate) fn is_genrule(&self) -> bool {
        !self.outs.is_empty()
    }

    /// The absolute host paths that the action's manifest hides.
    pub(crate) fn hidden_host_paths(&self) -> Vec<PathBuf> {
        self.hidden_on_host.paths.iter().map(absolute).collect()
    }

    /// True if the run gets the real build folders, whole and writable.
    pub(crate) fn has_open_build(&self) -> bool {
        self.has(Tag::UsesCargo) && self.inner_build.is_none()
    }

    /// Each folder, file and link in `listed`. A folder comes before its entries.
    pub(crate) fn listed_entries(&self) -> Vec<(PathBuf, &Node)> {
        let mut all = Vec::new();
        let mut pending = vec![(PathBuf::new(), &**self.listed.root())];
        while let Some((path, folder)) = pending.pop() {
            for (name, node) in &folder.entries {
                all.push((path.join(name), node));
                if let Node::Folder(inner) = node {
                    pending.push((path.join(name), inner));
                }
            }
        }
        all
    }

    pub(crate) fn add_trees(&mut self, trees: Vec<(PathBuf, Runfiles)>) {
        self.derived.extend(trees.iter().flat_map(|(executable, _)| [tree_of(executable), manifest_of(executable)]));
        self.trees.extend(trees);
    }

    /// The workspace folders that the run sees, whole or in part, relative to the root.
    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let listed = self.listed_entries().into_iter().filter(|(_, node)| matches!(node, Node::Folder(_)));
        let ways = self.sources.parent_folders().into_iter().map(Path::to_owned);
        ways.chain(self.data_folders()).chain(listed.map(|(path, _)| path)).chain([PathBuf::new()])
    }

    /// The folders that hold the action's data, relative to the workspace root.
    pub(crate) fn data_folders(&self) -> Vec<PathBuf> {
        let mut all = Vec::new();
        let mut pending = vec![(PathBuf::new(), &**self.data.root())];
        while let Some((path, folder)) = pending.pop() {
            for (name, node) in &folder.entries {
                if let Node::Folder(inner) = node {
                    pending.push((path.join(name), inner));
                }
            }
            all.extend((!folder.entries.is_empty() || folder.whole).then_some(path));
        }
        all
    }

    /// The folders that must exist before a genrule writes its outs, relative to the folder that holds all outputs.
    pub(crate) fn out_folders(&self) -> impl Iterator<Item = &Path> {
        self.outs.iter().filter_map(|out| if out.is_folder { Some(&*out.path) } else { out.path.parent() })
    }

    /// The folders of the action's declared archives. The name of each folder identifies its whole content.
    pub(crate) fn archives(&self) -> impl Iterator<Item = &RunfilesRoot> + Clone {
        self.trees.first().into_iter().flat_map(|(_, own)| own.archives())
    }
}

impl VisibleSources {
    /// True if the source at `path` is an input only for a run that looks at it, as a manifest is. Whatever a manifest
    /// means to any other run is already in the other fields of the action.
    pub(crate) fn counts_by_use(path: &Path) -> bool {
        path.ends_with("Cargo.toml")
    }

    /// The folders below the workspace root that have to be visible for a run to reach these sources.
    pub(crate) fn parent_folders(&self) -> BTreeSet<&Path> {
        let mut ways = BTreeSet::new();
        let starts =
            self.paths.iter().filter_map(|path| path.parent()).chain(self.folders.iter().map(PathBuf::as_path));
        for start in starts {
            start.ancestors().take_while(|folder| folder.parent().is_some()).all(|folder| ways.insert(folder));
        }
        ways
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.paths.extend(other.paths.iter().cloned());
        self.folders.extend(other.folders.iter().cloned());
        self.outside.extend(other.outside.iter().cloned());
    }
}

pub(crate) fn absolute(path: &HostPath) -> PathBuf {
    match path {
        HostPath::Absolute(path) => path.clone(),
        HostPath::Home(rest) => std::env::home_dir().unwrap_or_default().join(rest),
    }
}
