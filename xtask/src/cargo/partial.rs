//! Building only some units of `cargo test`, and reporting each unit as soon as it is built.
//!
//! To select fewer packages would unify features another way. So Cargo gets the whole selection and `--keep-going`,
//! and the unit runners skip the units that are not wanted.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use data_rules::TargetKind;

use super::build::{BuildProduct, BuildScriptRun};
use super::dep_info::DepInfoFinder;
use super::options::{BuildSelection, CargoArgs, Colour, CommonOptions};
use super::progress::ProgressFilter;
use super::supervision::{LaunchPolicy, SupervisionGuard, UnitEvent};
use super::units::codegen;
use super::{Artifact, BuildOutputs, Cargo, Rehearsal, UnitId};

/// The interceptor's exit status when it could not trace Cargo, and so did not start Cargo.
const CARGO_SKIPPED: i32 = super::observation::SKIPPED as i32;

/// The arguments of a `cargo test` command.
#[derive(Clone)]
pub(crate) struct CargoTestArgs {
    pub(crate) selection: BuildSelection,
    pub(crate) doc_only: bool,
    /// The test name filter and `-- ARGS`.
    pub(crate) rest: CargoArgs,
}

pub(crate) struct PartialBuild<'a> {
    cargo: &'a Cargo,
    rehearsal: &'a Rehearsal,
    /// The units to build, as positions in the rehearsal's list of units.
    pub(crate) wanted: BTreeSet<usize>,
    /// The units that may run. For any other wanted unit, the build only finds out whether it is fresh.
    allowed: BTreeSet<UnitId>,
    running: RunningCargo,
    /// The Cargo command lines to run next, if a wanted unit is still unbuilt when the current command ends.
    later: Vec<CargoArgs>,
    filter: ProgressFilter<'a>,
    /// Maps a path to an artifact's position: the unit's marker for a path package, else the artifact's first file.
    artifacts: HashMap<&'a Path, usize>,
    /// Maps the marker file of each wanted build script run to the position of that unit.
    script_units: HashMap<&'a Path, usize>,
    /// The artifacts that the wanted units have made so far, keyed by the unit's position.
    made: HashMap<usize, Artifact>,
    scripts: HashMap<usize, BuildScriptRun>,
}

struct RunningCargo {
    process: Child,
    news: Receiver<BuildMessage>,
    /// How many of Cargo's two output streams are still open.
    open_streams: usize,
    _supervision: SupervisionGuard,
}

enum BuildMessage {
    /// A line of standard output.
    Message(String),
    /// A line of standard error.
    Progress(String),
    StreamClosed,
    Unit(UnitEvent),
}

struct AllowListPolicy {
    allowed: BTreeSet<UnitId>,
    /// True after a real failure. All later units are then skipped, as `--keep-going` is only for getting past skips.
    has_failed: AtomicBool,
    news: Sender<BuildMessage>,
}

/// Whether a partial build has ended, and with every wanted unit built. A unit that fails gives an error instead.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PartialBuildStatus {
    Running,
    /// Every wanted unit is built.
    Complete,
    /// A wanted unit was not built, though no unit has failed. Only a plain build can tell why.
    Incomplete,
}

impl LaunchPolicy for AllowListPolicy {
    fn allows(&self, id: Option<&UnitId>) -> bool {
        !self.has_failed.load(Ordering::Relaxed) && id.is_some_and(|id| self.allowed.contains(id))
    }

    fn notice(&self, event: UnitEvent) {
        self.has_failed.fetch_or(matches!(event, UnitEvent::Failed), Ordering::Relaxed);
        // Sending fails only if the build was abandoned.
        let _ = self.news.send(BuildMessage::Unit(event));
    }
}

