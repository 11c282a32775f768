//! Between results and entries: working keys out, and seeing that a result stands for its key.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use data_rules::Tag;

use super::discovered::DiscoveredInputs;
use super::entry::{self, ActionCacheEntry, Saved};
use super::history::History;
use super::key::{KeyedAction, SharedInputs};
use super::scan::Scan;
use crate::action::output::Output;
use crate::action::{AccessLog, Action, ActionResult, Termination, holds_copies};
use crate::cas::Blob;
use crate::sandbox::{Backend, HostLayout, Sandbox};
use crate::util::once_map::OnceMap;
use UncacheableReason::Untracked;

/// Before a run, inputs are looked at again once the shared scan is this old, or an edit made
/// while earlier targets ran would keep all later ones from being kept.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub(crate) struct InputTracker {
    pub(crate) history: Arc<History>,
    pub(super) shared: SharedInputs,
    /// Shared by all look-ups.
    scan: Scan,
    opened: Instant,
    /// What has changed in each list of discovered inputs. Many passes share one.
    checked: OnceMap<Blob, Arc<[String]>>,
}

/// Why a result is not kept.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UncacheableReason {
    #[error("the cache is off for this run")]
    CacheIsOff,
    #[error("it is tagged `{0}`")]
    Tagged(Tag),
    #[error("it runs without a sandbox")]
    NoSandbox,
    #[error("this is a coverage run")]
    Coverage,
    #[error("`--update` runs every target")]
    Updating,
    #[error("it did not pass")]
    DidNotPass,
    /// What it saw is not known in full, and why.
    #[error("{0}")]
    Untracked(String),
    #[error("{} changed while it ran", .0.as_deref().unwrap_or("an input".as_ref()).display())]
    Disturbed(Option<PathBuf>),
    #[error("its output is larger than a quarter of the cache's limit")]
    TooLarge,
    #[error("{0:#}")]
    Unwritable(#[from] anyhow::Error),
}

impl InputTracker {
    pub(crate) fn new(history: History, layout: &Arc<HostLayout>, backend: Backend, compiler: &str) -> Self {
        let history = Arc::new(history);
        let apart = layout.build_folders.iter().chain([&layout.root, &history.folder.path]).cloned().collect();
        Self {
            shared: SharedInputs::new(Arc::clone(layout), backend, compiler, &history.trees),
            scan: Scan::new(Arc::clone(&history), apart, false),
            opened: Instant::now(),
            checked: OnceMap::new(),
            history,
        }
    }

