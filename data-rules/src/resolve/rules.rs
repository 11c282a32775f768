//! The loaded declarations of a workspace, and the questions that can be put to them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::expand::{Expander, Expansion, WalkPurpose};
use crate::model::declared::{ArrayId, DeclarationTable, Label, TargetScope, WorkspaceDeclarations};
use crate::paths::normalize;
use crate::read::{LabelIndex, read};
use crate::syntax::Keyword;
use crate::{BuildScope, Diagnostics, GenruleId, Layout, TargetId};

/// The declarations of a workspace.
///
/// The files of each list of entries are looked up at most once. Load the rules again to see changes on disk.
pub struct Rules {
    pub(super) layout: Layout,
    pub(super) declared: WorkspaceDeclarations,
    pub(super) labels: LabelIndex,
    warnings: Diagnostics,
    expander: Mutex<Expander>,
}

/// The place in a manifest where a key of a target's own table belongs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyLocation {
    /// The manifest's path, relative to the workspace root.
    pub manifest: PathBuf,
    /// The table's dotted name, such as `package.metadata.runfiles.test.parser`, with keys quoted as TOML needs.
    pub table: String,
    /// The table's line, from 1, if it exists.
    pub table_line: Option<usize>,
    /// The key's line, from 1, if the table has it.
    pub key_line: Option<usize>,
}

impl KeyLocation {
    fn new(folder: &Path, name: String, table: Option<&DeclarationTable>, key: &str) -> Self {
        let key_line = table.and_then(|table| table.key_lines.get(key).copied());
        Self {
            manifest: folder.join("Cargo.toml"),
            table: name,
            table_line: table.and_then(|table| table.line),
            key_line,
        }
    }
}

impl Rules {
    /// Reads the manifests, and checks their keys, targets and labels. It walks no data folder.
    pub fn load(layout: Layout) -> Result<Rules, Diagnostics> {
        Self::load_drafts(layout, &BTreeMap::new())
    }

    /// Like [`load`](Self::load), but `drafts` gives texts to read in place of manifests, by their paths from the root.
    pub fn load_drafts(layout: Layout, drafts: &BTreeMap<PathBuf, String>) -> Result<Rules, Diagnostics> {
        let (declared, labels, warnings) = read(&layout, drafts)?;
        let expander = Mutex::new(Expander::new(&layout));
        Ok(Rules { layout, declared, labels, warnings, expander })
    }

    /// The layout that the rules were loaded with.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The first part of a runfiles path.
    pub fn workspace_name(&self) -> &str {
        self.declared.name()
    }

    /// What a run of tests builds, unless its command line says otherwise.
    pub fn build_scope(&self) -> BuildScope {
        self.declared.build.unwrap_or(BuildScope::All)
    }

    /// Whether the manifest says that no test or build depends on where the checkout is.
    pub fn is_path_independent(&self) -> bool {
        self.declared.is_path_independent
    }

    /// The variables that no unit of a build gets: names, prefixes that end in `*`, and `@ci`.
    pub fn hidden_from_builds(&self) -> &[String] {
        &self.declared.hidden_from_builds
    }

    /// The names of the packages whose build is known not to be cacheable.
    pub fn allow_uncacheable(&self) -> &[String] {
        &self.declared.allow_uncacheable
    }

    /// Warnings about declarations that look like mistakes, but are not errors.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// The entry to write in `package` for exactly `path`, which is from the workspace root.
    pub fn entry_for_path(&self, package: &str, path: &Path) -> String {
        self.labels.entry_for_path(Some(&self.absolute_folder(package)), path)
    }

    /// Rewrites a path or glob of the package `from` for the package `to`, or as a label if `to` is `None`.
    ///
    /// `None` if the entry names something else, such as a program.
    pub fn move_entry(&self, entry: &str, from: &str, to: Option<&str>) -> Option<String> {
        let Ok(Label::Paths(pattern)) = self.labels.parse(&self.absolute_folder(from), entry, false) else {
            return None;
        };
        let base = to.map(|package| self.absolute_folder(package));
        Some(self.labels.entry_for_path(base.as_deref(), &pattern.prefix()) + &pattern.after_prefix())
    }

    /// Splits an `entry` of the manifest in `folder` into its leading path, from the root, and the glob that follows.
    pub fn split_entry(&self, entry: &str, folder: &Path) -> Option<(PathBuf, String)> {
        match self.labels.parse(&normalize(&self.layout.root.join(folder)), entry, false) {
            Ok(Label::Paths(pattern)) => Some((pattern.prefix(), pattern.after_prefix())),
            _ => None,
        }
    }

