//! The files that a test may see because it was compiled from them or linked with them.

use std::collections::{BTreeSet, HashMap};
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};

use data_rules::TargetKind;
use object::read::{ReadCache, archive::ArchiveFile};

use super::configured::{self, libraries_in};
use crate::action::Action;
use crate::cargo::{Artifact, BuildOutputs, Cargo, PackageKey, add_sources};

/// For each package of a build, the files that become visible to the tests that link the package.
pub(super) struct LinkedFiles<'a> {
    cargo: &'a Cargo,
    packages: HashMap<&'a PackageKey, LinkedPackage<'a>>,
}

#[derive(Default)]
struct LinkedPackage<'a> {
    libraries: Vec<&'a Artifact>,
    /// The package's sources, and the other paths that both tests and doctests see. This action is never run.
    seen: Action,
    /// The files that rustdoc links, each with whether its content must be part of the cache key.
    linked: std::cell::OnceCell<Vec<(&'a PathBuf, bool)>>,
}

impl<'a> LinkedFiles<'a> {
    pub(super) fn new(cargo: &'a Cargo, build: &'a BuildOutputs) -> Self {
        let mut packages: HashMap<_, LinkedPackage> = HashMap::new();
        for artifact in build.artifacts.iter().filter(|artifact| artifact.kind == TargetKind::Lib && !artifact.is_test)
        {
            let LinkedPackage { libraries, seen, .. } = packages.entry(&artifact.package).or_default();
            libraries.push(artifact);

            seen.add_built(artifact.shared_libraries());
            if artifact.package.is_local() {
                add_sources(cargo, &mut seen.sources, artifact.sources());
            } else if !artifact.folder.starts_with(&cargo.launcher.config.home) {
                // The package is vendored. Its whole folder is visible, like that of a downloaded package.
                configured::add_whole(cargo, &artifact.folder, seen);
            }
        }
        for script in &build.scripts {
            let LinkedPackage { seen, .. } = packages.entry(&script.package).or_default();
            if script.package.is_local() {
                seen.add_built([&script.out_dir]);
                seen.out_dirs.insert(script.out_dir.clone());
            } else if std::fs::read_dir(&script.out_dir).is_ok_and(|mut entries| entries.next().is_some()) {
                // The `OUT_DIR` of a published crate is determined by the crate's version.
                seen.derived.insert(script.out_dir.clone());
            }
            for folder in script.linked_paths.iter().filter(|folder| folder.is_absolute()) {
                if cargo.workspace.is_built(folder) {
                    seen.add_built(libraries_in(folder, &[DLL_SUFFIX]));
                } else if !folder.starts_with(&cargo.workspace.root_as_given) {
                    seen.derived.insert(folder.clone());
                }
            }
        }
        Self { cargo, packages }
    }

    /// Lets `action` see the sources of its `own` artifact, and the files of the linked packages in `closure`.
    pub(super) fn add(&self, action: &mut Action, own: &Artifact, closure: &BTreeSet<PackageKey>) {
        add_sources(self.cargo, &mut action.sources, own.sources());
        for LinkedPackage { seen, .. } in self.packages_in(closure) {
            action.sources.extend(&seen.sources);
            action.built.extend(seen.built.clone());
            action.derived.extend(seen.derived.iter().cloned());
            action.out_dirs.extend(seen.out_dirs.iter().cloned());
        }
    }

    /// Adds what rustdoc links into the doctests of `library`.
    pub(super) fn add_libraries(&self, action: &mut Action, library: &Artifact, closure: &BTreeSet<PackageKey>) {
        for package in self.packages_in(closure) {
            let all = || package.libraries.iter().flat_map(|library| counted_files(library)).collect();
            for &(file, counts) in package.linked.get_or_init(all) {
                if counts {
                    action.add_built([file]);
                } else {
                    action.derived.insert(file.clone());
                }
            }
        }
        // rustdoc needs the whole folder of libraries, from which a doctest can load any member's by its name.
        let members = self.cargo.workspace.members.iter();
        let folder = self.cargo.compiled_in(library);
        let shared = members.filter(|member| member.has_shared_library).flat_map(|member| &member.targets);
        let names =
            shared.filter(|id| id.kind == TargetKind::Lib).map(|id| format!("{DLL_PREFIX}{}{DLL_SUFFIX}", id.name));
        action.add_built(names.map(|name| folder.join(name)));
    }

    /// A note for each local artifact, among `own` and the libraries in `closure`, whose list of sources is missing.
    pub(super) fn notes(&self, own: &Artifact, closure: &BTreeSet<PackageKey>) -> BTreeSet<String> {
        let unlisted = self.units(own, closure).filter(|artifact| artifact.dep_info.is_none());
        let note = |Artifact { name, .. }: &Artifact| {
            format!(
                "the compiler's list of the sources of `{name}` is missing, so all of its package counts as a source"
            )
        };
        unlisted.map(note).collect()
    }

    fn packages_in(&self, closure: &BTreeSet<PackageKey>) -> impl Iterator<Item = &LinkedPackage<'a>> {
        closure.iter().filter_map(|package| self.packages.get(package))
    }

    /// The artifact `own` and the libraries in `closure`, without those that come from git or a registry.
    fn units<'s>(&'s self, own: &'s Artifact, closure: &'s BTreeSet<PackageKey>) -> impl Iterator<Item = &'s Artifact> {
        let libraries = self.packages_in(closure).flat_map(|package| package.libraries.iter().copied());
        libraries.chain([own]).filter(|artifact| artifact.package.is_local())
    }
}

/// Each file of `library`, and whether its content is an input. An incremental build renames the objects in an rlib, so
/// the rmeta, which holds a hash of code and options, stands for a local rlib that bundles no native code.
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
