//! Runfiles paths in their normal form.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// A runfiles path with no `.` or `..`, joined by `/` as in a manifest. The root is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key(Vec<u8>);

impl Key {
    /// Appends `path` and resolves `.` and `..` as text, without the file system. An error says why `path` is invalid.
    pub(crate) fn join(&self, path: &Path) -> Result<Key, &'static str> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() {
            return Err("the path is empty");
        }
        if bytes.contains(&0) {
            return Err("the path holds a NUL byte");
        }
        let mut key = self.clone();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                // On Windows, `a/C:b` has a part that would replace the folder it is joined to.
                Component::Normal(name) if !(cfg!(windows) && has_colon(name)) => {
                    key.push(name.as_encoded_bytes());
                }
                Component::ParentDir if key.is_root() => {
                    return Err("the path climbs out of the runfiles");
                }
                Component::ParentDir => key.pop(),
                _ => return Err("a runfiles path must be relative"),
            }
        }
        Ok(key)
    }

    /// This path, then the other paths at which a binary of this name may be staged: with `.exe`, and under `.bin/`.
    pub(crate) fn spellings(&self) -> Vec<Key> {
        let Some(name) = self.parts().next_back() else {
            return vec![self.clone()];
        };
        let mut aside = self.clone();
        aside.pop();
        aside.push(b".bin");
        aside.push(name);
        let exe = |key: &Key| Key([&key.0[..], b".exe"].concat());
        vec![self.clone(), exe(self), aside.clone(), exe(&aside)]
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        parts(&self.0)
    }

    /// Each way to split this path into a folder and the rest, deepest folder first. The root is left out.
    pub(crate) fn splits(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let slashes = (0..self.0.len()).rev().filter(|&at| self.0[at] == b'/');
        slashes.map(|at| (&self.0[..at], &self.0[at + 1..]))
    }

    fn push(&mut self, name: &[u8]) {
        if !self.is_root() {
            self.0.push(b'/');
        }
        self.0.extend_from_slice(name);
    }

    fn pop(&mut self) {
        let slash = self.0.iter().rposition(|&byte| byte == b'/');
        self.0.truncate(slash.unwrap_or(0));
    }
}

fn has_colon(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().contains(&b':')
}

/// The names in a `/`-separated path.
pub(crate) fn parts(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|part| !part.is_empty())
}

/// `folder` with `parts` added, using the platform's separator.
pub(crate) fn under<'a>(folder: &Path, parts: impl Iterator<Item = &'a [u8]>) -> PathBuf {
    let mut path = folder.to_path_buf();
    path.extend(parts.map(os_string));
    path
}

#[cfg(unix)]
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}

#[cfg(not(unix))]
pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}
