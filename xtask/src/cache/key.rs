//! An action's inputs as one Merkle tree. The tree's digest is the cache key, and comparing two trees explains a miss.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use data_rules::Node;

use super::history::OF_OUTLINE;
use super::merkle::{Change, InputState, MerkleStore};
use super::path_sharing::FixedPathDigests;
use super::places::WellKnownFolders;
use super::processor;
use super::scan::{DiskScan, ScanMetadata, ScannedPath};

use crate::action::{self, Action, RemotePlacement, VisibleSources};
use crate::cas::{Digest, Hasher, OWN_CODE};
use crate::files::{PathResolution, RawPath};
use crate::sandbox::{Backend, HostLayout};

/// The top-level entries of a key's tree, with the names and in the order that `--explain` uses.
const PARTS: [&str; 30] = [
    PATHS,
    "user",
    PROCESSOR,
    "data",
    "listed name",
    "archive",
    "output",
    "source",
    MODES,
    "host path",
    HOST_FOLDERS[0],
    HOST_FOLDERS[1],
    "hidden name",
    "hidden host path",
    "hidden variable",
    VARIABLE,
    COMMAND,
    BUILT,
    COMPILED,
    "working folder",
    "timeout",
    "tag",
    "number of shards",
    "remote platform",
    "sandbox",
    "process setting",
    "compiler",
    "tool version",
    RUNFILES,
    OUTSIDE,
];
/// The key part for the real paths of the checkout and the build. It is empty if results are path-independent.
pub(super) const PATHS: &str = "paths";
/// The key part for the real paths of host paths and archives. It is empty if results are path-independent. It usually
/// changes along with another part, so `--explain` names it only if nothing else differs.
pub(super) const OUTSIDE: &str = "the place of a host path or an archive";
/// The names of the two entries in the key part [`PATHS`].
const FIXED_PATHS: [&str; 2] = ["checkout", "all"];
/// The key part for the CPU, set if a flag, command or variable asks for native code. Other parts show the request.
const PROCESSOR: &str = "processor";
/// The key parts for the host folders that all runs see, and that this run searches. Variables like `PATH` set both.
pub(super) const HOST_FOLDERS: [&str; 2] = ["host folder", "searched host folder"];
pub(super) const VARIABLE: &str = "variable";
pub(super) const COMMAND: &str = "command";
pub(super) const BUILT: &str = "built";
const COMPILED: &str = "what is compiled into";
/// The key part for the permissions of partly visible folders. Other parts show that a folder was added or removed.
const MODES: &str = "permissions of the folder";
/// The key part for the runfiles' layout. It usually follows from the data, and `--explain` then leaves it out.
pub(super) const RUNFILES: &str = "runfiles of";

/// An action with its cache key, which is the digest of its inputs at the time of one scan.
pub(crate) struct KeyedAction<'a> {
    pub(crate) action: &'a Action,
    pub(super) key: Digest,
    pub(super) metadata: ScanMetadata,
    /// The scan of the disk from which the key was computed.
    pub(super) scan: Arc<DiskScan>,
}

/// The inputs that are the same for every action of a command.
pub(super) struct CommonKeyInputs {
    pub(super) layout: Arc<HostLayout>,
    pub(super) places: WellKnownFolders,
    pub(super) backend: Backend,
    pub(super) placement: Option<RemotePlacement>,
    /// The digest of this machine's processor, if Cargo's flags ask to compile everything for that processor.
    pub(super) processor: Option<Digest>,
    paths: InputState,
    user: InputState,
    compiler: InputState,
    host: InputState,
    process: InputState,
}

impl CommonKeyInputs {
    pub(super) fn new(
        layout: Arc<HostLayout>,
        places: WellKnownFolders,
        backend: Backend,
        compiler: &str,
        trees: &MerkleStore,
    ) -> Self {
        let paths = places.fixed_paths().map_or(InputState::Missing, |FixedPathDigests { checkout, all }| {
            trees.folder(FIXED_PATHS.into_iter().zip([checkout, all].map(InputState::Value)))
        });
        Self {
            paths,
            user: InputState::value([u8::from(super::process::is_root())]),
            compiler: InputState::value(compiler),
            host: host_layout(&layout, &places, None, trees),
            process: trees
                .folder(super::process::settings().into_iter().map(|(name, value)| (name, InputState::value(value)))),
            layout,
            places,
            backend,
            placement: None,
            processor: None,
        }
    }
}

