//! Working out the declarations that a workspace's tests need, and checking them before any is written.
//!
//! Each target first runs traced, with everything in the workspace visible. What it used becomes a
//! draft of the manifests, under which it then has to pass in the sandbox with as many tests.

mod loosen;
mod needs;
mod place;
mod unused;
mod widen;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use data_rules::{Rules, Tag, TargetId};

pub(crate) use place::Addition;
pub(crate) use unused::Declaration;

use crate::action::output::Counts;
use crate::action::{Control, Purpose, Subject};
use crate::adopt::edit;
use crate::exec::Executor;
use crate::plan::Task;
use crate::schedule::{Demand, Scheduler, Slots};
use crate::verdict::Judge;
use crate::verdict::event::{Key, Status, Verdict};
use loosen::Loosener;
use needs::{Need, Needs, Reader};
use place::Wants;
use widen::CodeFolders;

/// A test that uses other paths on each run would otherwise never be done.
const MOST_ROUNDS: usize = 8;

/// The texts of manifests, by their paths from the workspace root.
pub(crate) type Manifests = BTreeMap<PathBuf, String>;

pub(crate) struct Proposal {
    pub(crate) additions: Vec<Addition>,
    pub(crate) before: Manifests,
    pub(crate) after: Manifests,
    pub(crate) unused: Vec<Declaration>,
    /// Of each target, under the new declarations.
    pub(crate) verdicts: Vec<Verdict>,
}

pub(crate) struct Fixer<'a> {
    pub(crate) judge: Judge<'a>,
    pub(crate) executor: &'a dyn Executor,
    pub(crate) jobs: usize,
    /// Whether a failing test may be tried where its writes are real.
    pub(crate) may_write: bool,
    /// Plans and stages the tests under some declarations.
    pub(crate) plan: &'a mut dyn FnMut(&Rules) -> Result<Vec<Task>>,
    /// Is told the number of each round, from 0, and of the targets in it.
    pub(crate) on_round: &'a dyn Fn(usize, usize),
}

/// How far one target has come.
#[derive(Default)]
struct Progress {
    needs: Needs,
    /// Its last run with everything visible, once that has nothing more to tell.
    survey: Option<Survey>,
    has_loosened: bool,
    verdict: Option<Verdict>,
}

struct Survey {
    passed: bool,
    counts: Option<Counts>,
    used: Option<BTreeSet<crate::files::RawPath>>,
    /// What it needs if nothing is hidden from it.
    unhidden: Needs,
}

impl Fixer<'_> {
    pub(crate) fn propose(&mut self) -> Result<Proposal> {
        let rules = self.judge.rules;
        let root = &rules.layout().root;
        let first = (self.plan)(rules)?;
        let packages = rules.layout().packages.iter().map(|package| &*package.folder);
        let sources = first.iter().flat_map(|task| &task.action.sources.paths).map(|path| &**path);
        let code = CodeFolders::new(root, packages, sources);
        let variables = |task| Reader { judge: self.judge, code: &code, task }.variables();
        let mut all: Vec<_> =
            first.iter().map(|task| Progress { needs: variables(task), ..Progress::default() }).collect();

        let (mut before, mut planned_for, mut tasks) = (Manifests::new(), Manifests::new(), first.clone());
        for round in 0.. {
            let (additions, after) = drafts(root, additions(rules, &first, &all), &mut before)?;
            let drafted = Rules::load_drafts(rules.layout().clone(), &after)?;
            if after != planned_for {
                let earlier = std::mem::replace(&mut tasks, (self.plan)(&drafted)?);
                // What one target needs can land in a table that others get too, so they are checked again.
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
                let mut usage = unused::Usage::default();
                for (task, progress) in first.iter().zip(&all) {
                    usage.add(root, &task.reasons, progress.survey.as_ref().and_then(|survey| survey.used.as_ref()));
                }
                before.retain(|path, _| after.contains_key(path));
                let verdicts = all.into_iter().filter_map(|progress| progress.verdict).collect();
                return Ok(Proposal { additions, before, after, unused: usage.unused(), verdicts });
            }
            (self.on_round)(round, open.len());
            let (judge, is_last) = (Judge { rules: &drafted, ..self.judge }, round >= MOST_ROUNDS);
            let step = &Step { judge, executor: self.executor, code: &code, may_write: self.may_write, is_last };
            open.sort_by_key(|(task, _)| task.action.has(Tag::Exclusive));
            let failure = OnceLock::new();
            std::thread::scope(|scope| {
                let failure = &failure;
                Scheduler::new(scope, Slots { usual: self.jobs, spare: 0 }).add(open.into_iter().map(
                    |(task, progress)| {
                        let demand = if task.action.has(Tag::Exclusive) { Demand::Exclusive } else { Demand::Slot };
                        (demand, move || step.take(task, progress).unwrap_or_else(|error| _ = failure.set(error)))
                    },
                ));
            });
            failure.into_inner().map_or(Ok(()), Err)?;
        }
        unreachable!("the last round gives every target a verdict")
    }
}

struct Step<'a> {
    judge: Judge<'a>,
    executor: &'a dyn Executor,
    code: &'a CodeFolders,
    may_write: bool,
    is_last: bool,
}

