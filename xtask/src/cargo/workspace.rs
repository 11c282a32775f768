//! The members of the workspace and its build folders, from `cargo metadata`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use cargo_metadata::TargetKind as CargoKind;
use data_rules::{Layout, TargetId, TargetKind};

use super::Launcher;
use crate::cas::{ContentStore, Digest, Hasher};
use crate::files::PathResolution;

pub(crate) struct Workspace {
    /// The workspace's root folder, with all symlinks resolved.
    pub(crate) root: PathBuf,
    /// The root as Cargo writes it into commands and binaries.
    pub(crate) root_as_given: PathBuf,
    pub(crate) target_dir: PathBuf,
    pub(crate) build_dir: PathBuf,
    /// The workspace's packages, sorted by name.
    pub(crate) members: Vec<Member>,
    /// A digest of the output of `cargo metadata` and of all the workspace's manifests.
    pub(super) digest: Digest,
    /// A shared lock, which keeps other commands from pruning the stores while this one may use them.
    lease: OnceLock<Option<File>>,
}

pub(crate) struct Member {
    pub(crate) name: String,
    /// Cargo's package id.
    pub(crate) id: String,
    /// The absolute path of the member's `Cargo.toml`, as Cargo writes it.
    pub(crate) manifest: PathBuf,
    /// The member's folder, relative to the workspace root.
    pub(crate) folder: PathBuf,
    pub(crate) targets: Vec<TargetId>,
    /// The targets that neither `cargo test` nor `cargo bench` runs by default.
    pub(crate) untested: Vec<TargetId>,
    /// The root source file of each target, and of the build script.
    pub(crate) entry_points: Vec<PathBuf>,
    /// The root source file of each entry in `targets`, relative to the workspace root.
    sources: Vec<PathBuf>,
    pub(crate) is_published: bool,
    /// True if the member has a `dylib` or `cdylib`. Cargo gives such a library one file name whatever the features.
    pub(crate) has_shared_library: bool,
    /// True if a Cargo command with no `--package` selects this member.
    pub(crate) is_default: bool,
    default_run: Option<String>,
}

impl Workspace {
    pub(super) fn ask(launcher: &Launcher) -> Result<Self> {
        let (metadata, json) = launcher.metadata()?;
        let root_as_given = metadata.workspace_root.into_std_path_buf();
        let target_dir = metadata.target_directory.into_std_path_buf();
        let member = |package: &cargo_metadata::Package| {
            Member::new(package, &root_as_given, metadata.workspace_default_members.contains(&package.id))
        };
        let mut members: Vec<_> = metadata.packages.iter().map(member).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));

        let mut digest = Hasher::default();
        digest.bytes(&json);
        for manifest in members.iter().map(|member| &member.manifest).chain([&root_as_given.join("Cargo.toml")]) {
            digest.bytes(std::fs::read(manifest).with_context(|| format!("cannot read {}", manifest.display()))?);
        }
        Ok(Self {
            root: PathResolution::of(&root_as_given).end,
            build_dir: metadata.build_directory.map_or_else(|| target_dir.clone(), Into::into),
            digest: digest.finish(),
            lease: OnceLock::new(),
            root_as_given,
            target_dir,
            members,
        })
    }

    pub(crate) fn layout(&self) -> Layout {
        let package = |member: &Member| data_rules::Package {
            name: member.name.clone(),
            folder: member.folder.clone(),
            targets: member.targets.clone(),
        };
        let in_root = |folder: &Path| {
            folder.strip_prefix(&self.root_as_given).map_or(folder.to_owned(), |rest| self.root.join(rest))
        };
        Layout {
            root: self.root.clone(),
            build_folders: self.build_folders().map(in_root).collect(),
            packages: self.members.iter().map(package).collect(),
        }
    }

    pub(crate) fn build_folders(&self) -> impl Iterator<Item = &Path> {
        let apart = (self.build_dir != self.target_dir).then_some(self.build_dir.as_path());
        std::iter::once(self.target_dir.as_path()).chain(apart)
    }

    /// The folder for the tool's own files. It is in the target folder, so `cargo clean` removes it.
    pub(crate) fn state_folder(&self) -> PathBuf {
        self.target_dir.join("runfiles")
    }

    /// Opens a content store: `made` holds what genrules and the tool make, and `programs` the programs named as data.
    pub(crate) fn store(&self, name: &str) -> ContentStore {
        // Cargo marks the target folder as a cache only if it makes the folder itself.
        if self.lease.get().is_none() && self.target_dir.is_dir() {
            self.lease.get_or_init(|| crate::files::lock_shared(&self.state_folder().join("stores.lock")).ok());
        }
        ContentStore::new(self.state_folder().join(name))
    }

    /// True if this command has used the stores and can lock them exclusively. It must not use them after this call.
    pub(crate) fn takes_stores_over(&self) -> bool {
        self.lease
            .get()
            .and_then(Option::as_ref)
            .is_some_and(|lease| lease.unlock().is_ok() && lease.try_lock().is_ok())
    }

    pub(crate) fn member(&self, name: &str) -> &Member {
        self.find_member(name).expect("targets are named after members")
    }

    pub(crate) fn find_member(&self, name: &str) -> Option<&Member> {
        self.members.binary_search_by(|member| member.name.as_str().cmp(name)).ok().map(|index| &self.members[index])
    }

    /// Whether `path`, as Cargo writes it, lies in a build folder.
    pub(crate) fn is_built(&self, path: &Path) -> bool {
        // If a build folder contains the whole workspace, the workspace's files still count as sources.
        let is_source = |folder: &Path| self.root_as_given.starts_with(folder) && path.starts_with(&self.root_as_given);
        self.build_folders().any(|folder| path.starts_with(folder) && !is_source(folder))
    }

    /// The binary that `cargo run` chooses when none is named. `None` unless there is exactly one candidate.
    pub(crate) fn default_binary(&self, package: Option<&str>) -> Option<&str> {
        let name = package.map(|spec| spec.split_once('@').map_or(spec, |(name, _)| name));
        let is_selected = |member: &&Member| name.map_or(member.is_default, |name| member.name == name);
        let selected = || self.members.iter().filter(is_selected);
        let mut names: Vec<_> = selected().filter_map(|member| member.default_run.as_deref()).collect();
        if names.len() != 1 {
            let binaries = selected().flat_map(|member| &member.targets).filter(|id| id.kind == TargetKind::Bin);
            names = binaries.map(|id| id.name.as_str()).collect();
        }
        names.pop().filter(|_| names.is_empty())
    }

    /// The root source file of the target `id`, relative to the workspace root.
    pub(crate) fn source_of(&self, id: &TargetId) -> PathBuf {
        let member = self.member(&id.package);
        let index = member.targets.iter().position(|own| own == id).expect("targets come from members");
        member.sources[index].clone()
    }

    /// The target whose id is `text`. A library's unit tests also match the name that [`argument_for`] gives.
    pub(crate) fn target_named(&self, text: &str) -> Option<&TargetId> {
        self.targets().find(|id| id.to_string() == text || argument_for(id) == text)
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &TargetId> {
        self.members.iter().flat_map(|member| &member.targets)
    }
}