impl<'a> KeyedAction<'a> {
    pub(super) fn new(action: &'a Action, shared: &CommonKeyInputs, scan: Arc<DiskScan>) -> Self {
        let layout = &*shared.layout;
        let trees = &scan.history.trees;
        let metadata = RefCell::new(ScanMetadata::default());
        let root = &layout.root;
        let places = &shared.places;
        let take = |found: ScannedPath| {
            metadata.borrow_mut().add(&found.metadata);
            found.item
        };
        let portable = |path: &Path| places.portable(path).0.0;
        let text = |text: &std::ffi::OsStr| InputState::value(places.neutral(text).as_encoded_bytes());

        let sources = action.sources.paths.iter().map(|path| match take(scan.whole(&root.join(path))) {
            InputState::File { .. } if VisibleSources::counts_by_use(path) => (path, InputState::Present),
            item => (path, item),
        });
        let source_folders = action.sources.folders.iter().map(|path| (path, InputState::Present));
        let host_paths = action.host_paths.iter().map(action::absolute).chain(action.sources.outside.iter().cloned());
        let host_paths = host_paths.flat_map(|path| {
            let route = PathResolution::of(&path);
            let item = if route.end.starts_with(root) { InputState::Present } else { take(scan.whole(&route.end)) };
            let links = route.links.into_iter().filter(|(link, _)| !places.is_on_the_way(link));
            links
                .map(|(link, text)| (portable(&link), InputState::Link(RawPath(text))))
                .chain([(portable(&route.end), item)])
        });
        let built = action.built.iter().map(|(place, file)| (portable(place), take(scan.whole(file))));
        let runfiles = action.trees.iter().map(|(place, tree)| (portable(place), InputState::Value(tree.layout())));

        // A built file may hold the path of the checkout that it was compiled in, and work only there.
        let runs_built_code =
            action.compiled.is_empty() && (action.outs.is_empty() || !action.program_sources.is_empty());

        let words = action.commands.iter().flatten().chain(action.env.values());

        let items: [_; PARTS.len()] = [
            shared.paths.clone(),
            shared.user.clone(),
            shared
                .processor
                .or_else(|| processor::if_asked_for(words, &action.cwd))
                .map_or(InputState::Missing, InputState::Value),
            take(scan.declared(action.data.root(), root)),
            trees.folder(action.listed_entries().into_iter().map(|(path, node)| match node {
                Node::File => (path, InputState::Present),
                Node::Link(link) => (path, InputState::Link(RawPath(link.target.clone()))),
                Node::Folder(_) => (path.clone(), scan.mode(&root.join(path))),
            })),
            trees.folder(action.archives().map(|mount| {
                (&mount.key, InputState::value(mount.folder.file_name().unwrap_or_default().as_encoded_bytes()))
            })),
            trees.folder(action.outs.iter().map(|out| (&out.path, InputState::value([u8::from(out.is_folder)])))),
            trees.folder(sources.chain(source_folders)),
            trees.folder(
                action.sources.parent_folders().into_iter().map(|folder| (folder, scan.mode(&root.join(folder)))),
            ),
            trees.folder(host_paths),
            shared.host.clone(),
            scan.host_layouts
                .get(Vec::from_iter(action.derived.iter().filter(|path| !layout.is_built(path)).cloned()), || {
                    host_layout(layout, places, Some(action), trees)
                }),
            trees.folder(action.hidden.leaves().map(|path| (path, InputState::Present))),
            trees.folder(action.hidden_host_paths().iter().map(|path| (portable(path), InputState::Present))),
            trees.folder(action.hidden_on_host.variables.iter().map(|pattern| (pattern, InputState::Present))),
            trees.folder(action.env.iter().map(|(name, value)| (name, text(value)))),
            InputState::Value(of_commands(&action.commands, places)),
            trees.folder(built),
            trees.folder(action.compiled.iter().map(|(file, key)| (portable(file), InputState::Value(*key)))),
            if runs_built_code {
                InputState::value(action.cwd.as_os_str().as_encoded_bytes())
            } else {
                text(action.cwd.as_os_str())
            },
            InputState::value(action.timeout.map_or(0, |limit| limit.as_nanos()).to_le_bytes()),
            trees.folder(action.tags.iter().map(|tag| (tag.to_string(), InputState::Present))),
            InputState::value(action.sharding.map_or(1, |sharding| sharding.count).to_le_bytes()),
            shared.placement.iter().find_map(|placement| placement.of(action).ok()).map_or(
                InputState::Missing,
                |platform| {
                    trees.folder(platform.iter().map(|(key, value)| (format!("{key}={value}"), InputState::Present)))
                },
            ),
            InputState::value(shared.backend.of(action).to_string()),
            shared.process.clone(),
            shared.compiler.clone(),
            InputState::value(OWN_CODE),
            trees.folder(runfiles),
            if shared.paths == InputState::Missing {
                InputState::Missing
            } else {
                InputState::Value(of_outside_paths(action))
            },
        ];
        let key = trees.add(PARTS.into_iter().map(OsString::from).zip(items).collect());
        Self { action, key, metadata: metadata.take(), scan }
    }

