//! `test`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use data_rules::Role;

use crate::cache::{Cache, CacheFolder, History};
use crate::cargo::options::{Common, Line, Selection};
use crate::error::Exit;
use crate::event::Event;
use crate::execute::Executor;
use crate::plan::{Planner, Resolver, TestEnv};
use crate::report::{Format, Reporter};
use crate::runner::Runner;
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
    /// Run every target, and neither read nor write cached results
    #[arg(long)]
    no_cache: bool,
    /// Say of each target that runs what changed, or why its result is not kept
    #[arg(long)]
    explain: bool,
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
    let folder = CacheFolder::locate()?;
    let (built, history) = std::thread::scope(|scope| {
        let history = scope.spawn(|| History::load(folder.clone(), &cargo.workspace.root, !options.no_cache));
        (cargo.tests(options.selection.line(), options.doc, rest), history.join().expect("reading does not panic"))
    });
    let (build, invocations) = built?;

    let resolver = Resolver::new(&cargo, &rules, packages.line().then(features.line()), Role::Test);
    let (tests, sandbox) = std::thread::scope(|scope| {
        let sandbox = scope.spawn(|| Sandbox::new(options.sandbox, &cargo, &build));
        let tests = Planner::new(resolver, compilation, "test").tests(&build, invocations, &options.test_env)?;
        stage::stage(&cargo.workspace, tests.iter().flat_map(|test| &test.action.trees))?;
        anyhow::Ok((tests, sandbox.join().expect("a probe does not panic")))
    })?;
    if options.no_run {
        return Ok(Exit::Passed);
    }

    let show_output = options.args.iter().any(|word| PRINTING_FLAGS.iter().any(|flag| word == flag));
    let mut reporter = Reporter::new(options.message_format, &options.common, show_output);
    let sandbox = sandbox?;
    if sandbox.backend == Backend::None {
        let why = sandbox.fallback.as_deref().unwrap_or_default();
        reporter
            .report(Event::Warning(format!("tests run without a sandbox, so undeclared files are not hidden\n{why}")));
    }
    reporter.report(Event::RunStarted { targets: tests.len(), sandbox: sandbox.backend });
    let schedule = Schedule { jobs: compilation.jobs, fail_fast: options.fail_fast };
    let surroundings = &sandbox.surroundings;
    let apart: Vec<_> = surroundings.build_folders.iter().chain([&surroundings.root, &folder.path]).cloned().collect();
    let mut runner = Runner::new(&cargo, &build, &sandbox, &history);
    runner.cache = (!options.no_cache).then(|| Cache::new(&history, &sandbox, &cargo.toolchain.version, &apart));
    runner.explains = options.explain;
    let summary = schedule.run(&Executor { rules: &rules, runner: &runner }, &tests, |event| reporter.report(event))?;
    runner.cache.and_then(Cache::into_warning).into_iter().for_each(|text| reporter.report(Event::Warning(text)));
    // What cannot be remembered costs time on the next run, and nothing else.
    let _ = history.save();
    let exit = match &summary {
        summary if summary.interrupted => Exit::Interrupted,
        summary if summary.set_up_failed => Exit::SetUpFailed,
        summary if summary.failed.is_empty() => Exit::Passed,
        _ => Exit::TestsFailed,
    };
    reporter.report(Event::RunFinished(summary));
    Ok(exit)
}
