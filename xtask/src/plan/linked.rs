//! What a test sees for having been compiled from it or linked with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use data_rules::{Tag, TargetKind};

use super::environment;
use crate::action::{Action, Sources};
use crate::cargo::{Artifact, Build, Cargo, DepInfo, Env, PackageKey, steers_cargo};
use crate::files::{self, Route};

/// What each package of a build brings to the tests that link it.
pub(super) struct Linked<'a> {
    cargo: &'a Cargo,
    packages: HashMap<&'a PackageKey, Brought>,
}

#[derive(Default)]
struct Brought {
    sources: Sources,
    /// Shared libraries, and the output of a local build script.
    needed: BTreeSet<PathBuf>,
    /// The output of a published crate's build script, which follows from the crate's version.
    derived: BTreeSet<PathBuf>,
    /// What rustdoc links.
    libraries: Vec<PathBuf>,
    /// The compiler's summaries of those, where they stand for all that is in them.
    summaries: Vec<PathBuf>,
}

impl<'a> Linked<'a> {
    pub(super) fn new(cargo: &'a Cargo, build: &'a Build) -> Self {
        let mut packages: HashMap<_, Brought> = HashMap::new();
        for artifact in build.artifacts.iter().filter(|artifact| artifact.kind == TargetKind::Lib && !artifact.is_test)
        {
            let brought = packages.entry(&artifact.package).or_default();
            let (summaries, libraries): (Vec<_>, _) = artifact
                .files
                .iter()
                .cloned()
                .partition(|file| file.extension().is_some_and(|ending| ending == "rmeta"));
            brought.libraries.extend(libraries);
            brought.summaries.extend(summaries);
            brought.needed.extend(artifact.shared_libraries());
            if artifact.package.is_local() {
                add_sources(cargo, &mut brought.sources, DepInfo::of(&artifact.files).unwrap_or_default().sources);
            }
        }
        for script in &build.scripts {
            let brought = packages.entry(&script.package).or_default();
            if script.package.is_local() {
                brought.needed.insert(script.out_dir.clone());
            } else if std::fs::read_dir(&script.out_dir).is_ok_and(|mut entries| entries.next().is_some()) {
                brought.derived.insert(script.out_dir.clone());
            }
            if !script.linked_paths.is_empty() {
                // Native code may be bundled into the library.
                brought.summaries.clear();
            }
            for folder in script.linked_paths.iter().filter(|folder| folder.is_absolute()) {
                if cargo.workspace.is_built(folder) {
                    let names = files::names_in(folder).unwrap_or_default();
                    let shared =
                        names.iter().filter(|name| name.to_string_lossy().contains(std::env::consts::DLL_SUFFIX));
                    brought.needed.extend(shared.map(|name| folder.join(name)));
                } else if !folder.starts_with(&cargo.workspace.root_as_given) {
                    brought.derived.insert(folder.clone());
                }
            }
        }
        Self { cargo, packages }
    }

    /// Adds to `action` what the packages in `closure` bring.
    pub(super) fn add(&self, action: &mut Action, closure: &BTreeSet<PackageKey>, is_doctest: bool) {
        for brought in closure.iter().filter_map(|package| self.packages.get(package)) {
            action.sources.extend(&brought.sources);
            action.built.extend(in_place(&brought.needed));
            if is_doctest {
                // An incremental build names the objects in an rlib anew each time. Its summary holds a hash
                // of the crate's code and options, and changes only with them.
                let is_summed_up = |file: &&PathBuf| {
                    !brought.summaries.is_empty() && file.extension().is_some_and(|ending| ending == "rlib")
                };
                let (summed_up, others): (Vec<_>, Vec<_>) = brought.libraries.iter().partition(is_summed_up);
                action.built.extend(in_place(others.into_iter().chain(&brought.summaries)));
                action.derived.extend(summed_up.into_iter().cloned());
            }
            action.derived.extend(brought.derived.iter().cloned());
        }
    }

    /// Adds the sources of `artifact` itself, and returns the variables that they read as they compile.
    pub(super) fn add_own(&self, action: &mut Action, artifact: &Artifact) -> Vec<String> {
        let info = DepInfo::of(&artifact.files).unwrap_or_default();
        add_sources(self.cargo, &mut action.sources, info.sources);
        info.variables
    }
}

