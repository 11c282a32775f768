//! `stage-runfiles`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use data_rules::{TargetId, TargetKind, TargetRole};

use super::open::open;
use crate::action::Runfiles;
use crate::cargo::ProgramBuilder;
use crate::cargo::options::{BuildSelection, CargoArgs, CommonOptions};
use crate::error::{Exit, UsageError};
use crate::inputs::stage;
use crate::plan::for_all;
use crate::reapi;
use crate::report::{Format, Reporter, ShownOutput};
use crate::session::{ExecutionOptions, Listener, Session};
use crate::verdict::event::Event;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Copy the binaries and their trees into this folder, which can then be moved anywhere
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How results are printed
    #[arg(long, value_name = "FORMAT", default_value = "human")]
    message_format: Format,
    #[command(flatten)]
    selection: BuildSelection,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    remote: reapi::Options,
}

struct StagedTarget {
    id: TargetId,
    is_test: bool,
    tree: (PathBuf, Runfiles),
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let selection = &options.selection;
    let execution = ExecutionOptions { jobs: selection.compilation.jobs, ..Default::default() };
    let common = options.message_format.applied_to(&options.common);
    let session = open(&common, &selection.compilation.target, execution)?.with_remotes(&options.remote)?;
    let cargo = &session.cargo;
    let targets = &selection.targets;
    let takes_all = targets.all_targets || targets.line().0.is_empty();
    let names_tests = targets.all_targets || targets.lib || !targets.tests_line().0.is_empty();

    let mut builds = Vec::new();
    if options.out.is_none() || names_tests {
        builds.push((CargoArgs::of(&["test", "--no-run"]).then(targets.line()), TargetRole::Test));
    }
    // Programs are built after the tests, so that each is the file that `cargo build` makes. Binaries are built apart
    // from examples, whose dev-dependencies could add features to the binaries.
    let examples =
        CargoArgs::default().each("--example", &targets.example).flag("--examples", targets.examples || takes_all);
    let binaries = CargoArgs::default().each("--bin", &targets.bin).flag("--bins", targets.bins || takes_all);
    for (kind, wanted) in [(TargetKind::Example, examples), (TargetKind::Bin, binaries)] {
        // Cargo warns if the packages have no target of the kind. A package may also be given by a pattern or a URL.
        let named = &selection.packages.package;
        let is_plain = !selection.packages.workspace
            && !named.is_empty()
            && named.iter().all(|name| cargo.workspace.find_member(name).is_some());
        let is_selected = |id: &TargetId| id.kind == kind && (!is_plain || named.contains(&id.package));
        if !wanted.0.is_empty() && (!takes_all || cargo.workspace.targets().any(is_selected)) {
            builds.push((CargoArgs::of(&["build"]).then(wanted), TargetRole::Program));
        }
    }
    let mut reporter = Reporter::new(options.message_format, &options.common, ShownOutput::Failures);
    let report = &mut |event| reporter.report(event);
    let staged: Result<Vec<_>> =
        builds.into_iter().map(|(line, role)| build(&session, selection, line, role, report)).collect();
    let staged: Vec<_> = session.finish(staged, report)?.into_iter().flatten().collect();
    stage::stage(&cargo.workspace, staged.iter().map(|staged| &staged.tree))?;

    let mut places: Vec<_> = staged.iter().map(|staged| staged.tree.0.clone()).collect();
    if let Some(out) = &options.out {
        anyhow::ensure!(
            !staged.is_empty(),
            UsageError("the selection holds no binary or example to export".to_owned())
        );
        let items: Vec<_> =
            staged.iter().map(|staged| (staged.exported_name(), staged.tree.0.as_path(), &staged.tree.1)).collect();
        let out = std::path::absolute(out)?;
        stage::export(&out, &items)?;
        places = items.iter().map(|(name, ..)| out.join(name)).collect();
    }
    for (StagedTarget { id, is_test, .. }, executable) in staged.into_iter().zip(places) {
        reporter.report(Event::Staged { id, is_test, runfiles: crate::action::tree_of(&executable), executable });
    }
    Ok(Exit::Passed)
}

/// Runs the Cargo command `line`, and plans a runfiles tree for each built executable that has the `role`.
fn build(
    session: &Session,
    selection: &BuildSelection,
    line: CargoArgs,
    role: TargetRole,
    report: Listener<'_>,
) -> Result<Vec<StagedTarget>> {
    let build = Arc::new(session.cargo.build(line.then(selection.scope()).then(selection.compilation.line()))?);
    let profile = if role == TargetRole::Test { "test" } else { "dev" };
    // Examples are built with dev-dependencies, which can turn optional dependencies on.
    let built_as =
        if build.artifacts.iter().any(|built| built.kind == TargetKind::Example) { TargetRole::Test } else { role };
    let programs = ProgramBuilder::new(&session.cargo, &selection.compilation, profile);
    let mut planner = session.planner(session.resolver(selection.scope(), built_as), programs);
    let wanted = build.artifacts.iter().filter(|artifact| artifact.is_test == (role == TargetRole::Test));
    let wanted = wanted.filter_map(|artifact| Some((artifact, artifact.id.clone()?, artifact.executable.clone()?)));
    let needed = for_all(wanted.clone(), |(artifact, id, _)| planner.needs(&id, role, artifact.target.as_deref()))?;
    session.generate(&mut planner, &build, needed.concat(), report)?;
    for_all(wanted, |(artifact, id, executable)| {
        let runfiles = planner.inputs(&id, role, artifact.target.as_deref())?.runfiles;
        Ok(StagedTarget { id, is_test: artifact.is_test, tree: (executable, runfiles) })
    })
}

impl StagedTarget {
    fn exported_name(&self) -> PathBuf {
        let folder = if self.id.kind == TargetKind::Example { "examples" } else { "" };
        Path::new(folder).join(self.tree.0.file_name().unwrap_or_default())
    }
}
