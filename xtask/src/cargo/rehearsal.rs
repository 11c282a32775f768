//! Learning all that a build would do without compiling anything.
//!
//! Cargo runs the user's own command line in a temporary build folder, with a stand-in for the compiler, for each build
//! script and for each test. So Cargo itself decides features, profiles, flags and the meaning of every manifest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::build::BuildProduct;
use super::launcher::question;
use super::observation::RustcWrapperKind;
use super::options::CargoArgs;
use super::script_output::{self, RedactedScriptValues};
use super::stand_in::{self, LINKED_UNIT, REHEARSAL, RecordedInvocation};
use super::units::{Unit, UnitId, values};
use super::{BuildCommandLine, BuildOutputs, Cargo, Invocation};
use crate::action::output::without_colours;
use crate::cas::Digest;
use crate::files;
use crate::util::temporary::TemporaryFolder;

/// Variables that are left out of a unit's `env`. They do not affect its output, or are set only for the stand-in.
const NO_OPTIONS: [&str; 3] = ["CARGO_MAKEFLAGS", "PATH", "RUSTC_WRAPPER"];
/// The prefixes of the rustc options that only choose how messages look.
const DISPLAY_OPTIONS: [&str; 4] = ["--error-format=", "--json=", "--diagnostic-width=", "--verbose"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Rehearsal {
    /// The artifacts and build script runs that the real build would report. The artifacts have no `dep_info`.
    pub(crate) build: BuildOutputs,
    pub(crate) invocations: Vec<Invocation>,
    /// All units of the build. Each unit comes after its dependencies.
    pub(crate) units: Vec<Unit>,
    /// For each artifact in `build`, the position in `units` of the unit that makes it.
    pub(crate) makers: Vec<usize>,
    /// Digests of the files that describe packages other than members and downloads. The memo's state omits them.
    others: BTreeMap<PathBuf, Option<Digest>>,
}

/// Pairs of paths: a temporary build folder of the rehearsal, and the real build folder that it stands for.
struct RehearsalPathMap(Vec<[String; 2]>);

impl Cargo {
    /// The command line `cargo test SELECTION REST`, in the form that a rehearsal takes.
    pub(crate) fn test_line(&self, selection: CargoArgs, doc_only: bool, rest: CargoArgs) -> BuildCommandLine {
        let target_dir = self.workspace.target_dir.clone();
        let build_dir = self.workspace.build_dir.clone();
        BuildCommandLine {
            line: CargoArgs::of(&["test"]).then(selection).flag("--doc", doc_only),
            rest,
            target_dir,
            build_dir,
        }
    }

    /// Rehearses `given`. The `played` scripts replay their real output. `tell` gets Cargo's lock and download lines.
    pub(crate) fn rehearse(
        &self,
        given: &BuildCommandLine,
        played: &[&UnitId],
        tell: &mut dyn FnMut(String),
    ) -> Result<Rehearsal> {
        let options = &self.launcher.options;
        let line = given.line.clone().then(options.line()).then(options.display()).then(options.messages());
        let mut asked = question(&line.then(given.rest.clone()));
        asked.bytes(REHEARSAL).bytes([u8::from(played.is_empty())]);
        let mut state = self.locked_state();
        for id in played {
            state.text(&*id.marker).bytes(fs::read(id.printed())?);
        }
        let holds = |known: &Rehearsal| {
            // Cargo has to unpack the sources of a download again if a CI cache has left them out.
            let mut downloads = known.build.artifacts.iter().filter(|artifact| !artifact.package.is_local());
            downloads.all(|artifact| artifact.folder.is_dir())
                && known.others.iter().all(|(file, digest)| Digest::of_file(file).ok() == *digest)
        };
        let memo = self.memo.referring_to(script_output::values_printed_by(played.iter().copied()));
        // An argument for the tests may be a secret too.
        let memo = memo.referring_to(given.rest.words());
        let rehearsal = memo.answer_if(&asked, state.finish(), holds, || self.rehearse_anew(given, played, tell))?;
        let others = rehearsal.build.artifacts.iter().filter(|artifact| artifact.id.is_none());
        others.for_each(|artifact| self.found_at(&artifact.package, &artifact.folder));
        Ok(rehearsal)
    }

    fn rehearse_anew(
        &self,
        given: &BuildCommandLine,
        played: &[&UnitId],
        tell: &mut dyn FnMut(String),
    ) -> Result<Rehearsal> {
        let folder = TemporaryFolder::new()?;
        let stage = RehearsalPathMap::new(folder.path(), given)?;
        let log = folder.path().join(REHEARSAL);
        let mut placeholders = RedactedScriptValues::default();
        for id in played {
            let out_dir = PathBuf::from(stage.staged(&id.out_dir().to_string_lossy()));
            let printed = stage.staged(&id.printed_for("\0")?).replace('\0', &out_dir.to_string_lossy());
            let cue = stand_in::cue(&log, &UnitId::of_script(&out_dir));
            let written = files::create_private(&cue)
                .and_then(|mut file| file.write_all(placeholders.put_into(&printed).as_bytes()));
            written.with_context(|| format!("cannot write {}", cue.display()))?;
        }

        let setting = |key: &str, value: &str| format!("build.{key}={}", toml_edit::Value::from(value));
        let target_dir = &stage.0[0][0];
        let build_dir = &stage.0[stage.0.len() - 1][0];
        let wrapper = setting("rustc-wrapper", &self.launcher.own.to_string_lossy());
        let line = given.line.clone().each("--target-dir", [target_dir]);
        let line = line.each("--config", [setting("build-dir", build_dir), wrapper]);
        let (own, line) = self.recording_line(line, given.rest.clone(), folder.path())?;
        let mut command = self.launcher.command(&line);
        self.have_recorded(command.env_remove("RUSTC_WRAPPER"), &own, &log);
        let (printed, mut recordings) = RecordedInvocation::all_during(&log, || run(&mut command, &folder, tell))?;

        let mut lines = Vec::from_iter(printed.lines());
        let mut build = BuildOutputs::default();
        lines.sort_unstable();
        for line in lines {
            match self.read_message(&stage.real_in_json(line))? {
                Some(BuildProduct::Artifact(artifact)) => build.artifacts.push(*artifact),
                Some(BuildProduct::Script(script)) => build.scripts.push(script),
                None => {}
            }
        }
        for RecordedInvocation { arguments, env, .. } in &mut recordings {
            arguments.iter_mut().chain(env.values_mut()).for_each(|word| placeholders.fill_in(word));
        }
        let recordings = recordings.into_iter().map(|recording| stage.real_recording(recording));
        let (tests, steps): (Vec<_>, Vec<_>) = recordings.partition(RecordedInvocation::is_of_runner);
        let markers = build.artifacts.iter().map(|artifact| {
            let file =
                artifact.files.first().with_context(|| format!("the files of `{}` are not known", artifact.name))?;
            Ok(stage.real(&fs::read_to_string(stage.staged(&file.to_string_lossy()))?).into())
        });
        let (units, makers) = self.units(steps, &build, markers.collect::<Result<_>>()?)?;
        let invocations = self.invocations(tests, &build)?;
        let others = self.other_packages(&build);
        Ok(Rehearsal { build, invocations, units, makers, others })
    }

    /// Turns the recorded `steps` into units. Also returns the position of the unit for each artifact's marker.
    fn units(
        &self,
        steps: Vec<RecordedInvocation>,
        build: &BuildOutputs,
        markers: Vec<PathBuf>,
    ) -> Result<(Vec<Unit>, Vec<usize>)> {
        let ids: Vec<_> = steps.iter().filter_map(RecordedInvocation::unit).collect();
        // Maps each path by which one unit can refer to another to the position of that other unit.
        let mut named: HashMap<&Path, usize> = ids.iter().map(|id| &*id.marker).zip(0..).collect();
        ensure!(named.len() == steps.len(), "two units write the same file");
        let position = |marker: &PathBuf| named.get(&**marker).copied().context("an artifact has no unit");
        let makers: Vec<_> = markers.iter().map(position).collect::<Result<_>>()?;
        for (artifact, maker) in build.artifacts.iter().zip(&makers) {
            named.extend(artifact.files.iter().map(|file| (&**file, *maker)));
        }
        named.extend(ids.iter().zip(0..).filter_map(|(id, at)| Some((id.folder()?, at))));

        let config_names = self.launcher.config.env_names();
        let wrapper = self.launcher.config.tool("rustc-wrapper").filter(|_| self.wrapper() == RustcWrapperKind::Other);
        let downloads = build.artifacts.iter().filter(|artifact| !artifact.package.is_local());
        let downloads: BTreeSet<_> = downloads.map(|artifact| artifact.folder.as_os_str()).collect();
        let unit = |(at, (RecordedInvocation { mut arguments, cwd, mut env, .. }, id)): (
            usize,
            (RecordedInvocation, &UnitId),
        )| {
            self.keep_given(&mut env, &config_names);
            build.forget_unit_folders(&mut env);
            let externs = values(&arguments, "--extern").filter_map(|value| Some(Path::new(value.split_once('=')?.1)));
            let libraries = externs.map(|file| {
                let stem = file.file_stem().and_then(OsStr::to_str).unwrap_or_default();
                let marker = file.with_file_name(format!("{}.d", stem.strip_prefix("lib").unwrap_or(stem)));
                named.get(&*marker).copied().with_context(|| format!("no unit makes {}", file.display()))
            });
            let mut dependencies: BTreeSet<_> = libraries.collect::<Result<_>>()?;

            // A test is told where its package's binaries will be, but is compiled without them.
            let named_paths = env.iter().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"CARGO_BIN_EXE_"));
            let paths = named_paths.map(|(_, value)| value).chain(&arguments[..1]).map(Path::new);
            // A compiled build script and its `OUT_DIR` each lie inside some unit's folder, so parents count too.
            let paths = paths.flat_map(|path| path.ancestors().take(3));
            dependencies.extend(paths.filter_map(|path| named.get(path)).filter(|other| **other < at));
            env.retain(|name, _| !NO_OPTIONS.iter().any(|other| name == other));
            env.retain(|name, _| !name.as_encoded_bytes().ends_with(LINKED_UNIT.as_bytes()));
            self.tidy_search_paths(&mut env);
            arguments.retain(|word| {
                !DISPLAY_OPTIONS.iter().any(|start| word.as_encoded_bytes().starts_with(start.as_bytes()))
            });
            let package = env.get(OsStr::new("CARGO_PKG_NAME")).context("a unit has no package")?;
            let package = package.to_string_lossy().into_owned();
            let command = wrapper.iter().map(OsString::from).chain(arguments).collect();
            let is_downloaded = env.get(OsStr::new("CARGO_MANIFEST_DIR")).is_some_and(|it| downloads.contains(&**it));
            let dependencies = dependencies.into_iter().collect();
            Ok(Unit { id: id.clone(), package, is_downloaded, command, cwd, env, dependencies })
        };
        Ok((steps.into_iter().zip(&ids).enumerate().map(unit).collect::<Result<_>>()?, makers))
    }

    fn other_packages(&self, build: &BuildOutputs) -> BTreeMap<PathBuf, Option<Digest>> {
        let others = build.artifacts.iter().filter(|artifact| artifact.id.is_none()).map(|artifact| &artifact.folder);
        let others = others.filter(|folder| !folder.starts_with(&self.launcher.config.home));
        // A package may inherit from a workspace above it.
        let manifests = |folder: &PathBuf| Vec::from_iter(folder.ancestors().map(|above| above.join("Cargo.toml")));
        let files = others.flat_map(|folder| manifests(folder).into_iter().chain([folder.join("build.rs")]));
        BTreeSet::from_iter(files).into_iter().map(|file| (file.clone(), Digest::of_file(&file).ok())).collect()
    }
}

