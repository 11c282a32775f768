//! Edits the root manifest: the workspace's name, and the `workspace` table that a lone package needs for the name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{Metadata, Package};

use super::PendingEdits;
use crate::adopt::edit;
use crate::cargo::relative;
use crate::files;

pub(super) const MANIFEST: &str = "Cargo.toml";

pub(super) fn name(draft: &mut PendingEdits, metadata: &Metadata) -> Result<()> {
    let declared = &metadata.workspace_metadata["runfiles"];
    if !declared["name"].is_null() {
        return Ok(());
    }
    let package = metadata.root_package().map(|package| package.name.as_str());
    let mut name = plain(package.or(metadata.workspace_root.file_name()).unwrap_or_default());
    // Archives stand beside the workspace in a runfiles tree, so the name must differ from every archive's.
    while !declared["archive"][&name].is_null() {
        name.push_str("-workspace");
    }
    draft.edit(MANIFEST, &format!("the workspace name `{name}`"), |manifest| {
        edit::table(manifest, "workspace.metadata.runfiles")?.insert("name", toml_edit::value(&name));
        Ok(())
    })
}

/// Sets `build = "needed"` if `build` is unset. A workspace that already has a name is not new, and is left alone.
pub(super) fn build_scope(draft: &mut PendingEdits, metadata: &Metadata) -> Result<()> {
    let declared = &metadata.workspace_metadata["runfiles"];
    if !declared["name"].is_null() || !declared["build"].is_null() {
        return Ok(());
    }
    draft.edit(
        MANIFEST,
        "`build = \"needed\"`, so that `test` builds only what the cache cannot answer for",
        |manifest| {
            edit::table(manifest, "workspace.metadata.runfiles")?.insert("build", toml_edit::value("needed"));
            Ok(())
        },
    )
}

/// Keeps the packages in these folders out of the workspace.
pub(super) fn exclude(draft: &mut PendingEdits, folders: &[String]) -> Result<()> {
    if folders.is_empty() {
        return Ok(());
    }
    let what = format!("`workspace.exclude`, so that packages in {} stay outside the workspace", folders.join(", "));
    add_to_list(draft, &what, "exclude", folders)
}

/// Adds `values` to the list `key` in the `workspace` table. `what` describes the change in the report.
pub(super) fn add_to_list(draft: &mut PendingEdits, what: &str, key: &str, values: &[String]) -> Result<()> {
    let values: Vec<_> = values.iter().map(String::as_str).collect();
    draft.edit(MANIFEST, what, |manifest| edit::append(edit::table(manifest, "workspace")?, key, &values))
}

/// The package's folder, from the workspace root.
pub(super) fn folder_of(metadata: &Metadata, package: &Package) -> PathBuf {
    relative(package.manifest_path.with_file_name("").as_std_path(), metadata.workspace_root.as_std_path())
}

fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).filter(|word| !word.is_empty());
    Some(words.collect::<Vec<_>>().join("-")).filter(|name| !name.is_empty()).unwrap_or_else(|| "_main".to_owned())
}

/// Excludes the folders of a lone package that hold other packages. Once there is a `workspace` table, Cargo would make
/// members of the packages that are dependencies, and refuse to build the others.
pub(super) fn keep_others_out(draft: &mut PendingEdits, metadata: &Metadata) -> Result<()> {
    let root = metadata.workspace_root.as_std_path();
    let target = metadata.target_directory.as_std_path();
    let mut folders = std::collections::BTreeSet::new();
    let mut add = |path: &Path| {
        let top = path.strip_prefix(root).ok().and_then(|path| path.iter().next());
        folders.extend(top.map(|top| top.to_string_lossy().into_owned()));
    };
    let mut pending = vec![root.to_owned()];
    while let Some(folder) = pending.pop() {
        for path in files::names_in(&folder).unwrap_or_default().into_iter().map(|name| folder.join(name)) {
            if path.join(MANIFEST).is_file() {
                add(&path);
            } else if path.is_dir() {
                let is_skipped = path == target || path.ends_with(".git") || path.join("CACHEDIR.TAG").exists();
                pending.extend((!is_skipped && !path.is_symlink()).then_some(path));
            } else if writes_packages(&path) {
                add(target);
            }
        }
    }
    exclude(draft, &Vec::from_iter(folders))
}

/// True if `path` looks like the source of a test that creates a package in the build folder.
fn writes_packages(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rs")
        && path.is_file()
        && fs::read_to_string(path).is_ok_and(|text| text.contains("[package]") || text.contains("CARGO_TARGET_TMPDIR"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_valid_name() {
        for (folder, name) in [("my_shop-2", "my_shop-2"), (".my \"shop\" (1)", "my-shop-1"), ("…", "_main")] {
            assert_eq!(super::plain(folder), name);
        }
    }
}
