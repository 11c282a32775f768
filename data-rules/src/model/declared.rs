//! The declarations as they were read, with their labels looked up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::archive::ArchiveTable;
use crate::diagnostics::{Problem, Span, Spanned};
use crate::syntax::Pattern;
use crate::{GenruleId, HiddenOnHost, HostPath, HostRequirements, MadeFile, Tag, TargetId};

/// All the declarations of a workspace.
#[derive(Default)]
pub(crate) struct WorkspaceDeclarations {
    pub(crate) name: Option<String>,
    pub(crate) build: Option<crate::BuildScope>,
    pub(crate) is_path_independent: bool,
    pub(crate) hidden_from_builds: Vec<String>,
    pub(crate) allow_uncacheable: Vec<String>,
    pub(crate) workspace: Vec<DeclarationTable>,
    /// The tables of each package, keyed by the package's name.
    pub(crate) packages: BTreeMap<String, Vec<DeclarationTable>>,
    /// For each package and scope, the indices of the scope's tables in the package's list in `packages`.
    scopes: BTreeMap<String, BTreeMap<TargetScope, Vec<usize>>>,
    pub(crate) filegroups: Vec<ArrayId>,
    /// The tables of each archive, keyed by its name. The main table comes first, then the tables for platforms.
    pub(crate) archives: BTreeMap<String, Vec<ArchiveTable>>,
    pub(crate) runs: BTreeMap<GenruleId, GenruleRun>,
    /// Every list of entries in the workspace, indexed by [`ArrayId`].
    pub(crate) arrays: Vec<EntryArray>,
}

impl WorkspaceDeclarations {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("_main")
    }

    pub(crate) fn tables_of(&self, package: &str) -> &[DeclarationTable] {
        self.packages.get(package).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn tables_for(&self, package: &str, scope: &TargetScope) -> Vec<&DeclarationTable> {
        let places = self.scopes.get(package).and_then(|places| places.get(scope));
        places.into_iter().flatten().map(|place| &self.packages[package][*place]).collect()
    }

    /// Adds `table` to the tables of `package`, or to the workspace's tables if `package` is `None`.
    pub(crate) fn add_table(&mut self, package: Option<&str>, table: DeclarationTable) {
        let Some(package) = package else { return self.workspace.push(table) };
        let tables = self.packages.entry(package.to_owned()).or_default();
        let places = self.scopes.entry(package.to_owned()).or_default();
        places.entry(table.scope.clone()).or_default().push(tables.len());
        tables.push(table);
    }

    /// The entry that is the argument of a `$(location)`. It is stored as the only entry of the array `id`.
    pub(crate) fn location(&self, id: ArrayId) -> &Entry {
        &self.arrays[id.0].included[0]
    }

    pub(crate) fn add_array(&mut self, array: EntryArray) -> ArrayId {
        self.arrays.push(array);
        ArrayId(self.arrays.len() - 1)
    }
}

/// The declarations in one TOML table of a manifest, with the scope and platform that they apply to.
#[derive(Default)]
pub(crate) struct DeclarationTable {
    pub(crate) scope: TargetScope,
    pub(crate) platform: Option<cargo_platform::Platform>,
    /// The line where the table starts. `None` if only the header of a nested table implies this table.
    pub(crate) line: Option<usize>,
    pub(crate) key_lines: BTreeMap<String, usize>,
    pub(crate) data: Option<ArrayId>,
    pub(crate) optional_data: Option<ArrayId>,
    pub(crate) listed: Option<ArrayId>,
    pub(crate) hidden: Option<ArrayId>,
    pub(crate) hidden_on_host: HiddenOnHost,
    pub(crate) env: BTreeMap<String, Spanned<Vec<UnresolvedTemplatePart>>>,
    pub(crate) env_inherit: Vec<String>,
    pub(crate) host_paths: Vec<HostPath>,
    pub(crate) timeout: Option<Spanned<Duration>>,
    pub(crate) retries: Option<Spanned<u32>>,
    pub(crate) shards: Option<Spanned<u32>>,
    pub(crate) tags: Vec<Tag>,
    pub(crate) requires: HostRequirements,
}

