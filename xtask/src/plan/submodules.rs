//! Git submodules that are not checked out, and so pass for empty folders of data.

use std::path::{Path, PathBuf};

use crate::action::Action;
use crate::files::slashed;

/// The empty ones, from the workspace root.
pub(super) struct Submodules(Vec<PathBuf>);

impl Submodules {
    pub(super) fn of(root: &Path) -> Self {
        let top = root.ancestors().find(|above| above.join(".git").exists()).unwrap_or(root);
        let (mut repositories, mut empty) = (vec![top.to_owned()], Vec::new());
        while let Some(repository) = repositories.pop() {
            let text = std::fs::read_to_string(repository.join(".gitmodules")).unwrap_or_default();
            let settings = text.lines().filter_map(|line| line.split_once('='));
            for (_, path) in settings.filter(|(key, _)| key.trim().eq_ignore_ascii_case("path")) {
                let folder = repository.join(path.trim().trim_matches('"'));
                if folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
                    empty.extend(folder.strip_prefix(root).map(Path::to_owned));
                } else if folder.canonicalize().is_ok_and(|real| real.starts_with(&repository) && real != repository) {
                    repositories.push(folder);
                }
            }
        }
        Self(empty)
    }

    /// A note on each that `action` declares.
    pub(super) fn notes(&self, action: &Action) -> Vec<String> {
        let declared = self.0.iter().filter(|path| action.data.get(path).is_some()).map(|path| slashed(path));
        let cure = "run `git submodule update --init --recursive`";
        declared.map(|path| format!("its data {path} is a submodule that is not checked out; {cure}")).collect()
    }
}
