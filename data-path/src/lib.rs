//! Find a program's data files at run time, wherever it was started from.
//!
//! `cargo xtask test`, `run` and `stage-runfiles` put the data that `Cargo.toml` declares in a
//! *runfiles tree*. A path in that tree is `WORKSPACE/<path from the workspace root>`,
//! `ARCHIVE/<path>` or `DEPENDENCY/<path>`.
//!
//! ```no_run
//! let logo = data_path::find("shop/app/assets/logo.svg")?;
//! let same = data_path::here!("assets/logo.svg")?;
//! let status = data_path::command("shop/tools/worker/worker")?.status()?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! The tree is looked for once in a process: through `RUNFILES_MANIFEST_FILE`, `RUNFILES_DIR` or
//! `TEST_SRCDIR`, then beside the executable, then above it. A program that has a tree beside it
//! ignores variables that name another program's tree. Under plain `cargo test` or `cargo run`, a
//! source file that no tree holds resolves from the workspace, declared or not.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod discover;
mod expand;
mod index;
mod key;
mod lookup;
mod manifest;
mod notes;
mod once;
mod source;
#[cfg(test)]
mod tests;
mod toml;
mod workspace;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use discover::Inputs;
use lookup::Runfiles;

/// The absolute path of a declared file, folder or binary.
///
/// `.` and `..` are resolved as text, and `"."` is the [`root`]. The result is not canonicalised.
/// A binary `pkg/NAME` is also found as `pkg/.bin/NAME`, and with `.exe` added.
///
/// # Errors
///
/// [`io::ErrorKind::NotFound`] for a path that is empty, absolute, missing or undeclared, or that
/// climbs out of the tree. The message starts `No such file or directory: '<path>'`. Other kinds
/// mean that the tree could not be read.
///
/// ```
/// let error = data_path::find("no/such/file").unwrap_err();
/// assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
/// ```
pub fn find(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    runfiles().find(path.as_ref())
}

/// Like [`find`], but `path` is relative to the folder of the package in which the call is written.
///
/// This lets a library reach its own data from any program that links it, without knowing the
/// workspace's name, also as a git or registry dependency. In a workspace, `here!("../shared/x")`
/// reaches the data of a neighbouring package.
///
/// ```
/// assert!(data_path::here!("Cargo.toml")?.is_file());
/// # Ok::<(), std::io::Error>(())
/// ```
#[macro_export]
macro_rules! here {
    ($path:expr $(,)?) => {
        $crate::__here(
            ::core::concat!(::core::env!("CARGO_PKG_NAME"), "@", ::core::env!("CARGO_PKG_VERSION")),
            ::core::env!("CARGO_MANIFEST_DIR"),
            $path,
        )
    };
}

#[doc(hidden)]
pub fn __here(package: &str, built_in: &str, path: impl AsRef<Path>) -> io::Result<PathBuf> {
    runfiles().here(package, Path::new(built_in), path.as_ref())
}

/// The absolute place of a runfiles path, whether or not anything is there.
///
/// # Errors
///
/// [`io::ErrorKind::NotFound`] for a path that is empty, absolute or climbs out of the tree, and
/// for any path in a program that has no runfiles and was not started by Cargo.
pub fn locate(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    runfiles().locate(path.as_ref())
}

/// The absolute path of the runfiles tree.
///
/// # Errors
///
/// [`io::ErrorKind::NotFound`] when there is no tree: nothing is staged, or only a manifest is.
pub fn root() -> io::Result<PathBuf> {
    runfiles().root()
}

/// Expands `$NAME`, `${NAME}` and a leading `~` in a path, such as one from a configuration file.
///
/// `$BAZEL_RUNFILES` and `$RUNFILES_DIR` are the [`root`], whatever the environment says. A path
/// that starts with one of them goes through [`locate`], so it also works without a tree. `$$` is
/// `$`. Values are not expanded again, and the result need not exist.
///
/// # Errors
///
/// [`io::ErrorKind::NotFound`] for a variable that is not set, [`io::ErrorKind::InvalidInput`] for
/// a malformed `${…}`, and the errors of [`locate`] and [`root`].
pub fn expand(text: impl AsRef<OsStr>) -> io::Result<PathBuf> {
    let variable = |name: &str| std::env::var_os(name);
    #[allow(deprecated)] // Only before Rust 1.87.
    let home = std::env::home_dir();
    expand::expand(text.as_ref(), runfiles(), &variable, home)
}

/// A [`Command`] for a declared program, set up so that the child finds its own data.
///
/// # Errors
///
/// The same errors as [`find`]. A folder is never taken for the program.
pub fn command(path: impl AsRef<Path>) -> io::Result<Command> {
    runfiles().command(path.as_ref())
}

fn runfiles() -> &'static Runfiles {
    static RUNFILES: OnceLock<Runfiles> = OnceLock::new();
    RUNFILES.get_or_init(|| Runfiles::new(Inputs::of_this_process()))
}
