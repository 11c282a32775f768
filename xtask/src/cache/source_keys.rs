//! The source key of each unit: a digest of its options, of all that it used, and of its dependencies' keys.
//!
//! What a unit uses is known only from a build. So a record, named after its options, lists the inputs of its earlier
//! builds and the keys with which it compiled. If those inputs now give one of these keys, it would compile again, to
//! the same effect.
//!
//! Inputs are always written from their places, so what is kept in a build folder serves with or without
//! `path-independent`. Without it, the real paths are added to the record's name and to the key of each unit that is
//! not of a downloaded package.
//!
//! A record holds the public names of keys. In a remote cache its inputs are [blurred](blur), and its own name follows
//! from no variable's value.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::action_cache::ActionCache;
use super::blur;
use super::compiled::{Code, Compiled, Context, UnitInputs, is_made_by};
use super::discovered::DiscoveredInputs;
use super::input::{Input, Now};
use super::path_sharing::FixedPaths;
use super::places::{Places, Spot};
use super::tracker::InputTracker;
use super::unit_site::{self, PRIMARY, UnitSite};
use super::{process, processor};
use crate::cargo::observation::Observation;
use crate::cargo::{Cargo, Rehearsal, Unit};
use crate::cas::{Bytes, Digest, Hasher};
use crate::util::once_map::OnceMap;
use crate::util::parallel;

/// Raised whenever a record changes its shape, or more is observed.
const FORMAT: &str = "units-v3";
/// How many lists of inputs a record holds, and how many keys for each.
const MOST_LISTS: usize = 6;
const MOST_KEYS: usize = 200;
/// How many records are asked for at once.
const LOOK_UPS: usize = 16;

/// The inputs that a unit has on the host, as they are now.
struct HostInputs {
    encoded: Vec<u8>,
    /// The digest of `encoded`.
    digest: Digest,
    /// The digest of their real paths.
    paths: Digest,
}

pub(crate) struct SourceKeys<'a> {
    cargo: &'a Cargo,
    pub(crate) rehearsal: Arc<Rehearsal>,
    tracker: &'a InputTracker,
    caches: &'a [Box<dyn ActionCache>],
    /// The tracker's places, as they are under `path-independent`.
    places: Places,
    /// For each unit, the digest of its command at any path, of whether root runs it, and of a processor that it asks for.
    options: Vec<Digest>,
    /// For each unit, the name of its record in a remote cache.
    remote_names: Vec<Digest>,
    /// For each unit whose key holds only at these paths, the digest of its command with the real paths.
    real_commands: Vec<Option<Digest>>,
    /// For each unit, whether its package comes from a registry or from git.
    is_downloaded: Vec<bool>,
    /// By the digest of a [`UnitInputs::host`], the same inputs as they are now.
    hosts: OnceMap<Digest, Option<Arc<HostInputs>>>,
    /// For each unit, its key if it was seen to compile from the sources that are here.
    foreseen: OnceLock<Vec<Option<Keyed>>>,
    /// For each unit that has been built, the key of what is in the build folder, or why that is not known.
    built: Vec<OnceLock<Result<Built, String>>>,
}

#[derive(Clone)]
struct Keyed {
    key: Digest,
    inputs: UnitInputs,
    /// The position of a cache that has it.
    held_by: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// Each list of inputs as it last was, with the public names of its keys. The newest come first.
    lists: Vec<(UnitInputs, Vec<Digest>)>,
    /// What its last build wrote in the workspace.
    wrote: Option<String>,
}

/// A unit as it is in the build folder.
struct Built {
    keyed: Keyed,
    code: Code,
    /// How the workspace now differs from what it was made of.
    outdated: Option<String>,
}

/// What a unit of some name was last started with, for `--explain`.
#[derive(Serialize, Deserialize)]
struct Options {
    /// The digest of each word of its command, which may come from the user's shell or personal configuration.
    words: BTreeSet<Digest>,
    /// Those words that turn a feature on. A manifest names these.
    features: BTreeSet<String>,
    variables: BTreeMap<String, Digest>,
    paths: Option<FixedPaths>,
    is_root: bool,
    processor: Option<Digest>,
}

