//! Gathers each target's inputs: its declarations, and the programs, archives and made files that they name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use data_rules::{
    ArchiveUse, EnvValueTemplate, GenruleId, HostPath, MadeFile, Part, ResolvedDeclarations, TargetId, TargetRole,
};

use super::dependencies::{self, DependencyDataCache};
use super::made::{GeneratedFileStore, makers};
use super::overrides::Overrides;
use super::resolver::Resolver;
use super::submodules::EmptySubmodules;
use crate::action::{Action, Runfiles, RunfilesRoot, VisibleSources};
use crate::cargo::{BuiltProgram, PackageKey, ProgramBuilder, ProgramKey};
use crate::inputs::fetch::{FetchStep, Fetcher, Progress};
use crate::sandbox;

/// Plans tasks. Before a target is planned, its genrules must run and their outputs go to [`Planner::received`].
pub(crate) struct Planner<'a> {
    pub(crate) resolver: Resolver<'a>,
    pub(crate) submodules: EmptySubmodules,
    pub(crate) programs: ProgramBuilder<'a>,
    pub(crate) overrides: Overrides,
    dependencies: DependencyDataCache,
    /// Maps the path of each stand-in to the program that it stands for. It is `Some` only while outlines are planned.
    pub(super) foreseen: Option<HashMap<PathBuf, ProgramKey>>,
    maker: GeneratedFileStore,
    resolved: HashMap<(TargetId, TargetRole, Option<String>), Rc<ResolvedDeclarations>>,
    /// The folder of each archive, by its name and pin.
    fetched: HashMap<String, PathBuf>,
    on_fetch: &'a dyn Fn(Progress),
}

/// The resolved declarations, runfiles and programs of one target.
pub(crate) struct TargetInputs {
    pub(crate) resolved: Rc<ResolvedDeclarations>,
    pub(crate) runfiles: Runfiles,
    pub(super) programs: Vec<BuiltProgram>,
    /// Every package that is linked into the target.
    pub(super) closure: BTreeSet<PackageKey>,
    /// The paths that the target must see to read the data of dependencies that are not workspace members.
    of_dependencies: VisibleSources,
    /// The outs, if these are a genrule's inputs. A genrule's `$(location)` paths do not go through its runfiles tree.
    pub(super) outs: Option<Vec<MadeFile>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(resolver: Resolver<'a>, programs: ProgramBuilder<'a>, on_fetch: &'a dyn Fn(Progress)) -> Self {
        let submodules = EmptySubmodules::of(&resolver.cargo.workspace.root);
        let (overrides, dependencies, maker, resolved, fetched) = Default::default();
        Self {
            resolver,
            submodules,
            programs,
            overrides,
            dependencies,
            foreseen: None,
            maker,
            resolved,
            fetched,
            on_fetch,
        }
    }

    /// The declarations of `id` when it is built for the platform `target`, or else the host. The result is cached.
    pub(super) fn resolve(
        &mut self,
        id: &TargetId,
        role: TargetRole,
        target: Option<&str>,
    ) -> Result<Rc<ResolvedDeclarations>> {
        let key = (id.clone(), role, target.map(str::to_owned));
        if !self.resolved.contains_key(&key) {
            let resolved = self.resolver.resolve(id, role, self.resolver.cargo.toolchain.platform(target))?;
            self.resolved.insert(key.clone(), Rc::new(resolved));
        }
        Ok(Rc::clone(&self.resolved[&key]))
    }

    /// The genrules whose outputs the target `id` declares.
    pub(crate) fn needs(&mut self, id: &TargetId, role: TargetRole, target: Option<&str>) -> Result<Vec<GenruleId>> {
        Ok(makers(&*self.resolve(id, role, target)?))
    }

    /// Records where a genrule's outputs are stored.
    pub(crate) fn received(&mut self, outputs: &[(MadeFile, PathBuf)]) {
        self.maker.stored.extend(outputs.iter().cloned());
    }

    pub(crate) fn inputs(&mut self, id: &TargetId, role: TargetRole, target: Option<&str>) -> Result<TargetInputs> {
        let resolved = self.resolve(id, role, target)?;
        let closure = self.resolver.closure(id, role, self.resolver.cargo.toolchain.platform(target), false)?;
        self.materialize_inputs(resolved, closure, target)
    }

    /// Fetches the archives that `inputs` name. If `builds` is set, also builds their programs for the host.
    pub(super) fn obtain(&mut self, inputs: &ResolvedDeclarations, builds: bool) -> Result<()> {
        inputs.archives.iter().try_for_each(|used| self.fetch(used).map(drop))?;
        inputs.programs.iter().filter(|_| builds).try_for_each(|program| self.programs.get(&program.id, None).map(drop))
    }

    /// Fetches the archive if necessary, and returns the folder that holds its files.
    fn fetch(&mut self, used: &ArchiveUse) -> Result<PathBuf> {
        let archive = &used.archive;
        let key = format!("{:?}", used.archive);
        if !self.fetched.contains_key(&key) {
            self.fetched.insert(key.clone(), Fetcher::new(self.resolver.cargo)?.install(archive, self.on_fetch)?);
        }
        Ok(self.fetched[&key].clone())
    }

