//! What only a run can tell: the files of the host and the manifests that it used, and the paths that it found missing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::merkle::Item;
use super::scan::Scan;
use crate::files::{FileStat, RawPath, Route, slashed};
use crate::sandbox::HostLayout;

/// The loader reads these for every program, from a folder that is not otherwise tracked.
const LOADER_FILES: [&str; 2] = ["/etc/ld.so.cache", "/etc/ld.so.preload"];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct DiscoveredInputs {
    host: BTreeMap<RawPath, Item>,
    /// In the workspace or a build folder. Had one existed, the look for it would have been a touch.
    absent: BTreeSet<RawPath>,
}

impl DiscoveredInputs {
    /// The state of these paths now, or the one among them that has changed since the run `started`.
    pub(super) fn of(
        host: &BTreeSet<RawPath>,
        absent: &BTreeSet<RawPath>,
        started: SystemTime,
        layout: &HostLayout,
        scan: &Scan,
    ) -> Result<Self, RawPath> {
        let mut paths: BTreeSet<_> =
            host.iter().cloned().chain(LOADER_FILES.map(|path| Path::new(path).into())).collect();
        // A link may lead through a folder that is not watched, as `cc` does through /etc/alternatives.
        for route in host.iter().filter(|path| path.is_symlink()).map(|link| Route::of(link)) {
            let passed =
                route.links.into_iter().map(|(link, _)| link).chain((!route.end.is_dir()).then_some(route.end));
            paths.extend(passed.filter(|path| !path.starts_with(&layout.root) && !layout.is_built(path)).map(RawPath));
        }
        // The run may have gone on to use it.
        if let Some(path) = absent.iter().find(|path| has_appeared(path)) {
            return Err(path.clone());
        }
        let mut used = Self { host: BTreeMap::new(), absent: absent.clone() };
        for path in paths {
            let item = scan.shallow(&path);
            if item != Item::Present && FileStat::of(&path).is_ok_and(|stat| !stat.was_settled(started)) {
                return Err(path);
            }
            used.host.insert(path, item);
        }
        Ok(used)
    }

    /// A line for each path that is no longer as it was.
    pub(super) fn differences(&self, root: &Path, scan: &Scan) -> Vec<String> {
        let changed = self.host.iter().filter(|(path, item)| scan.shallow(path) != **item);
        let changed = changed.map(|(path, item)| match (path.strip_prefix(root), item) {
            (Ok(manifest), _) => format!("source {} changed", slashed(manifest)),
            (_, Item::Names(_)) => format!("the names in the host folder {} changed", path.display()),
            _ => format!("host program or library {} changed", path.display()),
        });
        let appeared = self.absent.iter().filter(|path| has_appeared(path));
        let appeared = appeared
            .map(|path| format!("undeclared name {} was added", slashed(path.strip_prefix(root).unwrap_or(path))));
        changed.chain(appeared).collect()
    }
}

fn has_appeared(path: &Path) -> bool {
    let route = Route::of(path);
    route.exists() || !route.links.is_empty()
}
