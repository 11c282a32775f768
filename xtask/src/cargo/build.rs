//! Running a build, and reading what it made from Cargo's JSON messages.

use std::collections::BTreeSet;
use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use cargo_metadata::{CrateType, TargetKind as CargoKind};
use data_rules::{TargetId, TargetKind};
use serde::{Deserialize, Serialize};

use super::dep_info::{DepInfo, DepInfoFinder};
use super::environment::{LIBRARY_PATH, search_path, set_search_path};
use super::options::CargoArgs;
use super::unit_folders::{outputs_of, package_of};
use super::workspace::kind_of;
use super::{Cargo, PackageKey, UnitId};
use crate::action::Env;
use crate::cas::{Digest, Hasher};

/// What one Cargo command built, or found fresh.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BuildOutputs {
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) scripts: Vec<BuildScriptRun>,
    /// A digest of Cargo's messages, whatever their order and freshness. It also covers the manifests of non-member
    /// path packages and all that build scripts printed. `None` if one of those files cannot be read.
    pub(super) digest: Option<Digest>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Artifact {
    pub(crate) package: PackageKey,
    /// The folder of the artifact's package, as Cargo writes it.
    pub(crate) folder: PathBuf,
    pub(crate) kind: TargetKind,
    pub(crate) name: String,
    /// The id of the artifact's target. `None` if the package is not a member of the workspace.
    pub(crate) id: Option<TargetId>,
    pub(crate) is_test: bool,
    pub(crate) is_shared_library: bool,
    /// True for a `dylib`, which Rust programs link to. False for a library that is only a `cdylib`.
    pub(crate) is_rust_dylib: bool,
    pub(crate) is_proc_macro: bool,
    /// True if Cargo found the artifact up to date, and so did not compile it.
    pub(crate) is_fresh: bool,
    pub(crate) files: Vec<PathBuf>,
    /// The contents of rustc's `.d` file for the artifact. The file is read only for a path package.
    pub(crate) dep_info: Option<DepInfo>,
    pub(crate) executable: Option<PathBuf>,
    /// The `--target` that the artifact was built for; `None` for the host.
    pub(crate) target: Option<String>,
}

/// The results of one run of a build script, as Cargo reports them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BuildScriptRun {
    pub(crate) package: PackageKey,
    pub(crate) out_dir: PathBuf,
    pub(crate) linked_paths: Vec<PathBuf>,
    /// The names of the environment variables that the script tells Cargo to set.
    pub(crate) env_names: Vec<String>,
}

/// One product of a build, as a JSON message of Cargo reports it: an artifact or a build script run.
pub(super) enum BuildProduct {
    /// A compiled artifact, whose `dep_info` is not filled in yet.
    Artifact(Box<Artifact>),
    Script(BuildScriptRun),
}

/// The fields that we use of any message. One flat type reads several times faster than a tagged enum.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CargoMessage {
    package_id: String,
    manifest_path: PathBuf,
    target: Option<MessageTarget>,
    profile: Option<Profile>,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
    out_dir: Option<PathBuf>,
    linked_paths: Vec<String>,
    env: Vec<(String, String)>,
    fresh: bool,
}

#[derive(Deserialize)]
struct MessageTarget {
    name: String,
    kind: Vec<CargoKind>,
    crate_types: Vec<CrateType>,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

impl Cargo {
    /// Reads the `.d` file that the build folder currently has for `artifact`, even if its package is a download.
    pub(crate) fn dep_info_now(&self, artifact: &Artifact) -> Option<DepInfo> {
        self.dep_info_of(artifact, &mut DepInfoFinder::default())
    }

    pub(super) fn dep_info_of(&self, artifact: &Artifact, finder: &mut DepInfoFinder) -> Option<DepInfo> {
        let outputs = || outputs_of(&self.built_under(artifact), &artifact.package.name);
        finder.find(&artifact.files, &self.compiled_in(artifact), outputs)
    }

