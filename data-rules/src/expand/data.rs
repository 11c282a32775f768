//! The files, programs, made files and parts of archives that entries bring.

use std::collections::BTreeSet;

use crate::diagnostics::Problem;
use crate::model::declared::Label;
use crate::model::selection::ArchiveEntrySelection;
use crate::{FileTree, MadeFile, TargetId};

#[derive(Clone, Default)]
pub(crate) struct ExpandedData {
    pub(crate) files: FileTree,
    pub(crate) programs: BTreeSet<TargetId>,
    pub(crate) made: BTreeSet<MadeFile>,
    pub(crate) archives: BTreeSet<ArchiveEntrySelection>,
    /// An upper bound on the number of files, so that the files seldom have to be counted.
    pub(super) at_most: usize,
}

impl ExpandedData {
    /// The programs or made files that a label names by itself.
    pub(crate) fn of_label(label: &Label) -> Self {
        let mut data = Self::default();
        match label {
            Label::Program(program) => _ = data.programs.insert(program.clone()),
            Label::Made(file) => _ = data.made.insert(file.clone()),
            Label::Genrule(outs) => data.made.extend(outs.iter().cloned()),
            Label::Paths(_) | Label::Filegroup(_) | Label::InArchive(..) => {}
        }
        data
    }

    /// Combines two sets of data by adding the smaller set to the larger one.
    pub(crate) fn union(self, other: Self) -> Self {
        let size =
            |data: &Self| data.at_most.saturating_add(data.programs.len() + data.made.len() + data.archives.len());
        let (mut larger, smaller) = if size(&self) < size(&other) { (other, self) } else { (self, other) };
        larger.add(&smaller, usize::MAX);
        larger
    }

    /// Adds `other` to this data. Returns false if the total is then more than `limit` files.
    pub(crate) fn add(&mut self, other: &ExpandedData, limit: usize) -> bool {
        self.files.merge(&other.files);
        self.programs.extend(other.programs.iter().cloned());
        self.made.extend(other.made.iter().cloned());
        self.archives.extend(other.archives.iter().cloned());
        self.at_most = self.at_most.saturating_add(other.at_most);
        if self.at_most > limit {
            self.at_most = self.files.file_count();
        }
        self.at_most <= limit
    }
}

pub(crate) fn too_many(limit: usize) -> Problem {
    let digits = limit.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    Problem::new(format!("more than {} files are declared for one target", groups.join(",")))
        .help("name less, take folders out with `!`, or keep the files outside and use `host-paths`")
}
