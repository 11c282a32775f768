//! A file for each verb, which only wires the other modules together.

pub(crate) mod build_info;
pub(crate) mod check;
pub(crate) mod clean;
pub(crate) mod completions;
pub(crate) mod fetch;
pub(crate) mod fix;
mod generate;
pub(crate) mod init;
pub(crate) mod nextest;
pub(crate) mod query;
pub(crate) mod run;
pub(crate) mod stage;
pub(crate) mod test;

use std::process::ExitCode;

use anyhow::Result;
use data_rules::Rules;

use crate::cargo::options::Common;
use crate::cargo::{Build, Cargo, Invocation};
use crate::cli::Command;
use crate::error::Exit;
use crate::plan::{Planner, Task, TestEnv};
use crate::report;

pub(crate) fn run(command: Command) -> ExitCode {
    let result = match command {
        Command::Test(options) => test::run(&options),
        Command::Nextest(options) => nextest::run(&options),
        Command::Fix(options) => fix::run(&options),
        Command::StageRunfiles(options) => stage::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Query(question) => query::run(&question),
        Command::BuildInfo(options) => build_info::run(&options),
        Command::Fetch(options) => fetch::run(&options),
        Command::Clean(options) => clean::run(&options),
        Command::Init(options) => init::run(&options),
        Command::Completions(options) => Ok(completions::run(&options, crate::cli::definition())),
    };
    result.inspect_err(report::error).unwrap_or_else(|error| Exit::of_error(&error)).into()
}

/// Finds the workspace and reads its declarations.
fn open(options: &Common, targets: &[String]) -> Result<(Cargo, Rules)> {
    report::use_colour(options.color);
    let cargo = Cargo::open(options, targets)?;
    report::github::use_workspace(&cargo.workspace.root);
    let rules = Rules::load(cargo.workspace.layout())?;
    report::diagnostics(rules.warnings());
    Ok((cargo, rules))
}

/// Plans the tests, and stages them unless they still wait for genrules.
fn staged_tests(
    planner: &mut Planner<'_>,
    build: &Build,
    invocations: &[Invocation],
    test_env: &[TestEnv],
) -> Result<Vec<Task>> {
    let tests = planner.tests(build, invocations, test_env)?;
    if !planner.is_waiting() {
        crate::stage::stage(&planner.resolver.cargo.workspace, tests.iter().flat_map(|test| &test.action.trees))?;
    }
    Ok(tests)
}
