//! `query`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use data_rules::{DataProvenance, ResolvedDeclarations, TargetId, TargetKind, TargetRole};

use super::open::open;
use crate::action::TestOrGenruleId;
use crate::cargo::Cargo;
use crate::cargo::options::{CargoArgs, CommonOptions, FeatureFlags};
use crate::error::{Exit, UsageError, did_you_mean};
use crate::files::PathResolution;
use crate::inputs::fetch::{ArchiveStore, Fetcher};
use crate::plan::{DependencyDataCache, Resolver, for_all};
use crate::report;
use crate::session::Session;

#[derive(Subcommand)]
pub(crate) enum Question {
    /// List what a target gets, and the entry that gives it each file
    Data {
        /// An id such as `app`, `app::parser` or `app::bin/tool`
        #[arg(value_name = "TARGET")]
        id: String,
        /// For a binary or example, list what its unit tests get
        #[arg(long)]
        tests: bool,
        #[command(flatten)]
        scope: QueryOptions,
    },
    /// List the targets and genrules that get a file, or anything in a folder
    Users {
        /// From the working directory, or else from the workspace root
        path: PathBuf,
        #[command(flatten)]
        scope: QueryOptions,
    },
    /// List the declared archives, or the members of one
    Archives {
        /// The archive whose members to list, one a line
        name: Option<String>,
        #[command(flatten)]
        scope: QueryOptions,
    },
}

#[derive(Args)]
pub(crate) struct QueryOptions {
    /// Answer for this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    common: CommonOptions,
}

pub(super) fn run(question: &Question) -> Result<Exit> {
    let (Question::Data { scope, .. } | Question::Users { scope, .. } | Question::Archives { scope, .. }) = question;
    let Session { cargo, rules, on_fetch, .. } = &open(&scope.common, scope.target.as_slice(), Default::default())?;
    let platform = cargo.toolchain.main_platform();
    match question {
        Question::Data { id, tests, .. } => {
            let id = target_named(cargo, id)?;
            let is_program = matches!(id.kind, TargetKind::Bin | TargetKind::Example) && !tests;
            let role = if is_program { TargetRole::Program } else { TargetRole::Test };
            // An example is built with dev-dependencies, which can turn optional dependencies on.
            let built_as = if id.kind == TargetKind::Example { TargetRole::Test } else { role };
            let line = cargo.package_line(&id.package).then(scope.features.line());
            let resolver = Resolver::new(cargo, rules, line.clone(), built_as);
            let resolved = resolver.resolve(id, role, platform)?;
            let linked = resolver.closure(id, role, platform, false)?;
            if linked.iter().any(|package| !package.is_local() || cargo.workspace.find_member(&package.name).is_none())
            {
                // The rehearsal finds the folders of the packages that are not workspace members.
                let line = cargo.test_line(
                    line.each("--target", &scope.target).flag("--all-targets", true),
                    false,
                    CargoArgs::default(),
                );
                cargo.rehearse(&line, &[], &mut drop).context("cannot learn where the dependencies are")?;
            }
            report::query::data(&resolved, &DependencyDataCache::default().with_data(cargo, &linked, platform));
        }
        Question::Users { path, .. } => {
            let path = from_root(&cargo.workspace.root, path)?;
            let resolver = Resolver::new(
                cargo,
                rules,
                CargoArgs::of(&["--workspace"]).then(scope.features.line()),
                TargetRole::Test,
            );
            let targets = cargo.workspace.targets().cloned().map(TestOrGenruleId::Test);
            let mut users = for_all(targets.chain(rules.genrules().cloned().map(TestOrGenruleId::Genrule)), |user| {
                let resolved = match &user {
                    TestOrGenruleId::Test(id) => resolver.resolve(id, TargetRole::Test, platform)?,
                    TestOrGenruleId::Genrule(id) => resolver.genrule(id)?.inputs,
                };
                Ok((user, reasons_for(&path, resolved)))
            })?;
            users.retain(|(_, reasons)| !reasons.is_empty());
            report::query::users(&users);
        }
        Question::Archives { name: None, .. } => {
            let store = ArchiveStore::locate()?;
            for archive in rules.archives(platform)? {
                report::archives::describe(&archive, store.size(&archive)?);
            }
        }
        Question::Archives { name: Some(name), .. } => {
            let declared = rules.archives(platform)?;
            Fetcher::new(cargo)?.members(super::fetch::named(&declared, name)?, on_fetch, report::archives::member)?;
        }
    }
    Ok(Exit::Passed)
}

pub(super) fn target_named<'a>(cargo: &'a Cargo, name: &str) -> Result<&'a TargetId, UsageError> {
    cargo.workspace.target_named(name).ok_or_else(|| {
        let hint = did_you_mean(name, cargo.workspace.targets().map(ToString::to_string));
        UsageError(format!("the workspace has no target `{name}`{hint}"))
    })
}

fn from_root(root: &Path, path: &Path) -> Result<PathBuf> {
    let routes = [std::path::absolute(path)?, root.join(path)]
        .map(|path| PathResolution::with(&path, false, crate::files::PathComponentKind::at));
    match routes.iter().filter(|route| route.exists()).find_map(|route| route.end.strip_prefix(root).ok()) {
        Some(relative) => Ok(relative.to_owned()),
        None => bail!(UsageError(format!("{} is not a file or folder in the workspace", path.display()))),
    }
}

fn reasons_for(path: &Path, resolved: ResolvedDeclarations) -> Vec<DataProvenance> {
    let is_root = path.as_os_str().is_empty();
    let gives =
        |reason: &DataProvenance| is_root || (reason.files.get(path).is_some() && resolved.files.get(path).is_some());
    resolved.reasons.iter().filter(|reason| gives(reason)).cloned().collect()
}
