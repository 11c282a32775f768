//! The stack of executors that a command's actions go through.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use data_rules::Rules;

use crate::action::{Action, RemotePlacement};
use crate::cache::{
    ActionCache, BuildSummary, CacheFolder, History, InputTracker, LocalCache, RestoreMode, UnitCache,
    UnitCacheOptions, WellKnownFolders,
};
use crate::cargo::{BuildOutputs, Cargo};
use crate::exec::{
    BuiltInValueDetector, CachingExecutor, ClusterExecutor, DiagnosingExecutor, Executor, LocalExecutor,
    PlacingExecutor, ShardingExecutor,
};
use crate::reapi::{ClusterOptions, RemoteSettings};
use crate::sandbox::{Backend, Sandbox, SandboxChoice};
use crate::util::streams::Streams;
use crate::verdict::event::Event;

/// The command-line options that say how actions are run.
#[derive(Default)]
pub(crate) struct ExecutionOptions {
    pub(crate) sandbox: SandboxChoice,
    /// How many actions run at once. `None` means one for each CPU.
    pub(crate) jobs: Option<usize>,
    pub(crate) remotes: RemoteSettings,
    pub(crate) no_cache: bool,
    /// Compile the units that could be restored, and compare their outputs with the cached ones.
    pub(crate) verifies: bool,
    /// Say why an action was not answered from a cache.
    pub(crate) explain: bool,
    /// Work out why, for a report, even without `explain`.
    pub(crate) finds_causes: bool,
    pub(crate) denies_uncacheable: bool,
    /// Fail a target that passes only when it is retried.
    pub(crate) fails_flaky: bool,
    /// Run every test, and keep what it writes in the workspace.
    pub(crate) update: bool,
    pub(crate) fail_fast: bool,
    /// How many times to run each test.
    pub(crate) repeat: Option<u32>,
    /// Tests run under another program, or a shell runs in their place.
    pub(crate) is_wrapped: bool,
    /// Show the output of tests as they print it.
    pub(crate) is_live: bool,
    /// Each test in turn gets our standard input, and our terminal.
    pub(crate) is_attached: bool,
    /// If set, tests without a terminal print to these streams, and their output is not captured in their results.
    pub(crate) streams: Option<Streams>,
}

impl ExecutionOptions {
    /// Whether tests run even where they have a cached pass.
    pub(crate) fn is_afresh(&self) -> bool {
        self.no_cache || self.update || self.repeat.is_some() || self.is_wrapped
    }

    pub(super) fn of_units(&self, rules: &Rules) -> UnitCacheOptions {
        let restoring = match self {
            Self { no_cache: true, .. } => RestoreMode::Off,
            Self { verifies: true, .. } => RestoreMode::Verify,
            _ => RestoreMode::On,
        };
        UnitCacheOptions {
            sent_variables: self.remotes.sent_variables.clone(),
            finds_changes: self.finds_causes,
            may_be_uncacheable: rules.allow_uncacheable().to_vec(),
            reruns_uncacheable: self.denies_uncacheable,
            restoring,
        }
    }

    /// Why no action may go to a remote executor under this sandbox `backend` and these options. `None` if actions may.
    fn refusal(&self, backend: Backend) -> Option<&'static str> {
        let reasons = [
            (backend == Backend::None, "there is no sandbox here"),
            (self.is_wrapped, "it runs under another program"),
            (self.is_live, "its output is shown as it comes"),
        ];
        reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
    }
}

pub(crate) struct Executors {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(super) cached: CachingExecutor,
    /// The rules that decide which actions run remotely, and the remote executor that runs them.
    remote: Option<(RemotePlacement, Arc<dyn ClusterExecutor>)>,
    /// The cache of units. It is set once the builds of this command are observed.
    units: OnceLock<Arc<UnitCache>>,
    unit_options: UnitCacheOptions,
    /// Two flags. Setting the first ends all waits for the remote cache, and the second those for the remote executor.
    pub(super) hang_up: [Arc<AtomicBool>; 2],
}

impl Executors {
    /// Sets up the sandbox, the caches and the stack of executors. `name` is the name of the workspace.
    pub(super) fn start(
        cargo: &Arc<Cargo>,
        name: &str,
        sharing: crate::cache::PathSharing,
        build: &Arc<BuildOutputs>,
        options: &ExecutionOptions,
        rules: &Rules,
    ) -> Result<Self> {
        let folder = CacheFolder::locate()?;
        let hang_up = <[Arc<_>; 2]>::default();
        let (sandbox, (places, history)) = std::thread::scope(|scope| {
            let known = scope.spawn(|| {
                (
                    WellKnownFolders::new(cargo, &folder.path, sharing),
                    History::load(folder, &cargo.workspace.root, name),
                )
            });
            (Sandbox::new(options.sandbox, cargo, build, name), known.join().expect("loading does not panic"))
        });
        let sandbox = Arc::new(sandbox?);
        let user = cargo.launcher.env.clone();
        let cluster = options.remotes.executor.as_ref();
        let placement = cluster
            .map(|cluster| RemotePlacement { refusal: options.refusal(sandbox.backend), ..cluster.placement.clone() });
        let tracker =
            InputTracker::new(history, &sandbox.layout, places, sandbox.backend, &cargo.toolchain.version, user);
        let tracker = Arc::new(tracker.placed(placement.clone()).built_by(cargo));
        let executor =
            cluster.and_then(|cluster| remote_executor(cluster, cargo, build, &sandbox, &tracker, &hang_up[1]));
        let remote = placement.zip(executor);
        let placing = PlacingExecutor { local: LocalExecutor(Arc::clone(&sandbox)), remote: remote.clone() };
        let sharding = ShardingExecutor { inner: placing, sandbox: Arc::clone(&sandbox) };
        let cached = CachingExecutor {
            inner: Box::new(DiagnosingExecutor { inner: sharding, sandbox: Arc::clone(&sandbox) }),
            caches: caches(&tracker, options, &hang_up[0]),
            sandbox: Arc::clone(&sandbox),
            built_values: BuiltInValueDetector::new(cargo, &tracker, build, &BTreeSet::new()),
            is_off: options.no_cache,
            explains: options.explain || options.finds_causes,
            fault: OnceLock::new(),
            tracker,
        };
        Ok(Self { sandbox, cached, remote, units: OnceLock::new(), unit_options: options.of_units(rules), hang_up })
    }

