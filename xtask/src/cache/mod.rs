//! The cache of passes. A pass is reused only while all that its run could see is unchanged.
//!
//! What is known before a run makes the key. What only the run can tell is kept with the pass, and
//! is checked at each look-up.

mod answers;
mod digests;
mod folder;
mod history;
mod inputs;
mod listing;
mod process;
pub(crate) mod remote;
mod saved;
mod scan;
mod store;
mod used;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use data_rules::Tag;
use serde::{Deserialize, Serialize};

pub(crate) use digests::FileStat;
pub(crate) use folder::CacheFolder;
pub(crate) use history::History;

use crate::action::Action;
use crate::action::output::Output;
use crate::action::result::{ActionResult, Hints};
use crate::sandbox::{Backend, Sandbox};
use folder::RESULTS;
use inputs::{Inputs, Setting};
use remote::Remote;
use saved::Saved;
use scan::Scan;
use store::Blob;
use used::Used;

/// How many states of the host keep their own pass under one key.
const MOST_PASSES: usize = 8;
/// Before a run, inputs are looked at again once the shared scan is this old, or an edit made
/// while earlier targets ran would keep all later ones from being kept.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub(crate) struct Cache<'a> {
    history: &'a History,
    setting: Setting<'a>,
    apart: &'a [PathBuf],
    pub(crate) remote: Option<&'a Remote>,
    /// Shared by all look-ups.
    scan: Scan<'a>,
    opened: Instant,
    /// What has changed in each list of used files. Many passes share one.
    checked: Mutex<HashMap<Blob, Arc<[String]>>>,
    /// Why the first result that could not be written could not be.
    fault: OnceLock<String>,
}

/// An action's inputs, as they were when it was asked about.
pub(crate) struct KeyedAction<'q> {
    name: &'q str,
    action: &'q Action,
    inputs: Inputs,
}

/// Why a look-up gave no pass.
pub(crate) enum Miss {
    Unknown,
    /// These inputs passed, but these other things have changed since.
    Outdated(Arc<[String]>),
    Damaged,
    /// These inputs have failed since they last passed.
    Evicted,
}

/// Why a result is not kept.
pub(crate) enum UncacheableReason {
    CacheIsOff,
    Tagged(Tag),
    NoSandbox,
    Coverage,
    Updating,
    DidNotPass,
    /// What it saw is not known in full, and why.
    Untracked(String),
    Disturbed(Option<PathBuf>),
    TooLarge,
    Unwritable(String),
}

#[derive(Clone, Serialize, Deserialize)]
struct ActionCacheEntry {
    duration: Duration,
    output: Blob,
    saved: Saved,
    hints: Hints,
    /// A [`Used`].
    used: Blob,
}

impl<'a> Cache<'a> {
    /// `apart` are the folders that no host path brings along.
    pub(crate) fn new(
        history: &'a History,
        sandbox: &'a Sandbox,
        compiler: &str,
        apart: &'a [PathBuf],
        remote: Option<&'a Remote>,
    ) -> Self {
        Self {
            setting: Setting::new(sandbox, compiler, &history.trees),
            scan: Scan::new(&history.digests, &history.trees, apart, false),
            opened: Instant::now(),
            checked: Mutex::default(),
            fault: OnceLock::new(),
            history,
            apart,
            remote,
        }
    }

