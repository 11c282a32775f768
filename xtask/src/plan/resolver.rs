//! Resolves declarations, using the dependency graph that Cargo resolved for the selected packages and features.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use data_rules::{Diagnostics, Genrule, GenruleId, Platform, ResolvedDeclarations, Rules, TargetId, TargetRole};

use crate::cargo::options::CargoArgs;
use crate::cargo::{Cargo, DependencyGraph, PackageKey};

pub(crate) struct Resolver<'a> {
    pub(crate) cargo: &'a Cargo,
    pub(crate) rules: &'a Rules,
    /// The packages and features that the command line selects.
    selection: CargoArgs,
    /// Whether the command builds with dev-dependencies.
    role: TargetRole,
    graphs: RefCell<HashMap<GraphKey, DependencyGraph>>,
}

/// A target triple, and the name of a package if the package is built alone because its program is named as data.
type GraphKey = (String, Option<String>);

impl<'a> Resolver<'a> {
    pub(crate) fn new(cargo: &'a Cargo, rules: &'a Rules, selection: CargoArgs, role: TargetRole) -> Self {
        Self { cargo, rules, selection, role, graphs: RefCell::default() }
    }

    pub(crate) fn resolve(&self, id: &TargetId, role: TargetRole, platform: &Platform) -> Result<ResolvedDeclarations> {
        self.with_dependencies(Some(id), platform, |dependencies| self.rules.resolve(id, role, platform, dependencies))
    }

    pub(crate) fn genrule(&self, id: &GenruleId) -> Result<Genrule> {
        let host = &self.cargo.toolchain.host;
        self.with_dependencies(None, host, |dependencies| self.rules.genrule(id, host, dependencies))
    }

    /// Gives `ask` a function that lists the members that a target links. All but `selected` count as built alone.
    fn with_dependencies<T>(
        &self,
        selected: Option<&TargetId>,
        platform: &Platform,
        ask: impl FnOnce(&dyn Fn(&TargetId, TargetRole) -> Vec<String>) -> Result<T, Diagnostics>,
    ) -> Result<T> {
        let failure = RefCell::new(None);
        let dependencies = |target: &TargetId, role| {
            let closure = self.closure(target, role, platform, Some(target) != selected);
            let closure = closure.map_err(|error| failure.replace(Some(error))).unwrap_or_default();
            self.members(&closure).filter(|name| *name != target.package).map(str::to_owned).collect()
        };
        let resolved = ask(&dependencies);
        failure.into_inner().map_or(Ok(resolved?), Err)
    }

    /// The packages linked into `id` by this command's build or, if `alone` is set, by a build of its package alone.
    pub(crate) fn closure(
        &self,
        id: &TargetId,
        role: TargetRole,
        platform: &Platform,
        alone: bool,
    ) -> Result<BTreeSet<PackageKey>> {
        let key = (platform.triple().to_owned(), alone.then(|| id.package.clone()));
        let mut graphs = self.graphs.borrow_mut();
        if !graphs.contains_key(&key) {
            let graph = if alone {
                self.cargo.graph(self.cargo.package_line(&id.package), TargetRole::Program, platform)
            } else {
                self.cargo.graph(self.selection.clone(), self.role, platform)
            };
            graphs.insert(key.clone(), graph?);
        }
        Ok(graphs[&key].closure(&id.package, role))
    }

    pub(super) fn members<'s>(&'s self, closure: &'s BTreeSet<PackageKey>) -> impl Iterator<Item = &'s str> {
        let local = closure.iter().filter(|package| package.is_local()).map(|package| package.name.as_str());
        local.filter(|name| self.cargo.workspace.find_member(name).is_some())
    }
}

/// Does `work` for each item, and reports the faults in declarations of all of them at once.
pub(crate) fn for_all<T, U>(
    items: impl IntoIterator<Item = T>,
    mut work: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U>> {
    let mut done = Vec::new();
    let mut faults = Diagnostics::default();
    for item in items {
        match work(item) {
            Ok(result) => done.push(result),
            Err(error) => faults.extend(error.downcast()?),
        }
    }
    if faults.is_empty() { Ok(done) } else { Err(faults.into()) }
}
