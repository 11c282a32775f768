//! Where the user's workspace gets our packages from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::Metadata;
use toml_edit::{InlineTable, Item};

use super::PendingEdits;
use super::workspace::{self, MANIFEST};
use crate::cargo::relative;
use crate::error::UsageError;
use crate::files::{PathResolution, slashed};

pub(crate) enum DependencySource {
    Git(String),
    /// A checkout of our repository, or the folder of a package in it.
    Path(PathBuf),
}

/// A package of this repository that `init` can add as a dependency.
pub(super) struct OfferedPackage {
    pub(super) name: &'static str,
    folder: &'static str,
}

pub(super) const TOOL: OfferedPackage = OfferedPackage { name: "cargo-runfiles", folder: "xtask" };
pub(super) const BUILD_INFO: OfferedPackage =
    OfferedPackage { name: "cargo-runfiles-build-info", folder: "build-info" };

impl DependencySource {
    /// The dependency entry for `package`, to put in the manifest in `user`, a folder given from the workspace root.
    pub(super) fn dependency(
        &self,
        draft: &mut PendingEdits,
        metadata: &Metadata,
        package: &OfferedPackage,
        user: &Path,
    ) -> Result<InlineTable> {
        let given = match self {
            Self::Git(url) => return Ok(InlineTable::from_iter([("git", url)])),
            Self::Path(given) => given,
        };
        let folder = package.find(draft, given)?;
        let root = PathResolution::of(&draft.root).end;
        let inside = folder.parent().and_then(|checkout| checkout.strip_prefix(&root).ok());
        // Cargo makes any path dependency below the root a workspace member, unless it is excluded.
        if let Some(checkout) = inside.filter(|_| metadata.packages.iter().all(|member| member.name != package.name)) {
            let outermost = if checkout == Path::new("") { &relative(&folder, &root) } else { checkout };
            workspace::exclude(draft, &[slashed(outermost)])?;
        }
        let path = match given.is_absolute() && inside.is_none() {
            true => folder,
            false => relative(&folder, &PathResolution::of(&root.join(user)).end),
        };
        let text = path.to_str().with_context(|| format!("a manifest cannot hold the path {}", path.display()))?;
        Ok(InlineTable::from_iter([("path", text.replace(std::path::MAIN_SEPARATOR, "/"))]))
    }
}

impl OfferedPackage {
    /// Finds this package's absolute folder, from the path that the user gave to `--path`.
    fn find(&self, draft: &PendingEdits, given: &Path) -> Result<PathBuf> {
        let start = PathResolution::of(&std::path::absolute(given)?).end;
        let holds_it = |folder: &PathBuf| {
            let name = draft.value(folder.join(MANIFEST), &["package", "name"]).unwrap_or_default();
            name.as_ref().and_then(Item::as_str) == Some(self.name)
        };
        let sibling = start.join(MANIFEST).is_file().then(|| start.with_file_name(self.folder));
        let found = [start.join(self.folder), start].into_iter().chain(sibling).find(holds_it);
        let help = "help: give --path a checkout of cargo-runfiles";
        Ok(found
            .ok_or_else(|| UsageError(format!("there is no package `{}` in {}\n{help}", self.name, given.display())))?)
    }
}