impl Cargo {
    /// Starts to build the `wanted` units of the `rehearsal` of `test`. `wanted` must include all their dependencies.
    ///
    /// If `may_run` is false, no unit runs, and the build only finds out which units are fresh.
    pub(crate) fn start_partial<'a>(
        &'a self,
        rehearsal: &'a Rehearsal,
        test: &CargoTestArgs,
        wanted: BTreeSet<usize>,
        may_run: bool,
    ) -> Result<PartialBuild<'a>> {
        // Always ask Cargo for colours. The tool's own output stream removes them where they are not wanted.
        let options = CommonOptions { color: Some(Colour::Always), ..self.launcher.options.clone() };
        let with_options = |line: CargoArgs| {
            let line = line.then(self.launcher.target_dir()).then(options.messages()).then(options.display());
            line.each("--config", ["term.progress.when='never'"])
        };
        let mut later = if may_run && wanted.len() == rehearsal.units.len() && !test.doc_only {
            // With a filter, `cargo test` builds no examples.
            let line = CargoArgs::of(&["test", "--no-run"]).then(test.selection.line());
            vec![with_options(line).then(test.rest.clone())]
        } else {
            lines_for(rehearsal, &test.selection, &wanted).into_iter().map(with_options).collect()
        };
        let allowed = wanted.iter().filter(|_| may_run).map(|unit| rehearsal.units[*unit].id.clone()).collect();

        let marker = |unit: usize| &*rehearsal.units[unit].id.marker;
        let name = |(at, artifact): (usize, &'a Artifact)| match artifact.package.is_local() {
            true => (marker(rehearsal.makers[at]), at),
            false => (&*artifact.files[0], at),
        };
        let scripts = wanted.iter().filter(|unit| rehearsal.units[**unit].id.is_script());
        Ok(PartialBuild {
            running: RunningCargo::start(self, &later.remove(0), &allowed)?,
            filter: ProgressFilter::new(&self.shown_warnings),
            artifacts: rehearsal.build.artifacts.iter().enumerate().map(name).collect(),
            script_units: scripts.map(|unit| (marker(*unit), *unit)).collect(),
            made: HashMap::new(),
            scripts: HashMap::new(),
            cargo: self,
            rehearsal,
            wanted,
            allowed,
            later,
        })
    }
}

/// The `cargo build` command lines that cover the `wanted` units. `cargo test` will not do: it has no `--keep-going`.
fn lines_for(rehearsal: &Rehearsal, selection: &BuildSelection, wanted: &BTreeSet<usize>) -> Vec<CargoArgs> {
    let needed: BTreeSet<_> = rehearsal.units.iter().flat_map(|unit| &unit.dependencies).collect();
    let artifacts = rehearsal.build.artifacts.iter().zip(&rehearsal.makers);
    let roots: Vec<_> = artifacts.filter(|(_, unit)| wanted.contains(unit) && !needed.contains(unit)).collect();
    let has = |kind| roots.iter().any(|(artifact, _)| artifact.kind == kind && !artifact.is_test);
    let mut selection = selection.clone();
    let targets = &mut selection.targets;
    let compilation = &mut selection.compilation;
    // With `--tests`, dev-dependencies take part in the resolution of features.
    targets.tests = true;
    targets.lib = has(TargetKind::Lib);
    targets.examples = has(TargetKind::Example);
    targets.bins = has(TargetKind::Bin);
    if !compilation.release {
        compilation.profile.get_or_insert_with(|| "test".to_owned());
    }
    // The `test` and `bench` profiles take `panic` from the profiles that they inherit from.
    let profile = match compilation.profile.as_deref() {
        Some("test") => "dev",
        Some("bench") | None => "release",
        Some(name) => name,
    };
    let unwinds = format!("profile.{}.panic='unwind'", toml_edit::Key::new(profile));
    let line = CargoArgs::of(&["build", "--keep-going"]).then(selection.line());
    // Under `cargo test`, only integration tests' binaries abort on panic. Here examples and libraries would abort too.
    let aborts = wanted.iter().any(|unit| codegen(&rehearsal.units[*unit].command, "panic").is_some());
    aborts.then(|| line.clone()).into_iter().chain([line.each("--config", [unwinds])]).collect()
}

impl RunningCargo {
    fn start(cargo: &Cargo, line: &CargoArgs, allowed: &BTreeSet<UnitId>) -> Result<Self> {
        let (sender, news) = mpsc::channel();
        let policy = AllowListPolicy { allowed: allowed.clone(), has_failed: false.into(), news: sender.clone() };
        let (mut command, supervision) = cargo.supervised(line, policy)?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = crate::util::lifetime::end_with_us(&mut command).spawn().context("cannot start Cargo")?;
        pass_on(process.stdout.take().expect("it is piped"), BuildMessage::Message, sender.clone());
        pass_on(process.stderr.take().expect("it is piped"), BuildMessage::Progress, sender);
        Ok(Self { process, news, open_streams: 2, _supervision: supervision })
    }
}

