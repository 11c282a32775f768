//! Plans as much of a test or a genrule as is known before anything is built.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use data_rules::{Genrule, GenruleId, Tag, TargetKind, TargetRole};

use super::{Planner, Task, Test};
use crate::cargo::{Artifact, BuildOutputs, ProgramKey};

/// A task as it can be planned before the build, and the units and programs that it waits for.
pub(crate) struct UnbuiltTask {
    pub(crate) task: Task,
    /// The indexes, among the rehearsed build's artifacts, of all that the task is built from or can see.
    pub(crate) artifacts: BTreeSet<usize>,
    /// The programs that the task names as data or as tools.
    pub(crate) programs: BTreeSet<ProgramKey>,
}

impl UnbuiltTask {
    /// True if the task can reach everything in the build folder.
    pub(crate) fn sees_whole_build(&self) -> bool {
        [Tag::NoSandbox, Tag::UsesCargo].into_iter().any(|tag| self.task.action.has(tag))
    }
}

impl Planner<'_> {
    /// Plans an unbuilt task for each of the `tests`, from a `build` that was only rehearsed.
    pub(crate) fn unbuilt_tests(&mut self, build: &BuildOutputs, tests: &[Test<'_>]) -> Result<Vec<UnbuiltTask>> {
        let mut unbuilt_tasks = self.unbuilt_tasks(|planner| planner.tests(build, tests))?;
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

        for (unbuilt, test) in unbuilt_tasks.iter_mut().zip(tests).filter(|(unbuilt, _)| unbuilt.task.unmet.is_none()) {
            let platform = self.resolver.cargo.toolchain.platform(test.artifact.target.as_deref());
            let closure = self.resolver.closure(&test.id, TargetRole::Test, platform, false)?;
            // A library's unit tests do not depend on whether the library itself is also built for another target.
            let is_apart = |at: &&usize| {
                let library = &build.artifacts[**at];
                test.id.kind == TargetKind::Lib
                    && library.package == test.artifact.package
                    && !library.is_shared_library
            };
            unbuilt.artifacts.extend(
                closure.iter().filter_map(|package| libraries.get(package)).flatten().filter(|at| !is_apart(at)),
            );
            unbuilt.artifacts.extend(test.programs.iter().copied().chain([test.artifact]).map(position));
            unbuilt.artifacts.extend(shared.iter().filter(|_| test.id.kind == TargetKind::Doc));
            let sees_whole_build = unbuilt.sees_whole_build();
            unbuilt.artifacts.extend(loose.iter().filter(|_| sees_whole_build));
        }
        Ok(unbuilt_tasks)
    }

    pub(crate) fn unbuilt_genrule(&mut self, id: &GenruleId, genrule: Genrule) -> Result<UnbuiltTask> {
        Ok(self.unbuilt_tasks(|planner| Ok(vec![planner.genrule(id, genrule)?]))?.remove(0))
    }

    /// Calls `plan` with stand-ins for programs. Then removes from each task all that depends on the build folder.
    fn unbuilt_tasks(&mut self, plan: impl FnOnce(&mut Self) -> Result<Vec<Task>>) -> Result<Vec<UnbuiltTask>> {
        self.foreseen = Some(HashMap::new());
        let tasks = plan(self);
        let foreseen = self.foreseen.take().unwrap_or_default();
        let workspace = &self.resolver.cargo.workspace;
        let unbuilt = |task: Task| {
            let made: Vec<_> = task.action.trees.iter().flat_map(|(_, tree)| tree.made.values()).cloned().collect();
            let programs = made.iter().filter_map(|file| foreseen.get(file)).cloned().collect();
            let task = task.changed(|action| {
                action.built.clear();
                action.add_built(made.into_iter().filter(|file| !foreseen.contains_key(file)));
                action.derived.retain(|path| !workspace.is_built(path));
            });
            UnbuiltTask { task: Task { is_built: false, ..task }, artifacts: BTreeSet::new(), programs }
        };
        Ok(tasks?.into_iter().map(unbuilt).collect())
    }
}
