//! The tracer's cache of paths that it has already checked. It is valid until the run writes outside scratch folders.
//!
//! Most of a run's calls repeat a few look-ups, and nearly all walk the same folders. The cache holds no path in the
//! run's scratch folders, and no host path outside the run's view.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

/// The most paths that one set remembers. This bounds the helper process's memory.
const MOST: usize = 50_000;

#[derive(Default)]
pub(super) struct CheckedPaths {
    /// The paths that are known to exist for the run and not to be symlinks.
    pub(super) plain: Paths,
    /// The paths of allowed look-ups: first for calls that do not follow a final symlink, then for calls that do.
    looks: [Paths; 2],
}

#[derive(Default)]
pub(super) struct Paths(HashSet<OsString>);

impl CheckedPaths {
    pub(super) fn looks(&mut self, follows_link: bool) -> &mut Paths {
        &mut self.looks[usize::from(follows_link)]
    }
}

impl Paths {
    pub(super) fn has(&self, path: &Path) -> bool {
        self.0.contains(path.as_os_str())
    }

    pub(super) fn add(&mut self, path: &Path) {
        if self.0.len() < MOST {
            self.0.insert(path.into());
        }
    }
}