    /// Works out the key of `action`, unless no result of it could be kept.
    pub(crate) fn key<'a>(&self, action: &'a Action) -> Result<KeyedAction<'a>, UncacheableReason> {
        let tags = [Tag::NoCache, Tag::NoSandbox, Tag::RequiresNetwork, Tag::UsesCargo];
        if let Some(tag) = tags.into_iter().find(|tag| action.has(*tag)) {
            return Err(UncacheableReason::Tagged(tag));
        } else if self.shared.backend == Backend::None {
            return Err(UncacheableReason::NoSandbox);
        } else if ["LLVM_PROFILE_FILE", "CARGO_LLVM_COV"].iter().any(|name| action.env.contains_key(OsStr::new(name))) {
            return Err(UncacheableReason::Coverage);
        }
        self.key_in(&self.scan, action).inspect(|keyed| self.history.has_key(&action.name, keyed.key))
    }

    /// The key to keep a result under, for a run that starts now.
    pub(crate) fn refreshed<'a>(&self, keyed: KeyedAction<'a>) -> KeyedAction<'a> {
        let fresh =
            (self.opened.elapsed() > FRESH_FOR).then(|| self.key_in(&self.scan.again(false), keyed.action).ok());
        fresh.flatten().inspect(|fresh| self.history.has_key(&keyed.action.name, fresh.key)).unwrap_or(keyed)
    }

    fn key_in<'a>(&self, scan: &Scan, action: &'a Action) -> Result<KeyedAction<'a>, UncacheableReason> {
        let keyed = KeyedAction::new(action, &self.shared, scan).map_err(|error| Untracked(format!("{error:#}")))?;
        keyed.trail.flaw.clone().map_or(Ok(keyed), |flaw| Err(Untracked(flaw.to_string())))
    }

    /// Puts the blobs of `result` into the store, if it can stand for later runs.
    pub(crate) fn entry(
        &self,
        keyed: &KeyedAction<'_>,
        started: SystemTime,
        result: &mut ActionResult,
    ) -> Result<ActionCacheEntry, UncacheableReason> {
        if !result.is_pass() {
            return Err(UncacheableReason::DidNotPass);
        } else if keyed.action.trees.iter().any(|(executable, _)| holds_copies(executable)) {
            // The key is made of the sources, which may have changed since they were copied.
            return Err(Untracked("its runfiles are copies, as symlinks are refused here".to_owned()));
        } else if let Some(why) = &result.log.untracked {
            return Err(Untracked(why.clone()));
        }
        let scan = self.scan.again(true);
        let after = self.key_in(&scan, keyed.action)?;
        if (after.key, &after.trail) != (keyed.key, &keyed.trail) {
            return Err(UncacheableReason::Disturbed(None));
        }
        let used = DiscoveredInputs::of(&result.log.host, &result.log.missing, started, &self.shared.layout, &scan)
            .map_err(|path| UncacheableReason::Disturbed(Some(path.0)))?;

        let (folder, outputs) = (&self.history.folder, result.outputs());
        let found = outputs.as_deref().map_or(Ok(Vec::new()), entry::survey);
        let found = found.map_err(|error| Untracked(format!("its outputs cannot be read: {error}")))?;
        if !folder.has_room_for(found.iter().map(|(_, file)| file.len()).chain([result.output.size()])) {
            return Err(UncacheableReason::TooLarge);
        }
        let output = result.output.reader().map_err(anyhow::Error::from)?;
        Ok(ActionCacheEntry {
            duration: result.duration,
            output: folder.blobs.put_blob(output)?,
            saved: Saved::store(&outputs.unwrap_or_default(), found, &folder.blobs)?,
            hints: result.log.hints.clone(),
            used: folder.blobs.put_value(&used)?,
        })
    }

    /// How this host differs from the one that `entry` passed on; `None` if the list of what it used is lost.
    pub(super) fn changes_since(&self, entry: &ActionCacheEntry) -> Option<Arc<[String]>> {
        self.checked.known(&entry.used).or_else(|| {
            let used: DiscoveredInputs = self.history.folder.blobs.value(entry.used)?;
            Some(self.checked.get(entry.used, || used.differences(&self.shared.layout.root, &self.scan).into()))
        })
    }

    /// `None` if a blob of `entry` is lost. What it saved goes to a scratch folder of the `sandbox`.
    pub(crate) fn replay(&self, entry: &ActionCacheEntry, sandbox: &Sandbox) -> Option<ActionResult> {
        let blobs = &self.history.folder.blobs;
        let output = Output::capture(blobs.blob(entry.output)?, sandbox.spool()).ok()?;
        let scratch = (!entry.saved.0.is_empty()).then(|| sandbox.scratch()).transpose().ok()?;
        scratch.iter().try_for_each(|scratch| entry.saved.restore(&scratch.outputs(), blobs)).ok()?;
        Some(ActionResult {
            termination: Termination::Exited(0),
            duration: entry.duration,
            output,
            log: AccessLog { hints: entry.hints.clone(), ..AccessLog::default() },
            scratch,
            is_cached: true,
            ..Default::default()
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::cache::{CacheFolder, key};
    use crate::files;

    #[test]
    fn a_key_changes_with_each_input_and_says_which() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("w");
        let write = |name: &str, text: &str| files::publish(&root.join(name), text.as_bytes()).unwrap();
        ["data", "source", "other"].iter().for_each(|name| write(name, ""));
        let mut layout = HostLayout::default();
        layout.root.clone_from(&root);
        let history = History::load(CacheFolder::at(folder.path().join("cache"), 1 << 20), &root);
        let tracker = InputTracker::new(history, &Arc::new(layout), Backend::Namespace, "rustc");
        let mut action = Action::default();
        action.data.insert_file("data".as_ref());
        action.sources.paths.insert("source".into());

        let key = |action: &Action| tracker.key_in(&tracker.scan.again(false), action).ok().unwrap().key;
        let mut last = key(&action);
        let mut expect = |change: &dyn Fn(&mut Action), lines: &[&str]| {
            change(&mut action);
            let before = std::mem::replace(&mut last, key(&action));
            assert_eq!(key::differences(&tracker.history.trees, before, last), lines);
            assert_eq!(before == last, lines.is_empty());
        };
        expect(&|_| write("other", "edited"), &[]);
        expect(&|action| action.name = "renamed".to_owned(), &[]);
        expect(&|_| write("data", "edited"), &["data data changed"]);
        expect(&|_| write("source", "edited"), &["source source changed"]);
        expect(&|_| write("new", ""), &["undeclared name new was added"]);
        expect(&|action| _ = action.env.insert("MODE".into(), "1".into()), &["variable MODE was added"]);
        expect(&|action| action.commands.push(vec!["true".into()]), &["command changed"]);
        expect(&|action| action.timeout = Some(FRESH_FOR), &["timeout changed"]);
        action.tags.insert(Tag::RequiresNetwork);
        assert!(matches!(tracker.key(&action), Err(UncacheableReason::Tagged(Tag::RequiresNetwork))));
    }
}
