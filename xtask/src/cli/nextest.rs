//! `nextest`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use data_rules::Role;

use super::generate;
use crate::cargo::options::{CargoArgs, Selection};
use crate::error::Exit;
use crate::exec::runner::Wishes;
use crate::nextest::{self, Arguments};
use crate::plan::{self, Planner, Resolver};
use crate::report::{self, Reporter};
use crate::sandbox::Backend;
use crate::session::Engine;
use crate::verdict::event::Event;
use crate::verdict::judge::Executor;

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
    let Selection { packages, features, compilation, .. } = &known.selection;
    let (cargo, rules) = super::open(&known.common, &compilation.target)?;
    nextest::require_installed(&cargo)?;
    let wrappers = nextest::check_wrappers(&cargo, &arguments)?;
    let (build, mut invocations) = cargo.tests(known.selection.line(), false, CargoArgs::of(&["--"]))?;
    // nextest runs no doctests.
    invocations.retain(|invocation| invocation.executable.is_some());

    let mut reporter = Reporter::aside(&known.common);
    let on_fetch = report::archives::listener(known.common.quiet);
    let resolver = Resolver::new(&cargo, &rules, packages.line().then(features.line()), Role::Test);
    let mut planner = Planner::new(resolver, compilation, "test", &on_fetch);
    let plan = |planner: &mut Planner<'_>| super::staged_tests(planner, &build, &invocations, &known.test_env);
    let mut tests = plan(&mut planner)?;
    // Only genrules are cached.
    let engine = Engine::start(&cargo, &build, known.sandbox, planner.is_waiting())?;
    let switch = plan::update_switch(&tests).filter(|_| engine.sandbox.backend == Backend::Namespace).map(|name| {
        format!("{name} asks tests to rewrite files, but their writes are thrown away; use `cargo xtask test --update`")
    });
    for text in engine.sandbox.warning().into_iter().chain(switch).chain(wrappers) {
        reporter.report(Event::Warning(text));
    }

    let (ended, events) = engine.run(Wishes::default(), |runner| {
        if planner.is_waiting() {
            generate::run_pending(&mut planner, runner, compilation.jobs, &mut reporter)?;
            tests = plan(&mut planner)?;
        }
        let executor = Executor { rules: &rules, runner };
        for verdict in tests.iter().filter_map(|test| Some(executor.skip(test, test.unmet.as_ref()?))) {
            reporter.report(Event::Finished(Box::new(verdict)));
        }
        nextest::run(&executor, &arguments, &invocations, &tests)
    });
    events.into_iter().for_each(|event| reporter.report(event));
    let (exit, verdicts) = ended?;
    // nextest forgives a failure that a retry does not repeat.
    let is_forgiven =
        matches!(exit, Exit::Passed | Exit::Child(0)) && verdicts.iter().any(|verdict| !verdict.undeclared.is_empty());
    report::nextest::afterword(verdicts, is_forgiven);
    Ok(if is_forgiven { Exit::Child(TEST_RUN_FAILED) } else { exit })
}