impl<'a> SourceKeys<'a> {
    pub(crate) fn new(
        cargo: &'a Cargo,
        rehearsal: Arc<Rehearsal>,
        tracker: &'a InputTracker,
        caches: &'a [Box<dyn ActionCache>],
    ) -> Self {
        let places = tracker.shared.places.path_independent();
        let mut shared = Hasher::default();
        shared.bytes(FORMAT).bytes(&cargo.toolchain.version).bytes([u8::from(process::is_root())]);
        shared.bytes(cargo.launcher.config.scalar(&["build", "warnings"]).unwrap_or_default());
        let options = |unit: &Unit| {
            let mut hasher = shared.clone();
            hasher.bytes(unit.command.len().to_le_bytes());
            processor::if_asked_for(unit_site::words(unit), &unit.cwd).into_iter().fold(&mut hasher, Hasher::digest);
            unit_site::words(unit).fold(&mut hasher, |hasher, word| hasher.text(places.neutral(word))).finish()
        };
        let downloads = rehearsal.build.artifacts.iter().filter(|artifact| !artifact.package.is_local());
        let downloads: BTreeSet<_> = downloads.map(|artifact| artifact.folder.as_path()).collect();
        let is_downloaded = |unit: &Unit| {
            unit.env.get(OsStr::new("CARGO_MANIFEST_DIR")).is_some_and(|folder| downloads.contains(Path::new(folder)))
        };
        let has_fixed_paths = tracker.shared.places.fixed_paths().is_some();
        let real_command =
            |unit: &Unit| (has_fixed_paths && !is_downloaded(unit)).then(|| unit_site::real_command(unit, &places));
        let remote_name = |unit: &Unit| {
            let mut hasher = shared.clone();
            hasher.bytes("remote").text(places.neutral(unit.cwd.as_os_str()));
            // This tells two runs of one build script apart.
            let out_dir = unit.env.get(OsStr::new("OUT_DIR"));
            unit.command.iter().chain(out_dir).fold(&mut hasher, |hasher, word| hasher.text(places.neutral(word)));
            let paths = tracker.shared.places.fixed_paths().filter(|_| !is_downloaded(unit));
            paths.iter().fold(&mut hasher, |hasher, paths| hasher.digest(paths.all)).finish()
        };
        Self {
            remote_names: rehearsal.units.iter().map(remote_name).collect(),
            options: rehearsal.units.iter().map(options).collect(),
            real_commands: rehearsal.units.iter().map(real_command).collect(),
            is_downloaded: rehearsal.units.iter().map(is_downloaded).collect(),
            places,
            built: rehearsal.units.iter().map(|_| OnceLock::new()).collect(),
            hosts: OnceMap::new(),
            foreseen: OnceLock::new(),
            cargo,
            rehearsal,
            tracker,
            caches,
        }
    }

    /// The key that `unit` would have if it were built now, if it is known to compile.
    pub(crate) fn foreseen(&self, unit: usize) -> Option<Digest> {
        self.foreseen.get_or_init(|| self.foresee())[unit].as_ref().map(|keyed| keyed.key)
    }

    fn foresee(&self) -> Vec<Option<Keyed>> {
        let mut all: Vec<Option<Keyed>> = vec![None; self.options.len()];
        for level in 0..self.caches.len() {
            let unknown: Vec<_> = (0..all.len()).filter(|unit| all[*unit].is_none()).collect();
            let renewed = |&unit: &usize| {
                let lists = self.record(level, unit).lists.into_iter();
                Vec::from_iter(lists.filter_map(|(inputs, keys)| Some((self.renewed(unit, &inputs)?, keys))))
            };
            for (&unit, lists) in unknown.iter().zip(parallel::map(&unknown, threads(level), renewed)) {
                let below = self.rehearsal.units[unit].dependencies.iter().map(|other| Some(all[*other].as_ref()?.key));
                let Some(below) = below.collect::<Option<Vec<_>>>() else { continue };
                all[unit] = lists.into_iter().find_map(|((inputs, host), keys)| {
                    let site = UnitSite::of(&self.rehearsal.units[unit], &inputs.own, host.paths, self.now(unit));
                    let key = self.key(unit, &inputs.own, host.digest, site, below.clone());
                    keys.contains(&blur::public_name(key)).then_some(Keyed { key, inputs, held_by: Some(level) })
                });
            }
        }
        all
    }

