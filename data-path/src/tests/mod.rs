//! Lookups on runfiles laid out in a temporary folder.

mod manifest;
mod plain_cargo;
mod tree;

use std::fmt::Debug;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::discover::Inputs;
use crate::lookup::Runfiles;

const INDEX: &str = "cargo-runfiles 1\nworkspace shop\npackage app app\n";

struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// A tree with the one file `shop/app/a.txt`, whose path is returned.
    fn tree(&self, tree: &str) -> PathBuf {
        self.write(&format!("{tree}/_cargo_runfiles"), INDEX);
        self.write(&format!("{tree}/shop/app/a.txt"), "")
    }

    /// The inputs of a test that was given `tree`.
    fn named(&self, tree: &str) -> Inputs {
        Inputs { runfiles_dir: Some(self.at(tree)), ..Inputs::default() }
    }
}

fn find(runfiles: &Runfiles, path: &str) -> io::Result<PathBuf> {
    runfiles.find(Path::new(path))
}

fn here(runfiles: &Runfiles, package: &str, path: &str) -> io::Result<PathBuf> {
    runfiles.here(package, Path::new("/deleted"), Path::new(path))
}

/// The message of an error that must be `NotFound`.
#[track_caller]
fn missing(result: io::Result<impl Debug>) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound, "{error}");
    error.to_string()
}

/// The value that `command` gives the variable `name`. `None` if `command` removes the variable.
#[track_caller]
fn passed(command: &Command, name: &str) -> Option<PathBuf> {
    let (_, value) = command.get_envs().find(|(key, _)| *key == name).unwrap();
    value.map(PathBuf::from)
}