    pub(super) fn mount(&mut self, used: &ArchiveUse) -> Result<RunfilesRoot> {
        let folder = self.fetch(used)?;
        Ok(RunfilesRoot {
            key: (&used.archive.name).into(),
            files: self.resolver.rules.expand_archive(used, &folder)?,
            folder,
        })
    }

    pub(super) fn materialize_inputs(
        &mut self,
        resolved: Rc<ResolvedDeclarations>,
        closure: BTreeSet<PackageKey>,
        target: Option<&str>,
    ) -> Result<TargetInputs> {
        let archives = resolved.archives.iter().map(|used| self.mount(used)).collect::<Result<Vec<_>>>()?;
        let resolver = &self.resolver;
        let workspace = &resolver.cargo.workspace;
        let name = resolver.rules.workspace_name();
        let platform = resolver.cargo.toolchain.platform(target);
        let sources = RunfilesRoot { key: name.into(), folder: workspace.root.clone(), files: resolved.files.clone() };

        let mut linked = closure.clone();
        let mut programs = Vec::new();
        let mut made = BTreeMap::new();
        for program in &resolved.programs {
            let built = match &mut self.foreseen {
                None => self.programs.get(&program.id, target)?,
                Some(foreseen) => {
                    let stand_in = self.programs.foreseen(&program.id, target);
                    if foreseen.insert(stand_in.file.clone(), (program.id.clone(), target.map(str::to_owned))).is_none()
                    {
                        // The rehearsal finds the program's dependencies. If it fails, the outline gets no key.
                        let _ = resolver.cargo.rehearse(&self.programs.line(&program.id, target), &[], &mut drop);
                    }
                    stand_in
                }
            };
            linked.extend(resolver.closure(&program.id, TargetRole::Program, platform, true)?);
            made.insert(Path::new(name).join(&program.path), built.file.clone());
            programs.push(built);
        }
        for file in &resolved.made {
            made.insert(Path::new(name).join(&file.path), self.maker.get(workspace, file, self.on_fetch)?);
        }
        let packages = resolver.members(&linked).map(|name| (name.to_owned(), workspace.member(name).folder.clone()));
        let mut runfiles = Runfiles {
            dependencies: Vec::new(),
            workspace_name: name.to_owned(),
            mounts: [sources].into_iter().chain(archives).collect(),
            packages: packages.collect(),
            made,
            layout: Default::default(),
        };
        let with_data = self.dependencies.with_data(resolver.cargo, &linked, platform);
        let of_dependencies = dependencies::mount(resolver.cargo, &with_data, &mut runfiles);
        for text in self.dependencies.warnings.drain(..) {
            (self.on_fetch)(Progress { archive: String::new(), step: FetchStep::Warning(text) });
        }
        Ok(TargetInputs { resolved, runfiles, programs, closure, of_dependencies, outs: None })
    }
}

impl TargetInputs {
    /// The value of `$(location X)`, where `X` names `path`. The value is an absolute path that the target can see.
    pub(super) fn location(&self, path: &Path, tree: &Path) -> PathBuf {
        let key = Path::new(&self.runfiles.workspace_name).join(path);
        match &self.outs {
            None => tree.join(key),
            Some(outs) if outs.iter().any(|out| out.path == path) => sandbox::output_path(path),
            // A command that copies or archives its inputs should get files, and not the links of a tree.
            Some(_) => {
                self.runfiles.made.get(&key).cloned().unwrap_or_else(|| self.runfiles.mounts[0].folder.join(path))
            }
        }
    }

    pub(super) fn render(&self, template: &EnvValueTemplate, tree: &Path) -> OsString {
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
    pub(super) fn action(&self, cwd: PathBuf) -> Action {
        let resolved = &self.resolved;
        let outside = resolved.outside.iter().cloned().map(HostPath::Absolute);
        let companions = self.programs.iter().flat_map(|program| &program.companions);
        Action {
            cwd,
            private: resolved.env_inherit.iter().chain(&resolved.requires.env).map(Into::into).collect(),
            data: resolved.files.clone(),
            named_files: crate::action::files_named_by(&resolved.reasons),
            listed: resolved.listed.clone(),
            hidden: resolved.hidden.clone(),
            hidden_on_host: resolved.hidden_on_host.clone(),
            sources: self.of_dependencies.clone(),
            host_paths: resolved.host_paths.iter().chain(&resolved.requires.paths).cloned().chain(outside).collect(),
            built: self.runfiles.made.values().chain(companions).map(|path| (path.clone(), path.clone())).collect(),
            program_sources: self.programs.iter().flat_map(|program| program.sources.clone()).collect(),
            tags: resolved.tags.clone(),
            timeout: resolved.timeout,
            ..Action::default()
        }
    }
}