impl Rehearsal {
    /// The units in `roots` and all their direct and indirect dependencies, as positions in `units`.
    pub(crate) fn closure(&self, roots: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let mut pending = Vec::from_iter(roots);
        let mut found = BTreeSet::new();
        while let Some(unit) = pending.pop() {
            if found.insert(unit) {
                pending.extend(&self.units[unit].dependencies);
            }
        }
        found
    }
}

/// Runs a Cargo `command` that builds in `folder`, and returns its standard output.
fn run(command: &mut Command, folder: &TemporaryFolder, tell: &mut dyn FnMut(String)) -> Result<String> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut cargo = crate::util::lifetime::end_with_us(command).spawn().context("cannot start Cargo")?;
    folder.set_writer(Some(&cargo));
    let messages = cargo.stdout.take().expect("it is piped");
    let messages = std::thread::spawn(|| std::io::read_to_string(messages));
    let mut error: Option<String> = None;
    let mut is_cause = false;
    for line in BufReader::new(cargo.stderr.take().expect("it is piped")).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line).into_owned();
        let plain = without_colours(&line);
        // The cause may be that the temporary folder is full, which the error alone does not say.
        if let Some(error) = error.as_mut().filter(|_| is_cause && plain.contains("(os error ")) {
            *error += &format!(": {}", plain.trim());
        }
        is_cause = plain.trim() == "Caused by:";
        match plain.split_whitespace().next().unwrap_or_default() {
            "Updating" | "Locking" | "Adding" | "Removing" | "Downloading" | "Downloaded" | "Blocking" => tell(line),
            "error:" => _ = error.get_or_insert(plain),
            _ => {}
        }
    }
    // After the wait, Cargo's process id may be reused. Cargo has closed its streams, so it writes no more.
    folder.set_writer(None);
    ensure!(cargo.wait()?.success(), "{}", error.unwrap_or("Cargo failed".to_owned()));
    Ok(messages.join().expect("reading does not panic")?)
}

