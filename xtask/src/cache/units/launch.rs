//! The launch key of a unit, which names its outputs in the cache.
//!
//! The key is made of the unit's real command and of the present state of all that an earlier run of that command used.
//! The files of its dependencies are among those inputs, and a variable counts only if the unit read it.

use std::ffi::{OsStr, OsString};

use super::inputs::UnitInputs;
use super::names::FORMAT;
use super::site;
use super::store::UnitStore;
use crate::cache::input::InputContext;
use crate::cache::{process, processor};
use crate::cargo::observation::{ObserverConfig, RustcWrapperKind, UnitLaunchRequest};
use crate::cargo::{Cargo, Unit, search_path};
use crate::cas::{Digest, Hasher};

/// The prefixes of the compiler's options that change neither its outputs nor the meaning of its messages.
const DISPLAY_OPTIONS: [&str; 2] = ["--diagnostic-width=", "--verbose"];

pub(super) struct LaunchedUnit {
    pub(super) unit: Unit,
    /// The digest of the unit's command. The cache keeps the unit's lists of inputs under this name.
    pub(super) name: Digest,
    /// Whether `name` leaves out the paths of the checkout, so that another checkout may restore the unit's outputs.
    pub(super) is_movable: bool,
    /// Each folder whose path the compiler is to keep out of its outputs, and the relative path to write in its place.
    remapped: Vec<(OsString, OsString)>,
}

impl LaunchedUnit {
    pub(super) fn new(launch: UnitLaunchRequest, store: &UnitStore) -> Self {
        let cargo = &*store.cargo;
        let places = &store.places;
        let unit = cargo.launched(launch);
        let is_movable = store.has_plain_paths && (unit.is_downloaded || store.is_path_independent);
        let remapped = if is_movable { remapped_folders(&unit, cargo) } else { Vec::new() };

        let mut name = Hasher::default();
        // 1. Who builds, and with which toolchain. Sources and debug information are found by these two paths.
        name.bytes(FORMAT).bytes("launch").bytes([u8::from(process::is_root())]).bytes(&cargo.toolchain.version);
        name.text(&cargo.toolchain.sysroot).text(&cargo.launcher.config.home);
        // 2. Where the checkout is, unless the unit may move.
        (!is_movable).then_some(store.checkout_paths).into_iter().fold(&mut name, Hasher::digest);
        remapped.iter().fold(&mut name, |name, (_, relative)| name.text(relative));
        // 3. The command. The runner goes round a compile cache, and `OUT_DIR` tells two runs of one script apart.
        let wrappers = usize::from(cargo.wrapper_of(&unit) == RustcWrapperKind::CompileCache);
        let is_for_display =
            |word: &OsStr| DISPLAY_OPTIONS.iter().any(|it| word.as_encoded_bytes().starts_with(it.as_bytes()));
        let words = unit.command[wrappers..].iter().filter(|word| !is_for_display(word));
        for word in words.chain(unit.env.get(OsStr::new("OUT_DIR"))).map(|word| &**word).chain([unit.cwd.as_os_str()]) {
            name.text(places.neutral(word));
        }
        // 4. The folders that were added to the user's `PATH`. The user's own count by the programs looked for in them.
        let users_path = search_path(&cargo.launcher.env, "PATH");
        for folder in search_path(&unit.env, "PATH").iter().filter(|folder| !users_path.contains(folder)) {
            name.text(places.neutral(folder.as_os_str()));
        }
        // 5. The processor, if the command asks for native code.
        processor::if_asked_for(&unit.command, &unit.cwd).into_iter().fold(&mut name, Hasher::digest);
        Self { name: name.finish(), unit, is_movable, remapped }
    }

    /// The key of a run of this unit whose `inputs` have the given states.
    pub(super) fn key(&self, inputs: &UnitInputs, context: InputContext<'_>, store: &UnitStore) -> Digest {
        let mut key = Hasher::default();
        // A source may name a file of the host by its absolute path, so one in another home folder is another input.
        key.digest(store.host().state_of(inputs, &store.tracker).paths);
        key.digest(self.name).bytes(inputs.own.encoded()).bytes(&inputs.host.0);
        let processor = processor::if_asked_for(site::values_read(&inputs.own, context), &self.unit.cwd);
        processor.into_iter().fold(&mut key, Hasher::digest).finish()
    }

    pub(super) fn observer_config(&self, cargo: &Cargo) -> ObserverConfig {
        let option = |(folder, relative): &(OsString, OsString)| {
            OsString::from_iter(["--remap-path-prefix=".as_ref(), &**folder, "=".as_ref(), relative])
        };
        ObserverConfig { more_options: self.remapped.iter().map(option).collect(), ..cargo.observer_config(&self.unit) }
    }
}

/// The folders of the checkout in which a movable `unit` has sources, each with its path from the workspace root.
///
/// The compiler would write their absolute paths into its outputs, which no other checkout could then use.
fn remapped_folders(unit: &Unit, cargo: &Cargo) -> Vec<(OsString, OsString)> {
    let has = |option: &str| unit.command.iter().any(|word| word.to_string_lossy().contains(option));
    // The user's own remapping stands, and a coverage report finds sources by their absolute paths.
    if unit.id.is_script() || has("--remap-path-prefix") || has("instrument-coverage") {
        return Vec::new();
    }
    let root = &cargo.workspace.root_as_given;
    let build_dir = &cargo.workspace.build_dir;
    let of_member = (!unit.is_downloaded).then(|| (root.into(), ".".into()));
    let generated = unit.env.contains_key(OsStr::new("OUT_DIR"));
    let generated =
        generated.then(|| (build_dir.into(), build_dir.strip_prefix(root).unwrap_or("target".as_ref()).into()));
    of_member.into_iter().chain(generated).collect()
}
