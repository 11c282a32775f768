//! `init`: sets a workspace up. Each step drafts what is missing, or says what only the user can do.

mod alias;
mod draft;
mod source;
mod stamp;
mod templates;
mod workspace;
mod xtask;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Metadata, Package};

use crate::cargo::{Launcher, options::CommonOptions};
pub(crate) use draft::InitOutcome;
use draft::PendingEdits;
pub(crate) use source::DependencySource;
pub(crate) use stamp::BuildInfoFeature;

/// The optional parts of `init`: an xtask crate and packages to stamp, each with the source of its dependency.
pub(crate) struct InitRequest<'a> {
    pub(crate) xtask_crate: Option<&'a DependencySource>,
    pub(crate) stamped: Vec<(&'a str, &'a DependencySource)>,
    pub(crate) stamp: BuildInfoFeature,
}

/// Writes all that the workspace's set-up lacks. If a step fails, nothing is changed.
pub(crate) fn set_up(request: &InitRequest<'_>, options: &CommonOptions) -> Result<InitOutcome> {
    let metadata = |options: &CommonOptions| anyhow::Ok(Launcher::new(options)?.metadata()?.0);
    let root = metadata(options)?.workspace_root.into_std_path_buf();
    // Cargo's default members depend on the manifest that it starts from, so it is asked at the root.
    let at_root = CommonOptions { manifest_path: Some(root.join("Cargo.toml")), ..options.clone() };
    let before = metadata(&at_root)?;

    let mut draft = PendingEdits::new(&root);
    let is_lone = draft.value(workspace::MANIFEST, &["workspace"])?.is_none();
    for (package, source) in &request.stamped {
        stamp::wire(&mut draft, &before, package, source, request.stamp)?;
    }
    if is_lone {
        workspace::keep_others_out(&mut draft, &before)?;
    }
    workspace::name(&mut draft, &before)?;
    workspace::build_scope(&mut draft, &before)?;
    let xtask = xtask::set_up(&mut draft, &before, request.xtask_crate)?;
    alias::set_up(&mut draft, xtask)?;
    draft.write(|| {
        let after = metadata(&at_root).context("Cargo refuses the result")?;
        let members = |metadata: &Metadata| folders(metadata, metadata.workspace_packages());
        let defaults = |metadata: &Metadata| folders(metadata, metadata.workspace_default_packages());
        let mut expected = members(&before);
        expected.extend((xtask == xtask::XtaskCrateState::New).then(|| xtask::NAME.into()));
        ensure!(members(&after) == expected, "the members of the workspace would change");
        ensure!(defaults(&after) == defaults(&before), "the default members of the workspace would change");
        Ok(())
    })
}

fn folders(metadata: &Metadata, packages: Vec<&Package>) -> BTreeSet<PathBuf> {
    packages.into_iter().map(|package| workspace::folder_of(metadata, package)).collect()
}