    /// Does `work`, and waits for the uploads that it has started.
    pub(crate) fn sharing<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.remote {
            Some(remote) => remote.uploading(self, work),
            None => work(),
        }
    }

    /// Works out the key of `action`, unless no result of it could be kept.
    pub(crate) fn ask<'q>(&self, name: &'q str, action: &'q Action) -> Result<KeyedAction<'q>, UncacheableReason> {
        let tags = [Tag::NoCache, Tag::NoSandbox, Tag::RequiresNetwork, Tag::UsesCargo];
        if let Some(tag) = tags.into_iter().find(|tag| action.has(*tag)) {
            return Err(UncacheableReason::Tagged(tag));
        } else if self.setting.sandbox.backend == Backend::None {
            return Err(UncacheableReason::NoSandbox);
        } else if ["LLVM_PROFILE_FILE", "CARGO_LLVM_COV"].iter().any(|name| action.env.contains_key(OsStr::new(name))) {
            return Err(UncacheableReason::Coverage);
        }
        let inputs = self.inputs(action, &self.scan)?;
        self.history.has_key(name, inputs.key);
        Ok(KeyedAction { name, action, inputs })
    }

    /// Downloads what a later [`Cache::look_up`] of `action` would have to wait for.
    pub(crate) fn look_ahead(&self, name: &str, action: &Action) {
        if let (Some(remote), Ok(keyed)) = (self.remote, self.ask(name, action))
            && self.find(&keyed).is_err_and(|miss| !matches!(miss, Miss::Evicted))
        {
            remote.download(self, &keyed);
        }
    }

    pub(crate) fn look_up(&self, keyed: &KeyedAction<'_>) -> Result<ActionResult, Miss> {
        let here = || self.find(keyed).and_then(|pass| Ok((self.replay(&pass).ok_or(Miss::Damaged)?, pass)));
        let (result, pass) = match here() {
            Err(Miss::Evicted) => Err(Miss::Evicted),
            Err(_) if self.remote.is_some_and(|remote| remote.download(self, keyed)) => here(),
            found => found,
        }?;
        self.remote.inspect(|remote| remote.offer(self, keyed, &pass));
        Ok(result)
    }

    fn find(&self, keyed: &KeyedAction<'_>) -> Result<ActionCacheEntry, Miss> {
        let passes = self.passes(keyed).ok_or(Miss::Unknown)?;
        let mut miss = if passes.is_empty() { Miss::Evicted } else { Miss::Unknown };
        for pass in passes {
            match self.changes_since(&pass) {
                Some(changes) if changes.is_empty() => return Ok(pass),
                Some(changes) if !matches!(&miss, Miss::Outdated(fewer) if fewer.len() <= changes.len()) => {
                    miss = Miss::Outdated(changes);
                }
                None if matches!(miss, Miss::Unknown) => miss = Miss::Damaged,
                _ => {}
            }
        }
        Err(miss)
    }

    /// Says what changed since the last run, and how the remote cache's last result differs.
    pub(crate) fn explain(&self, keyed: &KeyedAction<'_>, miss: &Miss) -> Vec<String> {
        let mut lines = self.since_last_run(keyed, miss);
        lines.extend(
            self.remote
                .filter(|_| !matches!(miss, Miss::Evicted))
                .into_iter()
                .flat_map(|remote| remote.explain(self, keyed)),
        );
        lines
    }

    fn since_last_run(&self, keyed: &KeyedAction<'_>, miss: &Miss) -> Vec<String> {
        let line = match (miss, self.history.last_key(keyed.name)) {
            (Miss::Outdated(changes), _) => return changes.to_vec(),
            (Miss::Evicted, _) => "it has failed with these inputs",
            (Miss::Damaged, _) => "a part of its result was evicted or damaged",
            (Miss::Unknown, None) => "no earlier run is known",
            (Miss::Unknown, Some(last)) if last == keyed.inputs.key => {
                "nothing changed, but its last result was not kept, or was evicted or damaged"
            }
            (Miss::Unknown, Some(last)) => match inputs::differences(&self.history.trees, last, keyed.inputs.key) {
                lines if lines.is_empty() => "an input changed, and the record of its last ones is lost",
                lines => return lines,
            },
        };
        vec![line.to_owned()]
    }

    /// Gets the outcome from `run`, and keeps it if it can stand for later runs.
    pub(crate) fn keeping(
        &self,
        mut keyed: KeyedAction<'_>,
        run: impl FnOnce() -> Result<ActionResult>,
    ) -> Result<(ActionResult, Option<UncacheableReason>)> {
        if self.opened.elapsed() > FRESH_FOR {
            keyed.inputs = self.inputs(keyed.action, &self.fresh_scan(false)).unwrap_or(keyed.inputs);
            self.history.has_key(keyed.name, keyed.inputs.key);
        }
        let started = SystemTime::now();
        let mut result = run()?;
        let unkept = self.keep(&keyed, started, &mut result).err();
        Ok((result, unkept))
    }

    /// What to warn of, once.
    pub(crate) fn into_warning(self) -> Option<String> {
        self.fault.into_inner().map(|why| format!("results are not being cached: {why}"))
    }

    fn keep(
        &self,
        keyed: &KeyedAction<'_>,
        started: SystemTime,
        result: &mut ActionResult,
    ) -> Result<(), UncacheableReason> {
        if !result.is_pass() {
            return Err(UncacheableReason::DidNotPass);
        } else if keyed.action.trees.iter().any(|(executable, _)| crate::inputs::stage::holds_copies(executable)) {
            // The key is made of the sources, which may have changed since they were copied.
            return Err(UncacheableReason::Untracked(
                "its runfiles are copies, as symlinks are refused here".to_owned(),
            ));
        }
        let witnessed = result.witnessed.as_ref().map_err(|why| UncacheableReason::Untracked(why.clone()))?;
        let scan = self.fresh_scan(true);
        let after = self.inputs(keyed.action, &scan)?;
        if after != keyed.inputs {
            return Err(UncacheableReason::Disturbed(None));
        }
        let used = Used::of(&witnessed.host, &witnessed.absent, started, &self.setting.sandbox.layout, &scan)
            .map_err(|path| UncacheableReason::Disturbed(Some(path.0)))?;

        let (store, outputs) = (&self.history.store, result.outputs());
        let found = outputs.as_deref().map_or(Ok(Vec::new()), saved::survey);
        let found =
            found.map_err(|error| UncacheableReason::Untracked(format!("its outputs cannot be read: {error}")))?;
        if !store.folder.has_room_for(found.iter().map(|(_, file)| file.len()).chain([result.output.size()])) {
            return Err(UncacheableReason::TooLarge);
        }
        let write = || {
            let pass = ActionCacheEntry {
                duration: result.duration,
                output: store.put_blob(result.output.reader()?)?,
                saved: Saved::store(&outputs.unwrap_or_default(), found, store)?,
                hints: result.hints.clone(),
                used: store.put_value(&used)?,
            };
            self.remote.inspect(|remote| remote.offer(self, keyed, &pass));
            self.add(keyed, pass)
        };
        write().map_err(|error| UncacheableReason::Unwritable(self.fault.get_or_init(|| format!("{error:#}")).clone()))
    }

    fn add(&self, keyed: &KeyedAction<'_>, pass: ActionCacheEntry) -> Result<()> {
        let mut passes = self.passes(keyed).unwrap_or_default();
        passes.retain(|other| other.used != pass.used);
        passes.insert(0, pass);
        passes.truncate(MOST_PASSES);
        self.history.store.put_record(RESULTS, &keyed.inputs.key.to_string(), &passes)
    }

    /// Forgets the passes of an action that has failed. The empty record keeps the remote cache from bringing one back.
    pub(crate) fn evict(&self, name: &str, action: &Action) {
        if let Ok(keyed) = self.ask(name, action)
            && let Err(error) =
                self.history.store.put_record(RESULTS, &keyed.inputs.key.to_string(), &Vec::<ActionCacheEntry>::new())
            && self.passes(&keyed).is_some()
        {
            self.fault.get_or_init(|| format!("{error:#}"));
        }
    }

    /// The newest first.
    fn passes(&self, keyed: &KeyedAction<'_>) -> Option<Vec<ActionCacheEntry>> {
        self.history.store.record(RESULTS, &keyed.inputs.key.to_string())
    }

    /// `None` if the list of what it used is lost.
    fn changes_since(&self, pass: &ActionCacheEntry) -> Option<Arc<[String]>> {
        let checked = || self.checked.lock().expect("nothing panics under this lock");
        let known = checked().get(&pass.used).cloned();
        known.or_else(|| {
            let used: Used = self.history.store.value(pass.used)?;
            let changes: Arc<[_]> = used.differences(&self.setting.sandbox.layout.root, &self.scan).into();
            checked().insert(pass.used, Arc::clone(&changes));
            Some(changes)
        })
    }

    fn replay(&self, pass: &ActionCacheEntry) -> Option<ActionResult> {
        let (store, sandbox) = (&self.history.store, self.setting.sandbox);
        let output = Output::capture(store.blob(pass.output)?, sandbox.spool()).ok()?;
        let scratch = (!pass.saved.0.is_empty()).then(|| sandbox.scratch()).transpose().ok()?;
        scratch.iter().try_for_each(|scratch| pass.saved.restore(&scratch.outputs(), store)).ok()?;
        Some(ActionResult::replayed(pass.duration, output, pass.hints.clone(), scratch))
    }

    fn inputs(&self, action: &Action, scan: &Scan<'_>) -> Result<Inputs, UncacheableReason> {
        let inputs = Inputs::of(action, &self.setting, scan)
            .map_err(|error| UncacheableReason::Untracked(format!("{error:#}")))?;
        inputs.trail.flaw.clone().map_or(Ok(inputs), |flaw| Err(UncacheableReason::Untracked(flaw.to_string())))
    }

    fn fresh_scan(&self, distrusts_rules: bool) -> Scan<'a> {
        Scan::new(&self.history.digests, &self.history.trees, self.apart, distrusts_rules)
    }
}

impl fmt::Display for UncacheableReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not kept: ")?;
        match self {
            Self::CacheIsOff => f.write_str("the cache is off for this run"),
            Self::Tagged(tag) => write!(f, "it is tagged `{tag}`"),
            Self::NoSandbox => f.write_str("it runs without a sandbox"),
            Self::Coverage => f.write_str("this is a coverage run"),
            Self::Updating => f.write_str("`--update` runs every target"),
            Self::DidNotPass => f.write_str("it did not pass"),
            Self::Untracked(why) | Self::Unwritable(why) => f.write_str(why),
            Self::Disturbed(None) => f.write_str("an input changed while it ran"),
            Self::Disturbed(Some(path)) => write!(f, "{} changed while it ran", path.display()),
            Self::TooLarge => f.write_str("its output is larger than a quarter of the cache's limit"),
        }
    }
}