impl Member {
    fn new(package: &cargo_metadata::Package, root: &Path, is_default: bool) -> Self {
        let name = package.name.to_string();
        let manifest = package.manifest_path.clone().into_std_path_buf();
        let mut targets = Vec::new();
        let mut untested = Vec::new();
        let mut sources = Vec::new();
        for target in &package.targets {
            let id = |kind| TargetId { package: name.clone(), kind, name: target.name.clone() };
            match kind_of(&target.kind) {
                Some(TargetKind::Lib) => targets.extend([id(TargetKind::Lib), id(TargetKind::Doc)]),
                kind => targets.extend(kind.map(id)),
            }
            let is_run = |id: &&TargetId| {
                if id.kind == TargetKind::Doc { target.doctest } else { target.test || id.kind == TargetKind::Bench }
            };
            untested.extend(targets[sources.len()..].iter().filter(|id| !is_run(id)).cloned());
            sources.resize(targets.len(), relative(target.src_path.as_std_path(), root));
        }
        Self {
            folder: relative(manifest.parent().unwrap_or(root), root),
            entry_points: package.targets.iter().map(|target| target.src_path.clone().into()).collect(),
            has_shared_library: package.targets.iter().any(|target| target.is_cdylib() || target.is_dylib()),
            id: package.id.repr.clone(),
            default_run: package.default_run.clone(),
            is_published: package.publish.as_ref().is_none_or(|registries| !registries.is_empty()),
            untested,
            sources,
            is_default,
            name,
            manifest,
            targets,
        }
    }
}

/// Converts Cargo's kind of a target to ours. Returns `None` for a build script.
pub(super) fn kind_of(kinds: &[CargoKind]) -> Option<TargetKind> {
    Some(match kinds.first()? {
        CargoKind::CustomBuild => return None,
        CargoKind::Bin => TargetKind::Bin,
        CargoKind::Example => TargetKind::Example,
        CargoKind::Test => TargetKind::Test,
        CargoKind::Bench => TargetKind::Bench,
        _ => TargetKind::Lib,
    })
}

/// The relative path that leads from `base` to `path`. Both must be absolute.
pub(crate) fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.iter().zip(base).take_while(|(a, b)| a == b).count();
    base.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect()
}

/// The argument that selects a target. The id of a library's unit tests has no `::`, and would be taken for a filter.
pub(crate) fn argument_for(id: &TargetId) -> String {
    if id.kind == TargetKind::Lib { format!("{}::lib/{}", id.package, id.name) } else { id.to_string() }
}
