//! Computes keys, turns results into cache entries and back, and checks that a result is valid for its key.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::Seek;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use data_rules::Tag;

use super::discovered::{self, DiscoveredInputs};
use super::entry::{self, ActionCacheEntry};
use super::history::History;
use super::input::{Input, InputContext};
use super::key::{CommonKeyInputs, KeyedAction};
use super::personal_text::{self, PersonalTextOrigin};
use super::places::WellKnownFolders;
use super::redaction::{MOST_IN_MEMORY, Redactor, VariableReference};
use super::scan::DiskScan;
use crate::action::output::Output;
use crate::action::{
    self, AccessLog, Action, ActionOutline, ActionResult, Cure, Env, RemotePlacement, Termination, holds_copies,
};
use crate::cargo::job_variables_among;
use crate::cas::BlobId;
use crate::files::FileStat;
use crate::sandbox::{Backend, HostLayout, Sandbox};
use crate::util::once_map::OnceMap;
use UncacheableReason::Untracked;

/// Once the shared scan is this old, an action's inputs are scanned again before it runs. Otherwise an edit made while
/// earlier targets ran would keep the results of all later targets out of the cache.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// How long a pass that read the clock stays valid. The limit lets a test notice an expired certificate.
const CLOCK_PASS_LASTS: Duration = Duration::from_secs(24 * 3600);
/// How far the clock of the machine that shared a pass may be ahead of ours.
const CLOCKS_DIFFER: Duration = Duration::from_secs(300);

pub(crate) struct InputTracker {
    pub(crate) history: Arc<History>,
    pub(super) shared: CommonKeyInputs,
    /// The scan of the disk that all look-ups share.
    scan: Arc<DiskScan>,
    user: Env,
    opened: Instant,
    /// For each stored list of host inputs, the lines that say what has changed. Many passes share a list.
    checked: OnceMap<BlobId, Arc<[String]>>,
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
    #[error("it is retried, repeated or run under another program")]
    Afresh,
    #[error("it did not pass")]
    DidNotPass,
    /// The run's inputs are not fully known. The text says why.
    #[error("{0}")]
    Untracked(action::Untracked),
    #[error("{} changed while it ran", .0.as_deref().unwrap_or("an input".as_ref()).display())]
    Disturbed(Option<PathBuf>),
    #[error("the value of {} is in a note on it, or in the name of a file or link that it saved", .0.display())]
    NamesValue(OsString),
    #[error("{0}")]
    Personal(PersonalTextOrigin),
    #[error("its output is larger than a quarter of the cache's limit")]
    TooLarge,
    #[error("{0:#}")]
    Unwritable(#[from] anyhow::Error),
}

impl UncacheableReason {
    /// This reason with its cure, if the user has not asked for it and can do something about it.
    pub(crate) fn curable(&self) -> Option<action::Untracked> {
        let cure = match self {
            Self::Untracked(why) => why.cure.clone()?,
            Self::Personal(PersonalTextOrigin::File(_)) => Cure::AsTheCauseSays,
            Self::TooLarge => Cure::RaiseTheLimit,
            _ => return None,
        };
        Some(action::Untracked::curable(self.to_string(), cure))
    }
}

impl InputTracker {
    /// Creates a tracker. `user` holds the environment variables of the current command.
    pub(crate) fn new(
        history: History,
        layout: &Arc<HostLayout>,
        places: WellKnownFolders,
        backend: Backend,
        compiler: &str,
        user: Env,
    ) -> Self {
        let history = Arc::new(history);
        let apart = layout.build_folders.iter().chain([&layout.root, &history.folder.path]).cloned().collect();
        Self {
            shared: CommonKeyInputs::new(Arc::clone(layout), places, backend, compiler, &history.trees),
            scan: Arc::new(DiskScan::new(Arc::clone(&history), apart, false)),
            user,
            opened: Instant::now(),
            checked: OnceMap::new(),
            history,
        }
    }

    /// Makes each key include the remote platform that its action is placed on.
    pub(crate) fn placed(mut self, placement: Option<RemotePlacement>) -> Self {
        self.shared.placement = placement;
        self
    }

    /// Makes each key include the processor, if `cargo` compiles for this machine's own processor.
    pub(crate) fn built_by(mut self, cargo: &crate::cargo::Cargo) -> Self {
        self.shared.processor = super::processor::if_cargo_asks(cargo);
        self
    }

    /// The context for reading the current state of inputs, through the shared scan.
    pub(super) fn context(&self) -> InputContext<'_> {
        let CommonKeyInputs { layout, places, .. } = &self.shared;
        InputContext { scan: &self.scan, places, layout, user: &self.user, unit: None }
    }

