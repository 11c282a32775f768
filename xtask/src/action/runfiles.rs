//! What a runfiles tree holds, and where it stands.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use data_rules::{FileTree, Folder, Node};

use crate::cas::{Digest, Hasher};
use crate::files;

/// The name of Bazel's file that maps the names that code uses to the top folders of the runfiles tree.
pub(crate) const REPO_MAPPING: &str = "_repo_mapping";
/// The name of the index file, which tells `data-path` the workspace's name and each package's folder.
pub(crate) const INDEX: &str = "_cargo_runfiles";
/// The line of the index that marks a tree of copies.
pub(crate) const COPIES: &str = "form copies\n";

/// The contents of one runfiles tree. A "key" here is a path inside the tree.
#[derive(Clone)]
pub(crate) struct Runfiles {
    pub(crate) workspace_name: String,
    /// The workspace's files come first, followed by the files of each archive.
    pub(crate) mounts: Vec<RunfilesRoot>,
    /// The data of the linked packages that are not workspace members.
    pub(crate) dependencies: Vec<RunfilesRoot>,
    /// The programs and generated files that `data` names. It maps each path in the tree to the real path.
    pub(crate) made: BTreeMap<PathBuf, PathBuf>,
    /// The folder of each linked member and each of `dependencies`, relative to the workspace's folder in the tree.
    pub(crate) packages: BTreeMap<String, PathBuf>,
    /// The cached result of [`Runfiles::layout`].
    pub(crate) layout: OnceLock<Digest>,
}

/// Selected files of one real folder, which appear in the runfiles tree below the path `key`.
#[derive(Clone)]
pub(crate) struct RunfilesRoot {
    pub(crate) key: PathBuf,
    pub(crate) folder: PathBuf,
    pub(crate) files: FileTree,
}

pub(crate) fn tree_of(executable: &Path) -> PathBuf {
    files::with_suffix(executable, ".runfiles")
}

pub(crate) fn manifest_of(executable: &Path) -> PathBuf {
    files::with_suffix(executable, ".runfiles_manifest")
}

/// Whether the tree beside `executable` holds copies, which an edit of their sources does not reach.
pub(crate) fn holds_copies(executable: &Path) -> bool {
    std::fs::read_to_string(tree_of(executable).join(INDEX))
        .is_ok_and(|index| index.split_inclusive('\n').any(|line| line == COPIES))
}

impl Runfiles {
    /// A cheap digest that changes with the runfiles manifest, but not when the checkout or the cache is moved.
    pub(crate) fn layout(&self) -> Digest {
        *self.layout.get_or_init(|| {
            let mut hasher = Hasher::default();
            hasher.bytes(self.index());
            self.all_mounts().for_each(|mount| add_names(hasher.text(&mount.key), mount.files.root()));
            // The folder of an archive, and that of a made file, is named after its content.
            let made =
                self.made.iter().flat_map(|(key, file)| [key.as_os_str()].into_iter().chain(file.iter().rev().take(2)));
            let pins = self.archives().iter().filter_map(|mount| mount.folder.file_name());
            pins.chain(made).fold(&mut hasher, |hasher, name| hasher.text(name)).finish()
        })
    }

    pub(crate) fn all_mounts(&self) -> impl Iterator<Item = &RunfilesRoot> {
        self.mounts.iter().chain(&self.dependencies)
    }

    pub(crate) fn archives(&self) -> &[RunfilesRoot] {
        self.mounts.get(1..).unwrap_or_default()
    }

    pub(crate) fn index(&self) -> String {
        let line = |(name, folder): (&String, &PathBuf)| {
            format!("package {name} {}\n", files::slashed(folder).replace('\\', "\\b").replace('\n', "\\n"))
        };
        let packages: String = self.packages.iter().map(line).collect();
        format!("cargo-runfiles 1\nworkspace {}\n{packages}", self.workspace_name)
    }

    /// The path in the tree and the real path of each file, dangling link and empty folder.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let mounted = self.all_mounts().flat_map(|mount| mount.files.leaves().map(move |path| (mount, path)));
        mounted.map(|(mount, path)| (mount.key.join(&path), mount.folder.join(path))).chain(self.made.clone())
    }
}

fn add_names(hasher: &mut Hasher, folder: &Folder) {
    for (name, node) in &folder.entries {
        hasher.text(name);
        let content = if let Node::Link(link) = node { link.content.as_ref() } else { Some(node) };
        if let Some(Node::Folder(inner)) = content {
            add_names(hasher.bytes("/"), inner);
        }
    }
    hasher.bytes("");
}
