//! Finding what of this machine a target has to be given, when it touched nothing undeclared.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use data_rules::{HostPath, Tag};

use super::needs::{Need, Needs};
use crate::action::Action;
use crate::action::result::ActionResult;
use crate::exec::runner::Runner;
use crate::sandbox::{Backend, Control, Purpose};
use crate::verdict::advice::{Adviser, OVERLAY_ERRORS};
use crate::verdict::event::Key;

/// One host path can lead to another, as a program does to its settings.
const MOST_WIDENINGS: usize = 4;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    Tag(Tag),
    Variable(String, OsString),
    HostPath(PathBuf),
}

pub(super) struct Loosener<'a> {
    pub(super) runner: &'a Runner<'a>,
    pub(super) adviser: Adviser<'a>,
    pub(super) action: &'a Action,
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
            let user = &self.runner.cargo.launcher.env;
            let names = user.keys().filter_map(|name| name.to_str().map(str::to_owned)).collect();
            let names = self.runner.sandbox.withheld_among(&names, self.action).into_iter();
            asked.extend(names.map(|name| Grant::Variable(name.clone(), user[&OsString::from(name)].clone())));
            asked.insert(Grant::Tag(Tag::RequiresNetwork));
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
        let (layout, names) = (&self.runner.sandbox.layout, self.runner.sandbox.names_mentioned(self.action));
        let is_meant = |path: &Path| {
            let entry = self.adviser.host_entry(path);
            let is_named = path.file_name().is_some_and(|name| names.contains(name) && name != ".git");
            is_named && entry.starts_with("../") && !layout.root.starts_with(path)
        };
        let meant =
            all.into_iter().filter(|grant| has_passed && matches!(grant, Grant::HostPath(path) if is_meant(path)));
        Ok(self.as_needs(meant, "looks for it by name"))
    }

    /// The tag that a failing action was seen to pass with, when nothing less helps.
    pub(super) fn last_resort(&self, failure: &mut ActionResult) -> Option<Tag> {
        // Its writes would be real from here on, so one that fails and leaves files, as snapshot tests do, is spared.
        if !(failure.erased.is_empty() || failure.output.mentions(&OVERLAY_ERRORS)) {
            return None;
        }
        let passes = |tag: Option<Tag>| {
            let action = self.granted(tag.map(Grant::Tag).as_slice());
            self.runner
                .run(&action, Purpose::Verdict, Control::unattended())
                .is_ok_and(|result| result.termination.is_success())
        };
        if !passes(Some(Tag::NoSandbox)) || passes(None) {
            return None;
        }
        let is_enough =
            self.runner.sandbox.backend_for(self.action) == Backend::Namespace && passes(Some(Tag::RealFilesystem));
        Some(if is_enough { Tag::RealFilesystem } else { Tag::NoSandbox })
    }

    /// What a run looked for and did not get.
    fn asked_for(&self, result: &ActionResult) -> BTreeSet<Grant> {
        let grant = |path: &Path| match self.runner.sandbox.layout.is_built(path) {
            true => Grant::Tag(Tag::UsesCargo),
            false => Grant::HostPath(path.to_owned()),
        };
        let paths = self.adviser.withheld(&result.hints.withheld).into_iter().map(|path| grant(path));
        paths.chain(result.hints.was_cut_off.then_some(Grant::Tag(Tag::RequiresNetwork))).collect()
    }

    fn run(&self, grants: &[Grant]) -> Result<ActionResult> {
        self.runner.survey(&self.granted(grants), Control::unattended())
    }

    fn granted(&self, grants: &[Grant]) -> Action {
        let mut action = self.action.clone();
        for grant in grants.iter().cloned() {
            match grant {
                Grant::HostPath(path) => {
                    action.host_paths.push(match path.strip_prefix(&self.runner.sandbox.layout.home) {
                        Ok(rest) => HostPath::Home(rest.to_owned()),
                        Err(_) => HostPath::Absolute(path),
                    });
                }
                Grant::Variable(name, value) => drop(action.env.insert(name.into(), value)),
                Grant::Tag(tag) => drop(action.tags.insert(tag)),
            }
        }
        action
    }

    fn as_needs(&self, grants: impl IntoIterator<Item = Grant>, why: &str) -> Needs {
        let need = |grant| match grant {
            Grant::HostPath(path) => Need { key: Key::HostPaths, value: self.adviser.host_entry(&path) },
            Grant::Variable(value, _) => Need { key: Key::EnvInherit, value },
            Grant::Tag(tag) => Need { key: Key::Tags, value: tag.to_string() },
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
