//! `test`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use data_rules::Role;

use super::generate::{self, Means};
use crate::cache::remote;
use crate::cargo::options::{CargoArgs, Common, Selection};
use crate::cargo::{Cargo, Invocation};
use crate::error::Exit;
use crate::exec::runner::Wishes;
use crate::plan::partition::Partition;
use crate::plan::wanted::Wanted;
use crate::plan::{self, Planner, Resolver, TestEnv};
use crate::report::junit::Junit;
use crate::report::{self, Format, Reporter};
use crate::sandbox::{Backend, Choice};
use crate::schedule::Schedule;
use crate::session::Engine;
use crate::verdict::event::Event;
use crate::verdict::judge::Executor;
use crate::verdict::update::Updater;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this, or only the targets with these ids
    #[arg(value_name = "FILTER|ID")]
    wanted: Vec<OsString>,
    /// Arguments for each test binary
    #[arg(last = true)]
    args: Vec<OsString>,
    /// How tests are kept from undeclared files
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    sandbox: Choice,
    /// Give every test this variable, with this value or else with yours
    #[arg(long, value_name = "NAME[=VALUE]")]
    test_env: Vec<TestEnv>,
    /// Run every target, and copy what tests wrote in the workspace back into it
    #[arg(long)]
    update: bool,
    /// Run every target and keep no pass; a failure evicts the cached one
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
    /// Write a JUnit report, with a suite for each target and a case for each test
    #[arg(long, value_name = "FILE", conflicts_with = "no_run")]
    junit: Option<PathBuf>,
    /// Run only the Kth of N shares of the targets
    #[arg(long, value_name = "K/N")]
    partition: Option<Partition>,
    /// How results are printed
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    remote: remote::Options,
}

/// The test harness's flags whose purpose is what they print.
const PRINTING_FLAGS: [&str; 6] = ["--nocapture", "--no-capture", "--show-output", "--list", "--help", "-h"];

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Some(path) = &options.junit else { return test(options, None) };
    let mut junit = Junit::create(path)?;
    let result = test(options, Some(&mut junit));
    let fault = match &result {
        Err(error) => Some(format!("{error:#}")),
        Ok(Exit::Interrupted) => Some("the run was interrupted".to_owned()),
        Ok(Exit::SetUpFailed) => Some("the set-up failed, or an update was refused".to_owned()),
        Ok(_) => None,
    };
    let build_folders = || {
        let cargo = Cargo::open(&options.common, &[]);
        cargo.iter().flat_map(|cargo| cargo.workspace.build_folders()).map(PathBuf::from).collect()
    };
    match (junit.finish(fault, build_folders), result) {
        (Err(unwritten), Ok(Exit::Passed)) => Err(unwritten),
        (written, result) => {
            written.err().iter().for_each(report::error);
            result
        }
    }
}

