//! The parts of this machine and of this build that are the same in every sandbox of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use data_rules::{HostPath, Node, Tag, TargetId, TargetKind};

use super::job::{HiddenEntries, SandboxSpec};
use super::scratch::INSIDE;
use super::withheld_folders::WithheldFolders;
use crate::action::{self, Action, RunPurpose, VisibleSources};
use crate::cargo::{BuildOutputs, Cargo, LIBRARY_PATH, fingerprint_of, search_path};
use crate::files::{PathResolution, RawPath, slashed};

pub(super) const SYSTEM_FOLDERS: [&str; 20] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/sys",
    "/nix",
    "/gnu",
    "/snap",
    "/run/current-system",
    // Often a link into /run.
    "/etc/resolv.conf",
    // The C library asks these daemons about users and hosts.
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/systemd/machine",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss",
];
/// The system folders that hold sockets and the state of the running system.
const UNWATCHED: [&str; 3] = ["/sys", "/run", "/var/lib/sss"];

#[derive(Default)]
pub(crate) struct HostLayout {
    pub(crate) root: PathBuf,
    /// The real paths of the build folders, with symlinks resolved.
    pub(crate) build_folders: Vec<PathBuf>,
    /// Each binary and example that Cargo could put in this build's folders.
    pub(crate) programs: BTreeMap<PathBuf, TargetId>,
    /// The programs and libraries that `cargo test` would make in this build, even if the tool skips building them.
    pub(crate) promised: BTreeSet<PathBuf>,
    pub(crate) bookkeeping: Vec<PathBuf>,
    pub(crate) home: PathBuf,
    pub(crate) cargo_home: PathBuf,
    /// The workspace paths that must be visible for a run to reach the build folders, relative to the root.
    pub(super) ways_to_build: Vec<PathBuf>,
    target_tmp: Vec<PathBuf>,
    host: ExposedPaths,
    /// Cargo's configuration files, which only a test that runs Cargo gets.
    cargo_configs: Vec<PathBuf>,
    mount_points: Vec<PathBuf>,
    pub(super) withheld_folders: WithheldFolders,
}

/// Paths of the host, with the links that lead to them.
#[derive(Clone, Default)]
struct ExposedPaths {
    paths: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
}

impl HostLayout {
    pub(crate) fn new(cargo: &Cargo, build: &BuildOutputs) -> Self {
        let workspace = &cargo.workspace;
        let env = &cargo.launcher.env;
        let home = std::env::home_dir().unwrap_or_default();
        let cargo_home = &cargo.launcher.config.home;
        let mut host = ExposedPaths::default();
        host.links.extend(PathResolution::of(&workspace.root_as_given).links);
        host.links.extend(PathResolution::of("/var/run".as_ref()).links);

        let mut ways_to_build = Vec::new();
        let mut real = |folder: &Path| {
            let PathResolution { end, links, .. } = PathResolution::of(folder);
            let inside = links.iter().map(|(link, _)| link).chain([&end]);
            ways_to_build.extend(inside.filter_map(|path| Some(path.strip_prefix(&workspace.root).ok()?.to_owned())));
            host.links.extend(links);
            end
        };
        let target_dir = real(&workspace.target_dir);
        let build_dir = real(&workspace.build_dir);

        // The profile folders, such as `debug` or `TRIPLE/release`.
        let profiles: BTreeSet<_> =
            build.artifacts.iter().filter_map(|artifact| cargo.profile_folder(artifact)).collect();
        let mut programs = BTreeMap::new();
        let files = build
            .artifacts
            .iter()
            .filter(|artifact| artifact.package.is_local() && !artifact.is_test)
            .flat_map(|artifact| {
                let in_deps =
                    artifact.files.iter().filter_map(|file| Some(cargo.compiled_in(artifact).join(file.file_name()?)));
                artifact.files.iter().cloned().chain(in_deps.filter(|_| artifact.is_shared_library))
            });
        let folders = [(&workspace.target_dir, &target_dir), (&workspace.build_dir, &build_dir)];
        let real_file =
            |file: PathBuf| folders.iter().find_map(|(given, real)| Some(real.join(file.strip_prefix(given).ok()?)));
        let promised = files.filter_map(real_file).collect();
        let mut bookkeeping = vec![build_dir.join(".rustc_info.json")];
        let tests = build.artifacts.iter().filter(|artifact| artifact.is_test);
        bookkeeping.extend(tests.filter_map(|test| real_file(fingerprint_of(test.executable.as_deref()?)?)));
        for profile in &profiles {
            bookkeeping
                .extend([build_dir.join(profile).join(".fingerprint"), target_dir.join(profile).join(".cargo-lock")]);
            for id in workspace.targets().filter(|id| matches!(id.kind, TargetKind::Bin | TargetKind::Example)) {
                let folder =
                    target_dir.join(profile).join(if id.kind == TargetKind::Example { "examples" } else { "" });
                programs.insert(folder.join(&id.name), id.clone());
            }
        }
        let triples = cargo.toolchain.targets.iter().map(|platform| platform.triple());
        let build_folders: Vec<_> = BTreeSet::from([target_dir, build_dir.clone()]).into_iter().collect();

        // rustup puts the sysroot's `lib` on the library path, but only if the tool was started through Cargo.
        let sysroot = &cargo.toolchain.sysroot;
        let toolchain = [cargo.launcher.rustup_home(), sysroot.clone(), sysroot.join("lib")];
        let downloads = ["bin", "registry", "git"].map(|name| cargo_home.join(name));
        let mut layout = Self {
            target_tmp: triples.chain([""]).map(|triple| build_dir.join(triple).join("tmp")).collect(),
            cargo_configs: cargo.launcher.config.files().map(Path::to_owned).collect(),
            mount_points: mount_points(),
            withheld_folders: WithheldFolders::new(&workspace.root, &PathResolution::of(&home).end),
            root: workspace.root.clone(),
            host: ExposedPaths::default(),
            cargo_home: PathResolution::of(cargo_home).end,
            build_folders,
            programs,
            promised,
            bookkeeping,
            home,
            ways_to_build,
        };
        let searched = search_path(env, "PATH").into_iter().chain(search_path(env, LIBRARY_PATH));
        for path in SYSTEM_FOLDERS.into_iter().map(PathBuf::from).chain(toolchain).chain(downloads).chain(searched) {
            layout.expose(&mut host, &path);
        }
        layout.host = host;
        layout
    }

