//! The data of git, registry and path dependencies that are not workspace members, and its place in a runfiles tree.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use data_rules::{DependencyData, Folder, Node, Platform};

use crate::action::{Runfiles, RunfilesRoot, VisibleSources};
use crate::cargo::{Cargo, PackageKey, add_sources};

/// The data that dependencies outside the workspace declare. Each manifest is read once for each platform.
#[derive(Default)]
pub(crate) struct DependencyDataCache {
    known: HashMap<String, HashMap<PackageKey, Option<Rc<DependencyData>>>>,
    /// Warnings about entries whose data was left out. The caller takes them from here and reports them.
    pub(crate) warnings: Vec<String>,
}

impl DependencyDataCache {
    /// Returns each of the `linked` packages that declares data, together with the data.
    pub(crate) fn with_data<'p>(
        &mut self,
        cargo: &Cargo,
        linked: &'p BTreeSet<PackageKey>,
        platform: &Platform,
    ) -> Vec<(&'p PackageKey, Rc<DependencyData>)> {
        let known = self.known.entry(platform.triple().to_owned()).or_default();
        let mut found = Vec::new();
        for package in linked {
            if !known.contains_key(package)
                && let Some(folder) = cargo.folder_of(package)
            {
                let data = may_declare(&folder).then(|| DependencyData::of(&folder, platform));
                self.warnings.extend(data.iter().flat_map(|data| data.faults.findings()).map(|fault| {
                    format!("a part of the data of the dependency `{}` is left out: {}", package.name, fault.message)
                }));
                known.insert(package.clone(), data.filter(|data| !data.files.is_empty()).map(Rc::new));
            }
            found.extend(known.get(package).cloned().flatten().map(|data| (package, data)));
        }
        found
    }
}

/// True if the manifest in `folder` contains the word `runfiles`. This spares parsing most manifests.
fn may_declare(folder: &Path) -> bool {
    std::fs::read(folder.join("Cargo.toml")).is_ok_and(|text| memchr::memmem::find(&text, b"runfiles").is_some())
}

/// Adds each package's data to `runfiles` under the package's name. Returns the paths that a run must see to read it.
pub(super) fn mount(
    cargo: &Cargo,
    packages: &[(&PackageKey, Rc<DependencyData>)],
    runfiles: &mut Runfiles,
) -> VisibleSources {
    let mut sources = VisibleSources::default();
    for (PackageKey { name, version }, data) in packages {
        let is_shared = runfiles.mounts.iter().any(|mount| mount.key == Path::new(name))
            || packages.iter().filter(|(other, _)| other.name == *name).count() > 1;
        let key = if is_shared { format!("{name}+{}", version.as_deref().unwrap_or("path")) } else { name.clone() };
        let place = Path::new("..").join(&key);
        // `data-path` looks up `name@version` first. If a member has the same name, the plain name stays the member's.
        runfiles.packages.extend(version.iter().map(|version| (format!("{name}@{version}"), place.clone())));
        if version.is_none() || !packages.iter().any(|(other, _)| other.name == *name && other.is_local()) {
            runfiles.packages.entry(name.clone()).or_insert(place);
        }
        runfiles.dependencies.push(RunfilesRoot {
            key: key.into(),
            folder: data.folder.clone(),
            files: data.files.clone(),
        });
        add_sources(cargo, &mut sources, tops(data.files.root(), &data.folder).into_iter().chain(data.outside.clone()));
    }
    sources
}

/// The fewest paths that cover exactly the declared files of `folder`. `place` is the folder's path on disk.
fn tops(folder: &Folder, place: &Path) -> Vec<PathBuf> {
    if folder.whole {
        return vec![place.to_owned()];
    }
    let below = folder.entries.iter().flat_map(|(name, node)| match node {
        Node::Folder(inner) => tops(inner, &place.join(name)),
        Node::File | Node::Link(_) => vec![place.join(name)],
    });
    below.collect()
}