fn test(options: &Options, mut junit: Option<&mut Junit>) -> Result<Exit> {
    let Selection { features, compilation, .. } = &options.selection;
    let server = options.remote.server()?;
    let (cargo, rules) = super::open(&options.message_format.applied_to(&options.common), &compilation.target)?;
    let wanted = Wanted::new(&cargo.workspace, &options.wanted)?;
    let selection = wanted.widen(&cargo.workspace, &options.selection);
    let rest = CargoArgs(wanted.filter.iter().cloned().chain(["--".into()]).chain(options.args.clone()).collect());
    let (build, mut invocations) = cargo.tests(selection.line(), options.doc, rest)?;
    if junit.is_some() && options.common.quiet && !options.args.iter().any(|word| word == "--quiet") {
        invocations.iter_mut().for_each(have_tests_named);
    }

    let show_output = options.args.iter().any(|word| PRINTING_FLAGS.iter().any(|flag| word == flag));
    let mut reporter = Reporter::new(options.message_format, &options.common, show_output);
    let on_fetch = report::archives::listener(options.common.quiet);
    let resolver = Resolver::new(&cargo, &rules, selection.packages.line().then(features.line()), Role::Test);
    let mut planner = Planner::new(resolver, compilation, "test", &on_fetch);
    if !wanted.ids.is_empty() {
        let ids = planner.ids(&build, &invocations)?;
        invocations = wanted.pick(ids, invocations)?;
    }
    if let Some(partition) = options.partition {
        let ids = planner.ids(&build, &invocations)?;
        let share = invocations.into_iter().zip(&ids).filter(|(_, id)| partition.holds(id));
        invocations = share.map(|(invocation, _)| invocation).collect();
        let targets = invocations.len();
        reporter.report(Event::Partitioned { partition, targets, left: ids.len() - targets });
    }
    let plan = |planner: &mut Planner<'_>| super::staged_tests(planner, &build, &invocations, &options.test_env);
    if options.no_run {
        let (sandbox, uses_cache, explain) = (options.sandbox, !options.no_cache, options.explain);
        let means = Means { jobs: compilation.jobs, server, sandbox, uses_cache, explain };
        return generate::planned(&mut planner, &build, means, &mut reporter, plan).map(|_| Exit::Passed);
    }
    let (tests, engine) = std::thread::scope(|scope| {
        let engine = scope.spawn(|| Engine::start(&cargo, &build, options.sandbox, !options.no_cache));
        (plan(&mut planner), engine.join().expect("a probe does not panic"))
    });
    let (mut tests, engine) = (tests?, engine?.sharing(server));
    engine.sandbox.warning().into_iter().for_each(|text| reporter.report(Event::Warning(text)));

    if let Some(name) =
        plan::update_switch(&tests).filter(|_| !options.update && engine.sandbox.backend == Backend::Namespace)
    {
        reporter.report(Event::Warning(format!(
            "{name} asks tests to rewrite files, but their writes are thrown away; add `--update`"
        )));
    }

    let wishes = Wishes { explain: options.explain, update: options.update };
    let (summary, events) = engine.run(wishes, |runner| {
        if planner.is_waiting() {
            generate::run_pending(&mut planner, runner, compilation.jobs, &mut reporter)?;
            tests = plan(&mut planner)?;
        }
        reporter.report(Event::RunStarted { targets: tests.len(), sandbox: runner.sandbox.backend });
        let schedule = Schedule { jobs: compilation.jobs, fail_fast: options.fail_fast };
        let mut updater = options.update.then(|| Updater::new(&cargo.workspace.root, &tests));
        let mut summary = schedule.run(&Executor { rules: &rules, runner }, &tests, |mut event| {
            if let (Event::Finished(verdict), Some(updater)) = (&mut event, &mut updater) {
                updater.take(verdict);
            }
            if let (Event::Finished(verdict), Some(junit)) = (&mut event, &mut junit) {
                junit.add(verdict);
            }
            reporter.report(event);
        })?;
        for updated in updater.into_iter().flat_map(Updater::finish) {
            summary.set_up_failed |= updated.files.iter().any(|update| update.refusal.is_some());
            reporter.report(Event::Updated(updated));
        }
        anyhow::Ok(summary)
    });
    events.into_iter().for_each(|event| reporter.report(event));
    let summary = summary?;
    let is_in_vain = options.partition.is_none()
        && summary.skipped == 0
        && summary.failed.is_empty()
        && summary.tests.tests() == 0
        && (summary.tests.filtered_out > 0 || summary.passed == 0);
    let in_vain = wanted.matched_nothing(&cargo.workspace).filter(|_| is_in_vain);
    in_vain.iter().for_each(|(text, _)| reporter.report(Event::Warning(text.clone())));
    let exit = match &summary {
        summary if summary.interrupted => Exit::Interrupted,
        summary if summary.set_up_failed => Exit::SetUpFailed,
        _ if in_vain.is_some_and(|(_, is_meant_as_id)| is_meant_as_id) => Exit::BadUsage,
        summary if summary.failed.is_empty() => Exit::Passed,
        _ => Exit::TestsFailed,
    };
    reporter.report(Event::RunFinished(summary));
    Ok(exit)
}

/// Takes back the `--quiet` that Cargo hands on to the harness, which would then print dots in place of names.
fn have_tests_named(invocation: &mut Invocation) {
    if let Some(at) = invocation.command.iter().rposition(|word| word == "--quiet") {
        let is_for_rustdoc = invocation.command[..at].last().is_some_and(|word| word == "--test-args");
        invocation.command.drain(at - usize::from(is_for_rustdoc)..=at);
    }
}
