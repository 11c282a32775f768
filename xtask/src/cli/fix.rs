//! `fix`.

use std::ffi::OsString;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use data_rules::{Role, Rules};

use super::generate::{self, Means};
use crate::adopt::fix::{Fixer, Proposal};
use crate::cargo::Programs;
use crate::cargo::options::{CargoArgs, Common, Selection, cpus};
use crate::error::Exit;
use crate::exec::runner::Wishes;
use crate::files;
use crate::inputs::stage;
use crate::plan::{Planner, Resolver, TestEnv};
use crate::report::{self, Reporter};
use crate::sandbox::{Backend, Choice};
use crate::session::Engine;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Run only the tests whose names contain this
    filter: Option<OsString>,
    /// Arguments for each test binary
    #[arg(last = true)]
    args: Vec<OsString>,
    /// Print the changes as a diff, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// How tests are kept from undeclared files
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    sandbox: Choice,
    /// Give every test this variable, with this value or else with yours
    #[arg(long, value_name = "NAME[=VALUE]")]
    test_env: Vec<TestEnv>,
    /// Run only doctests
    #[arg(long)]
    doc: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let Selection { packages, features, compilation, .. } = &options.selection;
    let (cargo, rules) = super::open(&options.common, &compilation.target)?;
    let rest = CargoArgs(options.filter.iter().cloned().chain(["--".into()]).chain(options.args.clone()).collect());
    let (build, invocations) = cargo.tests(options.selection.line(), options.doc, rest)?;
    let engine = Engine::start(&cargo, &build, options.sandbox, false)?;
    let why = engine.sandbox.fallback.as_deref().unwrap_or_default();
    ensure!(engine.sandbox.backend != Backend::None, "`fix` needs a sandbox to see what tests use\n{why}");

    let mut reporter = Reporter::aside(&options.common);
    let on_fetch = report::archives::listener(options.common.quiet);
    let programs = Programs::new(&cargo, compilation, "test").quiet();
    let mut plan = |rules: &Rules| {
        let resolver = Resolver::new(&cargo, rules, packages.line().then(features.line()), Role::Test);
        let mut planner = Planner::new(resolver, compilation, "test", &on_fetch).with_programs(programs.clone());
        let means = Means { sandbox: options.sandbox, ..Means::new(compilation.jobs, None) };
        let tests = generate::planned(&mut planner, &build, means, &mut reporter, |planner| {
            planner.tests(&build, &invocations, &options.test_env)
        })?;
        stage::stage(&cargo.workspace, tests.iter().flat_map(|test| &test.action.trees))?;
        Ok(tests)
    };
    let on_round = |round, targets| {
        if !options.common.quiet {
            report::status(if round == 0 { "Tracing" } else { "Checking" }, &report::counted(targets, "target"));
        }
    };
    let jobs = compilation.jobs.unwrap_or_else(cpus);
    let start = Instant::now();
    let (proposal, _) = engine
        .run(Wishes::default(), |runner| Fixer { runner, jobs, plan: &mut plan, on_round: &on_round }.propose(&rules));
    let proposal = proposal?;
    if !options.dry_run {
        write(&cargo.workspace.root, &proposal)?;
    }
    let is_green = !proposal.verdicts.iter().any(|verdict| verdict.status.is_failure());
    report::fix::proposal(proposal, options.dry_run, start.elapsed(), &options.common);
    Ok(if is_green { Exit::Passed } else { Exit::TestsFailed })
}

fn write(root: &std::path::Path, proposal: &Proposal) -> Result<()> {
    for (path, before) in &proposal.before {
        let now =
            std::fs::read_to_string(root.join(path)).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            now == *before,
            "{} was edited while the tests ran, so nothing was written; run `fix` again",
            path.display()
        );
    }
    let mut rewriter = files::Rewriter::new(root);
    proposal.after.iter().try_for_each(|(path, text)| rewriter.write(&root.join(path), text.as_bytes()))
}
