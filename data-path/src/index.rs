//! `_cargo_runfiles`, the file that says where each package stands in a tree.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::{key, manifest};

pub(crate) const FILE_NAME: &str = "_cargo_runfiles";
const VERSION: u64 = 1;

pub(crate) struct Index {
    pub(crate) workspace: String,
    folders: HashMap<String, PathBuf>,
    /// True if the tree holds copies of the files, because symlinks could not be made when it was staged.
    pub(crate) holds_copies: bool,
}

impl Index {
    pub(crate) fn parse(text: &str) -> io::Result<Self> {
        let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
        // Split by hand, because `lines` would drop a carriage return at the end of a folder's name.
        let mut lines = text.split('\n').filter_map(|line| line.split_once(' '));
        match lines.next().map(|(kind, rest)| (kind, rest.parse())) {
            Some(("cargo-runfiles", Ok(VERSION))) => {}
            Some(("cargo-runfiles", Ok(version))) if version > VERSION => {
                return Err(invalid(format!(
                    "it has format {version}, and this data-path reads format {VERSION}; \
                     update data-path"
                )));
            }
            _ => {
                return Err(invalid(format!("it does not start with `cargo-runfiles {VERSION}`")));
            }
        }
        let mut workspace = None;
        let mut holds_copies = false;
        let mut folders = HashMap::new();
        for (kind, rest) in lines {
            match (kind, rest.split_once(' ')) {
                ("workspace", _) => workspace = Some(rest.to_owned()),
                ("form", _) => holds_copies = rest == "copies",
                ("package", Some((name, folder))) => {
                    let folder = key::os_string(&manifest::unescape(folder.as_bytes()));
                    folders.insert(name.to_owned(), folder.into());
                }
                _ => {}
            }
        }
        let workspace = workspace.ok_or_else(|| invalid("it has no `workspace` line".into()))?;
        Ok(Self { workspace, folders, holds_copies })
    }

    /// The runfiles path of a package's folder. `package` is `NAME` or `NAME@VERSION`.
    pub(crate) fn folder_of(&self, package: &str) -> Option<PathBuf> {
        let by_name = || self.folders.get(package.split('@').next()?);
        Some(Path::new(&self.workspace).join(self.folders.get(package).or_else(by_name)?))
    }
}