    /// The shortest label that names only `program` when it is written in the manifest of `package`.
    pub fn entry_for_program(&self, package: &str, program: &TargetId) -> String {
        let base = self.absolute_folder(package);
        let folder = self.absolute_folder(&program.package);
        self.labels.entry_for_program(Some(&base), &folder, program)
    }

    /// Where a line for `key` of the target's own table belongs.
    pub fn declaration_site(&self, target: &TargetId, key: &str) -> KeyLocation {
        let mut name = format!("package.metadata.runfiles.{}", target.kind.name());
        if target.kind.is_named() {
            name = format!("{name}.{}", toml_edit::Key::new(&target.name).display_repr());
        }
        let scope = TargetScope::One(target.clone());
        let mut tables = self.declared.tables_for(&target.package, &scope).into_iter();
        KeyLocation::new(self.folder(&target.package), name, tables.find(|table| table.platform.is_none()), key)
    }

    /// Where a line for `key` of a genrule's table belongs.
    pub fn genrule_site(&self, id: &GenruleId, key: &str) -> KeyLocation {
        let run = self.declared.runs.get(id);
        let name = run.map(|run| run.table_name.clone()).unwrap_or_default();
        KeyLocation::new(&id.folder, name, run.map(|run| &run.body.table), key)
    }

    /// A package's folder, relative to the root. Gives the root itself if no member has that name.
    pub(super) fn folder(&self, package: &str) -> &Path {
        let member = self.layout.packages.iter().find(|member| member.name == package);
        member.map_or(Path::new(""), |member| &member.folder)
    }

    pub(super) fn absolute_folder(&self, package: &str) -> PathBuf {
        normalize(&self.layout.root.join(self.folder(package)))
    }

    /// Expands `data`, a genrule's `srcs` or `tools`, or the argument of `$(location)`.
    pub(super) fn expand(&self, id: ArrayId) -> Arc<Expansion> {
        self.expander().expand(&self.declared, id, WalkPurpose::Data)
    }

    /// Expands `hidden` into absolute, physical paths.
    pub(super) fn hidden(&self, id: ArrayId) -> Arc<Expansion> {
        self.expander().expand(&self.declared, id, WalkPurpose::Hidden)
    }

    pub(super) fn expander(&self) -> MutexGuard<'_, Expander> {
        // The expander stores only finished results, so it is still sound after a panic in another thread.
        self.expander.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules").field("layout", &self.layout).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Package, Platform, TargetKind, TargetRole};

    #[test]
    fn a_target_has_a_limit_of_files() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, count) in [("three", 3), ("two", 2), ("five", 5)] {
            fs::create_dir(root.join(name)).unwrap();
            for index in 0..count {
                fs::write(root.join(name).join(index.to_string()), "").unwrap();
            }
        }
        let lib = TargetId { package: "a".into(), kind: TargetKind::Lib, name: "a".into() };
        let package = Package { name: "a".into(), folder: "".into(), targets: vec![lib.clone()] };
        let layout = Layout { root, build_folders: Vec::new(), packages: vec![package] };
        let platform = Platform::new("x86_64-unknown-linux-gnu".into(), Vec::new());
        for (declaration, fits) in [
            ("data = ['five']", false),
            ("data = ['five', '!five/0']", true),
            ("data = ['three', 'two']", false),
            ("data = ['three']\nlib.data = ['two']", false),
            ("data = ['three', 'three/*']\nlib.data = ['three', 'two/0']", true),
        ] {
            let manifest = format!("[package.metadata.runfiles]\n{declaration}");
            fs::write(layout.root.join("Cargo.toml"), manifest).unwrap();
            let rules = Rules::load(layout.clone()).unwrap();
            rules.expander().limit = 4;
            match rules.resolve(&lib, TargetRole::Test, &platform, &|_, _| Vec::new()) {
                Ok(resolved) => assert!(fits && resolved.files.file_count() == 4, "{declaration}"),
                Err(errors) => assert!(!fits && errors.to_string().contains("more than 4 files")),
            }
        }
        let refusal = crate::expand::too_many(Expander::new(&layout).limit);
        assert!(format!("{refusal:?}").contains("more than 2,000,000 files"));
    }
}
