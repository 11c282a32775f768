//! Opens a session, which is the first step of every command that reads declarations.

use anyhow::Result;
use data_rules::Rules;

use crate::cargo::Cargo;
use crate::cargo::options::CommonOptions;
use crate::report;
use crate::session::{ExecutionOptions, Session};

/// Finds the workspace and reads its declarations.
pub(super) fn open(common: &CommonOptions, targets: &[String], options: ExecutionOptions) -> Result<Session> {
    open_with(common, targets, options, |cargo| Ok(Rules::load(cargo.workspace.layout())?))
}

/// Like [`open`], but calls `load` to read the declarations.
pub(super) fn open_with(
    common: &CommonOptions,
    targets: &[String],
    options: ExecutionOptions,
    load: impl FnOnce(&Cargo) -> Result<Rules>,
) -> Result<Session> {
    report::use_colour(common.color);
    let cargo = Cargo::open(common, targets)?;
    report::github::use_workspace(&cargo.workspace.root);
    let rules = load(&cargo)?;
    report::diagnostics(rules.warnings());
    Session::new(cargo, rules, options, report::archives::listener(common.quiet))
}
