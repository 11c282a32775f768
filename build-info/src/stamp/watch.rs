//! What Cargo must watch so that the stamp is never stale, and never redone for nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, io};

/// The paths and variables that the facts depend on.
#[derive(Default)]
pub(super) struct RerunTriggers {
    paths: BTreeSet<PathBuf>,
    /// Paths of less importance. A missing path is ignored on platforms where watching for it would cause reruns.
    hints: BTreeSet<PathBuf>,
    variables: BTreeSet<&'static str>,
}

impl RerunTriggers {
    /// Watches a file, or a folder with all in it. It need not exist yet.
    pub(super) fn path(&mut self, path: PathBuf) {
        self.paths.insert(path);
    }

    /// Like [`Self::path`], but a missing path is watched for only on Unix, where that causes no needless reruns.
    pub(super) fn hint(&mut self, path: PathBuf) {
        self.hints.insert(path);
    }

    /// Reads a variable and watches it. An empty value counts as unset.
    pub(super) fn variable(&mut self, name: &'static str) -> Option<String> {
        self.variables.insert(name);
        env::var(name).ok().filter(|value| !value.is_empty())
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &'static str> {
        self.variables.iter().copied()
    }

    /// The paths to print as `rerun-if-changed`. They all exist, because Cargo reruns the script on every build
    /// if a watched path is missing.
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
        // Keep the links that are still right. A new link that resolves would look like a change to Cargo.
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
        // Set the folder's time back. A folder that changed after the script started would itself cause a rerun.
        fs::File::open(&folder)?.set_modified(std::time::UNIX_EPOCH)?;
        Ok(vec![folder])
    }

    /// The nearest existing folders above `paths`. Links are not used, as making them takes a privilege on Windows.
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

/// True if `path` exists and fits in a directive, which Cargo reads as one line of UTF-8 and trims.
fn cargo_can_watch(path: &Path) -> bool {
    let fits = |text: &str| !text.contains(['\n', '\r']) && text.trim() == text;
    path.to_str().is_some_and(fits) && path.exists()
}