    /// The action's name in the history, stable across commands. An action and its outline have different names.
    pub(super) fn name(&self) -> String {
        self.action.name.clone() + if self.action.compiled.is_empty() { "" } else { OF_OUTLINE }
    }
}

/// A line for each input that differs between the keys `old` and `new`. Empty if `trees` lacks the old inputs.
pub(super) fn differences(trees: &MerkleStore, places: &WellKnownFolders, old: Digest, new: Digest) -> Vec<String> {
    // A moved checkout makes many other inputs differ, so only the move is reported.
    if let Some(line) = moved_since(trees, places, old) {
        return vec![line];
    }
    let (Some(old), Some(new)) = (trees.get(old), trees.get(new)) else { return Vec::new() };
    let mut lines = Vec::new();
    for part in PARTS {
        let items = [&old, &new].map(|all| all.iter().find(|(name, _)| name == part).map(|(_, item)| item));
        let mut found: Vec<(PathBuf, _)> = Vec::new();
        if ![RUNFILES, OUTSIDE].contains(&part) || lines.is_empty() {
            trees.compare(Path::new(""), items, &mut found);
        }
        found.retain(|(_, change)| ![MODES, PROCESSOR].contains(&part) || *change == Change::Changed);
        lines.extend(found.iter().map(|(path, change)| match path.as_os_str().is_empty() {
            true => format!("{part} {change}"),
            false => format!("{part} {} {change}", places.shown(path)),
        }));
    }
    lines
}

/// Whether this `line` of [`differences`] names a built file, or what holds the path of one.
pub(crate) fn is_about_built_files(line: &str) -> bool {
    let is_path = |name: &&str| line == format!("{VARIABLE} {name} {}", Change::Changed);
    line == format!("{COMMAND} {}", Change::Changed)
        || ["OUT_DIR", "RUNFILES_DIR", "TEST_SRCDIR", crate::cargo::LIBRARY_PATH].iter().any(is_path)
        || [BUILT, COMPILED].iter().any(|part| line.strip_prefix(part).is_some_and(|rest| rest.starts_with(' ')))
}

/// The line of `--explain` if the key `old` was tied to other real paths than the current ones.
pub(super) fn moved_since(trees: &MerkleStore, places: &WellKnownFolders, old: Digest) -> Option<String> {
    let entry = |folder: Digest, name: &str| {
        trees.get(folder)?.iter().find(|(other, _)| other == name).map(|(_, item)| item.clone())
    };
    let before = match entry(old, PATHS)? {
        InputState::Folder(paths) => match FIXED_PATHS.map(|name| entry(paths, name)) {
            [Some(InputState::Value(checkout)), Some(InputState::Value(all))] => {
                Some(FixedPathDigests { checkout, all })
            }
            _ => return None,
        },
        _ => None,
    };
    places.explain_move(before)
}

/// The digest of the real paths of all that `action` is shown outside the checkout and the build.
fn of_outside_paths(action: &Action) -> Digest {
    let paths = action.host_paths.iter().map(action::absolute).chain(action.sources.outside.iter().cloned());
    let paths = paths.chain(action.archives().map(|mount| mount.folder.clone()));
    paths.fold(&mut Hasher::default(), |hasher, path| hasher.text(path)).finish()
}

fn host_layout(
    layout: &HostLayout,
    places: &WellKnownFolders,
    action: Option<&Action>,
    trees: &MerkleStore,
) -> InputState {
    let entry = |(path, link): (PathBuf, Option<PathBuf>)| {
        let portable = places.portable(&path);
        // Nothing is run or loaded from Cargo's own folders, and Cargo makes them only when it first needs them.
        let counts = if link.is_some() { !places.is_on_the_way(&path) } else { !portable.is_among_downloads() };
        counts.then(|| (portable.0.0, link.map_or(InputState::Present, |text| InputState::Link(RawPath(text)))))
    };
    trees.folder(layout.host_layout(action).into_iter().filter_map(entry))
}

fn of_commands(commands: &[Vec<OsString>], places: &WellKnownFolders) -> Digest {
    let mut hasher = Hasher::default();
    for words in commands {
        let hasher = hasher.bytes((words.len() as u64).to_le_bytes());
        words.iter().fold(hasher, |hasher, word| hasher.text(places.neutral(word)));
    }
    hasher.finish()
}
