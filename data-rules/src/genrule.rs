//! Genrules: plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ArchiveUse, FileTree, MadeFile, Program, Resolved, Template};

/// One run of a genrule. It is displayed as `//dir:name` or `//dir:name[bits=32,x=y]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GenruleId {
    /// The name of its package; `None` under `workspace.metadata`.
    pub package: Option<String>,
    /// Its manifest's folder, from the root.
    pub folder: PathBuf,
    /// The name of its table.
    pub name: String,
    /// One value for each variable of its `matrix`.
    pub values: BTreeMap<String, String>,
}

impl fmt::Display for GenruleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let folder: Vec<_> = self.folder.iter().map(|name| name.to_string_lossy()).collect();
        let values: Vec<_> = self.values.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let values = if values.is_empty() { String::new() } else { format!("[{}]", values.join(",")) };
        f.pad(&format!("//{}:{}{values}", folder.join("/"), self.name))
    }
}

/// Everything that the declarations give to one run of a genrule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Genrule {
    /// All that it sees: `srcs`, `tools` with their own data, and its settings.
    pub inputs: Resolved,
    /// Only `srcs`, in the order of the entries. Two entries may bring the same file.
    pub srcs: Vec<Source>,
    /// What it must write, in the order of `outs`.
    pub outs: Vec<MadeFile>,
    /// To be run in order. None is empty.
    pub commands: Vec<Vec<Word>>,
}

/// What an entry of `srcs` brings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Source files from the workspace root, by the paths that the entry reached.
    Files(FileTree),
    /// A binary or example.
    Program(Program),
    /// An out of another genrule, or the build info.
    Made(MadeFile),
    /// Files of an archive.
    Archive(ArchiveUse),
}

/// An element of a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// One argument.
    Text(Template),
    /// `$(SRCS)`: one argument for each file of [`Genrule::srcs`].
    Srcs,
    /// `$(OUTS)`: one argument for each of [`Genrule::outs`].
    Outs,
}
