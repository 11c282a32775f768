//! `shell`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use data_rules::BuildScope;

use super::open::open;
use super::query::target_named;
use super::test::EachTest;
use crate::action::{Termination, TestOrGenruleId};
use crate::cargo::find_program;
use crate::cargo::options::{BuildSelection, CargoArgs, CommonOptions};
use crate::error::{Exit, UsageError};
use crate::plan::{Overrides, TargetFilter, TestCommandWrapper};
use crate::report::{self, Reporter};
use crate::session::{ExecutionOptions, TestRequest};
use crate::util::streams::Streams;
use crate::verdict::event::{Event, Verdict};

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The target, such as `app` or `app::parser`
    id: String,
    #[command(flatten)]
    each: EachTest,
    #[command(flatten)]
    selection: BuildSelection,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Options { each, selection, common, .. } = options;
    ensure!(cfg!(target_os = "linux"), UsageError("`shell` needs Linux, as the sandbox does".to_owned()));
    ensure!(selection.compilation.target.len() <= 1, UsageError("`shell` takes one --target".to_owned()));
    let execution = ExecutionOptions {
        sandbox: each.sandbox,
        is_wrapped: true,
        is_live: true,
        is_attached: true,
        streams: Streams::own()?,
        ..Default::default()
    };
    let mut session = open(common, &selection.compilation.target, execution)?;
    let cargo = std::sync::Arc::clone(&session.cargo);
    let user = &cargo.launcher.env;
    let wanted = TargetFilter { ids: vec![target_named(&cargo, &options.id)?.clone()], filter: None };
    let shell = user.get(OsStr::new("SHELL")).and_then(|name| find_program(user, Path::new(name)));
    let wrapper = Some(TestCommandWrapper::Shell(shell.unwrap_or_else(|| PathBuf::from("/bin/sh"))));
    let request = TestRequest {
        selection: wanted.widen(&cargo.workspace, selection),
        doc_only: false,
        rest: CargoArgs::of(&["--"]).then(CargoArgs(each.args.clone())),
        wanted: &wanted,
        partition: None,
        overrides: Overrides { env: each.test_env.clone(), wrapper, is_interactive: true, ..Overrides::default() },
        names_tests: false,
    };
    let mut reporter = Reporter::aside(common);
    let mut exit = Exit::SetUpFailed;
    let report = &mut |event: Event| {
        if let Event::Finished(verdict) = &event
            && let TestOrGenruleId::Test(_) = verdict.id
        {
            exit = exit_of(verdict);
        }
        report::shell::report(event, common.quiet).into_iter().for_each(|event| reporter.report(event));
    };
    let summary = session.test(&request, BuildScope::All, report);
    Ok(if session.finish(summary, report)?.interrupted { Exit::Interrupted } else { exit })
}

/// The exit status of `shell`: that of the user's shell, unless a status of 0 would hide a touch.
fn exit_of(verdict: &Verdict) -> Exit {
    match verdict.result.termination {
        Termination::Exited(0) if !verdict.undeclared.is_empty() => Exit::TestsFailed,
        Termination::Exited(code) => Exit::Child(code as u8),
        Termination::Signalled(signal) => Exit::Child(128 + signal as u8),
        _ => Exit::SetUpFailed,
    }
}
