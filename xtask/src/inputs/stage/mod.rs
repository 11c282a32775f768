//! Runfiles trees and their manifests, in Bazel's format.

mod export;
mod form;
mod manifest;
mod prune;
mod tree;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(crate) use export::export;
pub(crate) use prune::prune;

use crate::action::{COPIES, INDEX, REPO_MAPPING, Runfiles, manifest_of, tree_of};
use crate::cargo::Workspace;
use crate::cas::Hasher;
use crate::files;
use form::TreeForm;

/// Brings the tree and the manifest beside each executable up to date.
///
/// Entries that are already right are left alone, so that a test of another run that uses them is not disturbed.
pub(crate) fn stage<'a>(workspace: &Workspace, trees: impl IntoIterator<Item = &'a (PathBuf, Runfiles)>) -> Result<()> {
    // Every test, program and genrule is staged before it runs, so none of them sees leftover temporary files.
    files::clear_leftovers(&workspace.root);
    // This registers the command as a user of the stores, so that it may prune them even if it stores nothing.
    workspace.store("made");
    let _staging = files::lock(&workspace.state_folder().join("stage.lock"))?;
    let form = TreeForm::possible_in(workspace);
    let mut done = HashSet::new();
    for (executable, runfiles) in trees.into_iter().filter(|(executable, _)| done.insert(executable)) {
        let tree = tree_of(executable);
        runfiles
            .stage(&tree, &manifest_of(executable), form)
            .and_then(|was_current| prune::record(workspace, &tree, runfiles, was_current))
            .with_context(|| format!("cannot stage {}", tree.display()))?;
    }
    Ok(())
}

impl Runfiles {
    /// Stages the runfiles at `tree`, and writes the `manifest`. Returns true if the tree was up to date already.
    fn stage(&self, tree: &Path, manifest: &Path, form: TreeForm) -> Result<bool> {
        tree::sync(self, tree, form)?;
        // The index is written last. If its digest of the layout matches, the manifest is up to date too.
        let mut layout = Hasher::default();
        self.all_mounts().fold(layout.text(tree).digest(self.layout()), |layout, mount| layout.text(&mount.folder));
        let mark = if form == TreeForm::Copies { COPIES } else { "" };
        let index = format!("{}{mark}layout {}\n", self.index(), layout.finish());
        let is_current = std::fs::read(tree.join(INDEX)).is_ok_and(|found| found == index.as_bytes());
        if !(is_current && manifest.is_file() && tree.join(REPO_MAPPING).is_file()) {
            files::remove(&tree.join(INDEX))?;
            files::publish(&tree.join(REPO_MAPPING), self.repo_mapping().as_bytes())?;
            files::publish_with(manifest, |file| manifest::write(self, tree, file))?;
            files::publish(&tree.join(INDEX), index.as_bytes())?;
        }
        Ok(is_current)
    }

    /// The text of Bazel's repo mapping: lines of `source,apparent,canonical`. An empty source is the main repository.
    fn repo_mapping(&self) -> String {
        let mut lines: Vec<_> = self.all_mounts().map(|mount| format!(",{0},{0}\n", mount.key.display())).collect();
        lines.sort();
        lines.concat()
    }
}