    /// The executor below the caching layer. It always runs an action, and stores nothing in the caches.
    pub(crate) fn uncached(&self) -> &dyn Executor {
        &*self.cached.inner
    }

    /// What is remembered of the earlier runs of each target.
    pub(crate) fn history(&self) -> &History {
        &self.cached.tracker.history
    }

    /// Returns the cache of units. From the first call on, the builds of `cargo` are observed.
    pub(super) fn units(&self, cargo: &Arc<Cargo>) -> &UnitCache {
        self.units.get_or_init(|| {
            UnitCache::observing(cargo, &self.cached.tracker, &self.cached.caches, self.unit_options.clone())
        })
    }

    pub(super) fn remote(&self) -> Option<&dyn ClusterExecutor> {
        self.remote.as_ref().map(|(_, remote)| &**remote)
    }

    /// True if `action` is to be sent to a remote executor.
    pub(super) fn is_remote(&self, action: &Action) -> bool {
        self.remote.as_ref().is_some_and(|(placement, _)| placement.of(action).is_ok())
    }

    /// Waits for uploads and saves what was learned. Returns the warnings and totals of the caches and remote executor.
    pub(super) fn finish(&self) -> Vec<Event> {
        let fault = self.cached.fault.get().map(|why| format!("results are not being cached: {why}"));
        let mut events = Vec::from_iter(fault.map(Event::CacheFault));
        if let Some(remote) = self.remote() {
            events.extend(
                remote.take_warning(true).map(Event::Warning).into_iter().chain([Event::Executed(remote.tally())]),
            );
        }
        let built = self.units.get().map(|units| units.finish());
        // A cache that takes no pass takes no unit either, and one warning is enough.
        let built = built.map(|built| {
            let unobserved =
                built.is_unobserved.then(|| "builds cannot be observed, as ptrace is refused here".to_owned());
            BuildSummary { fault: built.fault.or(unobserved).filter(|_| self.cached.fault.get().is_none()), ..built }
        });
        events.extend(finish_caches(built, &self.cached.caches));
        events
    }
}

/// The local cache, and then the remote one if there is one. Setting `hang_up` ends all waits for the remote cache.
#[cfg_attr(not(feature = "remote-cache"), allow(unused_variables))]
pub(super) fn caches(
    tracker: &Arc<InputTracker>,
    options: &ExecutionOptions,
    hang_up: &Arc<AtomicBool>,
) -> Arc<[Box<dyn ActionCache>]> {
    let remote = options.remotes.cache.clone().filter(|_| !options.no_cache).map(|server| -> Box<dyn ActionCache> {
        #[cfg(feature = "remote-cache")]
        return Box::new(crate::cache::RemoteCache::new(server, Arc::clone(tracker), Arc::clone(hang_up)));
        #[cfg(not(feature = "remote-cache"))]
        match server {}
    });
    [Box::new(LocalCache(Arc::clone(tracker))) as _].into_iter().chain(remote).collect()
}

/// Waits for the writes of the `caches`. Returns the events for what was `built`, and the caches' warnings and totals.
pub(super) fn finish_caches(built: Option<BuildSummary>, caches: &[Box<dyn ActionCache>]) -> Vec<Event> {
    let fault = built.as_ref().and_then(|built| built.fault.as_ref());
    let mut events =
        Vec::from_iter(fault.map(|why| Event::CacheFault(format!("compiled units are not being cached: {why}"))));
    events.extend(built.map(Event::BuildFinished));
    // The local cache finishes last, as it may evict files that the remote cache has yet to upload.
    for (warning, traffic) in caches.iter().rev().map(|cache| cache.finish()) {
        events.extend(warning.map(Event::Warning).into_iter().chain(traffic.map(Event::Shared)));
    }
    events
}

#[cfg(remote_execution)]
fn remote_executor(
    ClusterOptions { server, placement, jobs }: &ClusterOptions,
    cargo: &Arc<Cargo>,
    build: &Arc<BuildOutputs>,
    sandbox: &Arc<Sandbox>,
    tracker: &Arc<InputTracker>,
    hang_up: &Arc<AtomicBool>,
) -> Option<Arc<dyn ClusterExecutor>> {
    Some(Arc::new(crate::exec::RemoteExecutor {
        cluster: crate::reapi::Cluster::new(server.clone(), placement.platform.clone(), Arc::clone(hang_up)),
        slots: crate::util::permits::Permits::new(*jobs),
        sandbox: Arc::clone(sandbox),
        tracker: Arc::clone(tracker),
        sent_variables: placement.sent_variables.clone(),
        built_values: BuiltInValueDetector::new(cargo, tracker, build, &placement.sent_variables),
    }))
}

#[cfg(not(remote_execution))]
fn remote_executor(
    _: &ClusterOptions,
    _: &Cargo,
    _: &BuildOutputs,
    _: &Sandbox,
    _: &InputTracker,
    _: &AtomicBool,
) -> Option<Arc<dyn ClusterExecutor>> {
    None
}