    /// The key of what `unit` has left in the build folder, or why that is not known. To be asked once it is built.
    pub(crate) fn built(&self, unit: usize) -> Result<Digest, String> {
        self.as_built(unit).as_ref().map(|built| built.keyed.key).map_err(String::clone)
    }

    fn as_built(&self, at: usize) -> &Result<Built, String> {
        self.built[at].get_or_init(|| {
            let (units, scan) = (&self.rehearsal.units, self.tracker.now().scan.again(false));
            let (unit, mut keys, mut below) = (&units[at], Vec::new(), Code::default());
            for other in &unit.dependencies {
                let Built { keyed, code, .. } = self.as_built(*other).as_ref().map_err(String::clone)?;
                keys.push(keyed.key);
                below = below.and(*code);
            }
            let closure = std::cell::LazyCell::new(|| self.rehearsal.closure([at]));
            let is_theirs = &|file: &Path| {
                self.tracker.shared.layout.is_built(file)
                    && closure.iter().any(|other| is_made_by(&units[*other], &self.as_given(file)))
            };
            let now = Now { scan: &scan, ..self.now(at) };
            let compiled =
                Compiled::of(&Context { cargo: self.cargo, unit, options: self.options[at], now, below, is_theirs });
            let unwatched = || format!("{} was made by a Cargo that was not observed here", unit.title());
            let Compiled { inputs, code, .. } = compiled.ok_or_else(unwatched)?;
            let (inputs, site) = inputs.map_err(|why| format!("{} {why}", unit.title()))?;
            let key = self.key(at, &inputs.own, Digest::of_bytes(&inputs.host.0), site, keys);
            let mut sources = inputs.own.clone();
            sources.0.retain(|input, _| input.spot().is_some_and(Spot::is_near));
            let outdated = sources.differences(now).into_iter().next();
            Ok(Built { keyed: Keyed { key, inputs, held_by: None }, code, outdated })
        })
    }

    /// The note for a built `unit` that Cargo takes for fresh although something that it used has changed.
    pub(crate) fn outdated(&self, at: usize) -> Option<String> {
        let (unit, change) = (&self.rehearsal.units[at], self.as_built(at).as_ref().ok()?.outdated.as_ref()?);
        Some(format!(
            "{change} after {} was made, and Cargo takes it for fresh; run `cargo clean -p {}`",
            unit.title(),
            unit.package
        ))
    }

    /// What `unit` wrote in the workspace when it was last built here, in a sentence.
    pub(crate) fn wrote(&self, at: usize) -> Option<String> {
        let unit = &self.rehearsal.units[at];
        let path = Observation::waiting(&unit.id)?.wrote?;
        Some(format!("{} wrote {} as it was built", unit.title(), self.tracker.shared.places.shown(&path)))
    }

    /// The same for its last build anywhere, unless its key is foreseen.
    pub(crate) fn may_write(&self, unit: usize) -> Option<String> {
        let mut levels = (0..self.caches.len()).filter(|_| self.foreseen(unit).is_none());
        levels.find_map(|level| self.record(level, unit).wrote)
    }

    /// A `file` in a build folder, as Cargo spells it.
    fn as_given(&self, file: &Path) -> std::path::PathBuf {
        let mut folders = self.cargo.workspace.build_folders();
        let given =
            folders.find_map(|folder| Some(folder.join(file.strip_prefix(crate::files::Route::of(folder).end).ok()?)));
        given.unwrap_or_else(|| file.to_owned())
    }

