//! Finding what of this machine a target has to be given, when it touched nothing undeclared.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use data_rules::Tag;

use super::needs::{Need, Needs};
use crate::action::{ActionResult, Control, Grant, Purpose};
use crate::exec::Executor;
use crate::plan::Task;
use crate::sandbox::Backend;
use crate::verdict::Judge;
use crate::verdict::advice::OVERLAY_ERRORS;
use crate::verdict::note::Key;

/// One host path can lead to another, as a program does to its settings.
const MOST_WIDENINGS: usize = 4;

pub(super) struct Loosener<'a> {
    pub(super) judge: Judge<'a>,
    pub(super) executor: &'a dyn Executor,
    pub(super) task: &'a Task,
}

impl Loosener<'_> {
    /// The least that makes a failing action pass, or that changes what a passing one does.
    ///
    /// A host path that its sources name is needed either way, unless it is the user's own or a repository.
    pub(super) fn needs(&self, first: &ActionResult) -> Result<Needs> {
        let has_passed = first.termination.is_success();
        let is_changed = |result: &ActionResult| {
            result.termination.is_success() != has_passed || (has_passed && result.output.counts != first.output.counts)
        };
        let (mut all, mut asked) = (BTreeSet::new(), self.asked_for(first));
        if !has_passed {
            let names = self.judge.cargo.launcher.env.keys().filter_map(|name| name.to_str().map(str::to_owned));
            asked.extend(self.variables(&names.collect()).into_iter().chain([Grant::Tag(Tag::RequiresNetwork)]));
        }
        for _ in 0..MOST_WIDENINGS {
            if asked.is_subset(&all) {
                break;
            }
            all.append(&mut asked);
            let all = Vec::from_iter(all.iter().cloned());
            let result = self.run(&all)?;
            if is_changed(&result) {
                let changes = |grants: &[Grant]| Ok(is_changed(&self.run(grants)?));
                // A test that now changes with nothing added is flaky, and no declaration mends that.
                let least = if changes(&[])? { Vec::new() } else { least(&[], &all, &changes)? };
                let why = if has_passed { "looks for it, and has another result with it" } else { "fails without it" };
                return Ok(self.as_needs(least, why));
            }
            asked = self.asked_for(&result);
        }
        let (sandbox, adviser) = (self.judge.sandbox, self.judge.adviser(self.task));
        let is_meant = |path: &Path| {
            let is_named = |name| name != ".git" && sandbox.mentions.names(&self.task.action).contains(name);
            adviser.host_entry(path).starts_with("../")
                && !sandbox.layout.root.starts_with(path)
                && path.file_name().is_some_and(is_named)
        };
        let meant =
            all.into_iter().filter(|grant| has_passed && matches!(grant, Grant::HostPath(path) if is_meant(path)));
        Ok(self.as_needs(meant, "looks for it by name"))
    }

    /// The tag that a failing action was seen to pass with, when nothing less helps.
    pub(super) fn last_resort(&self, failure: &mut ActionResult) -> Option<Tag> {
        // Its writes would be real from here on, so one that fails and leaves files, as snapshot tests do, is spared.
        if !(failure.log.erased.is_empty() || failure.output.mentions(&OVERLAY_ERRORS)) {
            return None;
        }
        let passes = |grants: &[Grant]| self.run(grants).is_ok_and(|result| result.termination.is_success());
        // The user's own home is never put at risk.
        let home = tempfile::tempdir().ok()?;
        let in_the_open = |tag: &Tag| passes(&[Grant::Tag(*tag), Grant::Variable("HOME".into(), home.path().into())]);
        let is_overlaid = self.judge.sandbox.backend.of(&self.task.action) == Backend::Namespace;
        let traced = Some(Tag::RealFilesystem).filter(|tag| is_overlaid && passes(&[Grant::Tag(*tag)]));
        let again = || self.executor.execute(&self.task.action, Control::unattended(Purpose::Verdict));
        let is_flaky = || again().is_ok_and(|result| result.is_pass());
        traced.or_else(|| Some(Tag::NoSandbox).filter(in_the_open)).filter(|_| !is_flaky())
    }

    /// What a run looked for and did not get.
    fn asked_for(&self, result: &ActionResult) -> BTreeSet<Grant> {
        let (hints, layout) = (&result.log.hints, &self.judge.sandbox.layout);
        let grant =
            |path: &Path| if layout.is_built(path) { Grant::Tag(Tag::UsesCargo) } else { Grant::HostPath(path.into()) };
        let paths = self.judge.adviser(self.task).withheld(&hints.withheld).into_iter().map(|path| grant(path));
        let network = hints.was_cut_off.then_some(Grant::Tag(Tag::RequiresNetwork));
        paths.chain(self.variables(&hints.variables)).chain(network).collect()
    }

    fn variables(&self, names: &BTreeSet<String>) -> Vec<Grant> {
        let withheld = self.judge.sandbox.withheld_among(names, &self.task.action).map(OsString::from);
        withheld.map(|name| Grant::Variable(name.clone(), self.judge.cargo.launcher.env[&name].clone())).collect()
    }

    fn run(&self, grants: &[Grant]) -> Result<ActionResult> {
        self.executor.execute(&self.task.action.with(grants.to_vec()), Control::unattended(Purpose::Survey))
    }

    fn as_needs(&self, grants: impl IntoIterator<Item = Grant>, why: &str) -> Needs {
        let adviser = self.judge.adviser(self.task);
        let need = |grant| match grant {
            Grant::HostPath(path) => Need { key: Key::HostPaths, value: adviser.host_entry(&path) },
            Grant::Variable(name, _) => Need { key: Key::EnvInherit, value: name.to_string_lossy().into_owned() },
            Grant::Tag(tag) => Need { key: Key::Tags, value: tag.to_string() },
            Grant::Source(_) => unreachable!("sources are declared as data"),
        };
        grants.into_iter().map(|grant| (need(grant), why.to_owned())).collect()
    }
}

/// A part of `candidates` from which nothing can be spared, given that `granted` fails alone and passes with them all.
fn least<T: Clone>(granted: &[T], candidates: &[T], passes: &dyn Fn(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    if candidates.len() <= 1 {
        return Ok(candidates.to_vec());
    }
    let (first, second) = candidates.split_at(candidates.len() / 2);
    let with = |more: &[T]| [granted, more].concat();
    for half in [second, first] {
        if passes(&with(half))? {
            return least(granted, half, passes);
        }
    }
    let of_first = least(&with(second), first, passes)?;
    let of_second = least(&with(&of_first), second, passes)?;
    Ok([of_first, of_second].concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn exactly_what_is_needed_is_found() {
        let all: Vec<_> = (0..20).collect();
        for needed in [&[0][..], &[19], &[3, 4], &[1, 10, 18]] {
            let passes = |given: &[i32]| Ok(needed.iter().all(|one| given.contains(one)));
            assert_eq!(super::least(&[], &all, &passes).unwrap(), needed);
        }
    }
}
