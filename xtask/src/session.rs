//! What a command needs in order to run actions: a sandbox, and what is remembered of earlier runs.

use std::path::PathBuf;

use anyhow::Result;

use crate::cache::remote::{Remote, Server};
use crate::cache::{Cache, CacheFolder, History};
use crate::cargo::{Build, Cargo};
use crate::exec::runner::{Runner, Wishes};
use crate::sandbox::{Choice, Sandbox};
use crate::verdict::event::Event;

pub(crate) struct Engine<'a> {
    cargo: &'a Cargo,
    build: &'a Build,
    pub(crate) sandbox: Sandbox,
    history: History,
    uses_cache: bool,
    remote: Option<Remote>,
    /// The folders that no host path brings along.
    apart: Vec<PathBuf>,
}

impl<'a> Engine<'a> {
    pub(crate) fn start(cargo: &'a Cargo, build: &'a Build, choice: Choice, uses_cache: bool) -> Result<Self> {
        let (folder, root) = (CacheFolder::locate()?, &cargo.workspace.root);
        let sandbox = Sandbox::new(choice, cargo, build)?;
        let apart = sandbox.layout.build_folders.iter().chain([root, &folder.path]).cloned().collect();
        Ok(Self { history: History::load(folder, root), cargo, build, sandbox, uses_cache, remote: None, apart })
    }

    /// Shares passes through `server`, if it uses a cache at all.
    pub(crate) fn sharing(self, server: Option<Server>) -> Self {
        Self { remote: server.filter(|_| self.uses_cache).map(Remote::new), ..self }
    }

    /// Does `work`, and then writes down what it learned. The events tell how the caches fared.
    pub(crate) fn run<T>(self, wishes: Wishes, work: impl FnOnce(&Runner<'_>) -> T) -> (T, Vec<Event>) {
        let version = &self.cargo.toolchain.version;
        let cache = Cache::new(&self.history, &self.sandbox, version, &self.apart, self.remote.as_ref());
        let mut runner = Runner::new(self.cargo, self.build, &self.sandbox, &self.history, cache);
        (runner.uses_cache, runner.wishes) = (self.uses_cache, wishes);
        let done = runner.cache.sharing(|| work(&runner));
        let mut events = Vec::from_iter(runner.cache.into_warning().map(Event::Warning));
        if let Some((traffic, warning)) = self.remote.map(Remote::finish) {
            events.extend(warning.map(Event::Warning).into_iter().chain([Event::Shared(traffic)]));
        }
        // What cannot be remembered costs time on the next run, and nothing else.
        let _ = self.history.save();
        (done, events)
    }
}
