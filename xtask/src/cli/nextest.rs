//! `nextest`.

use std::ffi::OsString;
use std::sync::{Arc, mpsc};

use anyhow::Result;
use clap::Args;
use data_rules::TargetRole;

use super::open::open;
use crate::cargo::ProgramBuilder;
use crate::cargo::options::CargoArgs;
use crate::error::Exit;
use crate::nextest::{self, Arguments};
use crate::plan;
use crate::report::{self, Reporter};
use crate::sandbox::Backend;
use crate::session::ExecutionOptions;
use crate::verdict::event::Event;

/// nextest's status for a run in which a test failed.
const TEST_RUN_FAILED: u8 = 100;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// What `cargo nextest run` takes, and `--sandbox BACKEND` and `--test-env NAME[=VALUE]` as for `test`
    #[arg(allow_hyphen_values = true)]
    args: Vec<OsString>,
    /// Filters, and the flags of Rust's test harness that nextest knows
    #[arg(last = true)]
    rest: Vec<OsString>,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    // clap leaves a `--` among the `args`, unless it comes first.
    let words =
        CargoArgs(options.args.clone()).flag("--", !options.rest.is_empty()).then(CargoArgs(options.rest.clone()));
    let arguments = Arguments::scan(&words.0)?;
    let known = &arguments.known;
    let selection = &known.selection;
    let compilation = &known.selection.compilation;
    let execution = ExecutionOptions { sandbox: known.sandbox, jobs: compilation.jobs, ..Default::default() };
    let session = open(&known.common, &compilation.target, execution)?;
    nextest::require_installed(&session.cargo)?;
    let wrappers = nextest::check_wrappers(&session.cargo, &arguments)?;
    let mut reporter = Reporter::aside(&known.common);
    let report = &mut |event| reporter.report(event);
    let rest = CargoArgs::of(&["--"]);
    // The error is ignored: if the build cannot be observed, Cargo builds without observation.
    let _ = session.observe(&session.cargo.test_line(selection.line(), false, rest.clone()), report);
    let (build, mut invocations) = session.cargo.tests(selection.line(), false, rest)?;
    // nextest runs no doctests.
    invocations.retain(|invocation| invocation.executable.is_some());

    let build = Arc::new(build);
    let tests = plan::identify(&build, invocations)?;
    session.start_after(&build)?;
    let programs = ProgramBuilder::new(&session.cargo, compilation, "test");
    let mut planner = session.planner(session.resolver(selection.scope(), TargetRole::Test), programs);
    planner.overrides.env.clone_from(&known.test_env);
    // The session can finish before the tests run, because only genrules are cached under nextest.
    let tasks = session.finish(session.plan(&mut planner, &build, &tests, report), report)?;
    let executors = session.executors(&build, report)?;
    let switch = plan::update_switch(tasks.iter(), &session.cargo.launcher.env)
        .filter(|_| executors.sandbox.backend == Backend::Namespace);
    let warnings = switch.map(|text| text + "; use `cargo xtask test --update`").into_iter().chain(wrappers);
    let judge = session.judge(executors);
    let skipped =
        tasks.iter().filter_map(|task| Some(Event::Finished(Box::new(judge.skip(task, task.unmet.as_ref()?)))));
    warnings.map(Event::Warning).chain(skipped).for_each(report);

    let (keep, kept) = mpsc::channel();
    let exit = nextest::run(judge, executors.uncached(), &arguments, (&tests, &tasks), &|mut verdict| {
        let (details, is_worth_repeating) = report::nextest::details(&mut verdict);
        is_worth_repeating.then(|| keep.send(verdict).ok());
        details
    })?;
    let verdicts: Vec<_> = kept.try_iter().collect();
    // nextest passes a test whose retry succeeds. A touch in any attempt must still fail the run.
    let is_forgiven =
        matches!(exit, Exit::Passed | Exit::Child(0)) && verdicts.iter().any(|verdict| !verdict.undeclared.is_empty());
    report::nextest::afterword(verdicts, is_forgiven);
    Ok(if is_forgiven { Exit::Child(TEST_RUN_FAILED) } else { exit })
}
