//! From declarations and a build to what each target gets: its runfiles and its action.

mod configured;
mod doctest;
mod environment;
mod genrule;
mod linked;
mod made;
pub(crate) mod partition;
mod submodules;
mod test;
pub(crate) mod wanted;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{
    ArchiveUse, Diagnostics, Genrule, GenruleId, HostPath, Part, Platform, Reason, Resolved, Role, Rules, TargetId,
    Template,
};

use crate::action::Action;
use crate::cargo::options::{CargoArgs, Compilation};
use crate::cargo::{BuiltProgram, Cargo, Graph, PackageKey, Programs};
use crate::inputs::fetch::{Fetcher, Progress, Step};
use crate::inputs::stage::{Mount, Runfiles};
use crate::verdict::event::Subject;
pub(crate) use environment::{TestEnv, runfiles_variables, update_switch};
pub(crate) use linked::CargoView;
use made::Maker;
use submodules::Submodules;

/// Resolves declarations with the dependencies that Cargo resolved for one selection.
pub(crate) struct Resolver<'a> {
    pub(crate) cargo: &'a Cargo,
    pub(crate) rules: &'a Rules,
    /// The packages and features of the command.
    selection: CargoArgs,
    /// Whether the command builds with dev-dependencies.
    role: Role,
    graphs: RefCell<HashMap<GraphKey, Graph>>,
}

/// A triple, and the package if it is built on its own for being named as data.
type GraphKey = (String, Option<String>);

/// Also builds the programs, fetches the archives and makes the files that declarations name.
pub(crate) struct Planner<'a> {
    pub(crate) resolver: Resolver<'a>,
    programs: Programs<'a>,
    maker: Maker,
    /// The folder of each archive, by its name and pin.
    fetched: HashMap<(String, String), PathBuf>,
    on_fetch: &'a dyn Fn(Progress),
    submodules: Submodules,
}

/// A test or a genrule, ready to run.
pub(crate) struct Task {
    pub(crate) subject: Subject,
    /// The `--target` that it is built for.
    pub(crate) target: Option<String>,
    pub(crate) action: Action,
    /// Why it cannot run on this machine.
    pub(crate) unmet: Option<String>,
    /// The entries that give a test its data.
    pub(crate) reasons: Vec<Reason>,
    /// What makes any verdict on it doubtful.
    pub(crate) notes: Vec<String>,
}

/// What one target gets.
pub(crate) struct TargetInputs {
    pub(crate) resolved: Resolved,
    pub(crate) runfiles: Runfiles,
    programs: Vec<BuiltProgram>,
    /// Every package that is linked into it.
    closure: BTreeSet<PackageKey>,
    /// For a genrule, whose locations do not lead through its tree.
    places: Option<genrule::Places>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(cargo: &'a Cargo, rules: &'a Rules, selection: CargoArgs, role: Role) -> Self {
        Self { cargo, rules, selection, role, graphs: RefCell::default() }
    }

    pub(crate) fn resolve(&self, id: &TargetId, role: Role, platform: &Platform) -> Result<Resolved> {
        self.with_dependencies(Some(id), platform, |dependencies| self.rules.resolve(id, role, platform, dependencies))
    }

    pub(crate) fn genrule(&self, id: &GenruleId) -> Result<Genrule> {
        let host = &self.cargo.toolchain.host;
        self.with_dependencies(None, host, |dependencies| self.rules.genrule(id, host, dependencies))
    }

