//! Sorting the paths that a run did not find: some can be supplied, some are lacks, and some do not exist at all.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use data_rules::Tag;

use super::supplies::is_channel;
use super::{Sandbox, services};
use crate::action::{AccessLog, Action, DeniedResource, Untracked};
use crate::files::RawPath;
use crate::util::needles::MultiStringSearch;

/// A variable's value that is shorter than this could appear in the name of a missing file by chance.
const SHORTEST_KEY: usize = 8;

impl Sandbox {
    /// Empties the withheld paths of the `log`, and returns those that another run of `action` could be given.
    pub(super) fn take_wanted(&self, action: &Action, log: &mut AccessLog) -> BTreeSet<RawPath> {
        let layout = &self.layout;
        // Under `--build needed`, a library that nobody was known to need may not have been built.
        let sought = log.names.iter().flat_map(|names| &names.sought);
        let spared = sought.filter(|path| layout.promised.contains(&path.0) && !action.built.contains_key(&path.0));
        log.withheld.extend(spared.cloned());

        // The run's `/tmp` also stands for the user's `TMPDIR`.
        if log.variables.any.is_some() || log.variables.names.contains("TMPDIR") {
            let names = log.withheld.iter().filter_map(|path| path.strip_prefix("/tmp").ok());
            let names = names.filter(|name| name.iter().count() == 1);
            let twins: Vec<_> = names.map(|name| RawPath(layout.withheld_folders.temporary.join(name))).collect();
            log.withheld.extend(twins);
        }

        let hidden = action.hidden_host_paths();
        let is_touch =
            |path: &Path| layout.programs.contains_key(path) || layout.bookkeeping.iter().any(|it| it == path);
        // Cargo's locks and its record of downloads have no effect on what Cargo builds.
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
                log.lacks.insert(DeniedResource::BuildPath(path));
            } else if is_channel(&path) {
                log.lacks.insert(DeniedResource::HostPath(path));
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
        let state = crate::files::PathResolution::of(&self.cargo.workspace.state_folder()).end;
        path.starts_with(state) || made.into_iter().any(|file| file.starts_with(path))
    }

    /// Completes the lacks in the `log` of the last run of `action`. That run did not get the `wanted` paths.
    pub(super) fn settle_lacks(&self, action: &Action, wanted: BTreeSet<RawPath>, log: &mut AccessLog) {
        let lack = |path: RawPath| {
            if self.layout.is_built(&path) { DeniedResource::BuildPath(path) } else { DeniedResource::HostPath(path) }
        };
        log.lacks.extend(wanted.into_iter().map(lack));
        if action.has(Tag::BlockNetwork) && !self.shares_network(action) {
            log.refused.clear();
            log.lacks.remove(&DeniedResource::Network);
        }
        for service in log.refused.iter().filter(|service| services::is_up(service)) {
            if self.shares_network(action) {
                Untracked::from(format!("a server began to listen on {service} as it ran")).note_in(&mut log.untracked);
            } else {
                log.lacks.insert(DeniedResource::Service(service.clone()));
            }
        }
        let hidden = action.hidden_host_paths();
        let is_hidden = |path: &Path| hidden.iter().any(|hidden| path.starts_with(hidden));
        log.lacks.retain(|lack| match lack {
            DeniedResource::HostPath(path) => !is_hidden(path),
            DeniedResource::Setuid(program) => !is_hidden(program.as_ref()),
            _ => true,
        });

        // To find the user's home folder, a run reads `HOME`.
        let knows_home = log.variables.any.is_some() || log.variables.names.contains("HOME");
        let unwatched = std::mem::take(&mut log.unwatched).into_iter();
        log.host.extend(unwatched.filter(|folder| knows_home || folder.0 != self.layout.withheld_folders.home));

        let given = self.given_variables(action);
        let hidden = self.hidden_variables(action);
        log.variables.names.retain(|name| !given.contains(name) && !hidden.has_variable(name));
        log.variables.hidden = hidden.variables;
        self.forget_values_tried_as_paths(action, log);
        if action.is_genrule() {
            let is_set = |name: &String| self.cargo.launcher.env.contains_key(OsStr::new(name));
            // Nearly every program asks for these, and a genrule is meant to run in the C locale.
            let is_locale = |name: &String| name == "LANG" || name == "LANGUAGE" || name.starts_with("LC_");
            let read = std::mem::take(&mut log.variables).names.into_iter();
            log.lacks.extend(read.filter(|name| is_set(name) && !is_locale(name)).map(DeniedResource::Variable));
            log.hints.excused = std::mem::take(&mut log.lacks);
        }
    }

    /// Removes from `log` the missing paths that contain a variable's value, which must not be stored. A variable may
    /// hold a secret or a path, so a test may try it as a path. The run then depends on the folder's listing instead.
    fn forget_values_tried_as_paths(&self, action: &Action, log: &mut AccessLog) {
        let was_read =
            |name: &OsString| log.variables.any.is_some() || log.variables.names.contains(&*name.to_string_lossy());
        let inherited = self.inherited.iter().filter(|(name, _)| was_read(name));
        let named =
            action.env.iter().filter(|(name, _)| action.private.contains(*name) || action.personal.contains(*name));
        // A path look-up stops at the first component that is missing.
        let starts = inherited.chain(named).filter_map(|(_, value)| Path::new(value).iter().find(|part| *part != "/"));
        let starts =
            MultiStringSearch::new(starts.map(OsStr::as_encoded_bytes).filter(|start| start.len() >= SHORTEST_KEY));
        let is_value = |path: &RawPath| starts.find(path.file_name().unwrap_or_default().as_encoded_bytes()).is_some();

        let mut tried: Vec<_> = log.missing.extract_if(.., is_value).collect();
        tried.extend(log.names.iter_mut().flat_map(|names| names.sought.extract_if(.., is_value)));
        for folder in tried.iter().filter_map(|path| path.parent()) {
            let is_near = folder.starts_with(&self.layout.root) || self.layout.is_built(folder);
            if !is_near {
                log.host.insert(folder.into());
            } else if let Some(names) = &mut log.names {
                names.listed.insert(folder.into());
            }
        }
    }
}
