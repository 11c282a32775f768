//! Runfiles trees and their manifests, in Bazel's format.

mod export;
mod form;
mod manifest;
mod tree;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use data_rules::FileTree;

pub(crate) use export::export;

use crate::cargo::Workspace;
use crate::cas::{Digest, Hasher};
use crate::files;
use form::Form;

/// Names Bazel's map from the names that code uses to the top folders of the tree.
const REPO_MAPPING: &str = "_repo_mapping";
/// Names the file that tells `data-path` the workspace's name and each package's folder.
const INDEX: &str = "_cargo_runfiles";
/// The line of the index that marks a tree of copies.
const COPIES: &str = "form copies\n";

/// What one tree holds. A key is a path inside the tree.
#[derive(Clone)]
pub(crate) struct Runfiles {
    pub(crate) workspace_name: String,
    /// The workspace, and then each archive.
    pub(crate) mounts: Vec<Mount>,
    /// Built files, by their keys.
    pub(crate) made: BTreeMap<PathBuf, PathBuf>,
    /// The folder of each member that is linked in, from the workspace root.
    pub(crate) packages: BTreeMap<String, PathBuf>,
    /// See [`Runfiles::layout`].
    pub(crate) layout: OnceLock<Digest>,
}

/// Some files of a folder, below one key.
#[derive(Clone)]
pub(crate) struct Mount {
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

/// Brings the tree and the manifest beside each executable up to date.
///
/// What is already right is left as it is, so a test of another run that is using it is not disturbed.
pub(crate) fn stage<'a>(workspace: &Workspace, trees: impl IntoIterator<Item = &'a (PathBuf, Runfiles)>) -> Result<()> {
    // Every test, program and genrule is staged before it runs, so none comes across these.
    files::clear_leftovers(&workspace.root);
    let _staging = files::lock(&workspace.state_folder().join("stage.lock"))?;
    let (form, mut done) = (Form::possible_in(workspace), HashSet::new());
    for (executable, runfiles) in trees.into_iter().filter(|(executable, _)| done.insert(executable)) {
        let tree = tree_of(executable);
        runfiles
            .stage(&tree, &manifest_of(executable), form)
            .with_context(|| format!("cannot stage {}", tree.display()))?;
    }
    Ok(())
}

impl Runfiles {
    /// Changes whenever a path in the tree does, or what it leads to, but not when the cache is moved.
    pub(crate) fn layout(&self) -> Digest {
        *self.layout.get_or_init(|| manifest::layout(self))
    }

    pub(crate) fn archives(&self) -> &[Mount] {
        self.mounts.get(1..).unwrap_or_default()
    }

    fn stage(&self, tree: &Path, manifest: &Path, form: Form) -> Result<()> {
        tree::sync(self, tree, form)?;
        // The index is written last, and its digest of the layout vouches for the manifest.
        let mut layout = Hasher::default();
        self.mounts.iter().fold(layout.text(tree).digest(self.layout()), |layout, mount| layout.text(&mount.folder));
        let mark = if form == Form::Copies { COPIES } else { "" };
        let index = format!("{}{mark}layout {}\n", self.index(), layout.finish());
        let is_current = std::fs::read(tree.join(INDEX)).is_ok_and(|found| found == index.as_bytes());
        if !(is_current && manifest.is_file() && tree.join(REPO_MAPPING).is_file()) {
            files::remove(&tree.join(INDEX))?;
            files::publish(&tree.join(REPO_MAPPING), self.repo_mapping().as_bytes())?;
            files::publish_with(manifest, |file| manifest::write(self, tree, file))?;
            files::publish(&tree.join(INDEX), index.as_bytes())?;
        }
        Ok(())
    }

    fn index(&self) -> String {
        let line = |(name, folder): (&String, &PathBuf)| {
            format!("package {name} {}\n", files::slashed(folder).replace('\\', "\\b").replace('\n', "\\n"))
        };
        format!(
            "cargo-runfiles 1\nworkspace {}\n{}",
            self.workspace_name,
            self.packages.iter().map(line).collect::<String>()
        )
    }

    /// Lines of `source,apparent,canonical`, where the empty source is the main repository.
    fn repo_mapping(&self) -> String {
        let mut lines: Vec<_> = self.mounts.iter().map(|mount| format!(",{0},{0}\n", mount.key.display())).collect();
        lines.sort();
        lines.concat()
    }

    /// The key and the source of each file, dangling link and empty folder.
    fn leaves(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let mounted = self
            .mounts
            .iter()
            .flat_map(|mount| mount.files.leaves().map(|path| (mount.key.join(&path), mount.folder.join(path))));
        mounted.chain(self.made.clone())
    }
}
