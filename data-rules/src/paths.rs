//! One spelling for each path.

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

/// `canonicalize`, less the `\\?\` that Windows puts before a drive. Cargo's paths have none, so none would match.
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