    /// Answers the rules' questions about dependencies. Every target but the `selected` one is built on its own.
    fn with_dependencies<T>(
        &self,
        selected: Option<&TargetId>,
        platform: &Platform,
        ask: impl FnOnce(&dyn Fn(&TargetId, Role) -> Vec<String>) -> Result<T, Diagnostics>,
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
    pub(crate) fn new(
        resolver: Resolver<'a>,
        compilation: &Compilation,
        default_profile: &str,
        on_fetch: &'a dyn Fn(Progress),
    ) -> Self {
        Self {
            programs: Programs::new(resolver.cargo, compilation, default_profile),
            maker: Maker::default(),
            fetched: HashMap::new(),
            submodules: Submodules::of(&resolver.cargo.workspace.root),
            on_fetch,
            resolver,
        }
    }

    /// Takes its programs from `programs`, which other planners may have built already.
    pub(crate) fn with_programs(self, programs: Programs<'a>) -> Self {
        Self { programs, ..self }
    }

    /// What `id` gets when it is built for `target`, or for the host.
    pub(crate) fn provide(&mut self, id: &TargetId, role: Role, target: Option<&str>) -> Result<TargetInputs> {
        let platform = self.resolver.cargo.toolchain.platform(target);
        let resolved = self.resolver.resolve(id, role, platform)?;
        let closure = self.resolver.closure(id, role, platform, false)?;
        self.materialize_inputs(resolved, closure, target)
    }

    fn mount(&mut self, used: &ArchiveUse) -> Result<Mount> {
        let archive = &used.archive;
        let key = (archive.name.clone(), format!("{archive:?}"));
        if !self.fetched.contains_key(&key) {
            self.fetched.insert(key.clone(), Fetcher::new(self.resolver.cargo)?.install(archive, self.on_fetch)?);
        }
        let folder = self.fetched[&key].clone();
        Ok(Mount { key: key.0.into(), files: self.resolver.rules.expand_archive(used, &folder)?, folder })
    }

    fn materialize_inputs(
        &mut self,
        resolved: Resolved,
        closure: BTreeSet<PackageKey>,
        target: Option<&str>,
    ) -> Result<TargetInputs> {
        let archives = resolved.archives.iter().map(|used| self.mount(used)).collect::<Result<Vec<_>>>()?;
        let resolver = &self.resolver;
        let (workspace, name) = (&resolver.cargo.workspace, resolver.rules.workspace_name());
        let platform = resolver.cargo.toolchain.platform(target);
        let sources = Mount { key: name.into(), folder: workspace.root.clone(), files: resolved.files.clone() };

        let (mut linked, mut programs, mut made) = (closure.clone(), Vec::new(), BTreeMap::new());
        for program in &resolved.programs {
            let built = self.programs.get(&program.id, target)?;
            linked.extend(resolver.closure(&program.id, Role::Program, platform, true)?);
            made.insert(Path::new(name).join(&program.path), built.file.clone());
            programs.push(built);
        }
        for file in &resolved.made {
            let warn = |text| (self.on_fetch)(Progress { archive: String::new(), step: Step::Warning(text) });
            made.extend(self.maker.get(workspace, file, warn)?.map(|place| (Path::new(name).join(&file.path), place)));
        }
        let runfiles = Runfiles {
            workspace_name: name.to_owned(),
            mounts: [sources].into_iter().chain(archives).collect(),
            packages: resolver
                .members(&linked)
                .map(|name| (name.to_owned(), workspace.member(name).folder.clone()))
                .collect(),
            made,
            layout: Default::default(),
        };
        Ok(TargetInputs { resolved, runfiles, programs, closure, places: None })
    }
}

impl TargetInputs {
    /// The value of `$(location X)` for the path that `X` names: absolute, and seen by the target.
    fn location(&self, path: &Path, tree: &Path) -> PathBuf {
        match &self.places {
            Some(places) => places.of(path, self),
            None => tree.join(&self.runfiles.workspace_name).join(path),
        }
    }

    fn render(&self, template: &Template, tree: &Path) -> OsString {
        let mut value = OsString::new();
        for part in &template.parts {
            match part {
                Part::Text(text) => value.push(text),
                Part::Location(path) => value.push(self.location(path, tree)),
                Part::InArchive { archive, path } => value.push(tree.join(archive).join(path).components().as_path()),
            }
        }
        value
    }

    /// The part of an action that the declarations decide.
    fn action(&self, cwd: PathBuf) -> Action {
        let resolved = &self.resolved;
        let outside = resolved.outside.iter().cloned().map(HostPath::Absolute);
        let companions = self.programs.iter().flat_map(|program| &program.companions);
        Action {
            cwd,
            private: resolved.env_inherit.iter().map(Into::into).collect(),
            data: resolved.files.clone(),
            hidden: resolved.hidden.clone(),
            host_paths: resolved.host_paths.iter().chain(&resolved.requires.paths).cloned().chain(outside).collect(),
            built: linked::in_place(self.runfiles.made.values().chain(companions)),
            program_sources: self.programs.iter().flat_map(|program| program.sources.clone()).collect(),
            tags: resolved.tags.clone(),
            timeout: resolved.timeout,
            ..Action::default()
        }
    }
}

impl Task {
    pub(crate) fn new(subject: Subject, target: Option<String>, action: Action) -> Self {
        Self { subject, target, action, unmet: None, reasons: Vec::new(), notes: Vec::new() }
    }

    /// Tells it from all others in the workspace, and can be a file's name.
    pub(crate) fn name(&self) -> String {
        let name = self.subject.file_name();
        match self.target.as_deref().and_then(|target| Path::new(target).file_name()) {
            Some(platform) => format!("{name}@{}", platform.display()),
            None => name,
        }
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
