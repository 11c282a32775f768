//! From declarations and a build to what each target gets: its runfiles and its action.

mod environment;
mod linked;
mod made;
mod test;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{Diagnostics, Platform, Resolved, Role, Rules, TargetId};

pub(crate) use environment::{TestEnv, runfiles_variables};
pub(crate) use linked::CargoView;
pub(crate) use test::Test;

use crate::cargo::options::{Compilation, Line};
use crate::cargo::{BuiltProgram, Cargo, Graph, PackageKey, Programs};
use crate::stage::{Mount, Runfiles};
use made::Maker;

/// Resolves declarations with the dependencies that Cargo resolved for one selection.
pub(crate) struct Resolver<'a> {
    pub(crate) cargo: &'a Cargo,
    pub(crate) rules: &'a Rules,
    /// The packages and features of the command.
    selection: Line,
    /// Whether the command builds with dev-dependencies.
    role: Role,
    graphs: RefCell<HashMap<GraphKey, Graph>>,
}

/// A triple, and the package if it is built on its own for being named as data.
type GraphKey = (String, Option<String>);

/// Also builds the programs and makes the files that declarations name.
pub(crate) struct Planner<'a> {
    pub(crate) resolver: Resolver<'a>,
    programs: Programs<'a>,
    maker: Maker,
}

/// What one target gets.
pub(crate) struct Provision {
    pub(crate) resolved: Resolved,
    pub(crate) runfiles: Runfiles,
    programs: Vec<BuiltProgram>,
    /// Every package that is linked into it.
    closure: BTreeSet<PackageKey>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(cargo: &'a Cargo, rules: &'a Rules, selection: Line, role: Role) -> Self {
        Self { cargo, rules, selection, role, graphs: RefCell::default() }
    }

    pub(crate) fn resolve(&self, id: &TargetId, role: Role, platform: &Platform) -> Result<Resolved> {
        let failure = RefCell::new(None);
        let dependencies = |target: &TargetId, role| {
            let closure = self.closure(target, role, platform, target != id);
            let closure = closure.map_err(|error| failure.replace(Some(error))).unwrap_or_default();
            self.members(&closure).filter(|name| *name != target.package).map(str::to_owned).collect()
        };
        let resolved = self.rules.resolve(id, role, platform, &dependencies);
        failure.into_inner().map_or(Ok(resolved?), Err)
    }

    /// The packages in `id`, as this command builds it or else as a build of that package alone does.
    fn closure(&self, id: &TargetId, role: Role, platform: &Platform, alone: bool) -> Result<BTreeSet<PackageKey>> {
        let key = (platform.triple().to_owned(), alone.then(|| id.package.clone()));
        let mut graphs = self.graphs.borrow_mut();
        if !graphs.contains_key(&key) {
            let graph = if alone {
                self.cargo.graph(self.cargo.package_line(&id.package), Role::Program, platform)
            } else {
                self.cargo.graph(self.selection.clone(), self.role, platform)
            };
            graphs.insert(key.clone(), graph?);
        }
        Ok(graphs[&key].closure(&id.package, role))
    }

    fn members<'s>(&'s self, closure: &'s BTreeSet<PackageKey>) -> impl Iterator<Item = &'s str> {
        let local = closure.iter().filter(|package| package.is_local()).map(|package| package.name.as_str());
        local.filter(|name| self.cargo.workspace.find_member(name).is_some())
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn new(resolver: Resolver<'a>, compilation: &Compilation, default_profile: &str) -> Self {
        Self {
            programs: Programs::new(resolver.cargo, compilation, default_profile),
            maker: Maker::default(),
            resolver,
        }
    }

    /// What `id` gets when it is built for `target`, or for the host.
    pub(crate) fn provide(&mut self, id: &TargetId, role: Role, target: Option<&str>) -> Result<Provision> {
        let resolver = &self.resolver;
        let (workspace, name) = (&resolver.cargo.workspace, resolver.rules.workspace_name());
        let platform = resolver.cargo.toolchain.platform(target);
        let resolved = resolver.resolve(id, role, platform)?;
        let closure = resolver.closure(id, role, platform, false)?;

        let (mut linked, mut programs, mut made) = (closure.clone(), Vec::new(), BTreeMap::new());
        for program in &resolved.programs {
            let built = self.programs.get(&program.id, target)?;
            linked.extend(resolver.closure(&program.id, Role::Program, platform, true)?);
            made.insert(Path::new(name).join(&program.path), built.file.clone());
            programs.push(built);
        }
        for file in &resolved.made {
            made.insert(Path::new(name).join(&file.path), self.maker.get(workspace, file)?);
        }
        let runfiles = Runfiles {
            workspace_name: name.to_owned(),
            mounts: vec![Mount { key: name.into(), folder: workspace.root.clone(), files: resolved.files.clone() }],
            packages: resolver
                .members(&linked)
                .map(|name| (name.to_owned(), workspace.member(name).folder.clone()))
                .collect(),
            made,
            layout: Default::default(),
        };
        Ok(Provision { resolved, runfiles, programs, closure })
    }
}

impl Provision {
    /// The value of `$(location X)` for the path that `X` names: absolute, and seen by the target.
    fn location(&self, path: &Path, tree: &Path) -> PathBuf {
        tree.join(&self.runfiles.workspace_name).join(path)
    }
}

/// Does `work` for each item, and reports the faults in declarations of all of them at once.
pub(crate) fn for_all<T, U>(
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    let (mut done, mut faults) = (Vec::new(), Diagnostics::default());
    for item in items {
        match work(item) {
            Ok(result) => done.push(result),
            Err(error) => faults.extend(error.downcast()?),
        }
    }
    if faults.is_empty() { Ok(done) } else { Err(faults.into()) }
}
