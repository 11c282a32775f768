//! `stage-runfiles`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use data_rules::{Role, Rules, TargetId, TargetKind};

use super::generate::{self, Means};
use crate::cache::remote::{self, Server};
use crate::cargo::Cargo;
use crate::cargo::options::{CargoArgs, Common, Selection};
use crate::error::{Exit, Usage};
use crate::inputs::stage::{self, Runfiles};
use crate::plan::{Planner, Resolver, for_all};
use crate::report::{self, Format, Reporter};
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
    selection: Selection,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    remote: remote::Options,
}

struct Staged {
    id: TargetId,
    is_test: bool,
    tree: (PathBuf, Runfiles),
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let selection = &options.selection;
    let server = options.remote.server()?;
    let (cargo, rules) =
        super::open(&options.message_format.applied_to(&options.common), &selection.compilation.target)?;
    let targets = &selection.targets;
    let takes_all = targets.all_targets || targets.line().0.is_empty();
    let names_tests = targets.all_targets || targets.lib || !targets.tests_line().0.is_empty();

    let mut reporter = Reporter::new(options.message_format, &options.common, false);
    let mut staged = Vec::new();
    if options.out.is_none() || names_tests {
        let line = CargoArgs::of(&["test", "--no-run"]).then(targets.line());
        staged.extend(build(&cargo, &rules, selection, line, Role::Test, server.as_ref(), &mut reporter)?);
    }
    // Second, so that each program is the one that `cargo build` makes. Binaries are built apart from
    // examples, whose dev-dependencies could add features to them.
    let examples =
        CargoArgs::default().each("--example", &targets.example).flag("--examples", targets.examples || takes_all);
    let binaries = CargoArgs::default().each("--bin", &targets.bin).flag("--bins", targets.bins || takes_all);
    for (kind, wanted) in [(TargetKind::Example, examples), (TargetKind::Bin, binaries)] {
        if !wanted.0.is_empty() && (!takes_all || cargo.workspace.targets().any(|id| id.kind == kind)) {
            staged.extend(build(
                &cargo,
                &rules,
                selection,
                CargoArgs::of(&["build"]).then(wanted),
                Role::Program,
                server.as_ref(),
                &mut reporter,
            )?);
        }
    }
    stage::stage(&cargo.workspace, staged.iter().map(|staged| &staged.tree))?;

    let mut places: Vec<_> = staged.iter().map(|staged| staged.tree.0.clone()).collect();
    if let Some(out) = &options.out {
        anyhow::ensure!(!staged.is_empty(), Usage("the selection holds no binary or example to export".to_owned()));
        let items: Vec<_> =
            staged.iter().map(|staged| (staged.exported_name(), staged.tree.0.as_path(), &staged.tree.1)).collect();
        let out = std::path::absolute(out)?;
        stage::export(&out, &items)?;
        places = items.iter().map(|(name, ..)| out.join(name)).collect();
    }
    for (Staged { id, is_test, .. }, executable) in staged.into_iter().zip(places) {
        reporter.report(Event::Staged { id, is_test, runfiles: stage::tree_of(&executable), executable });
    }
    Ok(Exit::Passed)
}

/// Builds `line`, and plans a tree for each of its executables that has the `role`.
fn build(
    cargo: &Cargo,
    rules: &Rules,
    selection: &Selection,
    line: CargoArgs,
    role: Role,
    server: Option<&Server>,
    reporter: &mut Reporter,
) -> Result<Vec<Staged>> {
    let scope = selection.packages.line().then(selection.features.line());
    let build = cargo.build(line.then(scope.clone()).then(selection.compilation.line()))?;
    let profile = if role == Role::Test { "test" } else { "dev" };
    // Examples are built with dev-dependencies, which can turn optional dependencies on.
    let built_as =
        if build.artifacts.iter().any(|built| built.kind == TargetKind::Example) { Role::Test } else { role };
    let on_fetch = report::archives::listener(cargo.launcher.options.quiet);
    let mut planner =
        Planner::new(Resolver::new(cargo, rules, scope, built_as), &selection.compilation, profile, &on_fetch);
    let wanted = build.artifacts.iter().filter(|artifact| artifact.is_test == (role == Role::Test));
    let wanted = wanted.filter_map(|artifact| Some((artifact, artifact.id.clone()?, artifact.executable.clone()?)));
    generate::planned(
        &mut planner,
        &build,
        Means::new(selection.compilation.jobs, server.cloned()),
        reporter,
        |planner| {
            for_all(wanted.clone(), |(artifact, id, executable)| {
                let runfiles = planner.provide(&id, role, artifact.target.as_deref())?.runfiles;
                Ok(Staged { id, is_test: artifact.is_test, tree: (executable, runfiles) })
            })
        },
    )
}

impl Staged {
    fn exported_name(&self) -> PathBuf {
        let folder = if self.id.kind == TargetKind::Example { "examples" } else { "" };
        Path::new(folder).join(self.tree.0.file_name().unwrap_or_default())
    }
}