    /// Tells every cache what is known of the units. To be called once a build of those that `were_built` has passed.
    pub(crate) fn publish(&self, were_built: &dyn Fn(usize) -> bool) {
        let keyed = |unit: usize| {
            let built = were_built(unit).then(|| self.as_built(unit).as_ref().ok().map(|built| &built.keyed)).flatten();
            let foreseen = self.foreseen.get().and_then(|all| all[unit].as_ref());
            Some((unit, built.filter(|built| foreseen.is_none_or(|known| known.key != built.key)).or(foreseen)?))
        };
        let all: Vec<_> = (0..self.options.len()).filter_map(keyed).collect();
        let keyless = (0..self.options.len()).filter(|unit| were_built(*unit) && self.as_built(*unit).is_err());
        let writers: Vec<_> = keyless.filter_map(|unit| Some((unit, self.wrote(unit)?))).collect();
        for (level, cache) in self.caches.iter().enumerate().filter(|(_, cache)| cache.takes_records()) {
            for (unit, wrote) in &writers {
                let _ = put(
                    &**cache,
                    self.name_in(level, *unit),
                    &Record { wrote: Some(wrote.clone()), ..self.record(level, *unit) },
                );
            }
            let news: Vec<_> = all.iter().filter(|(_, keyed)| keyed.held_by != Some(level)).collect();
            let were_added = parallel::map(&news, threads(level), |&&(unit, keyed)| {
                let mut record = self.record(level, unit);
                let mut inputs = keyed.inputs.clone();
                if level > 0 {
                    inputs.own = blur::inputs(&inputs.own, None);
                }
                let is_new = record.add(blur::public_name(keyed.key), inputs);
                if is_new {
                    // A record that is lost costs a build, and a fault of the cache is told with the passes.
                    let _ = put(&**cache, self.name_in(level, unit), &record);
                    let _ = (level == 0).then(|| put(&**cache, self.name_of(unit), &self.options_of(unit)));
                }
                is_new
            });
            // A remote cache gets no `Options`, and this is all that `--explain` needs of them to name the path.
            if level > 0 && were_added.contains(&true) {
                let _ = put(&**cache, self.name_of_last_paths(), &self.tracker.shared.places.fixed_paths());
            }
        }
    }

    /// What has changed for a `unit` whose key is not foreseen. It is nothing where the cause lies in a dependency.
    pub(crate) fn explain(&self, at: usize) -> Vec<String> {
        let (unit, now) = (&self.rehearsal.units[at], self.now(at));
        let is_first = unit.dependencies.iter().all(|other| self.foreseen(*other).is_some());
        let last_inputs = |level| self.record(level, at).lists.into_iter().next().map(|(inputs, _)| (level, inputs));
        let lists: Vec<_> = (0..self.caches.len()).filter_map(last_inputs).collect();
        let changes = |(level, inputs): &(usize, UnitInputs)| {
            let host: DiscoveredInputs = postcard::from_bytes(&inputs.host.0).unwrap_or_default();
            let own = match level {
                0 => inputs.own.differences(now),
                _ => blur::differences(&inputs.own, &inputs.own.renewed(now), None, now),
            };
            // A remote record does not show all changes.
            Some([own, host.differences(now)].concat()).filter(|lines| *level == 0 || !lines.is_empty())
        };
        let lines = lists.iter().filter_map(changes).min_by_key(Vec::len).or_else(|| {
            let last = self.caches[0].record(self.name_of(at));
            match (last.and_then(|bytes| postcard::from_bytes::<Options>(&bytes).ok()), lists.first()) {
                (Some(last), _) => {
                    let changes = last.differences(&self.options_of(at), &self.words_of(at), &unit.title());
                    Some(self.moved(at, last.paths).into_iter().chain(changes).collect())
                }
                (None, Some((_, remote))) => {
                    let variables = blur::one_of(blur::set_variables(&remote.own)).filter(|_| is_first)?;
                    Some(vec![format!(
                        "no build of {} from these inputs is known; perhaps {variables} changed",
                        unit.title()
                    )])
                }
                (None, None) => self.moved(at, self.paths_of_last_upload()?).map(|line| vec![line]),
            }
        });
        match lines {
            Some(lines) if !lines.is_empty() || !is_first => lines,
            _ => Vec::from_iter(is_first.then(|| format!("no build of {} from these inputs is known", unit.title()))),
        }
    }

