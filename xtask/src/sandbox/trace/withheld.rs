//! Noting what the `trace` backend keeps from a run outside the workspace: the user's home and the rest of the build.

use std::path::{Path, PathBuf};

use super::calls::Effect;
use super::sight::Sight;
use crate::action::AccessLog;
use crate::files::{self, RawPath, Route};
use crate::sandbox::job::SandboxSpec;

/// More are not recorded.
const MOST: usize = 10_000;

/// `moved` is the first path on the `route` that stands for another.
pub(super) fn walked(
    spec: &SandboxSpec,
    sight: &Sight<'_>,
    route: &Route,
    moved: Option<PathBuf>,
    effect: Effect,
    log: &mut AccessLog,
) {
    let Some([private, real]) = spec.traced.as_ref().map(|traced| &traced.homes).filter(|_| !route.exists()) else {
        return;
    };
    let is_guess = |path: &&Path| path.file_name().is_some_and(|name| spec.guesses.contains(name));
    let first_missing = route.end.ancestors().nth(route.missing - 1).filter(is_guess).map(Path::to_owned);
    let in_build = moved.or(first_missing).filter(|path| sight.is_rest_of_build(path));
    let is_built = in_build.is_some();
    let Some(path) = in_build.or_else(|| Some(real.join(route.end.strip_prefix(private).ok()?))) else { return };
    if effect.can_create() {
        // What a run makes among the built files is its own, even if it first asked whether that was there.
        is_built.then(|| log.hints.withheld.remove(path.as_path()));
    } else if log.hints.withheld.len() < MOST {
        log.hints.withheld.insert(RawPath(path));
    }
}

pub(super) fn listed(sight: &Sight<'_>, folder: &Path, log: &mut AccessLog) {
    let names = || files::names_in(folder).unwrap_or_default();
    if sight.is_partial(folder) && names().iter().any(|name| sight.is_rest_of_build(&folder.join(name))) {
        log.hints.withheld.insert(folder.into());
    }
}
