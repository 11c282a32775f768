//! Normalizes paths, so that each path has one spelling.

use std::io;
use std::path::{Component, Path, PathBuf, Prefix};

/// Removes `.` and `..` from an absolute path without looking at the disk.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}

/// `canonicalize`, without the `\\?\` that Windows puts before a drive. With it, no path would match Cargo's paths.
pub(crate) fn canonical(path: &Path) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    let mut components = path.components();
    if let Some(Component::Prefix(prefix)) = components.next()
        && let Prefix::VerbatimDisk(drive) = prefix.kind()
    {
        return Ok(PathBuf::from(format!("{}:", char::from(drive))).join(components));
    }
    Ok(path)
}