impl Drop for RunningCargo {
    fn drop(&mut self) {
        // Killing fails only if Cargo has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn pass_on(stream: impl Read + Send + 'static, kind: fn(String) -> BuildMessage, to: Sender<BuildMessage>) {
    let lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
    let lines = lines.map(move |line| kind(String::from_utf8_lossy(&line).into_owned()));
    std::thread::spawn(move || lines.chain([BuildMessage::StreamClosed]).try_for_each(|news| to.send(news).ok()));
}

impl PartialBuild<'_> {
    /// Processes Cargo's pending output, waiting at most `patience` for the first of it. `tell` gets the lines to show
    /// to the user. Returns an error if a unit has failed.
    pub(crate) fn advance(
        &mut self,
        mut patience: Duration,
        tell: &mut dyn FnMut(String),
    ) -> Result<PartialBuildStatus> {
        while self.running.open_streams > 0 {
            let Ok(news) = self.running.news.recv_timeout(std::mem::take(&mut patience)) else {
                return Ok(PartialBuildStatus::Running);
            };
            match news {
                BuildMessage::Progress(line) => self.filter.take(line).into_iter().for_each(&mut *tell),
                BuildMessage::Message(line) => {
                    self.cargo.read_message(&line)?.into_iter().for_each(|made| self.add(made))
                }
                BuildMessage::StreamClosed => self.running.open_streams -= 1,
                BuildMessage::Unit(UnitEvent::Intercepting) => self.filter.is_intercepted = true,
                BuildMessage::Unit(UnitEvent::Started(name)) => {
                    self.filter.unit_started(name).into_iter().for_each(&mut *tell)
                }
                BuildMessage::Unit(UnitEvent::Failed) => self.filter.has_failed = true,
            }
        }
        self.filter.flush().into_iter().for_each(tell);
        // Cargo exits with 101 after a skipped unit too, so 101 alone does not mean that the build failed.
        if self.filter.has_failed || !matches!(self.running.process.wait()?.code(), Some(0 | 101 | CARGO_SKIPPED)) {
            bail!("`cargo test` failed");
        }
        let is_made = |unit: &usize| !self.wanted.contains(unit) || self.made.contains_key(unit);
        if self.rehearsal.makers.iter().all(is_made) && self.have_scripts_run() {
            Ok(PartialBuildStatus::Complete)
        } else if self.later.is_empty() {
            Ok(PartialBuildStatus::Incomplete)
        } else {
            self.running = RunningCargo::start(self.cargo, &self.later.remove(0), &self.allowed)?;
            Ok(PartialBuildStatus::Running)
        }
    }

    fn add(&mut self, made: BuildProduct) {
        match made {
            BuildProduct::Script(script) => {
                let unit = self.script_units.get(&*UnitId::of_script(&script.out_dir).marker);
                self.scripts.extend(unit.map(|unit| (*unit, script)));
            }
            BuildProduct::Artifact(artifact) => {
                // A file that Cargo copies to the profile folder has no hash in its name. Its `.d` file names the unit.
                let find = || self.cargo.dep_info_of(&artifact, &mut DepInfoFinder::default());
                let dep_info = artifact.package.is_local().then(find).flatten();
                let mut names = dep_info.iter().map(|info| &info.file).chain(&artifact.files);
                let position = names.find_map(|name| self.artifacts.get(&**name));
                if let Some(&at) = position.filter(|at| self.wanted.contains(&self.rehearsal.makers[**at])) {
                    // Use the rehearsal's paths: `cargo build` copies libraries that `cargo test` leaves in place.
                    let files = if artifact.executable.is_some() {
                        &artifact.files
                    } else {
                        &self.rehearsal.build.artifacts[at].files
                    };
                    self.made.entry(self.rehearsal.makers[at]).or_insert(Artifact {
                        files: files.clone(),
                        dep_info,
                        ..*artifact
                    });
                }
            }
        }
    }

    /// True if units are observed and can be skipped. The answer is reliable once Cargo has printed anything.
    pub(crate) fn is_intercepted(&self) -> bool {
        self.filter.is_intercepted
    }

    pub(crate) fn have_scripts_run(&self) -> bool {
        self.scripts.len() == self.script_units.len()
    }

    /// The units that Cargo has built or found fresh.
    pub(crate) fn ended(&self) -> BTreeSet<usize> {
        // The compilation of a build script is not tracked, but it must have ended if the script has run.
        self.rehearsal.closure(self.made.keys().chain(self.scripts.keys()).copied())
    }

    pub(crate) fn made(&self, unit: usize) -> Option<&Artifact> {
        self.made.get(&unit)
    }

    /// Collects the artifacts and build script results of the `units`. Units that have not finished are left out.
    pub(crate) fn made_by(&self, units: &BTreeSet<usize>) -> BuildOutputs {
        BuildOutputs {
            artifacts: units.iter().filter_map(|unit| self.made.get(unit)).cloned().collect(),
            scripts: units.iter().filter_map(|unit| self.scripts.get(unit)).cloned().collect(),
            digest: None,
        }
    }
}
