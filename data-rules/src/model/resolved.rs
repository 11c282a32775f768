//! What a target or a genrule gets: plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ArchiveUse, FileTree, HiddenOnHost, HostPath, MadeFile, Requires, Tag, TargetId};

/// Everything that the declarations give to one target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resolved {
    /// The declared source files, from the workspace root, without the hidden ones.
    pub files: FileTree,
    /// What `listed` matches, likewise.
    pub listed: FileTree,
    /// The host paths and variables in `hidden`.
    pub hidden_on_host: HiddenOnHost,
    /// What `hidden` matches now, at its physical place. Each match is a [`crate::Node::File`],
    /// also when it is a folder or a symlink on disk.
    pub hidden: FileTree,
    /// What declared symlinks need outside the workspace: their canonical targets, and any
    /// further symlink on the way there, under its canonical folder. None lies inside another.
    pub outside: Vec<PathBuf>,
    /// The binaries and examples named as data, transitively; sorted and unique.
    pub programs: Vec<Program>,
    /// The files that are to be made for it; sorted and unique.
    pub made: Vec<MadeFile>,
    /// One for each archive that it names, in the order of their names.
    pub archives: Vec<ArchiveUse>,
    /// Variables to set.
    pub env: BTreeMap<String, Template>,
    /// Variables to pass on from the caller.
    pub env_inherit: BTreeSet<String>,
    /// Paths outside the workspace that may be read; sorted and unique.
    pub host_paths: Vec<HostPath>,
    /// How long the target may run.
    pub timeout: Option<Duration>,
    /// How often it is run again after a failure.
    pub retries: u32,
    /// Into how many runs its tests are split.
    pub shards: Option<u32>,
    /// How it must be run.
    pub tags: BTreeSet<Tag>,
    /// What it is skipped without.
    pub requires: Requires,
    /// One for each positive entry that contributed.
    pub reasons: Vec<Reason>,
}

/// A binary or example that is named as data.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Program {
    /// The target to build.
    pub id: TargetId,
    /// Its runfiles path from the workspace root, with the platform's suffix: `pkg/NAME` or
    /// `pkg/examples/NAME`, with `.bin/` before `NAME` when a source has that path.
    pub path: PathBuf,
}

/// The value of a variable in `env`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Template {
    /// The pieces to join.
    pub parts: Vec<Part>,
}

/// A piece of a [`Template`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    /// Text, with `$$` already turned into `$`.
    Text(String),
    /// A source path, a [`Program::path`] or a [`MadeFile::path`], from the workspace root.
    Location(PathBuf),
    /// A path in one of [`Resolved::archives`].
    InArchive {
        /// The archive's name.
        archive: String,
        /// From the archive's top; empty for the top itself.
        path: PathBuf,
    },
}

/// Why a target gets some of its data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    /// The entry as it is written.
    pub entry: String,
    /// Its manifest, from the workspace root.
    pub manifest: PathBuf,
    /// Its line, from 1.
    pub line: usize,
    /// Its table, such as `package.metadata.runfiles.tests`.
    pub table: String,
    /// Whether the entry stands in `optional-data`.
    pub is_optional: bool,
    /// The steps from the target to that table, such as `dependency core`.
    pub via: Vec<String>,
    /// The files that it brings, after its array's `!` patterns and `hidden`.
    pub files: FileTree,
    /// The programs that it names.
    pub programs: Vec<TargetId>,
    /// The made files that it names.
    pub made: Vec<MadeFile>,
    /// The names of the archives that it takes files from.
    pub archives: Vec<String>,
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