impl Step<'_> {
    /// Runs a target once, and either learns more of its needs or gives it a verdict.
    fn take(&self, task: &Task, progress: &mut Progress) -> Result<()> {
        let reader = Reader { judge: self.judge, code: self.code, task };
        let run = || self.executor.execute(&task.action, Control::unattended(Purpose::Verdict));
        if task.unmet.is_some() || task.action.has(Tag::NoSandbox) {
            progress.verdict = Some(self.judge.judge(task, &task.action, run));
            return Ok(());
        }
        if progress.survey.is_none() && !self.is_last {
            return self.survey(&reader, progress);
        }
        let mut result = run()?;
        let ran = |counts: Option<Counts>| counts.map(|counts| (counts.passed, counts.ignored));
        let survey = progress.survey.as_ref();
        let fell_short = survey.is_some_and(|survey| survey.passed && ran(survey.counts) != ran(result.output.counts));
        if !self.is_last && (!result.is_pass() || fell_short) {
            let may_hide = survey.is_some_and(|survey| survey.passed);
            if learn(&mut progress.needs, reader.needs(&result, may_hide)) {
                return Ok(());
            }
            let misses_something = !result.termination.is_success() || fell_short;
            if let Some(survey) =
                progress.survey.as_mut().filter(|survey| misses_something && !survey.unhidden.is_empty())
            {
                progress.needs.retain(|need, _| need.key != Key::Hidden);
                learn(&mut progress.needs, std::mem::take(&mut survey.unhidden));
                return Ok(());
            }
        }
        let loosener = Loosener { judge: self.judge, executor: self.executor, task };
        let mut last_resort = None;
        if !self.is_last && !std::mem::replace(&mut progress.has_loosened, true) {
            let mut needs = loosener.needs(&result)?;
            if needs.is_empty() && !result.termination.is_success() && result.log.touches.is_empty() && self.may_write {
                last_resort = loosener.last_resort(&mut result);
            }
            // To give the sandbox up is for a person to decide.
            if let Some(tag) = last_resort.take_if(|tag| *tag != Tag::NoSandbox) {
                needs.insert(Need { key: Key::Tags, value: tag.to_string() }, "fails without it".to_owned());
            }
            if learn(&mut progress.needs, needs) {
                // It may now get further, and use more.
                progress.survey = None;
                return Ok(());
            }
        }
        let mut verdict = self.judge.judge(task, &task.action, || Ok(result));
        if let Some(tag) = last_resort {
            let cure = self.judge.adviser(task).to_add(Key::Tags, &tag.to_string());
            verdict.notes.push(format!("it passes only without a sandbox; to run it so, {cure}"));
        }
        if !self.is_last && !verdict.undeclared.is_empty() {
            // The lines that it would advise are in the draft, and did not help.
            verdict.advice.retain(|advice| advice.key != Key::Data);
            verdict.notes.push("to declare this did not show it; if a `!` entry takes it out, narrow that entry or add the path to `hidden`".to_owned());
        }
        if fell_short && verdict.status == Status::Passed {
            verdict.status = Status::Failed;
            verdict.reason = Some("it runs other tests in the sandbox than with every file visible".to_owned());
        }
        progress.verdict = Some(verdict);
        Ok(())
    }

    fn survey(&self, reader: &Reader<'_>, progress: &mut Progress) -> Result<()> {
        let result = self.executor.execute(&reader.task.action, Control::unattended(Purpose::Survey))?;
        let passed = result.termination.is_success();
        // To hide anything from a test that fails could turn a real failure into a pass.
        let needs = reader.needs(&result, passed);
        let unhidden = Some(reader.needs(&result, false)).filter(|unhidden| *unhidden != needs).unwrap_or_default();
        // `data_path` and a program that is not built give nothing until they are declared.
        let was_held_back = !result.log.hints.not_found.is_empty() || !passed;
        let is_new = learn(&mut progress.needs, needs);
        if !(is_new && was_held_back) {
            let used = (passed && result.log.lost.is_none()).then_some(result.log.declared);
            progress.survey = Some(Survey { passed, counts: result.output.counts, used, unhidden });
        }
        Ok(())
    }
}

/// Adds `more`, and says whether any of it was new.
fn learn(needs: &mut Needs, more: Needs) -> bool {
    let before = needs.len();
    for (need, why) in more {
        needs.entry(need).or_insert(why);
    }
    needs.len() > before
}

fn additions(rules: &Rules, tasks: &[Task], all: &[Progress]) -> Vec<Addition> {
    // With several `--target`s, one id stands for several tasks.
    let mut merged: BTreeMap<&TargetId, Wants> = BTreeMap::new();
    for (task, progress) in tasks.iter().zip(all) {
        if let Subject::Test(id) = &task.subject {
            let Wants { needs, linked } = merged.entry(id).or_default();
            needs.extend(progress.needs.clone());
            linked.extend(task.action.trees.first().into_iter().flat_map(|(_, own)| own.packages.keys().cloned()));
        }
    }
    place::place(rules, &merged)
}

/// Those of the `additions` that are new, and the manifests with them. Each is read into `before` when first needed.
fn drafts(root: &Path, additions: Vec<Addition>, before: &mut Manifests) -> Result<(Vec<Addition>, Manifests)> {
    let (mut new, mut after) = (Vec::new(), Manifests::new());
    for own in additions.chunk_by(|a, b| a.manifest == b.manifest) {
        let path = &own[0].manifest;
        let mut draft = || {
            if !before.contains_key(path) {
                before.insert(path.clone(), std::fs::read_to_string(root.join(path))?);
            }
            edit::edited(&before[path], |document| {
                for list in own.chunk_by(|a, b| a.table == b.table && a.key == b.key) {
                    let (table, key) = (edit::table(document, &list[0].table)?, list[0].key.name());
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
        if text != before[path] {
            after.insert(path.clone(), text);
        }
    }
    Ok((new, after))
}