    pub(super) fn spec(
        &self,
        action: &Action,
        more: Option<&VisibleSources>,
        masks: Vec<HiddenEntries>,
        purpose: RunPurpose,
    ) -> SandboxSpec {
        let mut host = self.host.clone();
        for path in &action.host_paths {
            let absolute = action::absolute(path);
            self.expose(&mut host, &absolute);
            // The test's own `~` is a scratch folder.
            if let HostPath::Home(rest) = path
                && absolute.exists()
            {
                let link = Path::new(INSIDE).join("home").join(rest);
                host.links.insert(link, absolute);
            }
        }
        let uses_cargo = action.has_open_build();
        let archives = action.archives().map(|mount| &mount.folder);
        let outside = more.into_iter().chain([&action.sources]).flat_map(|sources| &sources.outside);
        for path in outside.chain(archives.clone()).chain(self.cargo_configs.iter().filter(|_| uses_cargo)) {
            self.expose(&mut host, path);
        }

        // The host paths that the action names are wholly in its cache key. The use of the others has to be watched.
        let named: Vec<_> = host.paths.difference(&self.host.paths).cloned().collect();

        let derived = action.derived.iter().map(|path| (path, path));
        // The cache may lie in the workspace or in a build folder.
        let mut built: BTreeMap<_, _> =
            archives.filter(|folder| self.is_built(folder)).map(|folder| (folder.clone(), folder.clone())).collect();
        for (place, source) in derived.chain(&action.built).filter(|(_, source)| source.exists()) {
            match self.place_in_build(place) {
                place if self.is_built(&place) => drop(built.insert(place, source.clone())),
                _ => self.expose(&mut host, source),
            }
        }
        let is_watched = |path: &&PathBuf| {
            purpose == RunPurpose::Keeping
                && !named.contains(path)
                && !UNWATCHED.iter().any(|folder| path.starts_with(folder))
        };

        let searched = ["PATH", LIBRARY_PATH].into_iter().flat_map(|name| search_path(&action.env, name));
        let searched = searched.map(|folder| self.place_in_build(&folder));
        let out_dirs = action.out_dirs.iter().map(|path| self.place_in_build(path));
        let unseen = |path: &&PathBuf| !uses_cargo && !built.contains_key(*path);
        // A unit's own fingerprint matters only to that unit's test.
        let own: Vec<_> = built.keys().filter_map(|file| fingerprint_of(file)).collect();
        let is_near = |path: &&PathBuf| !path.ends_with("fingerprint") || own.contains(path);
        let listed = action.listed_entries().into_iter().filter(|(_, node)| !matches!(node, Node::Folder(_)));
        let by_use = action.sources.paths.iter().filter(|path| VisibleSources::counts_by_use(path)).cloned();
        let by_use = by_use.chain(listed.map(|(path, _)| path));
        SandboxSpec {
            workspace: self.root.clone(),
            watched_sources: by_use
                .filter(|_| purpose == RunPurpose::Keeping)
                .map(|path| self.root.join(path))
                .collect(),
            inner_mounts: self.mounts_in(&self.root).into_iter().map(RawPath).collect(),
            watched: host.paths.iter().filter(is_watched).map(|path| (path.clone(), self.mounts_in(path))).collect(),
            build_folders: self.build_folders.clone(),
            build_is_open: uses_cargo,
            inner_build: action.inner_build.as_ref().map(|folder| self.place_in_build(folder)),
            other_programs: self.programs.keys().filter(unseen).cloned().collect(),
            bookkeeping: self.bookkeeping.iter().filter(is_near).filter(unseen).cloned().collect(),
            target_tmp: self.target_tmp.clone(),
            out_dirs: out_dirs.filter(|path| built.contains_key(path)).collect(),
            searched: searched.filter(|folder| self.is_built(folder) && folder.is_dir()).collect(),
            host_network: action.has(Tag::RequiresNetwork),
            host: host.paths,
            links: host.links,
            discover: purpose.is_discovery(),
            shows_undeclared: purpose.is_discovery(),
            hidden_on_host: action.hidden_host_paths(),
            tells_names: purpose == RunPurpose::Keeping,
            tells_writes: purpose == RunPurpose::Updating,
            masks,
            built,
            ..SandboxSpec::default()
        }
    }

