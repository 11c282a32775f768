//! The source tree, which stands in for runfiles under plain Cargo.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::key::{self, Key};
use crate::once::unreadable;
use crate::source::Found;
use crate::toml::Document;

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) name: String,
}

impl Workspace {
    /// The workspace of the package in `package_dir`.
    pub(crate) fn around(package_dir: &Path) -> io::Result<Self> {
        let root = find_root(package_dir)?;
        let manifest = read(&root)?;
        let name = manifest.string(&["workspace", "metadata", "runfiles", "name"]);
        let name = name.unwrap_or("_main").to_owned();
        Ok(Self { root, name })
    }

    pub(crate) fn get(&self, key: &Key) -> io::Result<Option<Found>> {
        self.place(key).map_or(Ok(None), Found::at)
    }

    /// The path in the workspace that `key` stands for. `None` unless `key` starts with this workspace's name.
    pub(crate) fn place(&self, key: &Key) -> Option<PathBuf> {
        let mut parts = key.parts();
        (parts.next()? == self.name.as_bytes()).then(|| key::under(&self.root, parts))
    }

    /// The runfiles path of a folder in this workspace.
    pub(crate) fn folder_of(&self, folder: &Path) -> Option<PathBuf> {
        let from = |root: &Path, folder: &Path| {
            Some(Path::new(&self.name).join(without_dots(folder).strip_prefix(root).ok()?))
        };
        // The build may have reached the workspace through another symlink than this run did.
        from(&self.root, folder).or_else(|| from(&self.root.canonicalize().ok()?, &folder.canonicalize().ok()?))
    }
}

fn find_root(package_dir: &Path) -> io::Result<PathBuf> {
    // Cargo stops at `target/package`, where it unpacks a crate to verify it.
    let folders = package_dir.ancestors();
    for folder in folders.take_while(|folder| !folder.ends_with("target/package")) {
        let manifest = read(folder)?;
        if manifest.has(&["workspace"]) {
            let lists = |list| {
                let mut entries = manifest.strings(&["workspace", list]).into_iter();
                entries.any(|entry| package_dir.starts_with(folder.join(entry)))
            };
            if folder == package_dir || !lists("exclude") || lists("members") {
                return Ok(folder.to_path_buf());
            }
        } else if let Some(root) = manifest.string(&["package", "workspace"]) {
            return Ok(without_dots(&folder.join(root)));
        }
    }
    Ok(package_dir.to_path_buf())
}

/// Reads the `Cargo.toml` in `folder`. A missing file gives an empty document.
fn read(folder: &Path) -> io::Result<Document> {
    let Some(Found { path, .. }) = Found::at(folder.join("Cargo.toml"))? else {
        return Ok(Document::default());
    };
    let document = fs::read_to_string(&path).and_then(|text| Document::scan(&text));
    document.map_err(|error| unreadable(&path, error))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
