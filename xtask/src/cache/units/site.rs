//! What a unit's inputs leave out so that they can be compared between checkouts and machines: the real paths, and the
//! processor.

use std::ffi::{OsStr, OsString};

use serde::{Deserialize, Serialize};

use crate::cache::discovered::DiscoveredInputs;
use crate::cache::input::{Input, InputContext};
use crate::cache::places::WellKnownFolders;
use crate::cache::processor;
use crate::cargo::Unit;
use crate::cas::{Digest, Hasher};

/// Variables that count only if a unit reads them. Cargo sets the first for selected packages, the second for scripts.
const ONLY_IF_READ: [&str; 2] = ["CARGO_PRIMARY_PACKAGE", "NUM_JOBS"];

/// The real paths and the processor with which a unit was built, or would be built now.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct UnitHostDigests {
    /// The digest of the unit's command, the variables that it read and the paths that it used, as they are spelt here.
    pub(super) paths: Digest,
    /// The processor's digest, if a variable that the unit read asks for native code, as `CFLAGS=-march=native` does.
    pub(super) processor: Option<Digest>,
}

impl UnitHostDigests {
    /// The site of a `unit` with these `own` inputs. `host_paths` is the [`real_paths`] of the unit's host inputs.
    pub(super) fn of(unit: &Unit, own: &DiscoveredInputs, host_paths: Digest, context: InputContext<'_>) -> Self {
        let values = values_read(own, context);
        let mut paths = Hasher::default();
        paths.digest(real_command(unit, context.places)).digest(real_paths(own, context.places)).digest(host_paths);
        for value in &values {
            paths.text(value);
        }
        Self { paths: paths.finish(), processor: processor::if_asked_for(values, &unit.cwd) }
    }
}

/// The value of each variable among the `inputs` that is set.
pub(super) fn values_read<'a>(inputs: &DiscoveredInputs, context: InputContext<'a>) -> Vec<&'a OsString> {
    let value = |input: &Input| if let Input::Variable(name) = input { context.variable(name) } else { None };
    inputs.0.keys().filter_map(value).collect()
}

/// The command of a `unit`, its working folder, and the name and value of each variable that Cargo gives it.
pub(super) fn words(unit: &Unit) -> impl Iterator<Item = &OsStr> {
    let variables = variables(unit).flat_map(|(name, value)| [name, value]).map(|word| word.as_os_str());
    unit.command.iter().map(|word| word.as_os_str()).chain([unit.cwd.as_os_str()]).chain(variables)
}

/// The variables that Cargo gives a `unit`, and that count whether it reads them or not.
pub(super) fn variables(unit: &Unit) -> impl Iterator<Item = (&OsString, &OsString)> {
    unit.env.iter().filter(|(name, _)| !ONLY_IF_READ.iter().any(|other| name == other))
}

/// The digest of a unit's [`words`] as they are spelt here, and of where the checkout and the build are.
pub(super) fn real_command(unit: &Unit, places: &WellKnownFolders) -> Digest {
    words(unit).fold(Hasher::default().digest(places.main_paths().all), |hasher, word| hasher.text(word)).finish()
}

/// The digest of the paths that the `inputs` have here.
pub(super) fn real_paths(inputs: &DiscoveredInputs, places: &WellKnownFolders) -> Digest {
    let portables = inputs.0.keys().filter_map(Input::portable);
    portables.fold(&mut Hasher::default(), |hasher, portable| hasher.text(places.path(portable))).finish()
}
