//! `run`.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use data_rules::TargetRole;

use super::open::open;
use crate::cargo::ProgramBuilder;
use crate::cargo::options::{CargoArgs, CommonOptions, CompilationFlags, FeatureFlags};
use crate::error::{Exit, UsageError};
use crate::inputs::stage;
use crate::plan::runfiles_variables;
use crate::reapi;
use crate::report::Reporter;
use crate::session::ExecutionOptions;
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
    features: FeatureFlags,
    #[command(flatten)]
    compilation: CompilationFlags,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    remote: reapi::Options,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let execution = ExecutionOptions { jobs: options.compilation.jobs, ..Default::default() };
    let session = open(&options.common, &options.compilation.target, execution)?.with_remotes(&options.remote)?;
    let cargo = &session.cargo;
    let scope = CargoArgs::default().each("--package", &options.package).then(options.features.line());
    let implied = cargo.workspace.default_binary(options.package.as_deref()).filter(|_| options.example.is_none());
    let program =
        CargoArgs::default().each("--bin", options.bin.as_deref().or(implied)).each("--example", &options.example);
    let (build, invocation) = cargo.program(scope.clone().then(options.compilation.line()), program)?;
    let build = Arc::new(build);
    let executable = invocation.executable.context("`cargo run` named no executable")?;
    let artifact = build.artifacts.iter().find(|artifact| artifact.executable.as_ref() == Some(&executable));
    let (id, target) = (artifact.and_then(|artifact| Some((artifact.id.as_ref()?, artifact.target.as_deref()))))
        .ok_or_else(|| UsageError("the program is not in a member of the workspace".to_owned()))?;

    // An example is built with dev-dependencies, which can turn optional dependencies on.
    let built_as = if options.example.is_some() { TargetRole::Test } else { TargetRole::Program };
    let mut planner =
        session.planner(session.resolver(scope, built_as), ProgramBuilder::new(cargo, &options.compilation, "dev"));
    let mut reporter = Reporter::aside(&options.common);
    let report = &mut |event| reporter.report(event);
    let needed = planner.needs(id, TargetRole::Program, target)?;
    session.finish(session.generate(&mut planner, &build, needed, report), report)?;
    let inputs = planner.inputs(id, TargetRole::Program, target)?;
    let mut command = Command::new(&invocation.command[0]);
    command.args(&invocation.command[1..]).args(&options.args).env_clear();
    command.envs(cargo.launcher.inherited()).envs(&invocation.env).envs(runfiles_variables(&inputs, &executable));
    stage::stage(&cargo.workspace, [&(executable, inputs.runfiles)])?;
    // Prunes here, because the session may never be dropped once the program takes over the process.
    stage::prune(&cargo.workspace);
    lifetime::hand_over(command)
}
