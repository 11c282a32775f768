//! `test`.

mod options;
mod rerun;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

pub(crate) use options::Options;
pub(super) use options::{EachTest, duration};

use super::open::open;
use crate::action::{Termination, TestOrGenruleId};
use crate::cargo::Cargo;
use crate::error::Exit;
use crate::inputs::watch::Watcher;
use crate::plan::TargetFilter;
use crate::report::junit::JunitReport;
use crate::report::{self, Reporter, ShownOutput};
use crate::session::{Listener, Session, TestRequest};
use crate::verdict::event::Event;

/// The sources that a run read and the files that it wrote, for `--watch`. Paths are absolute.
#[derive(Default)]
struct WatchedPaths {
    sources: BTreeSet<PathBuf>,
    written: BTreeSet<PathBuf>,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    if !options.watch {
        return run_once(options, &mut WatchedPaths::default());
    }
    let open = || Cargo::open(&options.common, &options.selection.compilation.target);
    let mut reporter = Reporter::new(options.message_format, &options.common, ShownOutput::Failures);
    let mut watcher = Watcher::new(&open()?, None);
    loop {
        let started = SystemTime::now();
        let mut learned = WatchedPaths::default();
        if report::exit(run_once(options, &mut learned)) == Exit::Interrupted {
            return Ok(Exit::Interrupted);
        }
        watcher.after_run(started, learned.sources, &learned.written);
        reporter.report(Event::Watching);
        reporter.report(Event::Changed(watcher.wait()));
        // If Cargo rejects a manifest, the old list of members is kept. The next run reports the error.
        if let Ok(cargo) = open() {
            watcher = Watcher::new(&cargo, Some(watcher));
        }
    }
}

fn run_once(options: &Options, learned: &mut WatchedPaths) -> Result<Exit> {
    let Some(path) = &options.junit else { return test(options, None, learned) };
    let mut junit = JunitReport::create(path)?;
    let result = test(options, Some(&mut junit), learned);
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

fn test(options: &Options, junit: Option<&mut JunitReport>, learned: &mut WatchedPaths) -> Result<Exit> {
    let common = options.message_format.applied_to(&options.common);
    let mut session =
        open(&common, &options.selection.compilation.target, options.execution())?.with_remotes(&options.remote)?;
    let cargo = Arc::clone(&session.cargo);
    let wanted = TargetFilter::new(&cargo.workspace, &options.wanted)?;
    let request = options.request(&cargo.workspace, &wanted);
    let mut reporter = Reporter::new(options.message_format, &options.common, options.showing()).with_junit(junit);
    let exit = test_with(options, &mut session, &request, &mut |mut event| {
        match &mut event {
            Event::Finished(verdict) => {
                learned.written.extend(verdict.result.log.changed.iter().map(|path| path.0.clone()));
                let was_stopped = verdict.result.termination == Termination::Cancelled && !options.fail_fast;
                if let TestOrGenruleId::Test(id) = &verdict.id
                    && (verdict.status.is_failure() || verdict.is_flaky() || was_stopped)
                {
                    verdict.rerun = Some(rerun::command(options, &cargo, &wanted, id));
                }
            }
            Event::Updated(updated) => {
                learned.written.extend(updated.files.iter().map(|update| cargo.workspace.root.join(&update.path)));
            }
            _ => {}
        }
        reporter.report(event);
    });
    if options.watch && !matches!(exit, Ok(Exit::Interrupted)) {
        // If the rehearsal fails, the cause is in a manifest or a Rust source, and those are watched anyway.
        learned.sources = session.sources(&request).unwrap_or_default();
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