    /// Works out the key of `action`, unless no result of it could be kept.
    pub(crate) fn key<'a>(&self, action: &'a Action) -> Result<KeyedAction<'a>, UncacheableReason> {
        let tags = [Tag::NoCache, Tag::NoSandbox, Tag::RequiresNetwork, Tag::UsesCargo];
        if let Some(tag) =
            tags.into_iter().find(|tag| action.has(*tag) && (*tag != Tag::UsesCargo || action.has_open_build()))
        {
            return Err(UncacheableReason::Tagged(tag));
        } else if self.shared.backend == Backend::None {
            return Err(UncacheableReason::NoSandbox);
        } else if is_coverage(&action.env) {
            return Err(UncacheableReason::Coverage);
        }
        self.key_in(Arc::clone(&self.scan), action).inspect(|keyed| self.history.remember_key(&keyed.name(), keyed.key))
    }

    /// The key to keep a result under, for a run that starts now.
    pub(crate) fn refreshed<'a>(&self, keyed: KeyedAction<'a>) -> KeyedAction<'a> {
        let fresh = (self.opened.elapsed() > FRESH_FOR).then(|| self.key_in(self.scan.again(false), keyed.action).ok());
        fresh.flatten().inspect(|fresh| self.history.remember_key(&fresh.name(), fresh.key)).unwrap_or(keyed)
    }

    fn key_in<'a>(&self, scan: Arc<DiskScan>, action: &'a Action) -> Result<KeyedAction<'a>, UncacheableReason> {
        let keyed = KeyedAction::new(action, &self.shared, scan);
        keyed.metadata.flaw.clone().map_or(Ok(keyed), |flaw| Err(Untracked(flaw.to_string().into())))
    }

    /// Makes the cache entry for `result` and stores its blobs, or says why later runs cannot reuse the result.
    ///
    /// `built_in` names the user's variables whose values may be in the built files of the action.
    pub(crate) fn entry(
        &self,
        keyed: &mut KeyedAction<'_>,
        started: SystemTime,
        result: &mut ActionResult,
        built_in: &dyn Fn() -> BTreeSet<OsString>,
    ) -> Result<ActionCacheEntry, UncacheableReason> {
        if !result.is_pass() {
            return Err(UncacheableReason::DidNotPass);
        } else if keyed.action.trees.iter().any(|(executable, _)| holds_copies(executable)) {
            // The key is made of the sources, which may have changed since they were copied.
            return Err(Untracked("its runfiles are copies, as symlinks are refused here".into()));
        } else if let Some(why) = &result.log.untracked {
            return Err(Untracked(why.clone()));
        }
        let after = self.key_in(self.scan.again(true), keyed.action)?;
        if (after.key, &after.metadata) != (keyed.key, &keyed.metadata) {
            return Err(UncacheableReason::Disturbed(None));
        }
        *keyed = after;
        // A file that was added after the sandbox masked its folder was visible to the run.
        let mut folders = keyed.action.folders().map(|folder| self.shared.layout.root.join(folder));
        if let Some(folder) = folders.find(|folder| FileStat::of(folder).is_ok_and(|stat| !stat.was_settled(started))) {
            return Err(UncacheableReason::Disturbed(Some(folder)));
        }
        let folder = &self.history.folder;
        let outputs = result.outputs();
        let context = InputContext { scan: &keyed.scan, ..self.context() };
        let settled = |inputs| {
            DiscoveredInputs::of(inputs, Some(started), context)
                .map_err(|path| UncacheableReason::Disturbed(Some(path)))
        };
        let used = settled(discovered::of_host(result, context))?;
        let mut own = settled(discovered::of_run(keyed.action, &result.log, outputs.as_deref(), context))?;
        let found = outputs.as_deref().map_or(Ok(Vec::new()), entry::survey);
        let found = found.map_err(|error| Untracked(format!("its outputs cannot be read: {error}").into()))?;
        if !folder.has_room_for(found.iter().map(|(_, file)| file.len()).chain([result.output.size()])) {
            return Err(UncacheableReason::TooLarge);
        }
        let output = result.output.reader().map_err(anyhow::Error::from)?;
        let personal_text = personal_text::known_to(keyed.action, &result.log, context);
        let redactor = Redactor::new(keyed.action, &own, context, built_in, personal_text);
        let refusal =
            |error: anyhow::Error| error.downcast().map_or_else(UncacheableReason::from, UncacheableReason::Personal);
        let output = redactor.store(output, &folder.blobs).map_err(refusal)?;
        let store = |file: &std::path::Path| redactor.store(std::fs::File::open(file)?, &folder.blobs);
        let saved = entry::save(&outputs.unwrap_or_default(), &found, store).map_err(refusal)?;
        let hints = postcard::to_stdvec(&result.log.hints).unwrap_or_default();
        let names = entry::names(&saved, &keyed.action.outs);
        if let Some(name) = names.chain([&hints[..]]).find_map(|text| redactor.variable_in(text)) {
            return Err(UncacheableReason::NamesValue(name.to_owned()));
        }
        let references = redactor.into_references();
        for reference in &references {
            if let VariableReference::OfShell(name) = reference {
                let input = Input::Variable(name.clone());
                own.0.insert(input.clone(), context.state(&input));
            }
        }
        Ok(ActionCacheEntry {
            duration: result.duration,
            is_remote: result.is_remote,
            output,
            saved,
            references,
            used: folder.blobs.put_value(&used)?,
            hints: result.log.hints.clone(),
            clock: (result.log.read_clock && !keyed.action.is_genrule()).then_some(started),
            reads_any_variable: result.log.variables.any.clone(),
            own,
        })
    }

    /// Why the next CI job cannot reuse a pass, though it is kept. `how` says how the run could read every variable.
    pub(crate) fn why_tied_to_job(&self, action: &Action, how: &str, sandbox: &Sandbox) -> Option<action::Untracked> {
        let hidden = sandbox.hidden_variables(action).variables;
        let context = self.context();
        let names: Vec<_> = context.inherited(&hidden).filter(|it| !action.env.contains_key(*it)).collect();
        let cause = format!("it {how}, so it can read every variable, and some differ in each CI job");
        Some(action::Untracked::curable(cause, Cure::HideJobVariables(job_variables_among(&names)?)))
    }

    /// The outline's key and entry for a pass of `keyed`, so that a later command can find the pass before building.
    pub(crate) fn outlined<'a>(
        &self,
        keyed: &KeyedAction<'a>,
        entry: &ActionCacheEntry,
    ) -> Option<(KeyedAction<'a>, ActionCacheEntry)> {
        let ActionOutline { action: outline, checked, .. } = keyed.action.outline.as_deref()?;
        // Another build may have replaced the built files since they were checked.
        let is_replaced = |file: &PathBuf| FileStat::of(file).is_ok_and(|stat| stat.changed_after(*checked));
        // A variable that a build script sets is unknown before the build, so a replay could not restore its value.
        let is_unknown = |reference: &VariableReference| {
            reference.value(outline, &entry.own, &self.user) != reference.value(keyed.action, &entry.own, &self.user)
        };
        // An example left by an earlier build has no unit in this build, so nothing would show that it is out of date.
        let names: BTreeSet<_> = outline.compiled.keys().filter_map(|file| file.file_name()).collect();
        let is_left_over = |file: &PathBuf| {
            self.shared.layout.programs.contains_key(&crate::files::PathResolution::of(file).end)
                && !file.file_name().is_some_and(|name| names.contains(name))
        };
        let built = || keyed.action.built.values();
        if built().any(is_replaced) || built().any(is_left_over) || entry.references.iter().any(is_unknown) {
            return None;
        }
        let context = InputContext { scan: &keyed.scan, ..self.context() };
        let mut entry = entry.clone();
        entry.own.0.extend(
            DiscoveredInputs::of(discovered::revealed_by_build(outline, keyed.action, context), None, context).ok()?.0,
        );
        Some((self.key_in(Arc::clone(&keyed.scan), outline).ok()?, entry))
    }

    /// How this host differs from the host on which `entry` passed. `None` if the entry's list of host inputs is lost.
    pub(super) fn changes_since(&self, entry: &ActionCacheEntry) -> Option<Arc<[String]>> {
        self.with_other_changes(entry.own.differences(self.context()), entry)
    }

    /// Like [`Self::changes_since`], where the `changes` to the entry's `own` inputs are known.
    pub(super) fn with_other_changes(
        &self,
        mut changes: Vec<String>,
        entry: &ActionCacheEntry,
    ) -> Option<Arc<[String]>> {
        let of_host = self.checked.known(&entry.used).or_else(|| {
            let used: DiscoveredInputs = self.history.folder.blobs.value(entry.used)?;
            Some(self.checked.get(entry.used, || used.differences(self.context()).into()))
        })?;
        let is_about_variables = changes.iter().any(|line| line.contains("variable"));
        if let Some(why) = entry.reads_any_variable.as_ref().filter(|_| is_about_variables) {
            let cure = match self.shared.backend {
                Backend::Namespace => r#"with `hidden = ["$*"]` it gets only those that it declares"#,
                _ => r#"name those that it does not need in `hidden`, as in `hidden = ["$GITHUB_*"]`"#,
            };
            changes.push(format!("every variable counts, as it {why}; {cure}"));
        }
        changes.extend(entry.clock.and_then(|then| expiry(then, SystemTime::now())).map(str::to_owned));
        Some(changes.into_iter().chain(of_host.iter().cloned()).collect())
    }

    /// Rebuilds the result of `entry`, with its saved files in a `sandbox` scratch folder. `None` if a blob is lost.
    pub(crate) fn replay(&self, action: &Action, entry: &ActionCacheEntry, sandbox: &Sandbox) -> Option<ActionResult> {
        let blobs = &self.history.folder.blobs;
        let values = entry.references.iter().map(|reference| reference.value(action, &entry.own, &self.user));
        let values: Vec<_> = values.collect::<Option<_>>()?;
        let mut printed = tempfile::spooled_tempfile_in(MOST_IN_MEMORY, sandbox.spool());
        entry.output.restore(blobs, &values, &mut printed).and_then(|()| printed.rewind()).ok()?;
        let output = Output::capture(printed, sandbox.spool()).ok()?;
        let scratch = (!entry.saved.0.is_empty()).then(|| sandbox.scratch()).transpose().ok()?;
        scratch.iter().try_for_each(|scratch| entry.saved.restore(&scratch.outputs(), blobs, &values)).ok()?;
        Some(ActionResult {
            termination: Termination::Exited(0),
            duration: entry.duration,
            output,
            log: AccessLog { hints: entry.hints.clone(), ..AccessLog::default() },
            scratch,
            uncacheable: entry.reads_any_variable.as_ref().and_then(|how| self.why_tied_to_job(action, how, sandbox)),
            is_cached: true,
            is_remote: entry.is_remote,
            ..Default::default()
        })
    }
}

