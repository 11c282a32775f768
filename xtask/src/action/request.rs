//! One value that describes a run. The sandbox and the cache read it, and nothing else decides what a run sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use data_rules::{FileTree, HiddenOnHost, HostPath, MadeFile, Node, Tag};

use super::runfiles::{Mount, Runfiles, manifest_of, tree_of};
use super::shard::Sharding;
use crate::cas::Digest;

pub(crate) type Env = BTreeMap<OsString, OsString>;

#[derive(Clone, Default)]
pub(crate) struct Action {
    /// Stands for it from one command to the next, and can be a file's name. It is no input.
    pub(crate) name: String,
    /// Each is a program with its arguments. They run in order until one fails.
    pub(crate) commands: Vec<Vec<OsString>>,
    pub(crate) cwd: PathBuf,
    /// The variables that count whether it reads them or not. A test gets the user's other variables too.
    pub(crate) env: Env,
    /// Those of `env` whose values come from the user, and that it is known to need.
    pub(crate) private: BTreeSet<OsString>,
    /// Those of `env` whose values may come from the user, and that it may never read.
    pub(crate) personal: BTreeSet<OsString>,
    /// The declared files, from the workspace root.
    pub(crate) data: FileTree,
    /// The files that an entry names by itself, from the root. They go to a worker even if git ignores them. It is no input.
    #[cfg_attr(not(remote_execution), expect(dead_code))]
    pub(crate) named_files: BTreeSet<PathBuf>,
    /// What it sees besides, whose content counts only if it looks at it.
    pub(crate) listed: FileTree,
    /// The variables and the paths of the host that it is not given when it asks.
    pub(crate) hidden_on_host: HiddenOnHost,
    /// For a test that runs Cargo only as trybuild does: the one folder of the build that it needs for that.
    pub(crate) inner_build: Option<PathBuf>,
    /// What is absent on purpose, from the workspace root.
    pub(crate) hidden: FileTree,
    pub(crate) sources: Sources,
    /// Built files and folders that the run depends on: where each is seen, and where it is.
    pub(crate) built: BTreeMap<PathBuf, PathBuf>,
    /// More that is seen, and that follows from the rest: runfiles trees, debug files, linkers' search paths.
    pub(crate) derived: BTreeSet<PathBuf>,
    /// Those of `built` that take writes, which are thrown away.
    pub(crate) out_dirs: BTreeSet<PathBuf>,
    /// What the programs that it may start were compiled from, absolute or from the root. It does not see them.
    pub(crate) program_sources: BTreeSet<PathBuf>,
    /// Each runfiles tree that it sees, by the executable that the tree stands beside: its own first.
    pub(crate) trees: Vec<(PathBuf, Runfiles)>,
    /// What a genrule has to write.
    pub(crate) outs: Vec<MadeFile>,
    pub(crate) host_paths: Vec<HostPath>,
    pub(crate) tags: BTreeSet<Tag>,
    pub(crate) timeout: Option<Duration>,
    /// Whether its command is rustdoc.
    pub(crate) is_doctest: bool,
    pub(crate) sharding: Option<Sharding>,
    /// The user's variables that it gets, if they are set, because its sources read them as they are compiled.
    pub(crate) compiled_in: BTreeSet<String>,
    /// Only in an outline: for each built file, the identity of the unit that makes it.
    pub(crate) compiled: BTreeMap<PathBuf, Digest>,
    /// Its outline, if its build could be rehearsed.
    pub(crate) outline: Option<Arc<Outline>>,
}

/// An action as far as it is known before anything is built. A pass is kept under its key too.
pub(crate) struct Outline {
    /// It is never run.
    pub(crate) action: Action,
    /// When the built files were seen to be what the identities of their units say.
    pub(crate) checked: SystemTime,
}

/// What a run sees of the workspace without declaring it. Paths are from the root, and free of links.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    /// Files, links and whole folders.
    pub(crate) paths: BTreeSet<PathBuf>,
    /// Folders that exist, whatever is seen in them.
    pub(crate) folders: BTreeSet<PathBuf>,
    /// Absolute paths of sources that lie outside the workspace.
    pub(crate) outside: BTreeSet<PathBuf>,
}

/// Something more for a run to have than was planned.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grant {
    Tag(Tag),
    Variable(OsString, OsString),
    /// Absolute. One in the user's home is also seen in the run's.
    HostPath(PathBuf),
}

impl Action {
    /// Another action, that has these `grants` too. A planned one is never changed.
    pub(crate) fn with(&self, grants: impl IntoIterator<Item = Grant>) -> Self {
        let mut action = self.clone();
        for grant in grants {
            match grant {
                Grant::Tag(tag) => _ = action.tags.insert(tag),
                Grant::Variable(name, value) => _ = action.env.insert(name, value),

                Grant::HostPath(path) => {
                    let in_home = std::env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned()));
                    action.host_paths.push(in_home.map_or(HostPath::Absolute(path), HostPath::Home));
                }
            }
        }
        action
    }

    /// Adds built files that are seen where they are.
    pub(crate) fn add_built(&mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) {
        self.built.extend(paths.into_iter().map(Into::into).map(|path: PathBuf| (path.clone(), path)));
    }

    pub(crate) fn has(&self, tag: Tag) -> bool {
        self.tags.contains(&tag)
    }

    pub(crate) fn is_genrule(&self) -> bool {
        !self.outs.is_empty()
    }

    /// The absolute paths of the host that its manifest hides.
    pub(crate) fn hidden_host_paths(&self) -> Vec<PathBuf> {
        self.hidden_on_host.paths.iter().map(absolute).collect()
    }

    /// Whether it gets the real build folders, whole and writable.
    pub(crate) fn has_open_build(&self) -> bool {
        self.has(Tag::UsesCargo) && self.inner_build.is_none()
    }

    /// Each folder, file and link in `listed`, a folder before what it holds.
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

    /// The folders of the workspace that it sees, whole or in part, from the root.
    pub(crate) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let listed = self.listed_entries().into_iter().filter(|(_, node)| matches!(node, Node::Folder(_)));
        let ways = self.sources.ways().into_iter().map(Path::to_owned);
        ways.chain(self.data_folders()).chain(listed.map(|(path, _)| path)).chain([PathBuf::new()])
    }

    /// The folders that hold its data, from the root.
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

    /// The folders that have to exist for a genrule to write its outputs, from that of all outputs.
    pub(crate) fn out_folders(&self) -> impl Iterator<Item = &Path> {
        self.outs.iter().filter_map(|out| if out.is_folder { Some(&*out.path) } else { out.path.parent() })
    }

    /// The folders of the archives that it declares. The last part of each path stands for all that is in it.
    pub(crate) fn archives(&self) -> impl Iterator<Item = &Mount> + Clone {
        self.trees.first().into_iter().flat_map(|(_, own)| own.archives())
    }
}

impl Sources {
    /// Whether this one of the `paths` counts only for a run that looks at it. All that a manifest means to any other
    /// is in the rest of its action.
    pub(crate) fn counts_by_use(path: &Path) -> bool {
        path.ends_with("Cargo.toml")
    }

    /// The folders below the root that are seen for the sake of these sources.
    pub(crate) fn ways(&self) -> BTreeSet<&Path> {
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
