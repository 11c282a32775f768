//! What every verb does first.

use anyhow::Result;

use crate::cargo::Cargo;
use crate::cargo::options::Common;
use crate::report;
use crate::session::{ExecutionOptions, Session};

/// Finds the workspace and reads its declarations.
pub(super) fn open(common: &Common, targets: &[String], options: ExecutionOptions) -> Result<Session> {
    report::use_colour(common.color);
    let cargo = Cargo::open(common, targets)?;
    report::github::use_workspace(&cargo.workspace.root);
    let session = Session::new(cargo, options, report::archives::listener(common.quiet))?;
    report::diagnostics(session.rules.warnings());
    Ok(session)
}
