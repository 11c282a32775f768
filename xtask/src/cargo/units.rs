//! The steps of a build, which Cargo calls units: each run of the compiler, and each run of a build script.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::unit_folders::{SCRIPT_MARKER, folder_of, lock_above, run_record};
use crate::action::Env;
use crate::files::{self, RawPath};

/// One run of the compiler or of a build script. A rehearsed unit lacks whatever real build scripts would add to it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unit {
    pub(crate) id: UnitId,
    pub(crate) package: String,
    /// True if the unit's package comes from a registry or from git.
    pub(crate) is_downloaded: bool,
    /// The unit's command line. A rehearsal leaves out the options that only choose how messages look.
    pub(crate) command: Vec<OsString>,
    pub(crate) cwd: PathBuf,
    /// The environment variables that Cargo sets for the unit, without those that it only passes on.
    pub(crate) env: Env,
    /// The positions, in the rehearsal's list, of the units that this unit needs. They all come before this unit.
    pub(crate) dependencies: Vec<usize>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct UnitId {
    /// A file that is written anew whenever the unit runs: rustc's list of sources, or Cargo's time stamp of a script.
    pub(crate) marker: RawPath,
    /// The hash that Cargo passes as `-C metadata`. Not every file name has a hash. `None` for a build script's run.
    metadata: Option<String>,
}

impl UnitId {
    /// The id of the unit that Cargo starts with this `command` and `env`. `None` if the command is not a unit.
    pub(crate) fn of(command: &[OsString], env: &Env) -> Option<Self> {
        if let ([program], Some(out_dir)) = (command, env.get(OsStr::new("OUT_DIR"))) {
            let name = Path::new(program).file_name()?.as_encoded_bytes();
            let is_script = name.starts_with(b"build-script-") || name.starts_with(b"build_script_");
            return is_script.then(|| Self::of_script(out_dir.as_ref()));
        }
        let name = values(command, "--crate-name").next()?;
        let folder = values(command, "--out-dir").next()?;
        let marker = Path::new(folder).join(format!("{name}{}.d", codegen(command, "extra-filename").unwrap_or("")));
        Some(Self { marker: RawPath(marker), metadata: Some(codegen(command, "metadata")?.to_owned()) })
    }

    pub(crate) fn of_script(out_dir: &Path) -> Self {
        Self { marker: RawPath(run_record(out_dir).0.join(SCRIPT_MARKER)), metadata: None }
    }

    /// An id for finding the files of the compilation with this `marker`. Without Cargo's hash, it equals no real id.
    pub(crate) fn of_compilation(marker: PathBuf) -> Self {
        Self { marker: RawPath(marker), metadata: Some(String::new()) }
    }

    pub(crate) fn is_script(&self) -> bool {
        self.metadata.is_none()
    }

    /// For the run of a build script, the file in which Cargo keeps the script's standard output.
    pub(crate) fn printed(&self) -> PathBuf {
        self.marker.with_file_name(run_record(&self.out_dir()).1)
    }

    /// For the run of a build script, its output, with `out_dir` in place of the `OUT_DIR` that it had. Cargo makes the
    /// same replacement after the build folder has moved.
    pub(crate) fn printed_for(&self, out_dir: &str) -> std::io::Result<String> {
        let former = std::fs::read_to_string(self.marker.with_file_name("root-output"))?;
        Ok(String::from_utf8_lossy(&std::fs::read(self.printed())?).replace(&former, out_dir))
    }

    /// The `OUT_DIR` of a unit that is the run of a build script.
    pub(crate) fn out_dir(&self) -> PathBuf {
        self.folder().map_or_else(|| self.marker.with_file_name("out"), |folder| folder.join("out"))
    }

    /// The folder into which the unit writes its outputs. A compilation may share this folder with others.
    pub(crate) fn output_folder(&self) -> PathBuf {
        if self.is_script() { self.out_dir() } else { self.marker.with_file_name("") }
    }

    /// An id for finding the files of the unit with this `marker`, as [`super::markers_in`] gives them.
    pub(crate) fn of_marker(marker: PathBuf) -> Self {
        if marker.ends_with(SCRIPT_MARKER) {
            Self { marker: RawPath(marker), metadata: None }
        } else {
            Self::of_compilation(marker)
        }
    }

    /// The folder that the unit has to itself, if it has one.
    pub(crate) fn folder(&self) -> Option<&Path> {
        folder_of(&self.marker)
    }

    /// The files that the unit has made, and without which Cargo runs it again. A script's `OUT_DIR` is not among them.
    pub(crate) fn outputs(&self) -> Vec<PathBuf> {
        const NAMES: [&str; 9] =
            ["@", "lib@.rlib", "lib@.rmeta", "lib@.so", "lib@.a", "@.exe", "@.dll", "@.wasm", "lib@.dylib"];
        let stem = self.marker.file_stem().unwrap_or_default().to_string_lossy();
        let compiled = NAMES.iter().map(|name| self.marker.with_file_name(name.replace('@', &stem)));
        let all = if self.is_script() { vec![self.printed()] } else { compiled.collect() };
        all.into_iter().filter(|file| file.is_file()).collect()
    }

