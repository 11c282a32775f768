//! `run`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use data_rules::Role;

use super::generate::{self, Means};
use crate::cache::remote;
use crate::cargo::options::{CargoArgs, Common, Compilation, Features};
use crate::error::{Exit, Usage};
use crate::inputs::stage;
use crate::plan::{Planner, Resolver, runfiles_variables};
use crate::report::{self, Reporter};
use crate::util::lifetime;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Arguments for the program
    #[arg(trailing_var_arg = true)]
    args: Vec<OsString>,
    /// The package that holds the program
    #[arg(short, long, value_name = "SPEC")]
    package: Option<String>,
    /// The binary to run
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// The example to run
    #[arg(long, value_name = "NAME", conflicts_with = "bin")]
    example: Option<String>,
    #[command(flatten)]
    features: Features,
    #[command(flatten)]
    compilation: Compilation,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    remote: remote::Options,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let server = options.remote.server()?;
    let (cargo, rules) = super::open(&options.common, &options.compilation.target)?;
    let scope = CargoArgs::default().each("--package", &options.package).then(options.features.line());
    let implied = cargo.workspace.default_binary(options.package.as_deref()).filter(|_| options.example.is_none());
    let program =
        CargoArgs::default().each("--bin", options.bin.as_deref().or(implied)).each("--example", &options.example);
    let (build, invocation) = cargo.program(scope.clone().then(options.compilation.line()), program)?;
    let executable = invocation.executable.context("`cargo run` named no executable")?;
    let artifact = build.artifacts.iter().find(|artifact| artifact.executable.as_ref() == Some(&executable));
    let (id, target) = (artifact.and_then(|artifact| Some((artifact.id.as_ref()?, artifact.target.as_deref()))))
        .ok_or_else(|| Usage("the program is not in a member of the workspace".to_owned()))?;

    // An example is built with dev-dependencies, which can turn optional dependencies on.
    let built_as = if options.example.is_some() { Role::Test } else { Role::Program };
    let on_fetch = report::archives::listener(options.common.quiet);
    let mut planner =
        Planner::new(Resolver::new(&cargo, &rules, scope, built_as), &options.compilation, "dev", &on_fetch);
    let mut reporter = Reporter::aside(&options.common);
    let means = Means::new(options.compilation.jobs, server);
    let inputs = generate::planned(&mut planner, &build, means, &mut reporter, |planner| {
        planner.provide(id, Role::Program, target)
    })?;
    let mut command = Command::new(&invocation.command[0]);
    command.args(&invocation.command[1..]).args(&options.args).env_clear();
    command.envs(cargo.launcher.inherited()).envs(&invocation.env).envs(runfiles_variables(&inputs, &executable));
    stage::stage(&cargo.workspace, [&(executable, inputs.runfiles)])?;
    lifetime::hand_over(command)
}
