//! Staged runfiles: a tree, a manifest, or both.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::index::{self, Index};
use crate::key::{self, Key};
use crate::manifest::Manifest;
use crate::once::{Once, unreadable};

const EXPORT_MARKER: &str = ".cargo-runfiles-export";

/// Staged runfiles. At least one of `tree` and `manifest` is set, and both paths are absolute.
pub(crate) struct Source {
    pub(crate) tree: Option<PathBuf>,
    pub(crate) manifest: Option<PathBuf>,
    entries: Once<Manifest>,
    index: Once<Option<Index>>,
}

impl Source {
    pub(crate) fn from_tree(tree: &Path) -> Option<Self> {
        if !tree.is_dir() {
            return None;
        }
        // Bazel may leave a tree empty except for its manifest. Our trees are always complete, and a failed lookup
        // in them must not go on to the manifest, because the manifest's targets are in the workspace.
        let manifest = if tree.join(index::FILE_NAME).is_file() {
            None
        } else {
            [tree.join("MANIFEST"), with_suffix(tree, "_manifest")].into_iter().find(|manifest| manifest.is_file())
        };
        Some(Self::new(Some(tree.to_path_buf()), manifest))
    }

    pub(crate) fn from_manifest(manifest: &Path) -> Option<Self> {
        if !manifest.is_file() {
            return None;
        }
        let tree = if manifest.extension() == Some("runfiles_manifest".as_ref()) {
            Some(manifest.with_extension("runfiles"))
        } else {
            let folder = manifest.parent().filter(|folder| is_tree_name(folder));
            folder.filter(|_| manifest.ends_with("MANIFEST")).map(Path::to_path_buf)
        };
        let source = tree.and_then(|tree| Self::from_tree(&tree));
        source.or_else(|| Some(Self::new(None, Some(manifest.to_path_buf()))))
    }

    fn new(tree: Option<PathBuf>, manifest: Option<PathBuf>) -> Self {
        Self { tree, manifest, entries: Once::new(), index: Once::new() }
    }

    /// The path and metadata of `key`, if these runfiles hold it.
    pub(crate) fn get(&self, key: &Key) -> io::Result<Option<Found>> {
        if let Some(found) = self.tree.as_ref().map_or(Ok(None), |tree| Found::at(key::under(tree, key.parts())))? {
            return Ok(Some(found));
        }
        match self.entries()?.and_then(|entries| entries.resolve(key)) {
            Some(path) => Found::at(path),
            None => Ok(None),
        }
    }

    /// The path that `key` would have if these runfiles held it.
    pub(crate) fn place(&self, key: &Key) -> io::Result<Option<PathBuf>> {
        let listed = self.entries()?.and_then(|entries| entries.extrapolate(key));
        Ok(listed.or_else(|| Some(key::under(self.tree.as_ref()?, key.parts()))))
    }

    /// The parsed `_cargo_runfiles` file. `None` for runfiles that Bazel made, which lack that file.
    pub(crate) fn index(&self) -> io::Result<Option<&Index>> {
        let load = || {
            let key = Key::default().join(index::FILE_NAME.as_ref());
            let Some(Found { path, .. }) = self.get(&key.map_err(io::Error::other)?)? else {
                return Ok(None);
            };
            let index = fs::read_to_string(&path).and_then(|text| Index::parse(&text));
            index.map(Some).map_err(|error| unreadable(&path, error))
        };
        self.index.get(load).map(Option::as_ref)
    }

    /// True if `stage-runfiles --out` wrote these runfiles. A binary and its tree may have been copied away from
    /// the export's marker file, so a missing manifest counts too: only an exported tree has no manifest.
    pub(crate) fn is_exported(&self) -> bool {
        let (Some(tree), None) = (&self.tree, &self.manifest) else {
            return false;
        };
        let marked = |folder: &Path| folder.join(EXPORT_MARKER).is_file();
        !with_suffix(tree, "_manifest").is_file()
            || tree.parent().is_some_and(|folder| {
                marked(folder) || folder.ends_with("examples") && folder.parent().is_some_and(marked)
            })
    }

    fn entries(&self) -> io::Result<Option<&Manifest>> {
        let Some(path) = &self.manifest else {
            return Ok(None);
        };
        let load = || match fs::read(path) {
            Ok(text) => Ok(Manifest::parse(&text)),
            Err(error) => Err(unreadable(path, error)),
        };
        self.entries.get(load).map(Some)
    }
}

/// A path that exists.
pub(crate) struct Found {
    pub(crate) path: PathBuf,
    pub(crate) metadata: fs::Metadata,
}

impl Found {
    /// Looks `path` up. A dangling link gives `None`. A link loop or an unreadable folder is an error, not an absence.
    pub(crate) fn at(path: PathBuf) -> io::Result<Option<Self>> {
        // Compare the kinds by their text: our `rust-version` has the last two, but does not let code name them.
        let means_absent = |kind| ["NotFound", "NotADirectory", "InvalidFilename"].contains(&&*format!("{kind:?}"));
        match fs::metadata(&path) {
            Ok(metadata) => Ok(Some(Self { path, metadata })),
            Err(error) if means_absent(error.kind()) => Ok(None),
            Err(error) => Err(unreadable(&path, error)),
        }
    }

    #[cfg(unix)]
    pub(crate) fn is_executable(&self) -> bool {
        std::os::unix::fs::MetadataExt::mode(&self.metadata) & 0o111 != 0
    }

    #[cfg(not(unix))]
    pub(crate) fn is_executable(&self) -> bool {
        let extension = self.path.extension();
        extension.is_some_and(|extension| extension.eq_ignore_ascii_case("exe"))
    }
}

pub(crate) fn is_tree_name(path: &Path) -> bool {
    path.extension() == Some("runfiles".as_ref())
}

pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    path.with_file_name(name)
}
