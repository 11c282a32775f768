//! Loads a value from a file at most once.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

/// Keeps a value, or the failure to load it. `io::Error` is not `Clone`, so its parts are kept.
pub(crate) struct Once<T>(OnceLock<Result<T, (io::ErrorKind, String)>>);

impl<T> Once<T> {
    pub(crate) fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self, load: impl FnOnce() -> io::Result<T>) -> io::Result<&T> {
        self.0
            .get_or_init(|| load().map_err(|error| (error.kind(), error.to_string())))
            .as_ref()
            .map_err(|(kind, message)| io::Error::new(*kind, message.as_str()))
    }
}

/// Adds the file's name to an error.
pub(crate) fn unreadable(path: &Path, error: io::Error) -> io::Error {
    let message = format!("cannot read '{}': {error}", path.display());
    io::Error::new(error.kind(), message)
}
