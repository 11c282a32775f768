//! The stack of executors that a command's actions go through.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use crate::cache::{ActionCache, CacheFolder, History, InputTracker, LocalCache, Places};
use crate::cargo::{Build, Cargo};
use crate::exec::{CachingExecutor, DiagnosingExecutor, LocalExecutor};
use crate::reapi::Server;
use crate::sandbox::{Choice, Sandbox};
use crate::util::streams::Streams;
use crate::verdict::event::Event;

/// How the command line wants actions run.
#[derive(Default)]
pub(crate) struct ExecutionOptions {
    pub(crate) sandbox: Choice,
    /// `None` for one on each CPU.
    pub(crate) jobs: Option<usize>,
    pub(crate) server: Option<Server>,
    pub(crate) no_cache: bool,
    /// Say why an action was not answered from a cache.
    pub(crate) explain: bool,
    /// Run every test, and keep what it writes in the workspace.
    pub(crate) update: bool,
    pub(crate) fail_fast: bool,
    /// Run each test so often.
    pub(crate) repeat: Option<u32>,
    /// Tests run under another program, or a shell runs in their place.
    pub(crate) is_wrapped: bool,
    /// Tell what tests print as it comes.
    pub(crate) is_live: bool,
    /// Each test in turn gets our standard input, and our terminal.
    pub(crate) is_attached: bool,
    /// Where tests print that have no terminal, instead of into their results.
    pub(crate) streams: Option<Streams>,
}

impl ExecutionOptions {
    /// Whether tests run even where they have a cached pass.
    pub(crate) fn is_afresh(&self) -> bool {
        self.no_cache || self.update || self.repeat.is_some() || self.is_wrapped
    }
}

pub(crate) struct Executors {
    pub(crate) sandbox: Arc<Sandbox>,
    /// Its `inner` runs an action whatever the caches hold, and leaves nothing in them.
    pub(crate) cached: CachingExecutor<DiagnosingExecutor<LocalExecutor>>,
    /// To set it ends every wait for a server.
    pub(super) hang_up: Arc<AtomicBool>,
}

impl Executors {
    /// `name` is the workspace's.
    pub(super) fn start(
        cargo: &Arc<Cargo>,
        name: &str,
        build: &Arc<Build>,
        options: &ExecutionOptions,
    ) -> Result<Self> {
        let (folder, hang_up) = (CacheFolder::locate()?, Arc::default());
        let (sandbox, (places, history)) = std::thread::scope(|scope| {
            let known =
                scope.spawn(|| (Places::new(cargo, &folder.path), History::load(folder, &cargo.workspace.root, name)));
            (Sandbox::new(options.sandbox, cargo, build), known.join().expect("loading does not panic"))
        });
        let (sandbox, user) = (Arc::new(sandbox?), cargo.launcher.env.clone());
        let tracker = Arc::new(InputTracker::new(
            history,
            &sandbox.layout,
            places,
            sandbox.backend,
            &cargo.toolchain.version,
            user,
        ));
        let remote = options.server.clone().filter(|_| !options.no_cache).map(|server| -> Box<dyn ActionCache> {
            #[cfg(feature = "remote-cache")]
            return Box::new(crate::cache::RemoteCache::new(server, Arc::clone(&tracker), Arc::clone(&hang_up)));
            #[cfg(not(feature = "remote-cache"))]
            match server {}
        });
        let cached = CachingExecutor {
            inner: DiagnosingExecutor { inner: LocalExecutor(Arc::clone(&sandbox)), sandbox: Arc::clone(&sandbox) },
            caches: [Box::new(LocalCache(Arc::clone(&tracker))) as _].into_iter().chain(remote).collect(),
            sandbox: Arc::clone(&sandbox),
            is_off: options.no_cache,
            explains: options.explain,
            fault: OnceLock::new(),
            tracker,
        };
        Ok(Self { sandbox, cached, hang_up })
    }

    /// Waits for uploads, writes down what was learned, and tells how the caches fared.
    pub(super) fn finish(&self) -> Vec<Event> {
        let fault = self.cached.fault.get().map(|why| format!("results are not being cached: {why}"));
        let mut events = Vec::from_iter(fault.map(Event::Warning));
        // The nearest comes last, as it may evict what another has yet to upload.
        for (warning, traffic) in self.cached.caches.iter().rev().map(|cache| cache.finish()) {
            events.extend(warning.map(Event::Warning).into_iter().chain(traffic.map(Event::Shared)));
        }
        events
    }
}
