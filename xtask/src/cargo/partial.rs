//! Building some units of `cargo test` and no others, and telling of each as soon as it is made.
//!
//! To select fewer packages would unify features another way. So Cargo is given the whole selection and told to keep
//! going, and the observer refuses to start the units that are not wanted. Cargo takes those for failed, and tries them
//! again next time.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use data_rules::TargetKind;

use super::build::{Made, Script};
use super::dep_info::Finder;
use super::options::{CargoArgs, Colour, Common, Selection};
use super::progress::Filter;
use super::units::codegen;
use super::{Artifact, Build, Cargo, Rehearsal, UnitId};

pub(crate) struct PartialBuild<'a> {
    cargo: &'a Cargo,
    rehearsal: &'a Rehearsal,
    wanted: BTreeSet<usize>,
    process: Child,
    lines: Receiver<Line>,
    /// What is to follow it, if something wanted is then still missing.
    later: Vec<Command>,
    filter: Filter,
    /// The position of each artifact and of each script's unit, by its files and its marker.
    artifacts: HashMap<&'a Path, usize>,
    script_units: HashMap<&'a Path, usize>,
    /// By the positions of their units.
    made: HashMap<usize, Artifact>,
    scripts: HashMap<usize, Script>,
}

enum Line {
    Message(String),
    Progress(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BuildState {
    Running,
    /// All that was wanted is made.
    Complete,
    /// Only a plain build can tell whether the rest compiles.
    Unclear,
}

impl Cargo {
    /// Starts to build the `wanted` units of the `rehearsal` of `selection`, which hold all that they need.
    pub(crate) fn start_partial<'a>(
        &'a self,
        rehearsal: &'a Rehearsal,
        selection: &Selection,
        doc_only: bool,
        rest: &CargoArgs,
        wanted: BTreeSet<usize>,
    ) -> Result<PartialBuild<'a>> {
        let allowed = wanted.iter().map(|unit| rehearsal.units[*unit].id.clone()).collect();
        if wanted.len() == rehearsal.units.len() && !doc_only {
            // With a filter, `cargo test` builds no examples.
            let line = CargoArgs::of(&["test", "--no-run"]).then(selection.line());
            return self.start_lines(rehearsal, vec![line], rest, wanted, allowed);
        }
        self.start_lines(rehearsal, lines_for(rehearsal, selection, &wanted), &CargoArgs::default(), wanted, allowed)
    }

    /// Has every unit refused, so that what is made at the end is what Cargo finds fresh. `None` where that cannot be done.
    pub(crate) fn fresh_units<'a>(
        &'a self,
        rehearsal: &'a Rehearsal,
        selection: &Selection,
    ) -> Option<PartialBuild<'a>> {
        if !self.is_observed() || !rehearsal.units.iter().any(|unit| unit.id.marker.exists()) {
            return None;
        }
        let all = (0..rehearsal.units.len()).collect();
        let lines = lines_for(rehearsal, selection, &all);
        let mut build = self.start_lines(rehearsal, lines, &CargoArgs::default(), all, BTreeSet::new()).ok()?;
        while build.advance(Duration::from_secs(1), &mut drop).ok()? == BuildState::Running {}
        Some(build)
    }

    /// Cargo may start only the `allowed` units.
    fn start_lines<'a>(
        &'a self,
        rehearsal: &'a Rehearsal,
        lines: Vec<CargoArgs>,
        rest: &CargoArgs,
        wanted: BTreeSet<usize>,
        allowed: BTreeSet<UnitId>,
    ) -> Result<PartialBuild<'a>> {
        // Our own stream takes the colours out where they are not wanted.
        let options = Common { color: Some(Colour::Always), ..self.launcher.options.clone() };

        let command = |line: CargoArgs| {
            let line = line.then(self.launcher.target_dir()).then(options.messages()).then(options.display());
            let line = line.each("--config", ["term.progress.when='never'"]);
            self.building(&line.then(rest.clone()), Some(allowed.iter().cloned().collect()))
        };
        let mut later = lines.into_iter().map(command).collect::<Result<Vec<_>>>()?;
        let (process, lines) = start(later.remove(0))?;

        let marker = |unit: usize| &*rehearsal.units[unit].id.marker;
        let name = |(at, artifact): (usize, &'a Artifact)| match artifact.package.is_local() {
            true => (marker(rehearsal.makers[at]), at),
            false => (&*artifact.files[0], at),
        };
        let scripts = wanted.iter().filter(|unit| rehearsal.units[**unit].id.is_script());
        Ok(PartialBuild {
            filter: Filter::default(),
            artifacts: rehearsal.build.artifacts.iter().enumerate().map(name).collect(),
            script_units: scripts.map(|unit| (marker(*unit), *unit)).collect(),
            made: HashMap::new(),
            scripts: HashMap::new(),
            cargo: self,
            rehearsal,
            wanted,
            process,
            later,
            lines,
        })
    }
}

