//! `check`.

use anyhow::Result;
use clap::Args;
use data_rules::{TargetId, TargetKind, TargetRole};

use super::open::open;
use crate::adopt::packaged;
use crate::cargo::options::{CargoArgs, CommonOptions, FeatureFlags};
use crate::error::Exit;
use crate::plan::{Resolver, for_all};
use crate::report::{self, Format};
use crate::session::Session;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Name the declared files that `cargo package` would leave out
    #[arg(long)]
    packaged: bool,
    /// How to print what --packaged finds
    #[arg(long, value_name = "FORMAT", value_enum, requires = "packaged")]
    message_format: Option<Format>,
    /// Check the tables that apply to this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Session { cargo, rules, .. } = &open(&options.common, options.target.as_slice(), Default::default())?;
    let platform = cargo.toolchain.main_platform();
    rules.check(platform)?;
    if options.packaged {
        // This check returns before the dependency graph is resolved, which would make Cargo write the lockfile.
        let audits = packaged::audit(cargo, rules)?;
        report::packaged::audits(&audits, options.message_format.unwrap_or_default(), options.common.quiet);
        let is_whole = audits.iter().flat_map(|audit| &audit.contents).all(|contents| contents.omissions.is_empty());
        return Ok(if is_whole { Exit::Passed } else { Exit::BadUsage });
    }
    // Some faults, such as two values for one key, show only when a target's tables are put together.
    let resolver =
        Resolver::new(cargo, rules, CargoArgs::of(&["--workspace"]).then(options.features.line()), TargetRole::Test);
    let uses = cargo.workspace.targets().flat_map(|id| roles(id).iter().map(move |role| (id, *role)));
    for_all(uses, |(id, role)| resolver.resolve(id, role, platform).map(drop))?;
    if !options.common.quiet {
        let packages = report::counted(cargo.workspace.members.len(), "package");
        report::status("Checked", &format!("the declarations of {packages}"));
    }
    Ok(Exit::Passed)
}

/// The roles in which the target `id` can be built: as a test, and for a binary or example also as a program.
fn roles(id: &TargetId) -> &'static [TargetRole] {
    if matches!(id.kind, TargetKind::Bin | TargetKind::Example) {
        &[TargetRole::Program, TargetRole::Test]
    } else {
        &[TargetRole::Test]
    }
}
