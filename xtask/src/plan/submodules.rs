//! Finds git submodules that are not checked out. They would otherwise be mistaken for empty folders of data.

use std::path::{Path, PathBuf};

use crate::action::{self, Action};
use crate::files::{PathResolution, slashed};

pub(crate) struct EmptySubmodules {
    root: PathBuf,
    empty: Vec<PathBuf>,
}

impl EmptySubmodules {
    pub(super) fn of(root: &Path) -> Self {
        let top = root.ancestors().find(|above| above.join(".git").exists()).unwrap_or(root);
        let mut repositories = vec![top.to_owned()];
        let mut empty = Vec::new();
        while let Some(repository) = repositories.pop() {
            let text = std::fs::read_to_string(repository.join(".gitmodules")).unwrap_or_default();
            let settings = text.lines().filter_map(|line| line.split_once('='));
            for (_, path) in settings.filter(|(key, _)| key.trim().eq_ignore_ascii_case("path")) {
                let folder = repository.join(path.trim().trim_matches('"'));
                if folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
                    empty.push(folder);
                } else if folder.canonicalize().is_ok_and(|real| real.starts_with(&repository) && real != repository) {
                    repositories.push(folder);
                }
            }
        }
        Self { root: root.to_owned(), empty }
    }

    /// A warning for each empty submodule in the workspace, since a test, macro or build script may loop over it.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.empty.iter().filter_map(|path| Some(complaint(path.strip_prefix(&self.root).ok()?)))
    }

    /// A note for each empty submodule outside the workspace that overlaps a host path of `action`.
    pub(super) fn notes(&self, action: &Action) -> Vec<String> {
        let named = || action.host_paths.iter().map(|path| PathResolution::of(&action::absolute(path)).end);
        let is_named = |path: &&PathBuf| named().any(|named| named.starts_with(path) || path.starts_with(named));
        let others = self.empty.iter().filter(|path| !path.starts_with(&self.root));
        others.filter(is_named).map(|path| complaint(path)).collect()
    }
}

fn complaint(path: &Path) -> String {
    format!("{} is a submodule that is not checked out; run `git submodule update --init --recursive`", slashed(path))
}