/// Lines of `cargo build`, as `cargo test` cannot keep going, among whose units are the `wanted` ones.
fn lines_for(rehearsal: &Rehearsal, selection: &Selection, wanted: &BTreeSet<usize>) -> Vec<CargoArgs> {
    let needed: BTreeSet<_> = rehearsal.units.iter().flat_map(|unit| &unit.dependencies).collect();
    let artifacts = rehearsal.build.artifacts.iter().zip(&rehearsal.makers);
    let roots: Vec<_> = artifacts.filter(|(_, unit)| wanted.contains(unit) && !needed.contains(unit)).collect();
    let has = |kind| roots.iter().any(|(artifact, _)| artifact.kind == kind && !artifact.is_test);
    let mut selection = selection.clone();
    let (targets, compilation) = (&mut selection.targets, &mut selection.compilation);
    // With this flag, dev-dependencies have their say in features.
    targets.tests = true;
    targets.lib = has(TargetKind::Lib);
    targets.examples = has(TargetKind::Example);
    targets.bins = has(TargetKind::Bin);
    if !compilation.release {
        compilation.profile.get_or_insert_with(|| "test".to_owned());
    }
    // These two profiles take `panic` from those that they inherit.
    let profile = match compilation.profile.as_deref() {
        Some("test") => "dev",
        Some("bench") | None => "release",
        Some(name) => name,
    };
    let unwinds = format!("profile.{}.panic='unwind'", toml_edit::Key::new(profile));
    let line = CargoArgs::of(&["build", "--keep-going"]).then(selection.line());
    // `cargo test` has all unwind but the binaries for integration tests. Here examples and libraries would abort too.
    let aborts = wanted.iter().any(|unit| codegen(&rehearsal.units[*unit].command, "panic").is_some());
    aborts.then(|| line.clone()).into_iter().chain([line.each("--config", [unwinds])]).collect()
}

fn start(mut command: Command) -> Result<(Child, Receiver<Line>)> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = crate::util::lifetime::end_with_us(&mut command).spawn().context("cannot start Cargo")?;
    let (sender, lines) = mpsc::channel();
    pass_on(process.stdout.take().expect("it is piped"), Line::Message, sender.clone());
    pass_on(process.stderr.take().expect("it is piped"), Line::Progress, sender);
    Ok((process, lines))
}

fn pass_on(stream: impl Read + Send + 'static, kind: fn(String) -> Line, to: Sender<Line>) {
    let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
    std::thread::spawn(move || {
        lines.try_for_each(|line| to.send(kind(String::from_utf8_lossy(&line).into_owned())).ok())
    });
}

impl PartialBuild<'_> {
    /// Takes in what Cargo has said, after a wait of at most `patience` for the first of it. `tell` gets the lines for
    /// the user. It is an error if the build has failed.
    pub(crate) fn advance(&mut self, mut patience: Duration, tell: &mut dyn FnMut(String)) -> Result<BuildState> {
        loop {
            match self.lines.recv_timeout(std::mem::take(&mut patience)) {
                Ok(Line::Progress(line)) => self.filter.take(line).into_iter().for_each(&mut *tell),
                Ok(Line::Message(line)) => self.cargo.read_message(&line)?.into_iter().for_each(|made| self.add(made)),
                Err(RecvTimeoutError::Timeout) => return Ok(BuildState::Running),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.filter.flush().into_iter().for_each(tell);
        let status = self.process.wait()?;
        if self.cargo.was_unobservable(status) {
            return Ok(BuildState::Unclear);
        }
        let has_failed = !status.success() && (self.filter.has_failed || status.code() != Some(101));
        let is_made = |unit: &usize| !self.wanted.contains(unit) || self.made.contains_key(unit);
        match (has_failed, self.rehearsal.makers.iter().all(is_made) && self.have_scripts_run()) {
            (false, true) => Ok(BuildState::Complete),
            (false, false) if !self.later.is_empty() => {
                (self.process, self.lines) = start(self.later.remove(0))?;
                Ok(BuildState::Running)
            }
            (true, false) => bail!("`cargo test` failed"),
            _ => Ok(BuildState::Unclear),
        }
    }

    fn add(&mut self, made: Made) {
        match made {
            Made::Script(script) => {
                let unit = self.script_units.get(&*UnitId::of_script(&script.out_dir).marker);
                self.scripts.extend(unit.map(|unit| (*unit, script)));
            }
            Made::Artifact(artifact) => {
                // The name of a lifted file does not tell which unit made it.
                let find = || self.cargo.dep_info_of(&artifact, &mut Finder::default());
                let dep_info = artifact.package.is_local().then(find).flatten();
                let mut names = dep_info.iter().map(|info| &info.file).chain(&artifact.files);
                if let Some(&at) = names.find_map(|name| self.artifacts.get(&**name)) {
                    // `cargo build` lifts libraries that `cargo test` leaves where they are.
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

    /// Whether the observer has said that it is at work.
    pub(crate) fn is_observed(&self) -> bool {
        self.filter.has_met_observer()
    }

    pub(crate) fn have_scripts_run(&self) -> bool {
        self.scripts.len() == self.script_units.len()
    }

    pub(crate) fn has_ended(&self, unit: usize) -> bool {
        self.made.contains_key(&unit) || self.scripts.contains_key(&unit)
    }

    pub(crate) fn made(&self, unit: usize) -> Option<&Artifact> {
        self.made.get(&unit)
    }

    /// What those of the `units` that have ended have made.
    pub(crate) fn made_by(&self, units: &BTreeSet<usize>) -> Build {
        Build {
            artifacts: units.iter().filter_map(|unit| self.made.get(unit)).cloned().collect(),
            scripts: units.iter().filter_map(|unit| self.scripts.get(unit)).cloned().collect(),
            digest: None,
        }
    }
}

impl Drop for PartialBuild<'_> {
    fn drop(&mut self) {
        // It fails only if Cargo has ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