    /// Discards the unit if it `is_outdated`. That waits for Cargo's lock, as another build may be using the unit's files.
    pub(crate) fn discard_if(&self, is_outdated: impl Fn() -> bool) -> anyhow::Result<()> {
        if !is_outdated() {
            return Ok(());
        }
        let _lock = lock_above(&self.marker).map(|file| files::lock(&file)).transpose()?;
        if is_outdated() { self.discard() } else { Ok(()) }
    }

    /// Removes the unit's outputs, so that Cargo runs it again.
    pub(crate) fn discard(&self) -> anyhow::Result<()> {
        let remove = |file: &PathBuf| {
            let removed = files::remove(file);
            anyhow::Context::with_context(removed, || format!("cannot remove {}, which is out of date", file.display()))
        };
        self.outputs().iter().try_for_each(remove)
    }
}

impl Unit {
    /// A unit of which no more is known than its `id` and its working folder.
    pub(crate) fn known_only_by(id: &UnitId, cwd: PathBuf) -> Self {
        Self {
            id: id.clone(),
            package: String::new(),
            is_downloaded: false,
            command: Vec::new(),
            cwd,
            env: Env::new(),
            dependencies: Vec::new(),
        }
    }

    pub(crate) fn crate_name(&self) -> &str {
        values(&self.command, "--crate-name").next().unwrap_or_default()
    }

    pub(crate) fn is_optimised(&self) -> bool {
        let of_script = || self.env.get(OsStr::new("OPT_LEVEL"))?.to_str().filter(|_| self.id.is_script());
        codegen(&self.command, "opt-level").or_else(of_script).is_some_and(|level| level != "0")
    }

    pub(crate) fn is_macro(&self) -> bool {
        values(&self.command, "--crate-type").any(|kind| kind == "proc-macro")
    }

    /// A phrase that names the unit in a message, such as "the library `app`".
    pub(crate) fn title(&self) -> String {
        let package = &self.package;
        let name = self.crate_name();
        let is_library = values(&self.command, "--crate-type").any(|kind| kind != "bin");
        match () {
            () if self.id.is_script() => format!("the run of the build script of `{package}`"),
            () if name.starts_with("build_script_") => format!("the build script of `{package}`"),
            () if is_library && name == package.replace('-', "_") => format!("the library `{package}`"),
            () if values(&self.command, "--crate-type").next().is_none() => format!("the test `{name}` of `{package}`"),
            () if is_library => format!("the library `{name}` of `{package}`"),
            () => format!("the program `{name}` of `{package}`"),
        }
    }
}

/// The argument that follows each occurrence of `flag` in `command`.
pub(crate) fn values<'c>(command: &'c [OsString], flag: &'c str) -> impl Iterator<Item = &'c str> {
    command.windows(2).filter(move |pair| pair[0] == flag).filter_map(|pair| pair[1].to_str())
}

/// The first value of rustc's `-C NAME=VALUE` in `command`. The first value is the one that Cargo itself gives.
pub(crate) fn codegen<'c>(command: &'c [OsString], name: &str) -> Option<&'c str> {
    values(command, "-C").find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

/// Expands the `@FILE` that Cargo puts after the program and wrappers if a command is too long. A line is an argument.
pub(crate) fn expand_argfile(command: &[OsString]) -> Cow<'_, [OsString]> {
    let is_program = |word: &&OsString| !matches!(word.as_encoded_bytes().first(), Some(b'-' | b'@'));
    let (programs, rest) = command.split_at(command.iter().take_while(is_program).count());
    let expanded = rest.split_first().and_then(|(file, later)| {
        let text = std::fs::read_to_string(file.to_str()?.strip_prefix('@')?).ok()?;
        Some(programs.iter().cloned().chain(text.lines().map(Into::into)).chain(later.iter().cloned()).collect())
    });
    expanded.map_or(Cow::Borrowed(command), Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_compilations_and_scripts_are_units() {
        let marker = |line: &str, out_dir: Option<&str>| {
            let command: Vec<_> = line.split(' ').map(OsString::from).collect();
            UnitId::of(&command, &out_dir.iter().map(|folder| ("OUT_DIR".into(), folder.into())).collect())
                .map(|id| id.marker.0)
        };
        let compile = "sccache rustc --crate-name a -C metadata=1 -C extra-filename=-2 --out-dir /t/deps";
        assert_eq!(marker(compile, Some("/t/a/out")), Some("/t/deps/a-2.d".into()));
        assert_eq!(marker("/t/b/build-script-build", Some("/t/a/out")), Some("/t/a/invoked.timestamp".into()));
        let new = "/t/build/a/0123456789abcdef";
        let program = "/t/build/a/fedcba9876543210/out/build_script_build";
        assert_eq!(marker(program, Some(&format!("{new}/out"))), Some(format!("{new}/run/invoked.timestamp").into()));
        assert_eq!(marker("rustc - --crate-name ___ --print=cfg", None), None);
        assert_eq!(marker("git", Some("/t/a/out")), None);
    }
}
