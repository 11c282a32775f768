//! What a package outside the workspace gives to its dependents.

use std::path::{Path, PathBuf};

use crate::diagnostics::{Diagnostics, Problem};
use crate::expand::{Expander, WalkPurpose, link_closure};
use crate::paths::canonical;
use crate::read::read_dependency;
use crate::{FileTree, Layout, Platform};

/// The source files in the package-level `data` of a git, registry or path dependency that is no member.
pub struct DependencyData {
    /// The package's folder, free of links.
    pub folder: PathBuf,
    /// The files in the dependency's package-level `data`, relative to its folder.
    pub files: FileTree,
    /// The paths outside the package's folder that the declared symlinks need.
    pub outside: Vec<PathBuf>,
    /// Errors for the entries that gave nothing. They stop no command, because the user cannot mend a dependency.
    pub faults: Diagnostics,
}

impl DependencyData {
    /// Reads the manifest in `folder`.
    pub fn of(folder: &Path, platform: &Platform) -> Self {
        let root = canonical(folder).unwrap_or_else(|_| folder.to_owned());
        let layout = Layout { root, build_folders: Vec::new(), packages: Vec::new() };
        let (declared, arrays, mut faults) = read_dependency(&layout, platform);
        let mut expander = Expander::new(&layout);
        let mut files = FileTree::default();
        for id in arrays {
            let expansion = expander.expand(&declared, id, WalkPurpose::Data);
            files.merge(&expansion.all.files);
            faults.extend(expansion.errors.clone());
            for (entry, data) in declared.arrays[id.0].included.iter().zip(&expansion.entries) {
                if !data.made.is_empty() {
                    faults.push(Problem::new(format!("`{}` is no source file", entry.text)).at(&entry.span));
                }
            }
        }
        let (files, outside) = link_closure(&expander.disk, &files, &FileTree::default());
        Self { folder: layout.root, files, outside, faults }
    }
}