    /// The line of `--explain` for a `unit` that was built with the paths `before`, if that is why it is not known here.
    fn moved(&self, unit: usize, before: Option<FixedPaths>) -> Option<String> {
        self.tracker.shared.places.explain_move(before).filter(|_| !self.is_downloaded[unit])
    }

    /// The paths of the last build of this workspace that a remote cache was told of, if it knows of one.
    fn paths_of_last_upload(&self) -> Option<Option<FixedPaths>> {
        let record = self.caches[1..].iter().find_map(|cache| cache.record(self.name_of_last_paths()))?;
        postcard::from_bytes(&record).ok()
    }

    /// Names the record of the paths that the last build of this workspace was tied to, in any checkout.
    fn name_of_last_paths(&self) -> Digest {
        Hasher::default().bytes(FORMAT).bytes("last paths").bytes(&self.tracker.history.workspace).finish()
    }

    /// The files and folders in and beside the workspace that `unit` read or looked for when it was last built.
    pub(crate) fn paths(&self, unit: usize) -> Vec<std::path::PathBuf> {
        let lists = self.record(0, unit).lists.into_iter().take(1);
        let inputs = lists.flat_map(|(inputs, _)| inputs.own.0.into_keys());
        let inputs = inputs.filter(|input| !matches!(input, Input::Kind(_) | Input::Mode(_)));
        let paths = inputs
            .filter_map(|input| Some(self.tracker.shared.places.path(input.spot().filter(|spot| spot.is_near())?)));
        paths.collect()
    }

    fn now(&self, unit: usize) -> Now<'_> {
        Now { unit: Some((self.cargo, &self.rehearsal.units[unit])), places: &self.places, ..self.tracker.now() }
    }

    /// The same `inputs` as they are now, and more on their host's part.
    fn renewed(&self, unit: usize, inputs: &UnitInputs) -> Option<(UnitInputs, Arc<HostInputs>)> {
        let host = self.hosts.get(Digest::of_bytes(&inputs.host.0), || {
            let host = postcard::from_bytes::<DiscoveredInputs>(&inputs.host.0).ok()?.renewed(self.tracker.now());
            let encoded = host.encoded();
            let paths = unit_site::real_paths(&host, &self.places);
            Some(Arc::new(HostInputs { digest: Digest::of_bytes(&encoded), encoded, paths }))
        })?;
        Some((UnitInputs { own: inputs.own.renewed(self.now(unit)), host: Bytes(host.encoded.clone()) }, host))
    }

    fn key(&self, unit: usize, own: &DiscoveredInputs, host: Digest, site: UnitSite, mut below: Vec<Digest>) -> Digest {
        below.sort_unstable();
        let mut hasher = Hasher::default();
        hasher.digest(self.record_name(unit)).bytes(own.encoded()).digest(host);
        let paths = self.real_commands[unit].map(|_| site.paths);
        paths.into_iter().chain(site.processor).chain(below).fold(&mut hasher, Hasher::digest).finish()
    }

    /// The record of `unit` in the cache at this `level`. The local cache is at level 0.
    fn record(&self, level: usize, unit: usize) -> Record {
        let bytes = self.caches[level].record(self.name_in(level, unit));
        bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    fn name_in(&self, level: usize, unit: usize) -> Digest {
        if level == 0 { self.record_name(unit) } else { self.remote_names[unit] }
    }

    /// Each checkout has its own record of a unit that is tied to its paths, so that none pushes another's keys out.
    fn record_name(&self, unit: usize) -> Digest {
        match self.real_commands[unit] {
            Some(command) => Hasher::default().digest(self.options[unit]).digest(command).finish(),
            None => self.options[unit],
        }
    }

    /// Stands for a unit whatever its options.
    fn name_of(&self, at: usize) -> Digest {
        let unit = &self.rehearsal.units[at];
        let kinds = unit.command.iter().filter(|word| *word == "--test" || *word == "--target");
        let mut hasher = Hasher::default();
        // The folder of a published package tells its version.
        hasher.bytes(FORMAT).bytes(unit.title()).text(self.places.neutral(unit.cwd.as_os_str()));
        kinds.fold(&mut hasher, |hasher, word| hasher.text(word)).finish()
    }

    /// The words of a unit's command that are worth a line of `--explain`.
    fn words_of(&self, at: usize) -> BTreeSet<String> {
        let words = self.rehearsal.units[at].command.iter().map(|word| self.places.neutral(word));
        words.map(|word| word.to_string_lossy().into_owned()).filter(|word| !is_derived(word)).collect()
    }

    fn options_of(&self, at: usize) -> Options {
        let unit = &self.rehearsal.units[at];
        let neutral = |word| self.places.neutral(word).to_string_lossy().into_owned();
        let words = self.words_of(at);
        let variables = unit.env.iter().map(|(name, value)| (neutral(name), neutral(value)));
        let variables = variables.filter(|(name, value)| name != PRIMARY && !is_derived(value));
        Options {
            words: words.iter().map(|word| Digest::of_bytes(word.as_bytes())).collect(),
            features: words.into_iter().filter(|word| word.starts_with("feature=\"")).collect(),
            variables: variables.map(|(name, value)| (name, Digest::of_bytes(value.as_bytes()))).collect(),
            paths: self.tracker.shared.places.fixed_paths(),
            is_root: process::is_root(),
            processor: processor::if_asked_for(unit_site::words(unit), &unit.cwd),
        }
    }
}

