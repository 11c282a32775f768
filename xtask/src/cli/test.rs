//! `test`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use data_rules::BuildScope;

use super::open::open;
use crate::cargo::Cargo;
use crate::cargo::options::{CargoArgs, Common, Selection};
use crate::error::Exit;
use crate::plan::{Partition, Task, TestEnv, Wanted};
use crate::reapi;
use crate::report::junit::Junit;
use crate::report::{self, Format, Reporter};
use crate::sandbox::Choice;
use crate::session::{ExecutionOptions, Executors, Listener, NeedsAll, Session, TestRequest};
use crate::verdict::event::{Event, Summary};
use crate::verdict::update::Updater;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this, or only the targets with these ids
    #[arg(value_name = "FILTER|ID")]
    wanted: Vec<OsString>,
    #[command(flatten)]
    each: EachTest,
    /// What to build [default: the workspace's `build`, or else all]
    #[arg(long, value_name = "WHAT")]
    build: Option<Scope>,
    /// Run every target, and copy what tests wrote in the workspace back into it
    #[arg(long)]
    update: bool,
    /// Run every target and keep no pass; a failure evicts the cached one
    #[arg(long)]
    no_cache: bool,
    /// Say of each target that is built or run what changed, or why its result is not kept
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
    remote: reapi::Options,
}

#[derive(Args)]
pub(super) struct EachTest {
    /// Arguments for each test binary
    #[arg(last = true)]
    pub(super) args: Vec<OsString>,
    /// How tests are kept from undeclared files
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    pub(super) sandbox: Choice,
    /// Give every test this variable, with this value or else with yours
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(super) test_env: Vec<TestEnv>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scope {
    /// All that `cargo test` builds
    All,
    /// Only what the cache cannot answer for
    Needed,
}

impl From<Scope> for BuildScope {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::All => Self::All,
            Scope::Needed => Self::Needed,
        }
    }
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

fn test(options: &Options, junit: Option<&mut Junit>) -> Result<Exit> {
    let &Options { each: EachTest { sandbox, .. }, no_cache, explain, update, fail_fast, .. } = options;
    let compilation = &options.selection.compilation;
    let (jobs, server) = (compilation.jobs, reapi::server(&options.remote)?);
    let execution = ExecutionOptions { sandbox, jobs, server, no_cache, explain, update, fail_fast };
    let mut session = open(&options.message_format.applied_to(&options.common), &compilation.target, execution)?;
    let cargo = Arc::clone(&session.cargo);
    let (workspace, args) = (&cargo.workspace, &options.each.args);
    let wanted = Wanted::new(workspace, &options.wanted)?;
    let request = TestRequest {
        selection: wanted.widen(workspace, &options.selection),
        doc_only: options.doc,
        rest: CargoArgs(wanted.filter.iter().cloned().chain(["--".into()]).chain(args.clone()).collect()),
        wanted: &wanted,
        partition: options.partition,
        test_env: &options.each.test_env,
        names_tests: junit.is_some() && options.common.quiet && !args.iter().any(|word| word == "--quiet"),
    };
    let show_output = args.iter().any(|word| PRINTING_FLAGS.iter().any(|flag| word == flag));
    let mut reporter = Reporter::new(options.message_format, &options.common, show_output).with_junit(junit);
    let report = &mut |event| reporter.report(event);
    session.observe_builds();
    if options.no_run {
        let planned = session.plan_whole(&request, false, report);
        return session.finish(planned, report).map(|_| Exit::Passed);
    }
    let scope = options.build.map_or(session.rules.build_scope(), Scope::into);
    let summary = test_in(scope, &mut session, &request, report);
    let summary = session.finish(summary, report)?;

    let is_in_vain = options.partition.is_none() && summary.is_all_filtered_out();
    let in_vain = wanted.matched_nothing(workspace, &options.each.args).filter(|_| is_in_vain);
    in_vain.iter().for_each(|(text, _)| report(Event::Warning(text.clone())));
    let exit = match &summary {
        summary if summary.interrupted => Exit::Interrupted,
        summary if summary.set_up_failed => Exit::SetUpFailed,
        _ if in_vain.is_some_and(|(_, is_meant_as_id)| is_meant_as_id) => Exit::BadUsage,
        summary if summary.failed.is_empty() => Exit::Passed,
        _ => Exit::TestsFailed,
    };
    report(Event::RunFinished(summary));
    Ok(exit)
}

fn test_in(
    scope: BuildScope,
    session: &mut Session,
    request: &TestRequest<'_>,
    report: Listener<'_>,
) -> Result<Summary> {
    if scope == BuildScope::Needed && session.uses_source_keys() {
        let mut has_begun = false;
        let result = session.test_needed(request, &mut |event| {
            has_begun |= matches!(event, Event::RunStarted { .. });
            report(event);
        });
        match result {
            Err(why) if why.is::<NeedsAll>() => {
                if has_begun || session.options.explain {
                    report(Event::Warning(format!("{why}{}", if has_begun { "; the run starts again" } else { "" })));
                }
                session.renew(report)?;
            }
            summary => return summary,
        }
    }
    let (build, tasks) = session.plan_whole(request, true, report)?;
    let summary = run_tasks(session, session.executors(&build, report)?, tasks, report)?;
    let failed: Vec<_> = summary.failed.iter().map(|(id, _)| id).collect();
    if (session.options.no_cache || session.options.update) && !failed.is_empty() && !summary.interrupted {
        session.evict_outlines(request, &build, &failed);
    }
    Ok(summary)
}

/// Runs them, and under `--update` copies their writes back.
fn run_tasks(session: &Session, executors: &Executors, tasks: Vec<Task>, report: Listener<'_>) -> Result<Summary> {
    let mut updater = session.options.update.then(|| Updater::new(&session.cargo.workspace.root, &tasks));
    session.unkept_writes(executors, tasks.iter()).into_iter().for_each(&mut *report);
    let mut summary = session.run(executors, tasks, &mut |mut event| {
        if let (Event::Finished(verdict), Some(updater)) = (&mut event, &mut updater) {
            updater.take(verdict);
        }
        report(event);
    })?;
    for updated in updater.into_iter().flat_map(Updater::finish) {
        summary.set_up_failed |= updated.files.iter().any(|update| update.refusal.is_some());
        report(Event::Updated(updated));
    }
    Ok(summary)
}