impl DeclarationTable {
    /// The arrays of `data` and `optional-data`.
    pub(crate) fn data_arrays(&self) -> impl Iterator<Item = ArrayId> + Clone + use<> {
        self.data.into_iter().chain(self.optional_data)
    }
}

/// A genrule, with the values of one combination of its matrix filled in.
pub(crate) struct GenruleRun {
    /// The dotted name of the genrule's TOML table.
    pub(crate) table_name: String,
    pub(crate) span: Span,
    pub(crate) outs: Vec<MadeFile>,
    pub(crate) body: GenruleBody,
}

/// The part of a [`GenruleRun`] that may hold labels.
#[derive(Default)]
pub(crate) struct GenruleBody {
    pub(crate) srcs: Option<ArrayId>,
    pub(crate) tools: Option<ArrayId>,
    pub(crate) commands: Vec<Vec<UnresolvedArgument>>,
    pub(crate) table: DeclarationTable,
}

impl GenruleBody {
    pub(crate) fn arrays(&self) -> impl Iterator<Item = ArrayId> {
        self.srcs.into_iter().chain(self.tools)
    }
}

pub(crate) enum UnresolvedArgument {
    Text(Vec<UnresolvedTemplatePart>),
    Srcs,
    Outs,
}

/// Which targets a table applies to, in the table's package or, for a workspace table, in every member.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TargetScope {
    #[default]
    All,
    Tests,
    One(TargetId),
}

/// A piece of a value in `env`, or of an argument in `cmd`.
pub(crate) enum UnresolvedTemplatePart {
    Text(String),
    /// A `$(location)`. Its argument is stored as an array of one entry.
    Location(ArrayId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ArrayId(pub(crate) usize);

/// One list of entries in a manifest, such as the value of `data`, `srcs` or `hidden`.
#[derive(Default)]
pub(crate) struct EntryArray {
    /// The dotted name of the TOML table that holds this list.
    pub(crate) table: String,
    pub(crate) included: Vec<Entry>,
    /// The entries that start with `!`.
    pub(crate) excluded: Vec<Entry>,
    /// Whether an entry may match nothing, as in `optional-data`.
    pub(crate) is_optional: bool,
}

impl EntryArray {
    pub(crate) fn excluded_in(&self, archive: &str) -> impl Iterator<Item = &Pattern> {
        self.excluded.iter().filter_map(move |entry| match &entry.label {
            Label::InArchive(name, pattern) if name == archive => Some(pattern),
            _ => None,
        })
    }

    pub(crate) fn excluded_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.excluded.iter().filter_map(Entry::pattern)
    }
}

pub(crate) struct Entry {
    /// The entry as it is written, without a leading `!`.
    pub(crate) text: String,
    pub(crate) span: Span,
    pub(crate) label: Label,
}

impl Entry {
    pub(crate) fn no_match(&self) -> Problem {
        Problem::new(format!("`{}` matches nothing", self.text))
    }

    /// The entry's path or glob in the workspace. `None` if the entry names something else.
    pub(crate) fn pattern(&self) -> Option<&Pattern> {
        if let Label::Paths(pattern) = &self.label { Some(pattern) } else { None }
    }
}

pub(crate) fn filegroups_in(entries: &[Entry]) -> impl Iterator<Item = ArrayId> {
    entries.iter().filter_map(|entry| if let Label::Filegroup(group) = entry.label { Some(group) } else { None })
}

/// What an entry names.
#[derive(Clone)]
pub(crate) enum Label {
    Paths(Pattern),
    Filegroup(ArrayId),
    Program(TargetId),
    Made(MadeFile),
    /// A genrule, given as the outs of all its runs.
    Genrule(Arc<[MadeFile]>),
    /// An archive's name, and a path or glob relative to the archive's top.
    InArchive(String, Pattern),
}
