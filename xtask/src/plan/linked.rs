//! What a test sees for having been compiled from it or linked with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_rules::{Tag, TargetKind};
use object::read::{ReadCache, archive::ArchiveFile};

use super::{configured, environment};
use crate::action::{Action, Sources};
use crate::cargo::{Artifact, Build, Cargo, Env, PackageKey, steers_cargo};
use crate::files::{self, Route};

/// What each package of a build brings to the tests that link it.
pub(super) struct Linked<'a> {
    cargo: &'a Cargo,
    packages: HashMap<&'a PackageKey, Brought<'a>>,
    /// Notes, by the first file of the artifact that each is about.
    outdated: HashMap<&'a Path, String>,
}

#[derive(Default)]
struct Brought<'a> {
    libraries: Vec<&'a Artifact>,
    /// Its sources, and all else that is the same for tests and doctests.
    seen: Action,
    /// Whether it has a build script or is a macro.
    generates: bool,
    /// What rustdoc links, and whether each file's content has to count.
    linked: std::cell::OnceCell<Vec<(&'a PathBuf, bool)>>,
}

impl<'a> Linked<'a> {
    pub(super) fn new(cargo: &'a Cargo, build: &'a Build) -> Self {
        let mut packages: HashMap<_, Brought> = HashMap::new();
        for artifact in build.artifacts.iter().filter(|artifact| artifact.kind == TargetKind::Lib && !artifact.is_test)
        {
            let Brought { libraries, seen, generates, .. } = packages.entry(&artifact.package).or_default();
            libraries.push(artifact);
            *generates |= artifact.is_proc_macro;
            seen.built.extend(in_place(&artifact.shared_libraries().collect::<Vec<_>>()));
            if artifact.package.is_local() {
                add_sources(cargo, &mut seen.sources, artifact.sources());
            } else if !artifact.folder.starts_with(&cargo.launcher.config.home) {
                // It is vendored, and is seen as a download would be.
                configured::add_whole(cargo, &artifact.folder, seen);
            }
        }
        for script in &build.scripts {
            let Brought { seen, generates, .. } = packages.entry(&script.package).or_default();
            if script.package.is_local() {
                *generates = true;
                seen.built.extend(in_place([&script.out_dir]));
                seen.out_dirs.insert(script.out_dir.clone());
            } else if std::fs::read_dir(&script.out_dir).is_ok_and(|mut entries| entries.next().is_some()) {
                // That of a published crate follows from the crate's version.
                seen.derived.insert(script.out_dir.clone());
            }
            for folder in script.linked_paths.iter().filter(|folder| folder.is_absolute()) {
                if cargo.workspace.is_built(folder) {
                    seen.built.extend(in_place(&libraries_in(folder, &[DLL_SUFFIX])));
                } else if !folder.starts_with(&cargo.workspace.root_as_given) {
                    seen.derived.insert(folder.clone());
                }
            }
        }
        Self { cargo, packages, outdated: cargo.outdated(build) }
    }

    /// Adds to `action` its `own` artifact's sources, and what the packages in `closure` bring.
    pub(super) fn add(&self, action: &mut Action, own: &Artifact, closure: &BTreeSet<PackageKey>) {
        add_sources(self.cargo, &mut action.sources, own.sources());
        for Brought { seen, .. } in self.brought(closure) {
            action.sources.extend(&seen.sources);
            action.built.extend(seen.built.clone());
            action.derived.extend(seen.derived.iter().cloned());
            action.out_dirs.extend(seen.out_dirs.iter().cloned());
        }
        if self.brought(closure).any(|brought| brought.generates) {
            let time = |artifact: &Artifact| artifact.dep_info.as_ref()?.file.metadata().ok()?.modified().ok();
            let oldest: Option<SystemTime> = self.units(own, closure).filter_map(time).min();
            action.generated = own.executable.clone().zip(oldest);
        }
    }

    /// Adds what rustdoc links into the doctests of `library`.
    pub(super) fn add_libraries(&self, action: &mut Action, library: &Artifact, closure: &BTreeSet<PackageKey>) {
        for brought in self.brought(closure) {
            let all = || brought.libraries.iter().flat_map(|library| counted_files(library)).collect();
            for &(file, counts) in brought.linked.get_or_init(all) {
                if counts {
                    action.built.extend(in_place([file]));
                } else {
                    action.derived.insert(file.clone());
                }
            }
        }
        // rustdoc needs the whole folder of libraries, from which a doctest can load any member's by its name.
        let (members, folder) = (self.cargo.workspace.members.iter(), self.cargo.compiled_in(library));
        let shared = members.filter(|member| member.has_shared_library).flat_map(|member| &member.targets);
        let names =
            shared.filter(|id| id.kind == TargetKind::Lib).map(|id| format!("{DLL_PREFIX}{}{DLL_SUFFIX}", id.name));
        action.built.extend(in_place(&names.map(|name| folder.join(name)).collect::<Vec<_>>()));
    }