/// Why a pass that read the clock at the time `then` is invalid at the time `now`. `None` if it is still valid.
fn expiry(then: SystemTime, now: SystemTime) -> Option<&'static str> {
    match now.duration_since(then) {
        Ok(age) => (age >= CLOCK_PASS_LASTS).then_some("it read the clock, and its pass is more than 24 hours old"),
        Err(early) => {
            (early.duration() > CLOCKS_DIFFER).then_some("it read the clock, and its pass is from a later time")
        }
    }
}

/// Whether `env` makes tests write coverage profiles. The profiles are then the purpose of the run.
pub(crate) fn is_coverage(env: &Env) -> bool {
    ["LLVM_PROFILE_FILE", "CARGO_LLVM_COV"].iter().any(|name| env.contains_key(OsStr::new(name)))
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
        let history = History::load(CacheFolder::at(folder.path().join("cache"), Some(1 << 20)), &root, "w");
        let tracker = InputTracker::new(
            history,
            &Arc::new(layout),
            WellKnownFolders::at(&root),
            Backend::Namespace,
            "rustc",
            Env::new(),
        );
        let mut action = Action::default();
        action.data.insert_file("data".as_ref());
        action.sources.paths.insert("source".into());

        let key = |action: &Action| tracker.key_in(tracker.scan.again(false), action).ok().unwrap().key;
        let mut last = key(&action);
        let mut expect = |change: &dyn Fn(&mut Action), lines: &[&str]| {
            change(&mut action);
            let before = std::mem::replace(&mut last, key(&action));
            assert_eq!(key::differences(&tracker.history.trees, &tracker.shared.places, before, last), lines);
            assert_eq!(before == last, lines.is_empty());
        };
        expect(&|_| write("other", "edited"), &[]);
        expect(&|action| action.name = "renamed".to_owned(), &[]);
        expect(&|_| write("data", "edited"), &["data data changed"]);
        expect(&|_| write("source", "edited"), &["source source changed"]);
        expect(&|_| write("new", ""), &[]);
        expect(&|action| action.hidden.insert_file("new".as_ref()), &["hidden name new was added"]);
        expect(&|action| action.listed.insert_file("other".as_ref()), &["listed name other was added"]);
        expect(&|_| write("other", "edited again"), &[]);
        let library =
            |action: &mut Action| _ = action.compiled.insert(root.join("a.rlib"), crate::cas::Digest::of_bytes(b""));
        expect(&library, &["what is compiled into a.rlib was added"]);
        expect(&|action| _ = action.env.insert("MODE".into(), "1".into()), &["variable MODE was added"]);
        expect(&|action| action.commands.push(vec!["true".into()]), &["command changed"]);
        expect(&|action| action.timeout = Some(FRESH_FOR), &["timeout changed"]);
        let sharding = Some(crate::action::ShardingPlan { count: 2, first_argument: None });
        expect(&|action| action.sharding = sharding, &["number of shards changed"]);
        action.tags.insert(Tag::RequiresNetwork);
        assert!(matches!(tracker.key(&action), Err(UncacheableReason::Tagged(Tag::RequiresNetwork))));
    }
}
