//! Collecting the source files that a sandbox has to show, including the files that Cargo itself reads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::environment::steers_cargo;
use super::{BuildOutputs, Cargo, picked};
use crate::action::VisibleSources;
use crate::files::{PathComponentKind, PathResolution};

/// Adds `paths` (absolute, or from the workspace root) to `sources`, with the links and folders that lead to them.
pub(crate) fn add_sources(
    cargo: &Cargo,
    sources: &mut VisibleSources,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) {
    let root = &cargo.workspace.root;
    let inside = |path: PathBuf| Some(path.strip_prefix(root).ok()?.to_owned());
    for path in paths {
        let path = root.join(path);
        if cargo.workspace.is_built(&path) {
            continue;
        }
        // The root is known to be free of links.
        let look =
            |path: &Path| if root.starts_with(path) { PathComponentKind::Plain } else { PathComponentKind::at(path) };
        let route = PathResolution::with(&path, true, look);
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

/// Adds to `sources` what a listing of `folder` shows: its files, and its subfolders without their contents.
pub(crate) fn add_listing(cargo: &Cargo, sources: &mut VisibleSources, folder: &Path) {
    let route = PathResolution::of(folder);
    let Some(inside) = route.end.strip_prefix(&cargo.workspace.root).ok().filter(|_| route.end.is_dir()) else {
        return;
    };
    let mut way = VisibleSources::default();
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

/// The files that Cargo itself reads. A test that runs Cargo needs to see them.
pub(crate) struct FilesCargoReads {
    pub(crate) sources: VisibleSources,
}

impl FilesCargoReads {
    pub(crate) fn new(cargo: &Cargo, build: &BuildOutputs) -> Self {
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
        let mut sources = VisibleSources::default();

        // Cargo lists these folders to find members and targets. What lies deeper stays undeclared.
        let folders = workspace.members.iter().map(|member| workspace.root.join(&member.folder));
        let found_by_glob = folders.clone().filter_map(|folder| Some(folder.parent()?.to_owned()));
        let listed = folders.flat_map(|folder| ["tests", "examples", "benches"].map(|name| folder.join(name)));
        let is_inside = |above: &PathBuf| above.starts_with(&workspace.root) && *above != workspace.root;
        let listed: BTreeSet<_> = listed.chain(found_by_glob.filter(is_inside)).collect();
        listed.iter().for_each(|folder| add_listing(cargo, &mut sources, folder));
        let env = picked(&cargo.launcher.env, steers_cargo);
        // The programs that Cargo is told to start, which need not be on `PATH`.
        let names_program =
            |name: &str| ["RUSTC", "RUSTDOC", "_WRAPPER", "_LINKER"].iter().any(|end| name.ends_with(end));
        let programs = picked(&env, names_program).into_values().map(PathBuf::from);
        paths.extend(programs.filter(|program| program.is_absolute() && program.is_file()));
        add_sources(cargo, &mut sources, paths);
        Self { sources }
    }
}
