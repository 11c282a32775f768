//! `check`.

use anyhow::Result;
use clap::Args;
use data_rules::{Role, TargetId, TargetKind};

use crate::cargo::options::{Common, Features, Line};
use crate::error::Exit;
use crate::plan::{Resolver, for_all};
use crate::report;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Check the tables that apply to this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    features: Features,
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let (cargo, rules) = super::open(&options.common, options.target.as_slice())?;
    let platform = cargo.toolchain.main_platform();
    rules.check(platform)?;
    // Some faults, such as two values for one key, show only when a target's tables are put together.
    let resolver = Resolver::new(&cargo, &rules, Line::of(&["--workspace"]).then(options.features.line()), Role::Test);
    let uses = cargo.workspace.targets().flat_map(|id| roles(id).iter().map(move |role| (id, *role)));
    for_all(uses, |(id, role)| resolver.resolve(id, role, platform).map(drop))?;
    if !options.common.quiet {
        report::status(
            "Checked",
            &format!("the declarations of {}", report::counted(cargo.workspace.members.len(), "package")),
        );
    }
    Ok(Exit::Passed)
}

/// The ways in which a target can be built.
fn roles(id: &TargetId) -> &'static [Role] {
    if matches!(id.kind, TargetKind::Bin | TargetKind::Example) { &[Role::Program, Role::Test] } else { &[Role::Test] }
}
