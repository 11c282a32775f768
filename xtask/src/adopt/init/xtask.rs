//! A crate in the user's workspace that runs our commands, so that nobody has to install them.

use std::path::Path;

use anyhow::Result;
use cargo_metadata::Metadata;
use toml_edit::{Item, Value};

use super::source::TOOL;
use super::workspace::{MANIFEST, add_to_list, folder_of};
use super::{DependencySource, PendingEdits, templates};
use crate::adopt::edit;
use crate::files::slashed;

/// The name of the xtask package and of its folder.
pub(super) const NAME: &str = "xtask";

/// The state of the workspace's xtask crate.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum XtaskCrateState {
    Absent,
    /// The pending edits create the crate.
    New,
    /// The crate exists, and depends on our library.
    Ours,
    /// The crate exists for another purpose, so `cargo xtask` is left to it.
    Foreign,
}

const HOW_TO_MOUNT: &str =
    "write `cargo runfiles` where the manual has `cargo xtask`, or mount the commands in that crate:

    // Cargo.toml: depend on `cargo-runfiles`
    // in its clap enum
    #[command(subcommand)]
    Runfiles(cargo_runfiles::Command),    // and call `.run()` on it
    // first in `main`
    if let Some(status) = cargo_runfiles::serve_if_asked() { return status; }
";

/// ManifestDrafts the xtask crate, if a `source` for our library is given and no such crate exists yet.
pub(super) fn set_up(
    draft: &mut PendingEdits,
    metadata: &Metadata,
    source: Option<&DependencySource>,
) -> Result<XtaskCrateState> {
    let member = metadata.packages.iter().find(|package| package.name == NAME);
    if member.is_some_and(|member| member.dependencies.iter().any(|dependency| dependency.name == TOOL.name)) {
        return Ok(XtaskCrateState::Ours);
    }
    let folder = member.map_or(NAME.into(), |member| folder_of(metadata, member));
    if draft.root.join(&folder).join(MANIFEST).exists() {
        draft.note(format!("`{}` is already an xtask crate, and was left", slashed(&folder)), HOW_TO_MOUNT);
        return Ok(XtaskCrateState::Foreign);
    }
    let Some(source) = source else {
        return Ok(XtaskCrateState::Absent);
    };
    let is_empty = draft.root.join(NAME).read_dir().is_ok_and(|mut entries| entries.next().is_none());
    anyhow::ensure!(
        is_empty || draft.root.join(NAME).symlink_metadata().is_err(),
        crate::error::UsageError(format!(
            "`{NAME}` exists and is not a crate\nhelp: move it, or leave out --xtask-crate"
        ))
    );

    let dependency = source.dependency(draft, metadata, &TOOL, &folder)?;
    let manifest = edit::edited(templates::XTASK_MANIFEST, |manifest| {
        edit::table(manifest, "dependencies")?.insert(TOOL.name, toml_edit::value(dependency));
        Ok(())
    })?;
    draft.put(folder.join(MANIFEST), "the xtask crate", manifest);
    draft.put(folder.join("src/main.rs"), "its `main`", templates::XTASK_MAIN.to_owned());
    keep_out_of_defaults(draft, metadata)?;
    add_to_list(draft, "the member `xtask`", "members", &[NAME.to_owned()])?;
    Ok(XtaskCrateState::New)
}

/// Sets `default-members`. Without it, `cargo test` in a virtual workspace would unify our features with the user's.
fn keep_out_of_defaults(draft: &mut PendingEdits, metadata: &Metadata) -> Result<()> {
    if metadata.root_package().is_some() || draft.value(MANIFEST, &["workspace", "default-members"])?.is_some() {
        return Ok(());
    }
    // Globs such as `crates/*` stay, so that they take in later members too.
    let members = draft.value(MANIFEST, &["workspace", "members"])?;
    let members = members.iter().filter_map(Item::as_array).flatten().filter_map(Value::as_str);
    let is_above_members = |folder: &&str| !folder.contains(['*', '?', '[']) && Path::new(folder) != Path::new(".");
    let globbed: Vec<_> = members.filter_map(|entry| entry.strip_suffix("/*")).filter(is_above_members).collect();
    let folders = metadata.packages.iter().map(|package| folder_of(metadata, package));
    let others = folders.filter(|folder| !globbed.iter().any(|parent| folder.parent() == Some(Path::new(parent))));
    let mut entries: Vec<_> = globbed.iter().map(|parent| format!("{parent}/*")).collect();
    entries.extend(others.map(|folder| slashed(&folder)));
    entries.sort();

    draft.note(
        "`default-members` keeps the xtask crate out of plain `cargo build` and `cargo test`",
        "when you add to `members`, add to `default-members` too",
    );
    add_to_list(draft, "`default-members`", "default-members", &entries)
}
