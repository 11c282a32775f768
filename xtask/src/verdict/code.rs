//! Tells folders that hold code from folders that hold only data.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The folders in which Cargo looks for targets.
const TARGET_FOLDERS: [&str; 4] = ["src", "tests", "examples", "benches"];

/// The absolute paths of folders with code. None is advised as `data`: every source edit would rerun the target.
pub(crate) struct CodeFolders(BTreeSet<PathBuf>);

impl CodeFolders {
    pub(crate) fn new<'p>(
        root: &Path,
        packages: impl Iterator<Item = &'p Path>,
        sources: impl Iterator<Item = &'p Path>,
    ) -> Self {
        let of_targets = packages.flat_map(|package| TARGET_FOLDERS.map(|name| root.join(package).join(name)));
        let of_sources = sources.filter(|path| is_rust(path));
        let mut all = BTreeSet::from([root.to_owned()]);
        for folder in of_targets.chain(of_sources.filter_map(|path| Some(root.join(path.parent()?)))) {
            all.extend(folder.ancestors().map(Path::to_owned));
        }
        Self(all)
    }

    pub(crate) fn holds(&self, folder: &Path) -> bool {
        self.0.contains(folder)
    }

    /// The outermost folder at or above `folder` that holds only data.
    pub(crate) fn data_folder<'p>(&self, folder: &'p Path) -> Option<&'p Path> {
        folder.ancestors().take_while(|above| !self.holds(above)).last()
    }
}

/// True if `file` is a Rust source or a `Cargo.toml`.
pub(crate) fn is_code(file: &Path) -> bool {
    is_rust(file) || file.ends_with("Cargo.toml")
}

fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "rs")
}
