//! Finds values of the user's shell or personal configuration in built files, which are then not sent to workers.
//!
//! A value counts only if a unit of the build has read the variable and a file holds the value. Either alone is common:
//! many units read variables only to compare them, and words such as `xterm` are in many programs.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use data_rules::TargetKind;

use super::suspects::{CompilerReads, VariablesRead, written};
use crate::action::Action;
use crate::cache::{InputTracker, SHORTEST_SECRET, SHORTEST_UNNAMED};
use crate::cargo::script_output::{values_printed_by, variables_set_by};
use crate::cargo::{Artifact, BuildOutputs, Cargo, UnitId, is_of_a_unit};
use crate::files::PathResolution;
use crate::util::needles::MultiStringSearch;
use crate::util::once_map::OnceMap;

/// How much of a file is in memory at once.
const CHUNK: u64 = 4 << 20;

pub(crate) struct BuiltInValueDetector {
    cargo: Arc<Cargo>,
    tracker: Arc<InputTracker>,
    /// The build may have been only rehearsed, so what its units have read is looked up in the build folder.
    build: Arc<BuildOutputs>,
    personal: Vec<PrivateVariable>,
    /// What each compilation read, by the artifact's index in `build` and the modification time of its file.
    compilations: OnceMap<(usize, SystemTime), Arc<CompilerReads>>,
    /// What each build script did, by the script's index in `build` and the modification time of its printed output.
    scripts: OnceMap<(usize, SystemTime), Arc<ScriptVariableUse>>,
    /// Whether this tool's own executable holds a variable's value too, by the variable's index in `personal`.
    is_common: OnceMap<usize, bool>,
}

/// A variable whose value has to stay on this machine.
struct PrivateVariable {
    name: OsString,
    value: OsString,
    /// True if the variable comes from the user's shell, and false if from their personal Cargo configuration.
    is_of_shell: bool,
}

/// The ways in which variables' values may have got into the files and environment that are sent for one action.
#[derive(Default)]
struct ValueProvenance {
    /// The variables whose values may be in the action's built files.
    suspects: VariablesRead,
    /// The variables that the action's code, or a workspace library that it links, reads with `env!` or `option_env!`.
    compiled_in: BTreeSet<OsString>,
    /// The variables that any build script sets with `rustc-env`.
    set_by_scripts: BTreeSet<OsString>,
}

/// What one run of a build script has done with variables.
struct ScriptVariableUse {
    read: VariablesRead,
    /// The user's variables whose values are in the script's printed output or in its `OUT_DIR`.
    handed_on: BTreeSet<OsString>,
    /// The variables that the script sets with `rustc-env`.
    set: Vec<OsString>,
}

impl PrivateVariable {
    /// True if this variable is among the `suspects`, and its value is too long to turn up in a file by chance.
    fn is_searched_for(&self, suspects: &VariablesRead) -> bool {
        let shortest = if suspects.named.contains(&self.name) { SHORTEST_SECRET } else { SHORTEST_UNNAMED };
        suspects.includes(&self.name) && self.value.len() >= shortest
    }
}

impl BuiltInValueDetector {
    /// `sent` names the variables whose values the user allows to leave this machine.
    pub(crate) fn new(
        cargo: &Arc<Cargo>,
        tracker: &Arc<InputTracker>,
        build: &Arc<BuildOutputs>,
        sent: &BTreeSet<OsString>,
    ) -> Self {
        let launcher = &cargo.launcher;
        let of_shell = launcher.env.iter().map(|(name, value)| PrivateVariable {
            name: name.clone(),
            value: value.clone(),
            is_of_shell: true,
        });
        let configured = launcher.config.personal_variables(&cargo.workspace.root).into_iter();
        let configured = configured.map(|(name, value)| PrivateVariable {
            name: name.into(),
            value: value.into(),
            is_of_shell: false,
        });
        // Every action names these paths. So a value that is part of one, like HOME or USER, tells a worker nothing.
        let rustup_home = launcher.rustup_home();
        let places = [
            &cargo.workspace.root,
            &cargo.workspace.root_as_given,
            &launcher.config.home,
            &rustup_home,
            &cargo.toolchain.sysroot,
        ];
        let members = cargo.workspace.members.iter().filter_map(|member| member.manifest.parent());
        let places: Vec<&Path> =
            places.into_iter().map(PathBuf::as_path).chain(cargo.workspace.build_folders()).chain(members).collect();
        let is_known = |value: &OsStr| places.iter().any(|place| holds(place.as_os_str().as_encoded_bytes(), value));
        let is_sent = |variable: &PrivateVariable| sent.contains(&variable.name);
        let (released, mut personal): (Vec<_>, Vec<_>) = of_shell.chain(configured).partition(is_sent);
        personal.retain(|variable| {
            !is_known(&variable.value) && !released.iter().any(|other| other.value == variable.value)
        });
        Self {
            cargo: Arc::clone(cargo),
            tracker: Arc::clone(tracker),
            build: Arc::clone(build),
            personal,
            compilations: OnceMap::new(),
            scripts: OnceMap::new(),
            is_common: OnceMap::new(),
        }
    }

