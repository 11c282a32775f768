//! Cargo's own description of a workspace, for those who edit its manifests.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::{Metadata, MetadataCommand};

use super::options::Common;

/// Needs no network, and writes nothing.
pub(crate) fn metadata(options: &Common) -> Result<Metadata> {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(["metadata", "--no-deps", "--format-version=1"]).args(options.line().0).stdin(Stdio::null());
    let json = super::launcher::output_of(&mut command, "cargo metadata")?;
    MetadataCommand::parse(json).context("cannot read what `cargo metadata` printed")
}
