//! Genrules: plain data.

use crate::{ArchiveUse, FileTree, MadeFile, Program, Resolved, Template};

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