    /// The user's variables whose values `action` can print without reading them, as its built files may hold them.
    pub(super) fn possibly_in(&self, action: &Action) -> BTreeSet<OsString> {
        let mut suspects = self.provenance(action).suspects;
        let is_of_build = self.files_of_build();
        suspects.includes_all |= !action.built.values().all(|file| is_of_build(file));
        // Cargo gives the variables of the configuration to every unit.
        let suspected =
            self.personal.iter().filter(|variable| !variable.is_of_shell || variable.is_searched_for(&suspects));
        suspected.map(|variable| variable.name.clone()).collect()
    }

    /// Fails with the reason if the built `files` or `action` may reveal a user's value. `helper` is sent in any case.
    #[cfg_attr(not(remote_execution), expect(dead_code))]
    pub(super) fn check(&self, action: &Action, files: &[PathBuf], helper: &Path) -> Result<(), String> {
        let refusal = |place: String, variable: &PrivateVariable| {
            let name = variable.name.display();
            let origin = if variable.is_of_shell { "your shell" } else { "your own Cargo configuration" };
            format!(
                "{place} holds the value of {name}, from {origin}; `--remote-env {name}` lets it leave this machine"
            )
        };
        let ValueProvenance { suspects, compiled_in, set_by_scripts } = self.provenance(action);
        // `RemotePlacement` has already allowed these variables to be sent in the action's environment.
        let is_given = |variable: &PrivateVariable| {
            variable.is_of_shell
                && action.env.get(&variable.name) == Some(&variable.value)
                && !set_by_scripts.contains(&variable.name)
        };
        let personal: Vec<_> = self.personal.iter().enumerate().filter(|(_, variable)| !is_given(variable)).collect();

        // Cargo, a shared `[env]` or a script may have put another value in the place of the user's.
        let is_replaced = |variable: &PrivateVariable| {
            action.env.get(&variable.name).is_some_and(|given| !holds(given.as_encoded_bytes(), &variable.value))
        };
        let certain =
            personal.iter().find(|(_, variable)| compiled_in.contains(&variable.name) && !is_replaced(variable));
        if let Some((_, variable)) = certain {
            return Err(refusal("its code".to_owned(), variable));
        }

        let searched = |includes_all: bool| -> Vec<_> {
            let is_searched = |variable: &PrivateVariable| match suspects.named.contains(&variable.name) {
                true => variable.value.len() >= SHORTEST_SECRET,
                false => includes_all && variable.value.len() >= SHORTEST_UNNAMED,
            };
            personal.iter().copied().filter(|(_, variable)| is_searched(variable)).collect()
        };
        let of_build = searched(suspects.includes_all);
        for (name, given) in action.env.iter().filter(|(name, _)| set_by_scripts.contains(*name)) {
            if let Some((_, variable)) =
                of_build.iter().find(|(_, variable)| holds(given.as_encoded_bytes(), &variable.value))
            {
                return Err(refusal(format!("the variable {} of its build script", name.display()), variable));
            }
        }
        let is_of_build = self.files_of_build();
        let of_others = searched(true);
        for file in files {
            let mut wanted = if is_of_build(file) { of_build.clone() } else { of_others.clone() };
            let shown = file.strip_prefix(&self.cargo.workspace.root).unwrap_or(file).display();
            let unreadable = |error| format!("it cannot be sent to a worker: cannot read {shown}: {error}");
            while let Some(at) =
                first_in(file, wanted.iter().map(|(_, variable)| &*variable.value)).map_err(unreadable)?
            {
                let (position, variable) = wanted.remove(at);
                // A value that the helper holds too, like `truecolor`, comes from a library and is sent anyway.
                let is_common = || first_in(helper, [&*variable.value]).is_ok_and(|found| found.is_some());
                if suspects.named.contains(&variable.name) || !self.is_common.get(position, is_common) {
                    return Err(refusal(shown.to_string(), variable));
                }
            }
        }
        Ok(())
    }