    /// Lists the visible host paths, and each link on the way with its text. With no `action`, these are the paths that
    /// all actions get; otherwise, the extra paths that `action` gets unnamed. Missing paths are left out.
    pub(crate) fn host_layout(&self, action: Option<&Action>) -> Vec<(PathBuf, Option<PathBuf>)> {
        let mut host = if action.is_none() { self.host.clone() } else { ExposedPaths::default() };
        let derived = action.into_iter().flat_map(|action| &action.derived);
        derived.filter(|path| !self.is_built(path)).for_each(|path| self.expose(&mut host, path));
        let paths = host.paths.into_iter().map(|path| (path, None));
        paths.chain(host.links.into_iter().map(|(link, text)| (link, Some(text)))).collect()
    }

    pub(super) fn mounts_in(&self, folder: &Path) -> Vec<PathBuf> {
        self.mount_points.iter().filter(|point| is_below(point, folder)).cloned().collect()
    }

    /// Whether something would be at `path` under `cargo test`.
    pub(crate) fn would_exist(&self, path: &Path) -> bool {
        self.promised.contains(path) || path.symlink_metadata().is_ok()
    }

    pub(crate) fn is_built(&self, path: &Path) -> bool {
        // A build folder that holds the workspace does not make the workspace's files built ones.
        let holds = |folder: &PathBuf| {
            path.starts_with(folder) && !(self.root.starts_with(folder) && path.starts_with(&self.root))
        };
        self.build_folders.iter().any(holds)
    }

    /// The entry with which the manifest in `folder` should name a host `path`, so that it works on other machines too.
    pub(crate) fn host_entry(&self, path: &Path, folder: &Path) -> String {
        if let Some(parent) =
            self.root.parent().filter(|parent| parent.parent().is_some() && !self.home.starts_with(parent))
            && let (Ok(down), Ok(up)) = (path.strip_prefix(parent), folder.strip_prefix(parent))
        {
            return "../".repeat(up.iter().count()) + &slashed(down);
        }
        path.strip_prefix(&self.home).map_or_else(|_| slashed(path), |rest| format!("~/{}", slashed(rest)))
    }

    fn place_in_build(&self, path: &Path) -> PathBuf {
        let is_indirect =
            path.iter().any(|part| part == "..") || self.host.links.keys().any(|link| path.starts_with(link));
        if is_indirect { PathResolution::of(path).end } else { path.to_owned() }
    }

    /// Makes a host path visible. A path in the workspace or a build folder is skipped, as those have their own rules.
    fn expose(&self, host: &mut ExposedPaths, path: &Path) {
        let route = PathResolution::of(path);
        if path.is_absolute() && route.exists() && route.end.parent().is_some() {
            host.links.extend(route.links);
            if !route.end.starts_with(&self.root) && !self.is_built(&route.end) {
                host.paths.insert(route.end);
            }
        }
    }
}

pub(super) fn is_below(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder) && path != folder
}

/// Reads the mount points from Linux's mount table. Each is a line's fifth field, where a space is written `\040`.
fn mount_points() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let unescape =
        |field: &str| field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\");
    String::from_utf8_lossy(&table)
        .lines()
        .filter_map(|line| line.split(' ').nth(4))
        .map(|field| unescape(field).into())
        .collect()
}