    /// Runs `cargo LINE`. The user sees Cargo's progress and diagnostics.
    pub(crate) fn build(&self, line: CargoArgs) -> Result<BuildOutputs> {
        self.build_in(line.then(self.launcher.target_dir()))
    }

    /// Like [`Cargo::build`], for a line that chooses its own target folder.
    pub(super) fn build_in(&self, line: CargoArgs) -> Result<BuildOutputs> {
        let line = line.then(self.launcher.options.messages()).then(self.launcher.options.display());
        self.read_build(&self.output_of_build(&line, |command| _ = command.stderr(Stdio::inherit()))?)
    }

    /// Reads the results of a build from all that Cargo `printed` on its standard output.
    pub(super) fn read_build(&self, printed: &str) -> Result<BuildOutputs> {
        let mut lines: Vec<_> = printed.lines().filter(|line| is_message(line)).collect();
        lines.sort_unstable();

        let mut artifacts = Vec::new();
        let mut scripts = Vec::new();
        let mut digest = Hasher::default();
        let mut unsaid = BTreeSet::new();
        let mut finder = DepInfoFinder::default();
        for line in lines {
            digest.bytes(line.rsplit_once(r#","fresh":"#).map_or(line, |(stable, _)| stable));
            match self.read_message(line)? {
                Some(BuildProduct::Script(script)) => {
                    unsaid.insert(UnitId::of_script(&script.out_dir).printed());
                    scripts.push(script);
                }
                Some(BuildProduct::Artifact(mut artifact)) => {
                    if artifact.package.is_local() {
                        unsaid.extend(artifact.id.is_none().then(|| artifact.folder.join("Cargo.toml")));
                        artifact.dep_info = self.dep_info_of(&artifact, &mut finder);
                    }
                    artifacts.push(*artifact);
                }
                None => {}
            }
        }
        let is_known = unsaid.iter().all(|file| std::fs::read(file).map(|bytes| _ = digest.bytes(bytes)).is_ok());
        Ok(BuildOutputs { artifacts, scripts, digest: is_known.then(|| digest.finish()) })
    }

    /// Parses one line of Cargo's standard output. Returns `None` if the line reports nothing that tests use.
    pub(super) fn read_message(&self, line: &str) -> Result<Option<BuildProduct>> {
        let message: CargoMessage = if is_message(line) { serde_json::from_str(line)? } else { return Ok(None) };
        let package = PackageKey::from_id(&message.package_id);
        if let Some(out_dir) = message.out_dir {
            return Ok(Some(BuildProduct::Script(BuildScriptRun {
                package,
                out_dir,
                linked_paths: message.linked_paths.iter().map(|path| without_kind(path).into()).collect(),
                env_names: message.env.into_iter().map(|(name, _)| name).collect(),
            })));
        }
        let (Some(target), Some(profile)) = (message.target, message.profile) else { return Ok(None) };
        let Some(kind) = kind_of(&target.kind) else { return Ok(None) };
        let member = self.workspace.find_member(&package.name).filter(|member| member.id == message.package_id);
        let folder = message.manifest_path.parent().unwrap_or(Path::new("")).to_owned();
        if member.is_none() {
            self.found_at(&package, &folder);
        }
        let shared = |kind: &CrateType| matches!(kind, CrateType::CDyLib | CrateType::DyLib);
        Ok(Some(BuildProduct::Artifact(Box::new(Artifact {
            id: member.map(|member| TargetId { package: member.name.clone(), kind, name: target.name.clone() }),
            is_test: profile.test || matches!(kind, TargetKind::Test | TargetKind::Bench),
            is_shared_library: !profile.test && target.crate_types.iter().any(shared),
            is_rust_dylib: !profile.test && target.crate_types.contains(&CrateType::DyLib),
            is_proc_macro: target.crate_types.contains(&CrateType::ProcMacro),
            target: message.filenames.first().and_then(|file| self.target_of(file)),
            folder,
            files: message.filenames,
            executable: message.executable,
            name: target.name,
            dep_info: None,
            is_fresh: message.fresh,
            package,
            kind,
        }))))
    }

    /// The folder into which rustc wrote the artifact, in the layout where units share `deps` or `examples`.
    pub(crate) fn compiled_in(&self, artifact: &Artifact) -> PathBuf {
        self.built_under(artifact).join(if artifact.kind == TargetKind::Example { "examples" } else { "deps" })
    }

    /// The full path of the artifact's profile folder in the build folder, such as `target/debug`.
    pub(crate) fn built_under(&self, artifact: &Artifact) -> PathBuf {
        self.workspace.build_dir.join(self.profile_folder(artifact).unwrap_or_default())
    }

    /// The folder of the artifact's profile below its build folder, such as `debug` or `TRIPLE/release`.
    pub(crate) fn profile_folder(&self, artifact: &Artifact) -> Option<PathBuf> {
        let file = artifact.files.first()?;
        let below = self.workspace.build_folders().filter_map(|folder| file.strip_prefix(folder).ok());
        let below = below.min_by_key(|rest| rest.as_os_str().len())?;
        Some(below.iter().take(1 + usize::from(artifact.target.is_some())).collect())
    }

    /// The `--target` triple whose build subfolder contains `file`, if there is one.
    pub(crate) fn target_of(&self, file: &Path) -> Option<String> {
        let mut below = self.workspace.build_folders().filter_map(|folder| file.strip_prefix(folder).ok());
        let triples = || self.toolchain.targets.iter().map(|platform| platform.triple());
        below.find_map(|rest| triples().find(|triple| rest.starts_with(triple))).map(str::to_owned)
    }
}

impl BuildOutputs {
    /// Removes units' folders from the library path in `env`. In the new build layout, Cargo 1.96 adds one at random.
    /// A folder stays if it is a `dylib`'s or a build script names it, since later Cargo versions add only those.
    pub(super) fn forget_unit_folders(&self, env: &mut Env) {
        let has_dylib = |package| self.artifacts.iter().any(|it| it.is_rust_dylib && package == &*it.package.name);
        let is_linked = |entry| self.scripts.iter().any(|script| script.linked_paths.contains(entry));
        let entries = search_path(env, LIBRARY_PATH);
        let kept = entries.iter().filter(|entry| package_of(entry).is_none_or(has_dylib) || is_linked(entry));
        set_search_path(env, LIBRARY_PATH, kept.cloned().collect());
    }
}

impl Artifact {
    /// The files that the artifact was compiled from, absolute or relative to the workspace root. If rustc's list is
    /// missing, returns the package's folder, since any file in the package may be a source.
    pub(crate) fn sources(&self) -> &[PathBuf] {
        self.dep_info.as_ref().map_or(std::slice::from_ref(&self.folder), |info| &info.sources)
    }

    /// The artifact's shared libraries, both where Cargo put them for users and where the linker found them.
    pub(crate) fn shared_libraries(&self) -> impl Iterator<Item = PathBuf> {
        let is_shared = |file: &&PathBuf| self.is_shared_library && file.extension() == Some(DLL_EXTENSION.as_ref());
        let original = |file: &Path| {
            let made_in = self.dep_info.as_ref().and_then(|info| info.file.parent());
            let folder = made_in.map(Path::to_owned).or_else(|| Some(file.parent()?.join("deps")))?;
            Some(folder.join(file.file_name()?)).filter(|twin| twin != file && twin.exists())
        };
        self.files.iter().filter(is_shared).flat_map(move |file| original(file).into_iter().chain([file.clone()]))
    }
}

/// True if `line` is one of Cargo's JSON messages. Procedural macros can print other lines to the same stream.
fn is_message(line: &str) -> bool {
    line.starts_with(r#"{"reason":"#)
}

/// The path in a search path such as `native=/some/folder`.
pub(crate) fn without_kind(path: &str) -> &str {
    let kinds = ["native=", "dependency=", "crate=", "framework=", "all="];
    kinds.iter().find_map(|kind| path.strip_prefix(kind)).unwrap_or(path)
}
