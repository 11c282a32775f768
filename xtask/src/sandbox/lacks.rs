//! Sorting out what a run looked for in vain: what it can be supplied with, what it lacked, and what does not exist.

use std::collections::BTreeSet;
use std::path::Path;

use data_rules::Tag;

use super::supplies::is_channel;
use super::{Sandbox, services};
use crate::action::{AccessLog, Action, Lack};
use crate::files::RawPath;

impl Sandbox {
    /// Empties the withheld paths of the `log`, and returns those that another run of `action` could be given.
    pub(super) fn take_wanted(&self, action: &Action, log: &mut AccessLog) -> BTreeSet<RawPath> {
        let layout = &self.layout;
        // Under `--build needed`, a library that nobody was known to need may not have been built.
        let sought = log.names.iter().flat_map(|names| &names.sought);
        let spared = sought.filter(|path| layout.promised.contains(&path.0) && !action.built.contains_key(&path.0));
        log.withheld.extend(spared.cloned());

        let hidden = action.hidden_host_paths();
        let is_touch =
            |path: &Path| layout.programs.contains_key(path) || layout.bookkeeping.iter().any(|it| it == path);
        // Cargo's locks and its record of downloads decide nothing that it makes.
        let is_cargos = |path: &Path| {
            path.strip_prefix(&layout.cargo_home)
                .is_ok_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."))
        };
        let is_excused =
            |path: &Path| hidden.iter().any(|it| path.starts_with(it)) || is_touch(path) || is_cargos(path);
        let mut wanted = BTreeSet::new();
        for path in std::mem::take(&mut log.withheld).into_iter().filter(|path| !is_excused(path)) {
            if !layout.would_exist(&path) {
                log.missing.insert(path);
            } else if layout.is_built(&path) && (self.is_for_others(&path) || action.inner_build.is_some()) {
                log.lacks.insert(Lack::BuildPath(path));
            } else if is_channel(&path) {
                log.lacks.insert(Lack::HostPath(path));
            } else {
                wanted.insert(path);
            }
        }
        wanted
    }

    /// Whether this path in a build folder is, or holds, something that Cargo or this tool makes for another target.
    pub(super) fn is_for_others(&self, path: &Path) -> bool {
        let layout = &self.layout;
        let made = layout.promised.iter().chain(layout.programs.keys()).chain(&layout.bookkeeping);
        let state = crate::files::Route::of(&self.cargo.workspace.state_folder()).end;
        path.starts_with(state) || made.into_iter().any(|file| file.starts_with(path))
    }

    /// Completes the lacks in the `log` of the last run of `action`, which did without the `wanted` paths.
    pub(super) fn settle_lacks(&self, action: &Action, wanted: BTreeSet<RawPath>, log: &mut AccessLog) {
        let lack =
            |path: RawPath| if self.layout.is_built(&path) { Lack::BuildPath(path) } else { Lack::HostPath(path) };
        log.lacks.extend(wanted.into_iter().map(lack));
        if action.has(Tag::BlockNetwork) {
            log.refused.clear();
            log.lacks.remove(&Lack::Network);
        }
        log.lacks.extend(log.refused.iter().filter(|service| services::is_up(service)).cloned().map(Lack::Service));
        let hidden = action.hidden_host_paths();
        let is_hidden = |path: &Path| hidden.iter().any(|hidden| path.starts_with(hidden));
        log.lacks.retain(|lack| match lack {
            Lack::HostPath(path) => !is_hidden(path),
            Lack::Setuid(program) => !is_hidden(program.as_ref()),
            _ => true,
        });

        // To find the user's home folder, a run reads `HOME`.
        let knows_home = log.variables.any.is_some() || log.variables.names.contains("HOME");
        let unwatched = std::mem::take(&mut log.unwatched).into_iter();
        log.host.extend(unwatched.filter(|folder| knows_home || folder.0 != self.layout.lookouts.home));

        let given = self.given_variables(action);
        let is_users = |name: &String| !given.contains(name) && !action.hidden_on_host.has_variable(name);
        log.variables.names.retain(is_users);
        if action.is_genrule() {
            let is_set = |name: &String| self.cargo.launcher.env.contains_key(std::ffi::OsStr::new(name));
            // Nearly every program asks for these, and a genrule is meant to run in the C locale.
            let is_locale = |name: &String| name == "LANG" || name == "LANGUAGE" || name.starts_with("LC_");
            let read = std::mem::take(&mut log.variables).names.into_iter();
            log.lacks.extend(read.filter(|name| is_set(name) && !is_locale(name)).map(Lack::Variable));
            log.hints.excused = std::mem::take(&mut log.lacks);
        }
    }
}
