//! The files that a run has read and written, for `--watch`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Session;
use super::request::TestRequest;
use crate::cas::{seal, unseal};
use crate::files::{self, PathResolution, RawPath, WrittenFile};
use crate::verdict::event::Event;

/// What one run of `--watch` tells the process that watches. The paths are absolute.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct UsedPaths {
    /// What the builds and the tests have read or looked for, besides the declared data.
    pub(crate) sources: BTreeSet<RawPath>,
    pub(crate) written: BTreeSet<WrittenFile>,
}

impl UsedPaths {
    /// Adds the paths that an `event` tells of. `root` is the workspace's folder.
    pub(crate) fn take(&mut self, event: &Event, root: &Path) {
        let absolute = |path: &PathBuf| RawPath(root.join(path));
        let written = |path: &Path| WrittenFile::as_it_is_now(&root.join(path));
        match event {
            Event::Finished(verdict) => {
                let action = &verdict.action;
                // A whole folder stands for sources that are not known, and the watcher finds Rust files by itself.
                let sources = action.sources.paths.iter().chain(&action.sources.outside).map(absolute);
                self.sources.extend(sources.filter(|path| !path.is_dir()));
                self.sources.extend(action.listed.leaves().map(|path| absolute(&path)));
                self.written.extend(verdict.result.log.changed.iter().map(|path| written(path)));
            }
            Event::Updated(updated) => self.written.extend(updated.files.iter().map(|update| written(&update.path))),
            Event::BuildFinished(built) => {
                self.sources.extend(built.used_by_failed.iter().map(absolute));
                self.written.extend(built.written.iter().cloned());
            }
            _ => {}
        }
    }

    pub(crate) fn save(&self, file: &Path) -> Result<()> {
        files::publish(file, &seal(self)?)
    }

    /// Reads and removes the `file` that a run has saved. A run that was stopped during its build has saved none.
    pub(crate) fn take_from(file: &Path) -> Self {
        let used = std::fs::read(file).ok().and_then(|bytes| unseal(&bytes)).unwrap_or_default();
        let _ = files::remove(file);
        used
    }
}

impl Session {
    /// Adds to `used` what the path packages were last compiled from, in this checkout or another.
    pub(crate) fn complete(&self, used: &mut UsedPaths, request: &TestRequest<'_>) {
        let mut paths: Vec<_> = std::mem::take(&mut used.sources).into_iter().map(|path| path.0).collect();
        // If the rehearsal fails, the cause is in a manifest or a Rust source, and those are watched anyway.
        if let Ok(keys) = self.rehearse(&request.line(&self.cargo), &mut drop) {
            let rehearsal = &keys.rehearsal;
            let local = rehearsal.build.artifacts.iter().filter(|artifact| artifact.package.is_local());
            let names: BTreeSet<_> = local.clone().map(|artifact| &artifact.package.name).collect();
            paths.extend(local.map(|artifact| artifact.folder.join("Cargo.toml")));
            for (at, unit) in rehearsal.units.iter().enumerate().filter(|(_, unit)| names.contains(&unit.package)) {
                paths.extend(unit.known_sources().into_iter().chain(keys.paths(at)));
            }
        }
        // A source may have been named through a link, or with `..`.
        let ways = paths.iter().map(|path| PathResolution::of(path));
        let paths = ways.flat_map(|way| way.links.into_iter().map(|(link, _)| link).chain([way.end]));
        let is_source = |path: &PathBuf| {
            !self.started().is_some_and(|executors| executors.sandbox.layout.is_built(path))
                && !self.cargo.workspace.root.starts_with(path)
                && !path.iter().any(|name| name == ".git")
        };
        used.sources = paths.filter(is_source).map(RawPath).collect();
    }
}