pub(super) fn in_place<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) -> BTreeMap<PathBuf, PathBuf> {
    paths.into_iter().map(|path| (path.clone(), path.clone())).collect()
}

/// Adds `paths`, absolute or from the root, with the links and folders on the way to them.
pub(super) fn add_sources(cargo: &Cargo, sources: &mut Sources, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
    let root = &cargo.workspace.root;
    let inside = |path: PathBuf| Some(path.strip_prefix(root).ok()?.to_owned());
    for path in paths {
        let path = root.join(path);
        if cargo.workspace.is_built(&path) {
            continue;
        }
        let route = Route::of(&path);
        if route.exists() {
            sources.folders.extend(route.detours.into_iter().filter_map(inside));
            sources.paths.extend(route.links.into_iter().filter_map(|(link, _)| inside(link)));
            match inside(route.end) {
                Some(relative) => sources.paths.insert(relative),
                None => sources.outside.insert(path),
            };
        }
    }
}

/// What Cargo itself reads, for the tests that run it.
pub(crate) struct CargoView {
    sources: Sources,
    env: Env,
}

impl CargoView {
    pub(crate) fn new(cargo: &Cargo, build: &Build) -> Self {
        let workspace = &cargo.workspace;
        let mut paths: Vec<_> = ["Cargo.toml", "Cargo.lock"].iter().map(|name| workspace.root.join(name)).collect();
        for member in &workspace.members {
            let folder = workspace.root.join(&member.folder);
            paths.extend(["Cargo.toml", "src", "README.md", "README.txt", "README"].map(|name| folder.join(name)));
            paths.extend(member.entry_points.iter().cloned());
            for above in folder.ancestors().take_while(|above| above.starts_with(&workspace.root)) {
                paths.extend([".cargo", "rust-toolchain", "rust-toolchain.toml"].map(|name| above.join(name)));
            }
        }
        for artifact in build.artifacts.iter().filter(|artifact| artifact.package.is_local()) {
            paths.extend(DepInfo::of(&artifact.files).unwrap_or_default().sources);
        }
        let mut sources = Sources::default();

        // Cargo lists these folders to find members and targets. What lies deeper stays undeclared.
        let folders = workspace.members.iter().map(|member| workspace.root.join(&member.folder));
        let found_by_glob = folders.clone().filter_map(|folder| Some(folder.parent()?.to_owned()));
        let listed = folders.flat_map(|folder| ["tests", "examples", "benches"].map(|name| folder.join(name)));
        let listed: BTreeSet<_> = listed
            .chain(found_by_glob.filter(|above| above.starts_with(&workspace.root) && *above != workspace.root))
            .collect();
        for entry in listed.iter().flat_map(std::fs::read_dir).flatten().flatten() {
            match entry.path().strip_prefix(&workspace.root) {
                Ok(folder) if entry.file_type().is_ok_and(|kind| kind.is_dir()) => {
                    sources.folders.insert(folder.to_owned());
                }
                _ => paths.push(entry.path()),
            }
        }
        let is_wanted = |name: &str| steers_cargo(name) && !name.ends_with("_TOKEN") && name != "RUST_RECURSION_COUNT";
        let env = environment::picked(&cargo.launcher.env, is_wanted);
        // The programs that Cargo is told to start, which need not be on `PATH`.
        let names_program =
            |name: &str| ["RUSTC", "RUSTDOC", "_WRAPPER", "_LINKER"].iter().any(|end| name.ends_with(end));
        let programs = environment::picked(&env, names_program).into_values().map(PathBuf::from);
        paths.extend(programs.filter(|program| program.is_absolute() && program.is_file()));
        add_sources(cargo, &mut sources, paths);
        Self { sources, env }
    }

    /// `action`, as it is with the tag `uses-cargo`.
    pub(crate) fn apply(&self, mut action: Action) -> Action {
        action.tags.insert(Tag::UsesCargo);
        action.sources.extend(&self.sources);
        action.env = self.env.clone().into_iter().chain(action.env).collect();
        action
    }
}
