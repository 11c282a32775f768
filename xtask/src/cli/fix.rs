//! `fix`.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_rules::{Rules, TargetId, TargetRole};

use super::open::open_with;
use super::test::{EachTest, duration};
use crate::action::TestOrGenruleId;
use crate::adopt::fix::{self, FixRounds, Proposal};
use crate::cargo::options::{BuildSelection, CargoArgs, CommonOptions, cpus};
use crate::cargo::{Cargo, ProgramBuilder};
use crate::error::Exit;
use crate::files;
use crate::plan::{self, Resolver};
use crate::report::{self, Reporter};
use crate::sandbox::Backend;
use crate::session::ExecutionOptions;
use crate::verdict::event::Event;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this
    filter: Option<OsString>,
    /// Print the changes as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove the entries that match nothing or that no test used, and the tables of targets that are gone
    #[arg(long)]
    prune: bool,
    /// Stop each run that takes longer, whatever its `timeout` says; such as `90s` or `5m`
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    each: EachTest,
    /// Run only doctests
    #[arg(long)]
    doc: bool,
    #[command(flatten)]
    selection: BuildSelection,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let selection = &options.selection;
    let compilation = &options.selection.compilation;
    let execution = ExecutionOptions { sandbox: options.each.sandbox, jobs: compilation.jobs, ..Default::default() };
    let without_stale = |cargo: &Cargo| fix::load(&cargo.workspace.layout(), None, &mut Vec::new());
    let session = open_with(&options.common, &compilation.target, execution, without_stale)?;
    let rest =
        CargoArgs(options.filter.iter().cloned().chain(["--".into()]).chain(options.each.args.clone()).collect());
    let mut reporter = Reporter::aside(&options.common);
    let report = &mut |event| reporter.report(event);
    let cargo = &session.cargo;
    // The error is ignored: if the build cannot be observed, Cargo builds without observation.
    let _ = session.observe(&cargo.test_line(selection.line(), options.doc, rest.clone()), report);
    let (build, invocations) = cargo.tests(selection.line(), options.doc, rest)?;
    let build = Arc::new(build);
    let tests = plan::identify(&build, invocations)?;
    let executors = session.start_after(&build)?;
    let why = executors.sandbox.fallback.as_deref().unwrap_or_default();
    ensure!(executors.sandbox.backend != Backend::None, "`fix` needs a sandbox to see what tests use\n{why}");

    let programs = ProgramBuilder::new(cargo, compilation, "test").quiet();
    let plan = &mut |rules: &Rules| {
        let mut planner =
            session.planner(Resolver::new(cargo, rules, selection.scope(), TargetRole::Test), programs.clone());
        planner.overrides.env.clone_from(&options.each.test_env);
        planner.overrides.timeout = options.timeout;
        session.plan(&mut planner, &build, &tests, report)
    };
    let on_round = &|round, targets| {
        if !options.common.quiet {
            report::status(if round == 0 { "Tracing" } else { "Checking" }, &report::counted(targets, "target"));
        }
    };
    let judge = session.judge(executors);
    let executor = executors.uncached();
    let start = Instant::now();
    let jobs = compilation.jobs.unwrap_or_else(cpus);
    let may_write = !options.dry_run;
    let history = executors.history();
    let is_known = &|id: &TargetId| history.knows(&TestOrGenruleId::Test(id.clone()).file_name());
    let proposal =
        fix::propose(FixRounds { judge, executor, jobs, may_write, plan, on_round }, options.prune, is_known);
    let mut proposal = session.finish(proposal, report)?;
    let mut is_misused = false;
    let has_run_none = proposal.verdicts.iter().all(|verdict| verdict.counts().is_some_and(|it| it.tests() == 0));
    if let Some(filter) = options.filter.as_ref().filter(|_| has_run_none) {
        let help = "help: `fix` takes no target ids; select targets with `--package`, `--lib` or `--test`";
        report(Event::Warning(format!("no test ran, as none has `{}` in its name\n{help}", filter.display())));
        proposal.unused.clear();
        is_misused = cargo.workspace.target_named(&filter.to_string_lossy()).is_some();
    }
    if !options.dry_run {
        write(&cargo.workspace.root, &proposal)?;
    }
    let exit = match &proposal.stale {
        Some(error) => Exit::of_error(error),
        None if proposal.verdicts.iter().any(|verdict| verdict.status.is_failure()) => Exit::TestsFailed,
        None if is_misused => Exit::BadUsage,
        None => Exit::Passed,
    };
    report::fix::proposal(proposal, options.dry_run, start.elapsed(), &options.common);
    Ok(exit)
}

fn write(root: &std::path::Path, proposal: &Proposal) -> Result<()> {
    for (path, before) in &proposal.before {
        let shown = path.display();
        let now = std::fs::read_to_string(root.join(path)).with_context(|| format!("cannot read {shown}"))?;
        ensure!(now == *before, "{shown} was edited while the tests ran, so nothing was written; run `fix` again");
    }
    let mut rewriter = files::Rewriter::new(root);
    proposal.after.iter().try_for_each(|(path, text)| rewriter.write(&root.join(path), text.as_bytes()))
}
