//! Running the genrules that a plan needs, for each verb that plans.

use anyhow::{Result, bail};

use crate::cache::remote::Server;
use crate::cargo::Build;
use crate::error::Interrupted;
use crate::exec::runner::{Runner, Wishes};
use crate::inputs::stage;
use crate::plan::Planner;
use crate::report::Reporter;
use crate::sandbox::Choice;
use crate::schedule::Schedule;
use crate::session::Engine;
use crate::verdict::event::Event;
use crate::verdict::judge::Executor;

/// Runs genrules, each as soon as the wave before it is done, until `planner` waits for none.
pub(super) fn run_pending(
    planner: &mut Planner<'_>,
    runner: &Runner<'_>,
    jobs: Option<usize>,
    reporter: &mut Reporter,
) -> Result<()> {
    let executor = Executor { rules: planner.resolver.rules, runner };
    while planner.is_waiting() {
        let tasks = planner.ready_genrules()?;
        anyhow::ensure!(!tasks.is_empty(), "some genrules wait for each other's outputs");
        stage::stage(&runner.cargo.workspace, tasks.iter().flat_map(|task| &task.action.trees))?;
        let summary = Schedule { jobs, fail_fast: false }.run(&executor, &tasks, |event| {
            if let Event::Finished(verdict) = &event {
                planner.received(&verdict.made);
            }
            reporter.report(event);
        })?;
        if summary.interrupted {
            bail!(Interrupted);
        } else if !summary.failed.is_empty() {
            let failed: Vec<_> = summary.failed.iter().map(|(id, _)| id.to_string()).collect();
            bail!("cannot generate the outputs of {}", failed.join(", "));
        }
    }
    Ok(())
}

/// How a verb has its genrules run.
pub(super) struct Means {
    pub(super) jobs: Option<usize>,
    pub(super) server: Option<Server>,
    pub(super) sandbox: Choice,
    pub(super) uses_cache: bool,
    pub(super) explain: bool,
}

impl Means {
    pub(super) fn new(jobs: Option<usize>, server: Option<Server>) -> Self {
        Self { jobs, server, sandbox: Choice::Auto, uses_cache: true, explain: false }
    }
}

/// What `plan` gives once its genrules have run, for a verb that runs nothing else in a sandbox.
pub(super) fn planned<'p, T>(
    planner: &mut Planner<'p>,
    build: &Build,
    means: Means,
    reporter: &mut Reporter,
    plan: impl Fn(&mut Planner<'p>) -> Result<T>,
) -> Result<T> {
    let first = plan(planner)?;
    if !planner.is_waiting() {
        return Ok(first);
    }
    let Means { jobs, server, sandbox, uses_cache, explain } = means;
    let engine = Engine::start(planner.resolver.cargo, build, sandbox, uses_cache)?.sharing(server);
    engine.sandbox.warning().into_iter().for_each(|text| reporter.report(Event::Warning(text)));
    let (generated, events) =
        engine.run(Wishes { explain, update: false }, |runner| run_pending(planner, runner, jobs, reporter));
    events.into_iter().for_each(|event| reporter.report(event));
    generated.and_then(|()| plan(planner))
}
