//! The files that a build reads, for `--watch`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Session;

use super::request::TestRequest;
use crate::files::PathResolution;

impl Session {
    /// The absolute paths that the path packages were last compiled from, in this checkout or another.
    pub(crate) fn sources(&self, request: &TestRequest<'_>) -> Result<BTreeSet<PathBuf>> {
        let cargo = &self.cargo;
        let keys = self.rehearse(&request.line(cargo), &mut drop)?;
        let rehearsal = &keys.rehearsal;
        let local = rehearsal.build.artifacts.iter().filter(|artifact| artifact.package.is_local());
        let names: BTreeSet<_> = local.clone().map(|artifact| &artifact.package.name).collect();
        let mut paths: BTreeSet<_> = local.map(|artifact| artifact.folder.join("Cargo.toml")).collect();
        let executors = self.start(&Arc::new(rehearsal.build.clone()))?;

        for (at, unit) in rehearsal.units.iter().enumerate().filter(|(_, unit)| names.contains(&unit.package)) {
            paths.extend(unit.known_sources().into_iter().chain(keys.paths(at)));
        }
        // A source may have been named through a link, or with `..`.
        let ways = paths.iter().map(|path| PathResolution::of(path));
        let mut paths: BTreeSet<_> =
            ways.flat_map(|way| way.links.into_iter().map(|(link, _)| link).chain([way.end])).collect();
        paths.retain(|path| {
            !executors.sandbox.layout.is_built(path)
                && !cargo.workspace.root.starts_with(path)
                && !path.iter().any(|name| name == ".git")
        });
        Ok(paths)
    }
}
