//! `test`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use data_rules::Role;

use crate::cargo::options::{Common, Line, Selection, cpus};
use crate::error::Exit;
use crate::event::Event;
use crate::execute::Executor;
use crate::plan::{Planner, Resolver, TestEnv};
use crate::report::{Format, Reporter};
use crate::sandbox::{Backend, Choice, Sandbox};
use crate::schedule::Schedule;
use crate::stage;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this
    filter: Option<OsString>,
    /// Arguments for each test binary
    #[arg(last = true)]
    args: Vec<OsString>,
    /// How tests are kept from undeclared files
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    sandbox: Choice,
    /// Give every test this variable, with this value or else with yours
    #[arg(long, value_name = "NAME[=VALUE]")]
    test_env: Vec<TestEnv>,
    /// Stop at the first target that fails
    #[arg(long, overrides_with = "no_fail_fast")]
    fail_fast: bool,
    /// Run every target, whatever fails, as is the default
    #[arg(long)]
    no_fail_fast: bool,
    /// Run only doctests
    #[arg(long)]
    doc: bool,
    /// Build and stage, but run nothing
    #[arg(long, conflicts_with = "doc")]
    no_run: bool,
    /// How results are printed
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    common: Common,
}

/// The test harness's flags whose purpose is what they print.
const PRINTING_FLAGS: [&str; 6] = ["--nocapture", "--no-capture", "--show-output", "--list", "--help", "-h"];

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Selection { packages, features, compilation, .. } = &options.selection;
    let (cargo, rules) = super::open(&options.common, &compilation.target)?;
    let rest = Line(options.filter.iter().cloned().chain(["--".into()]).chain(options.args.clone()).collect());
    let (build, invocations) = cargo.tests(options.selection.line(), options.doc, rest)?;

    let resolver = Resolver::new(&cargo, &rules, packages.line().then(features.line()), Role::Test);
    let tests = Planner::new(resolver, compilation, "test").tests(&build, invocations, &options.test_env)?;
    stage::stage(&cargo.workspace, tests.iter().flat_map(|test| &test.trees))?;
    if options.no_run {
        return Ok(Exit::Passed);
    }

    let show_output = options.args.iter().any(|word| PRINTING_FLAGS.iter().any(|flag| word == flag));
    let mut reporter = Reporter::new(options.message_format, &options.common, show_output);
    let sandbox = Sandbox::new(options.sandbox, &cargo, &build)?;
    if sandbox.backend == Backend::None {
        let why = sandbox.fallback.as_deref().unwrap_or_default();
        reporter
            .report(Event::Warning(format!("tests run without a sandbox, so undeclared files are not hidden\n{why}")));
    }
    reporter.report(Event::RunStarted { targets: tests.len(), sandbox: sandbox.backend });
    let schedule = Schedule { jobs: compilation.jobs.unwrap_or_else(cpus), fail_fast: options.fail_fast };
    let summary =
        schedule.run(&Executor::new(&cargo, &build, &rules, &sandbox), &tests, |event| reporter.report(event))?;
    let exit = match &summary {
        summary if summary.interrupted => Exit::Interrupted,
        summary if summary.set_up_failed => Exit::SetUpFailed,
        summary if summary.failed.is_empty() => Exit::Passed,
        _ => Exit::TestsFailed,
    };
    reporter.report(Event::RunFinished(summary));
    Ok(exit)
}