/// Whether a word of a command, or the value of a variable, follows from the rest of a unit's options.
fn is_derived(word: &str) -> bool {
    ["metadata=", "extra-filename=", "\0target", "\0build"].iter().any(|part| word.contains(part))
}

/// The first cache is on this machine's disk, and the others make us wait.
fn threads(level: usize) -> usize {
    if level == 0 { crate::cargo::options::cpus() } else { LOOK_UPS }
}

fn put(cache: &dyn ActionCache, name: Digest, value: &impl Serialize) -> anyhow::Result<()> {
    cache.put_record(name, postcard::to_stdvec(value)?)
}

impl Record {
    /// Returns whether it was new.
    fn add(&mut self, key: Digest, inputs: UnitInputs) -> bool {
        if self.wrote.take().is_none() && self.lists.iter().any(|(_, keys)| keys.contains(&key)) {
            return false;
        }
        let listed = |inputs: &UnitInputs| {
            let host: DiscoveredInputs = postcard::from_bytes(&inputs.host.0).unwrap_or_default();
            Vec::from_iter(inputs.own.0.keys().cloned().chain(host.0.into_keys()))
        };
        let own = listed(&inputs);
        let earlier = self.lists.extract_if(.., |(other, _)| listed(other) == own).flat_map(|(_, keys)| keys);
        let keys = [key].into_iter().chain(earlier).take(MOST_KEYS).collect();
        self.lists.insert(0, (inputs, keys));
        self.lists.truncate(MOST_LISTS);
        true
    }
}

impl Options {
    /// `words` are those that `now` has the digests of.
    fn differences(&self, now: &Self, words: &BTreeSet<String>, title: &str) -> Vec<String> {
        let option = |word: &String, change| format!("option `{}` of {title} {change}", word.replace('\0', "$"));
        let added = words.iter().filter(|word| !self.words.contains(&Digest::of_bytes(word.as_bytes())));
        let added = added.map(|word| option(word, "was added"));
        let mut removed: Vec<_> =
            self.features.difference(&now.features).map(|word| option(word, "was removed")).collect();
        if self.words.difference(&now.words).count() > removed.len() {
            removed.push(format!("an option of {title} was removed"));
        }
        let names: BTreeSet<_> = self.variables.keys().chain(now.variables.keys()).collect();
        let changed = names.into_iter().filter(|name| self.variables.get(*name) != now.variables.get(*name));
        let changed = changed.map(|name| format!("variable {name} of {title} changed"));
        let user = (self.is_root != now.is_root).then(|| "user changed".to_owned());
        let processors = self.processor.zip(now.processor);
        let processor = processors.filter(|(last, now)| last != now).map(|_| "processor changed".to_owned());
        user.into_iter().chain(processor).chain(added).chain(removed).chain(changed).collect()
    }
}
