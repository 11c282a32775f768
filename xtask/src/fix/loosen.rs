//! Finding what of this machine a target fails without, when it touched nothing undeclared.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use data_rules::{HostPath, Tag};

use super::needs::{Need, Needs};
use crate::action::Action;
use crate::event::Key;
use crate::outcome::Outcome;
use crate::runner::Runner;
use crate::sandbox::Control;

/// One host path can lead to another, as a program does to its settings.
const MOST_WIDENINGS: usize = 3;

#[derive(Clone, PartialEq)]
enum Freedom {
    HostPath(PathBuf),
    Variable(String, OsString),
    Network,
}

/// The least that makes `action` pass; nothing if it fails with all that could be declared.
pub(super) fn needs(runner: &Runner<'_>, action: &Action, failure: &Outcome) -> Result<Needs> {
    let surroundings = &runner.sandbox.surroundings;
    let run = |freedoms: &[Freedom]| {
        let mut action = action.clone();
        for freedom in freedoms.iter().cloned() {
            match freedom {
                Freedom::HostPath(path) => action.host_paths.push(match path.strip_prefix(&surroundings.home) {
                    Ok(rest) => HostPath::Home(rest.to_owned()),
                    Err(_) => HostPath::Absolute(path),
                }),
                Freedom::Variable(name, value) => drop(action.env.insert(name.into(), value)),
                Freedom::Network => drop(action.tags.insert(Tag::RequiresNetwork)),
            }
        }
        runner.survey(&action, Control::unattended())
    };
    let user = &runner.cargo.launcher.env;
    let names = user.keys().filter_map(|name| name.to_str().map(str::to_owned)).collect();
    let variables = runner.sandbox.withheld_among(&names, action).into_iter().map(|name| {
        let value = user[&OsString::from(&name)].clone();
        Freedom::Variable(name, value)
    });
    let mut all: Vec<_> = [Freedom::Network].into_iter().chain(variables).collect();
    let mut withheld = failure.remarks.withheld.clone();
    for _ in 0..MOST_WIDENINGS {
        all.extend(withheld.into_iter().map(|path| Freedom::HostPath(path.0)));
        let outcome = run(&all)?;
        if outcome.ending.is_success() {
            let passes = |freedoms: &[Freedom]| Ok(run(freedoms)?.ending.is_success());
            // A test that now passes with nothing added is flaky, and no declaration mends that.
            let least = if passes(&[])? { Vec::new() } else { least(&[], &all, &passes)? };
            let need = |freedom| match freedom {
                Freedom::HostPath(path) => {
                    Need { key: Key::HostPaths, value: surroundings.host_entry(&path, &action.cwd) }
                }
                Freedom::Variable(value, _) => Need { key: Key::EnvInherit, value },
                Freedom::Network => Need { key: Key::Tags, value: Tag::RequiresNetwork.to_string() },
            };
            return Ok(least.into_iter().map(|freedom| (need(freedom), "fails without it".to_owned())).collect());
        }
        withheld = outcome.remarks.withheld;
        if withheld.is_empty() {
            break;
        }
    }
    Ok(Needs::new())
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
