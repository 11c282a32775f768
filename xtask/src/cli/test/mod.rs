//! `test`.

mod options;
mod rerun;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

pub(crate) use options::Options;
pub(super) use options::{EachTest, duration};

use super::open::open;
use crate::action::{Termination, TestOrGenruleId};
use crate::cargo::{Cargo, WATCH_VARIABLE};
use crate::error::Exit;
use crate::plan::TargetFilter;
use crate::report::Reporter;
use crate::session::{Listener, Session, TestRequest, UsedPaths};
use crate::verdict::event::Event;

pub(super) fn run(options: &Options) -> Result<Exit> {
    match std::env::var_os(WATCH_VARIABLE) {
        _ if !options.watch => run_once(options, None),
        None => watch::run(options),
        Some(file) => {
            let mut used = UsedPaths::default();
            let result = run_once(options, Some(&mut used));
            used.save(file.as_ref()).and(result)
        }
    }
}

/// Builds and runs the tests. Under `--watch`, it also fills in the paths that were `used`.
fn run_once(options: &Options, used: Option<&mut UsedPaths>) -> Result<Exit> {
    let reporter = Reporter::new(options.message_format, &options.common, options.showing());
    let mut reporter = reporter.closing_with(options.closing())?;
    let result = test(options, &mut reporter, used);
    reporter.finish(result, &|| {
        let cargo = Cargo::open(&options.common, &[]);
        cargo.iter().flat_map(|cargo| cargo.workspace.build_folders()).map(PathBuf::from).collect()
    })
}

fn test(options: &Options, reporter: &mut Reporter, mut used: Option<&mut UsedPaths>) -> Result<Exit> {
    let common = options.message_format.applied_to(&options.common);
    let mut session =
        open(&common, &options.selection.compilation.target, options.execution())?.with_remotes(&options.remote)?;
    let cargo = Arc::clone(&session.cargo);
    let wanted = TargetFilter::new(&cargo.workspace, &options.wanted)?;
    let request = options.request(&cargo.workspace, &wanted);
    let exit = test_with(options, &mut session, &request, &mut |mut event| {
        used.iter_mut().for_each(|used| used.take(&event, &cargo.workspace.root));
        if let Event::Finished(verdict) = &mut event {
            let was_stopped = verdict.result.termination == Termination::Cancelled && !options.fail_fast;
            if let TestOrGenruleId::Test(id) = &verdict.id
                && (verdict.status.is_failure() || verdict.is_flaky || was_stopped)
            {
                verdict.rerun = Some(rerun::command(options, &cargo, &wanted, id));
            }
        }
        reporter.report(event);
    });
    if let Some(used) = used {
        session.complete(used, &request);
    }
    exit
}

fn test_with(
    options: &Options,
    session: &mut Session,
    request: &TestRequest<'_>,
    report: Listener<'_>,
) -> Result<Exit> {
    let scope = options.build.map_or(session.rules.build_scope(), Into::into);

    if options.dry_run {
        // The session is left unfinished, so that `--explain` still compares the next run with the last real run.
        let forecast = session.forecast(request, scope, report)?;
        report(Event::Forecast(forecast));
        return Ok(Exit::Passed);
    } else if options.no_run {
        let built = session.build_tests(request, report);
        return session.finish(built, report).map(|()| Exit::Passed);
    }
    let summary = session.test(request, scope, report);
    let summary = session.finish(summary, report)?;

    let is_in_vain = options.partition.is_none() && summary.is_all_filtered_out();
    let in_vain = request.wanted.matched_nothing(&session.cargo.workspace, &options.each.args).filter(|_| is_in_vain);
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