    /// What is doubtful about `own` and the libraries in `closure`.
    pub(super) fn notes(&self, own: &Artifact, closure: &BTreeSet<PackageKey>) -> BTreeSet<String> {
        let note = |artifact: &Artifact| match artifact.dep_info {
            Some(_) => self.outdated.get(&*artifact.files[0]).cloned(),
            None => Some(format!(
                "the compiler's list of the sources of `{}` is missing, so all of its package counts as a source; run `cargo clean -p {}`",
                artifact.name, artifact.package.name
            )),
        };
        self.units(own, closure).filter_map(note).collect()
    }

    fn brought(&self, closure: &BTreeSet<PackageKey>) -> impl Iterator<Item = &Brought<'a>> {
        closure.iter().filter_map(|package| self.packages.get(package))
    }

    /// Those of packages at paths.
    fn units<'s>(&'s self, own: &'s Artifact, closure: &'s BTreeSet<PackageKey>) -> impl Iterator<Item = &'s Artifact> {
        let libraries = self.brought(closure).flat_map(|brought| brought.libraries.iter().copied());
        libraries.chain([own]).filter(|artifact| artifact.package.is_local())
    }
}

/// An incremental build names the objects in an rlib anew each time. Its rmeta holds a hash of the crate's code and
/// options, and so stands for it unless native code is bundled in.
fn counted_files(library: &Artifact) -> impl Iterator<Item = (&PathBuf, bool)> {
    let is = |file: &Path, ending: &str| file.extension().is_some_and(|own| own == ending);
    let is_summed_up = library.package.is_local() && library.files.iter().any(|file| is(file, "rmeta"));
    library.files.iter().map(move |file| (file, !(is_summed_up && is(file, "rlib") && holds_only_rust(file))))
}

fn holds_only_rust(rlib: &Path) -> bool {
    let Ok(data) = std::fs::File::open(rlib).map(ReadCache::new) else { return false };
    let is_rust =
        |name: &[u8]| name.starts_with(b"lib.rmeta") || name.ends_with(b".rcgu.o") || name.ends_with(b".rcgu.dwo");
    ArchiveFile::parse(&data)
        .is_ok_and(|all| all.members().all(|member| member.is_ok_and(|member| is_rust(member.name()))))
}

/// The files in `folder` that have one of these `endings`, with or without a version after it.
pub(super) fn libraries_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let fits = |name: &str| endings.iter().any(|ending| name.ends_with(ending) || name.contains(&format!("{ending}.")));
    let names = files::names_in(folder).unwrap_or_default().into_iter();
    names.filter(|name| fits(&name.to_string_lossy())).map(|name| folder.join(name)).collect()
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

/// Lets `folder` be listed: adds its files, and its folders without what they hold.
pub(super) fn add_listing(cargo: &Cargo, sources: &mut Sources, folder: &Path) {
    let route = Route::of(folder);
    let Some(inside) = route.end.strip_prefix(&cargo.workspace.root).ok().filter(|_| route.end.is_dir()) else {
        return;
    };
    let mut way = Sources::default();
    add_sources(cargo, &mut way, [folder]);
    way.paths.remove(inside);
    way.folders.insert(inside.to_owned());
    sources.extend(&way);
    for entry in std::fs::read_dir(&route.end).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            sources.folders.insert(inside.join(entry.file_name()));
        } else {
            add_sources(cargo, sources, [entry.path()]);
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
        let mut paths: Vec<_> = cargo.lockfiles().chain([workspace.root.join("Cargo.toml")]).collect();
        paths.extend(cargo.launcher.config.named_paths());
        for member in &workspace.members {
            let folder = workspace.root.join(&member.folder);
            paths.extend(["Cargo.toml", "src", "README.md", "README.txt", "README"].map(|name| folder.join(name)));
            paths.extend(member.entry_points.iter().cloned());
            for above in folder.ancestors().take_while(|above| above.starts_with(&workspace.root)) {
                paths.extend([".cargo", "rust-toolchain", "rust-toolchain.toml"].map(|name| above.join(name)));
            }
        }
        for artifact in build.artifacts.iter().filter(|artifact| artifact.package.is_local()) {
            paths.extend(artifact.sources().iter().cloned().chain([artifact.folder.join("Cargo.toml")]));
        }
        let mut sources = Sources::default();

        // Cargo lists these folders to find members and targets. What lies deeper stays undeclared.
        let folders = workspace.members.iter().map(|member| workspace.root.join(&member.folder));
        let found_by_glob = folders.clone().filter_map(|folder| Some(folder.parent()?.to_owned()));
        let listed = folders.flat_map(|folder| ["tests", "examples", "benches"].map(|name| folder.join(name)));
        let listed: BTreeSet<_> = listed
            .chain(found_by_glob.filter(|above| above.starts_with(&workspace.root) && *above != workspace.root))
            .collect();
        listed.iter().for_each(|folder| add_listing(cargo, &mut sources, folder));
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