impl RehearsalPathMap {
    fn new(folder: &Path, given: &BuildCommandLine) -> Result<Self> {
        let text = |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not UTF-8"));
        let apart = (given.build_dir != given.target_dir).then_some(("build", &given.build_dir));
        let pairs = [("target", &given.target_dir)].into_iter().chain(apart);
        pairs.map(|(name, real)| Ok([text(&folder.join(name))?, text(real)?])).collect::<Result<_>>().map(Self)
    }

    fn real(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, [staged, real]| text.replace(staged, real))
    }

    fn real_in_json(&self, line: &str) -> String {
        let inside = |text: &str| serde_json::json!(text).to_string().trim_matches('"').to_owned();
        self.0.iter().fold(line.to_owned(), |line, [staged, real]| line.replace(&inside(staged), &inside(real)))
    }

    fn real_recording(&self, mut recording: RecordedInvocation) -> RecordedInvocation {
        for word in recording.arguments.iter_mut().chain(recording.env.values_mut()) {
            if let Some(text) = word.to_str().filter(|text| self.0.iter().any(|[staged, _]| text.contains(staged))) {
                *word = self.real(text).into();
            }
        }
        recording
    }

    /// Replaces real build folders in `text` with temporary ones. If one lies in the other, the inner one goes first.
    fn staged(&self, text: &str) -> String {
        let mut pairs = Vec::from_iter(&self.0);
        pairs.sort_by_key(|[_, real]| std::cmp::Reverse(real.len()));
        let marked = pairs.iter().zip(1u8..).fold(text.to_owned(), |text, ([_, real], mark)| {
            text.replace(&format!("{real}/"), &char::from(mark).to_string())
        });
        pairs
            .iter()
            .zip(1u8..)
            .fold(marked, |text, ([staged, _], mark)| text.replace(char::from(mark), &format!("{staged}/")))
    }
}
