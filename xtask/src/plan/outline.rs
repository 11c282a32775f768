//! What can be planned of a test or a genrule before anything is built.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use data_rules::{Genrule, GenruleId, Role, Tag, TargetKind};

use super::{Planner, Task, Test};
use crate::cargo::{Artifact, Build, ProgramKey};

/// An outline that still lacks its source keys, and what they are to be of.
pub(crate) struct Draft {
    pub(crate) task: Task,
    /// The positions in the rehearsed build of all that the task is made from or sees.
    pub(crate) artifacts: BTreeSet<usize>,
    /// Those that it names as data or as tools.
    pub(crate) programs: BTreeSet<ProgramKey>,
}

impl Draft {
    /// Whether it can reach whatever is in the build folder.
    pub(crate) fn sees_whole_build(&self) -> bool {
        [Tag::NoSandbox, Tag::UsesCargo].into_iter().any(|tag| self.task.action.has(tag))
    }
}

impl Planner<'_> {
    /// One for each of the `tests` of a `build` that was only rehearsed.
    pub(crate) fn test_drafts(&mut self, build: &Build, tests: &[Test<'_>]) -> Result<Vec<Draft>> {
        let mut drafts = self.drafts(|planner| planner.tests(build, tests))?;
        let positions: HashMap<_, _> = build.artifacts.iter().map(|artifact| &artifact.files).zip(0..).collect();
        let position = |artifact: &Artifact| positions[&artifact.files];
        let mut libraries: HashMap<_, Vec<_>> = HashMap::new();
        for artifact in build.artifacts.iter().filter(|artifact| artifact.kind == TargetKind::Lib && !artifact.is_test)
        {
            libraries.entry(&artifact.package).or_default().push(position(artifact));
        }
        let members = || build.artifacts.iter().filter(|artifact| artifact.id.is_some() && !artifact.is_test);
        let shared: Vec<_> = members().filter(|artifact| artifact.is_shared_library).map(position).collect();
        let is_library = |artifact: &&Artifact| {
            artifact
                .files
                .iter()
                .all(|file| file.extension().is_some_and(|ending| ending == "rlib" || ending == "rmeta"))
        };
        let loose: Vec<_> = members().filter(|artifact| !is_library(artifact)).map(position).collect();

        for (draft, test) in drafts.iter_mut().zip(tests).filter(|(draft, _)| draft.task.unmet.is_none()) {
            let platform = self.resolver.cargo.toolchain.platform(test.artifact.target.as_deref());
            let closure = self.resolver.closure(&test.id, Role::Test, platform, false)?;
            // A library's unit tests are the same whether or not something else has the library built.
            let is_apart = |at: &&usize| {
                let library = &build.artifacts[**at];
                test.id.kind == TargetKind::Lib
                    && library.package == test.artifact.package
                    && !library.is_shared_library
            };
            draft.artifacts.extend(
                closure.iter().filter_map(|package| libraries.get(package)).flatten().filter(|at| !is_apart(at)),
            );
            draft.artifacts.extend(test.programs.iter().copied().chain([test.artifact]).map(position));
            draft.artifacts.extend(shared.iter().filter(|_| test.id.kind == TargetKind::Doc));
            let sees_whole_build = draft.sees_whole_build();
            draft.artifacts.extend(loose.iter().filter(|_| sees_whole_build));
        }
        Ok(drafts)
    }

    pub(crate) fn genrule_draft(&mut self, id: &GenruleId, genrule: Genrule) -> Result<Draft> {
        Ok(self.drafts(|planner| Ok(vec![planner.genrule(id, genrule)?]))?.remove(0))
    }

    /// Has `plan` plan with stand-ins for programs, and takes out all that depends on what is in the build folder.
    fn drafts(&mut self, plan: impl FnOnce(&mut Self) -> Result<Vec<Task>>) -> Result<Vec<Draft>> {
        self.foreseen = Some(HashMap::new());
        let tasks = plan(self);
        let (foreseen, workspace) = (self.foreseen.take().unwrap_or_default(), &self.resolver.cargo.workspace);
        let draft = |task: Task| {
            let made: Vec<_> = task.action.trees.iter().flat_map(|(_, tree)| tree.made.values()).cloned().collect();
            let programs = made.iter().filter_map(|file| foreseen.get(file)).cloned().collect();
            let task = task.changed(|action| {
                action.built.clear();
                action.add_built(made.into_iter().filter(|file| !foreseen.contains_key(file)));
                action.derived.retain(|path| !workspace.is_built(path));
            });
            Draft { task: Task { is_built: false, ..task }, artifacts: BTreeSet::new(), programs }
        };
        Ok(tasks?.into_iter().map(draft).collect())
    }
}
