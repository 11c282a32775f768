//! What the tracer need not work out again, for as long as the run writes only in its scratch folders.
//!
//! Most of a run's calls repeat a few looks, and nearly all walk the same folders. Nothing is remembered of its scratch
//! folders, nor of the host outside its view.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

/// Bounds the helper's memory.
const MOST: usize = 50_000;

#[derive(Default)]
pub(super) struct CheckedPaths {
    /// What the run sees, and is no link.
    pub(super) plain: Paths,
    /// The looks that were let through: those that stop at a last link, and those that follow it.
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
