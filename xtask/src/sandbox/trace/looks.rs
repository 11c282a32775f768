//! Records the paths that a run on a worker did not find, so that the machine that sent the run can judge them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::calls::PathEffect;
use super::host_use::untracked;
use super::traced_view::TracedView;
use crate::action::{AccessLog, MissingPath};
use crate::files::{PathResolution, RawPath};
use crate::sandbox::job::{MOST_HOST_FILES, SandboxSpec};

pub(super) struct PathRecorder<'a> {
    /// The workspace files for which the log has to say whether the run used them.
    watched: HashSet<&'a Path>,
}

impl<'a> PathRecorder<'a> {
    pub(super) fn new(spec: &'a SandboxSpec) -> Self {
        Self { watched: spec.watched_sources.iter().map(PathBuf::as_path).collect() }
    }

    pub(super) fn walked(
        &self,
        traced_view: &TracedView<'_>,
        route: &PathResolution,
        effect: PathEffect,
        log: &mut AccessLog,
    ) {
        let used = route.passed().chain([&route.end]).filter(|path| self.watched.contains(path.as_path()));
        log.host.extend(used.cloned().map(RawPath));
        if route.exists() && effect == PathEffect::Executes && !traced_view.is_own(&route.end) {
            log.looks.programs.insert(RawPath(route.end.clone()));
        }
        if route.exists() && effect == PathEffect::Replaces && route.end.is_dir() {
            // A rename onto a folder succeeds only if the folder is empty, so it counts as a listing.
            listed(traced_view, &route.end, log);
        } else if !route.exists() && !traced_view.is_own(&route.end) && has_room(log) {
            let is_made = route.missing == 1 && effect.can_create();
            log.looks.missed.insert(MissingPath { path: RawPath(route.end.clone()), missing: route.missing, is_made });
        }
    }
}

pub(super) fn listed(traced_view: &TracedView<'_>, folder: &Path, log: &mut AccessLog) {
    if !traced_view.is_own(folder) && has_room(log) {
        log.looks.listed.insert(folder.into());
    }
}

fn has_room(log: &mut AccessLog) -> bool {
    let has_room = log.looks.missed.len() + log.looks.listed.len() < MOST_HOST_FILES;
    if !has_room {
        untracked(log, format!("it looked for more than {MOST_HOST_FILES} paths that do not exist"));
    }
    has_room
}
