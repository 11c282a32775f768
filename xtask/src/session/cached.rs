//! Running any Cargo command with its units restored from the cache and kept in it. This needs no rehearsal or sandbox.

use std::sync::Arc;

use anyhow::Result;

use super::Session;
use super::executors::{caches, finish_caches};
use super::run::Listener;
use crate::cache::{CacheFolder, History, InputTracker, UnitCache, WellKnownFolders};
use crate::cargo::BuildOutputs;
use crate::cargo::options::CargoArgs;
use crate::cas::Hasher;
use crate::error::Exit;
use crate::sandbox::{Backend, HostLayout};
use crate::verdict::event::Event;

impl Session {
    /// Runs `cargo LINE`, and returns its exit status. `on_unobserved` is called if Cargo cannot be traced.
    pub(crate) fn run_cached(&self, line: &CargoArgs, on_unobserved: fn(), report: Listener<'_>) -> Result<Exit> {
        let cargo = &self.cargo;
        let folder = CacheFolder::locate()?;
        let places = WellKnownFolders::new(cargo, &folder.path, self.path_sharing);
        let history = History::load(folder, &cargo.workspace.root, &self.name());
        let layout = Arc::new(HostLayout::new(cargo, &BuildOutputs::default()));
        let user = cargo.launcher.env.clone();
        let tracker =
            Arc::new(InputTracker::new(history, &layout, places, Backend::None, &cargo.toolchain.version, user));
        let caches = caches(&tracker, &self.options, &Arc::default());
        let units = UnitCache::observing(cargo, &tracker, &caches, self.options.of_units(&self.rules));

        // The words after `--` are for the user's program, and may be private.
        let for_cargo = line.0.iter().take_while(|word| *word != "--");
        units.before_any_build(for_cargo.fold(&mut Hasher::default(), Hasher::text).finish())?;
        let exit = cargo.run_as_given(line, on_unobserved);
        let built = units.finish();
        let has_differences = !built.differences.is_empty();
        let is_worth_telling = |event: &Event| !matches!(event, Event::Shared(_));
        finish_caches(Some(built), &caches).into_iter().filter(is_worth_telling).for_each(report);
        exit.map(|exit| if has_differences && exit == Exit::Child(0) { Exit::SetUpFailed } else { exit })
    }
}
