//! What a target or a genrule gets: plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ArchiveUse, FileTree, HiddenOnHost, HostPath, HostRequirements, MadeFile, Tag, TargetId};

/// Everything that the declarations give to one target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResolvedDeclarations {
    /// The declared source files, from the workspace root, without the hidden ones.
    pub files: FileTree,
    /// The source files that `listed` matches, relative to the workspace root, without the hidden ones.
    pub listed: FileTree,
    /// The host paths and variables in `hidden`.
    pub hidden_on_host: HiddenOnHost,
    /// What `hidden` matches on disk, by physical path. Each match is a [`crate::Node::File`],
    /// also when it is a folder or a symlink on disk.
    pub hidden: FileTree,
    /// The paths outside the workspace that declared symlinks need: their canonical targets, and any further
    /// symlink on the way there, under its canonical folder. No path in the list lies inside another.
    pub outside: Vec<PathBuf>,
    /// The binaries and examples named as data, transitively; sorted and unique.
    pub programs: Vec<Program>,
    /// The genrule outs and build info files that have to be made for the target; sorted and unique.
    pub made: Vec<MadeFile>,
    /// What the target takes from each archive that it names, sorted by the archive's name.
    pub archives: Vec<ArchiveUse>,
    /// Variables to set.
    pub env: BTreeMap<String, EnvValueTemplate>,
    /// Variables to pass on from the caller.
    pub env_inherit: BTreeSet<String>,
    /// Paths outside the workspace that may be read; sorted and unique.
    pub host_paths: Vec<HostPath>,
    /// How long the target may run.
    pub timeout: Option<Duration>,
    /// How many times the target is run again after a failure.
    pub retries: u32,
    /// The number of runs among which the target's tests are split.
    pub shards: Option<u32>,
    /// The tags that change how the target is run.
    pub tags: BTreeSet<Tag>,
    /// What the target needs of the host. The target is skipped if any of it is missing.
    pub requires: HostRequirements,
    /// Where the data was declared: one reason for each entry without `!` that contributed something.
    pub reasons: Vec<DataProvenance>,
}

/// A binary or example that is named as data.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Program {
    /// The target to build.
    pub id: TargetId,
    /// The program's runfiles path from the workspace root, with the platform's suffix: `pkg/NAME` or
    /// `pkg/examples/NAME`, with `.bin/` before `NAME` when a source has that path.
    pub path: PathBuf,
}

/// The value of a variable in `env`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EnvValueTemplate {
    /// The pieces to join.
    pub parts: Vec<Part>,
}

/// A piece of a [`EnvValueTemplate`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    /// Text, with `$$` already turned into `$`.
    Text(String),
    /// A source path, a [`Program::path`] or a [`MadeFile::path`], from the workspace root.
    Location(PathBuf),
    /// A path in one of [`ResolvedDeclarations::archives`].
    InArchive {
        /// The archive's name.
        archive: String,
        /// The path relative to the archive's top. It is empty for the top itself.
        path: PathBuf,
    },
}

/// Why a target gets some of its data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DataProvenance {
    /// The entry as it is written.
    pub entry: String,
    /// The manifest that holds the entry, relative to the workspace root.
    pub manifest: PathBuf,
    /// The entry's line in the manifest, counted from 1.
    pub line: usize,
    /// The table that holds the entry, such as `package.metadata.runfiles.tests`.
    pub table: String,
    /// Whether the entry stands in `optional-data`.
    pub is_optional: bool,
    /// The steps that lead from the target to the entry's table, such as `dependency core`.
    pub via: Vec<String>,
    /// The files that the entry brings, without those that `hidden` or a `!` pattern of the same list takes out.
    pub files: FileTree,
    /// The programs that the entry names.
    pub programs: Vec<TargetId>,
    /// The genrule outs and build info files that the entry names.
    pub made: Vec<MadeFile>,
    /// The names of the archives that the entry takes files from.
    pub archives: Vec<String>,
}

/// Everything that the declarations give to one run of a genrule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Genrule {
    /// All that the run sees: `srcs`, `tools` with their own data, and the genrule's settings.
    pub inputs: ResolvedDeclarations,
    /// What `srcs` alone brings, in the order of the entries. Two entries may bring the same file.
    pub srcs: Vec<GenruleInput>,
    /// The files and folders that the run must write, in the order of `outs`.
    pub outs: Vec<MadeFile>,
    /// The commands to run, in order. No command is empty.
    pub commands: Vec<Vec<ResolvedArgument>>,
}

/// What an entry of `srcs` brings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GenruleInput {
    /// Source files, relative to the workspace root. A file that was reached through a symlink keeps that path.
    Files(FileTree),
    /// A binary or example.
    Program(Program),
    /// An out of another genrule, or the build info.
    Made(MadeFile),
    /// Files of an archive.
    Archive(ArchiveUse),
}

/// An element of a genrule's command, which expands to arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResolvedArgument {
    /// One argument.
    Text(EnvValueTemplate),
    /// `$(SRCS)`: one argument for each file of [`Genrule::srcs`].
    Srcs,
    /// `$(OUTS)`: one argument for each of [`Genrule::outs`].
    Outs,
}
