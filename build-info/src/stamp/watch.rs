//! What Cargo must watch so that the stamp is never stale, and never redone for nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, io};

/// The paths and variables that the facts depend on.
#[derive(Default)]
pub(super) struct RerunTriggers {
    paths: BTreeSet<PathBuf>,
    /// Paths that matter, but not enough to rerun on every build where they cannot be awaited.
    hints: BTreeSet<PathBuf>,
    variables: BTreeSet<&'static str>,
}

impl RerunTriggers {
    /// Watches a file, or a folder with all in it. It need not exist yet.
    pub(super) fn path(&mut self, path: PathBuf) {
        self.paths.insert(path);
    }

    /// Like [`Self::path`], but a missing path is awaited only where that is free.
    pub(super) fn hint(&mut self, path: PathBuf) {
        self.hints.insert(path);
    }

    /// Reads a variable and watches it. An empty one counts as unset.
    pub(super) fn variable(&mut self, name: &'static str) -> Option<String> {
        self.variables.insert(name);
        env::var(name).ok().filter(|value| !value.is_empty())
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &'static str> {
        self.variables.iter().copied()
    }

    /// The paths for `rerun-if-changed`. All exist, as Cargo reruns on every build for one that
    /// does not.
    pub(super) fn paths_for_cargo(&self, out_dir: &Path) -> io::Result<Vec<PathBuf>> {
        let (direct, indirect): (Vec<_>, Vec<_>) =
            self.paths.union(&self.hints).partition(|path| cargo_can_watch(path));
        let mut paths: Vec<_> = direct.into_iter().cloned().collect();
        paths.extend(self.stand_ins(&indirect, out_dir)?);
        Ok(paths)
    }

    /// A folder of links to `paths`. Cargo follows the links in a watched folder and passes over
    /// those that dangle, so it notices when a missing path appears.
    #[cfg(unix)]
    fn stand_ins(&self, paths: &[&PathBuf], out_dir: &Path) -> io::Result<Vec<PathBuf>> {
        use std::fs;

        let folder = out_dir.join("build_info.watch");
        fs::create_dir_all(&folder)?;
        let mut unlinked: BTreeSet<_> = paths.iter().map(|path| path.as_path()).collect();
        // Links are kept where they can be, as Cargo counts the age of one that resolves.
        for entry in fs::read_dir(&folder)? {
            let link = entry?.path();
            if !fs::read_link(&link).is_ok_and(|target| unlinked.remove(target.as_path())) {
                fs::remove_file(link)?;
            }
        }
        let free_names = (0_u64..).map(|number| folder.join(number.to_string())).filter(|link| !link.is_symlink());
        for (target, link) in unlinked.into_iter().zip(free_names) {
            std::os::unix::fs::symlink(target, link)?;
        }
        // A folder changed after the script started would itself cause a rerun.
        fs::File::open(&folder)?.set_modified(std::time::UNIX_EPOCH)?;
        Ok(vec![folder])
    }

    /// The nearest folders above `paths`, as making links takes a privilege here.
    #[cfg(not(unix))]
    fn stand_ins(&self, paths: &[&PathBuf], _out_dir: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(paths
            .iter()
            .filter(|path| self.paths.contains(**path))
            .filter_map(|path| path.ancestors().find(|above| cargo_can_watch(above)))
            .map(Path::to_owned)
            .collect())
    }
}

/// Cargo reads a directive as one line of UTF-8, and trims it.
fn cargo_can_watch(path: &Path) -> bool {
    let fits = |text: &str| !text.contains(['\n', '\r']) && text.trim() == text;
    path.to_str().is_some_and(fits) && path.exists()
}