    fn provenance(&self, action: &Action) -> ValueProvenance {
        let ValueProvenance { mut suspects, mut compiled_in, mut set_by_scripts } = ValueProvenance::default();
        let has_macros = self.build.artifacts.iter().any(|artifact| artifact.is_proc_macro);
        let is_own = |artifact: &Artifact| {
            artifact.files.iter().chain(&artifact.executable).any(|file| action.built.contains_key(file))
        };
        for (position, artifact) in self.build.artifacts.iter().enumerate() {
            // Any library may have contributed to the action's files, if only through a build script or a macro.
            let is_library = artifact.kind == TargetKind::Lib && !artifact.is_test;
            let Some(time) =
                artifact.files.first().filter(|_| is_library || is_own(artifact)).and_then(|file| written(file))
            else {
                continue;
            };
            let compilation = self
                .compilations
                .get((position, time), || Arc::new(CompilerReads::of(&self.cargo, artifact, &self.tracker)));
            suspects.named.extend(compilation.compiled_in.iter().cloned());
            suspects.includes_all |= compilation.root_source.is_none();
            if has_macros {
                suspects.add_observed(compilation.observed.as_ref());
            }
            let is_linked =
                |source: &PathBuf| action.sources.paths.contains(source) || action.program_sources.contains(source);
            if is_own(artifact) || compilation.root_source.as_ref().is_some_and(is_linked) {
                compiled_in.extend(compilation.compiled_in.iter().cloned());
            }
        }
        for (position, script) in self.build.scripts.iter().enumerate() {
            let id = UnitId::of_script(&script.out_dir);
            let Some(time) = written(&id.printed()) else { continue };
            let run = self.scripts.get((position, time), || {
                let read = VariablesRead::of_script(&id, &self.tracker);
                let handed_on = self.handed_on_by(&id, &read, &script.out_dir);
                Arc::new(ScriptVariableUse { read, handed_on, set: variables_set_by(&id) })
            });
            suspects.named.extend(run.handed_on.iter().cloned());
            // A script of the user's own may also write among the sources.
            if script.package.is_local() {
                suspects.named.extend(run.read.named.iter().cloned());
                suspects.includes_all |= run.read.includes_all;
            }
            set_by_scripts.extend(run.set.iter().cloned());
        }
        ValueProvenance { suspects, compiled_in, set_by_scripts }
    }

    /// The variables among `read` whose values are in what `script` printed for Cargo, or in a file in its `out_dir`.
    fn handed_on_by(&self, script: &UnitId, read: &VariablesRead, out_dir: &Path) -> BTreeSet<OsString> {
        let is_searched = |variable: &&PrivateVariable| variable.is_searched_for(read);
        let printed = values_printed_by([script]);
        let is_printed = |variable: &&PrivateVariable| printed.iter().any(|value| holds(value, &variable.value));
        let (mut found, mut wanted): (Vec<_>, Vec<_>) = self.personal.iter().filter(is_searched).partition(is_printed);
        for entry in walkdir::WalkDir::new(out_dir).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            loop {
                match first_in(entry.path(), wanted.iter().map(|variable| &*variable.value)) {
                    Ok(Some(at)) => found.push(wanted.remove(at)),
                    Ok(None) => break,
                    // A file that cannot be read may hold any of them.
                    Err(_) => found.append(&mut wanted),
                }
            }
        }
        found.into_iter().map(|variable| variable.name.clone()).collect()
    }

    /// Returns a test of whether a unit of the build made a file. For any other file, such as a genrule's output or a
    /// program that is named as data, it is not known which variables its maker read.
    fn files_of_build(&self) -> impl Fn(&Path) -> bool {
        let artifacts = self.build.artifacts.iter();
        let names: HashSet<_> =
            artifacts.flat_map(|artifact| &artifact.files).filter_map(|file| file.file_name()).collect();
        let stores = PathResolution::of(&self.cargo.workspace.state_folder()).end;
        move |file| {
            let is_named = || file.file_name().is_some_and(|name| names.contains(name));
            !file.starts_with(&stores) && (is_named() || is_of_a_unit(file))
        }
    }
}

fn holds(bytes: &[u8], value: &OsStr) -> bool {
    memchr::memmem::find(bytes, value.as_encoded_bytes()).is_some()
}

/// The index of one of the `values` that occurs in `file`. If there are no values, the file is not opened.
fn first_in<'v>(file: &Path, values: impl IntoIterator<Item = &'v OsStr>) -> io::Result<Option<usize>> {
    let values: Vec<_> = values.into_iter().map(OsStr::as_encoded_bytes).collect();
    let Some(longest) = values.iter().map(|value| value.len()).max() else { return Ok(None) };
    let needles = MultiStringSearch::new(values);
    let mut file = File::open(file)?;
    let mut bytes = Vec::new();
    while (&mut file).take(CHUNK).read_to_end(&mut bytes)? > 0 {
        if let Some((_, position)) = needles.find(&bytes) {
            return Ok(Some(position));
        }
        // A value may begin in this chunk and end in the next.
        bytes.drain(..bytes.len().saturating_sub(longest));
    }
    Ok(None)
}
