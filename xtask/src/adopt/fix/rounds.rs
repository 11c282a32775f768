//! Runs the targets in rounds, improving a draft of the manifests each time, until every target has a verdict.
//!
//! Each target first runs traced, with everything in the workspace visible. The paths that it used go into the draft.
//! Under the draft, the target then has to pass in the sandbox, with the same number of tests.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use data_rules::{Rules, Tag, TargetId};

use super::needs::Needs;
use super::place::{self, ManifestAddition, TargetNeeds};
use super::repair::Manifests;
use super::step::{TargetProgress, TargetTrial};
use super::unused::{self, Declaration};
use crate::action::TestOrGenruleId;
use crate::adopt::edit;
use crate::exec::Executor;
use crate::plan::Task;
use crate::schedule::{Scheduler, SlotCounts, SlotDemand};
use crate::verdict::Judge;
use crate::verdict::code::CodeFolders;
use crate::verdict::event::Verdict;

/// The limit on rounds. Without it, a test that uses different paths on each run would never be done.
const MOST_ROUNDS: usize = 8;

pub(crate) struct FixRounds<'a> {
    pub(crate) judge: Judge<'a>,
    pub(crate) executor: &'a dyn Executor,
    pub(crate) jobs: usize,
    /// True if a test may be given the tag `real-filesystem`, with which its writes reach the real files.
    pub(crate) may_write: bool,
    /// Plans and stages the tests under the given declarations.
    pub(crate) plan: &'a mut dyn FnMut(&Rules) -> Result<Vec<Task>>,
    /// Called before each round with the round's number, counted from 0, and the number of targets that it runs.
    pub(crate) on_round: &'a dyn Fn(usize, usize),
}

pub(super) struct FixFindings {
    pub(super) additions: Vec<ManifestAddition>,
    pub(super) unused: Vec<Declaration>,
    /// The verdict of each target under the new declarations.
    pub(super) verdicts: Vec<Verdict>,
    /// For each target: its needs, and whether it failed even with the needs declared.
    pub(super) targets: BTreeMap<TargetId, (Needs, bool)>,
    pub(super) code: CodeFolders,
}

impl FixRounds<'_> {
    /// Runs rounds until every target has a verdict. `rules` must be loaded with the manifest texts in `base`.
    pub(super) fn run(&mut self, rules: &Rules, base: &Manifests) -> Result<FixFindings> {
        let root = &rules.layout().root;
        let first = (self.plan)(rules)?;
        let packages = rules.layout().packages.iter().map(|package| &*package.folder);
        let sources = first.iter().flat_map(|task| &task.action.sources.paths).map(|path| &**path);
        let workspace = &self.judge.cargo.workspace;
        let unselected: Vec<_> = workspace.targets().map(|id| workspace.source_of(id)).collect();
        let code = CodeFolders::new(root, packages, sources.chain(unselected.iter().map(|path| &**path)));
        let mut all: Vec<_> = first.iter().map(|_| TargetProgress::default()).collect();
        let mut planned_for = base.clone();
        let mut tasks = first.clone();
        for round in 0.. {
            let (additions, after) = drafts(root, additions(rules, &first, &all), base)?;
            let drafted = Rules::load_drafts(rules.layout().clone(), &after)?;
            if after != planned_for {
                let earlier = std::mem::replace(&mut tasks, (self.plan)(&drafted)?);
                // An addition for one target can land in a shared table. Every target that it affects runs again.
                for ((old, new), progress) in earlier.iter().zip(&tasks).zip(&mut all) {
                    let [old, new] = [&old.action, &new.action]
                        .map(|action| (&action.data, &action.hidden, &action.env, &action.host_paths, &action.tags));
                    progress.verdict.take_if(|_| old != new);
                }
                planned_for.clone_from(&after);
            }
            let mut open: Vec<_> =
                tasks.iter().zip(&mut all).filter(|(_, progress)| progress.verdict.is_none()).collect();
            if open.is_empty() {
                let mut usage = unused::DeclarationUsage::default();
                for (task, progress) in first.iter().zip(&all) {
                    usage.add(root, &task.reasons, progress.survey.as_ref().and_then(|survey| survey.used.as_ref()));
                }
                let mut verdicts = Vec::new();
                let mut targets = BTreeMap::new();
                for (needs, verdict) in all.into_iter().filter_map(|progress| Some((progress.needs, progress.verdict?)))
                {
                    if let TestOrGenruleId::Test(id) = &verdict.id {
                        targets.insert(id.clone(), (needs, verdict.status.is_failure()));
                    }
                    verdicts.push(verdict);
                }
                return Ok(FixFindings { additions, unused: usage.unused(), verdicts, targets, code });
            }
            (self.on_round)(round, open.len());
            let judge = Judge { rules: &drafted, ..self.judge };
            let is_last = round >= MOST_ROUNDS;
            let step = &TargetTrial { judge, executor: self.executor, code: &code, may_write: self.may_write, is_last };
            open.sort_by_key(|(task, _)| task.action.has(Tag::Exclusive));
            let failure = OnceLock::new();
            std::thread::scope(|scope| {
                let failure = &failure;
                Scheduler::new(scope, SlotCounts { usual: self.jobs, ..SlotCounts::default() }).add(
                    open.into_iter().map(|(task, progress)| {
                        let demand =
                            if task.action.has(Tag::Exclusive) { SlotDemand::Exclusive } else { SlotDemand::Slot };
                        (demand, move || step.take(task, progress).unwrap_or_else(|error| _ = failure.set(error)))
                    }),
                );
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        unreachable!("the last round gives every target a verdict")
    }
}

fn additions(rules: &Rules, tasks: &[Task], all: &[TargetProgress]) -> Vec<ManifestAddition> {
    // With several `--target`s, one id stands for several tasks.
    let mut merged: BTreeMap<&TargetId, TargetNeeds> = BTreeMap::new();
    for (task, progress) in tasks.iter().zip(all) {
        if let TestOrGenruleId::Test(id) = &task.subject {
            let TargetNeeds { needs, linked } = merged.entry(id).or_default();
            needs.extend(progress.needs.clone());
            linked.extend(task.action.trees.first().into_iter().flat_map(|(_, own)| own.packages.keys().cloned()));
        }
    }
    place::place(rules, &merged)
}

/// Applies `additions` to the manifests in `base`, or else on disk. Returns the new additions and the edited texts.
pub(super) fn drafts(
    root: &Path,
    additions: Vec<ManifestAddition>,
    base: &Manifests,
) -> Result<(Vec<ManifestAddition>, Manifests)> {
    let mut new = Vec::new();
    let mut after = base.clone();
    for own in additions.chunk_by(|a, b| a.manifest == b.manifest) {
        let path = &own[0].manifest;
        let known = new.len();
        let mut draft = || {
            let before = base.get(path).cloned().map_or_else(|| std::fs::read_to_string(root.join(path)), Ok)?;
            edit::edited(&before, |document| {
                for list in own.chunk_by(|a, b| a.table == b.table && a.key == b.key) {
                    let table = edit::table(document, &list[0].table)?;
                    let key = list[0].key.name();
                    let known = edit::listed(table, key);
                    let list: Vec<_> = list.iter().filter(|addition| !known.contains(&*addition.value)).collect();
                    let values: Vec<_> = list.iter().map(|addition| addition.value.as_str()).collect();
                    edit::append(table, key, &values)?;
                    new.extend(list.into_iter().cloned());
                }
                Ok(())
            })
        };
        let text = draft().with_context(|| format!("cannot edit {}", path.display()))?;
        if new.len() > known {
            after.insert(path.clone(), text);
        }
    }
    Ok((new, after))
}
