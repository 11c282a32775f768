//! All that a run of an action depends on, as one tree. Its digest is the key, and two of them explain a miss.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::merkle::{Change, Item, MerkleStore};
use super::scan::{Found, Scan, Trail};
use crate::action::{self, Action, Sources};
use crate::cas::{Digest, Hasher, OWN_CODE};
use crate::files::{RawPath, Route, slashed};
use crate::sandbox::{Backend, HostLayout, Mask};

/// The top of the tree has these, in the words that `--explain` uses and in the order that it uses them.
const PARTS: [&str; 23] = [
    DATA,
    "archive",
    "output",
    SOURCE,
    MODES,
    "host path",
    "host folder",
    "searched host folder",
    "undeclared name",
    "hidden name",
    "variable",
    "command",
    BUILT,
    "working folder",
    "timeout",
    "tag",
    "sandbox",
    "user",
    "process setting",
    "compiler",
    "tool version",
    "program name",
    RUNFILES,
];
const DATA: &str = "data";
const SOURCE: &str = "source";
const BUILT: &str = "built";
/// Of the folders that are seen in part. That one came or went shows elsewhere.
const MODES: &str = "permissions of the folder";
/// Follows from the data as a rule, and is then not worth a line.
const RUNFILES: &str = "runfiles of";

/// An action with its inputs, as they were when it was asked about.
pub(crate) struct KeyedAction<'a> {
    pub(crate) action: &'a Action,
    pub(super) key: Digest,
    pub(super) trail: Trail,
}

/// The inputs that are the same for every action of a command.
pub(super) struct SharedInputs {
    pub(super) layout: Arc<HostLayout>,
    pub(super) backend: Backend,
    compiler: Item,
    host: Item,
    process: Item,
    /// To look for a binary or example is a touch, and to look for any other name is none.
    program_names: Item,
}

impl SharedInputs {
    pub(super) fn new(layout: Arc<HostLayout>, backend: Backend, compiler: &str, trees: &MerkleStore) -> Self {
        Self {
            compiler: Item::value(compiler),
            host: host_layout(&layout, None, trees),
            process: trees
                .folder(super::process::settings().into_iter().map(|(name, value)| (name, Item::value(value)))),
            program_names: trees.folder(layout.programs.values().map(|id| (id.to_string(), Item::Present))),
            layout,
            backend,
        }
    }
}

impl<'a> KeyedAction<'a> {
    pub(super) fn new(action: &'a Action, shared: &SharedInputs, scan: &Scan) -> Result<Self> {
        let (layout, trees, trail) = (&*shared.layout, &scan.history.trees, RefCell::new(Trail::default()));
        let root = &layout.root;
        let take = |found: Found| {
            trail.borrow_mut().add(&found.trail);
            found.item
        };
        let from_root = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let present = |names: &[OsString]| trees.folder(names.iter().map(|name| (name, Item::Present)));

        let modes = RefCell::new(Vec::new());
        let masks = layout.masks(action, None, &|folder| {
            let (names, mode) = scan.names(folder, &mut trail.borrow_mut())?;
            modes.borrow_mut().push((slashed(&from_root(folder)), mode));
            Ok(names)
        })?;
        let masked = |names: fn(&Mask) -> &[OsString]| {
            let holding = masks.iter().filter(|mask| !names(mask).is_empty());
            trees.folder(holding.map(|mask| (from_root(&mask.folder), present(names(mask)))))
        };
        let sources = action.sources.paths.iter().map(|path| match take(scan.whole(&root.join(path))) {
            Item::File { .. } if Sources::counts_by_use(path) => (path, Item::Present),
            item => (path, item),
        });
        let source_folders = action.sources.folders.iter().map(|path| (path, Item::Present));
        let host_paths = action.host_paths.iter().map(action::absolute).chain(action.sources.outside.iter().cloned());
        let host_paths = host_paths.flat_map(|path| {
            let route = Route::of(&path);
            let item = if route.end.starts_with(root) { Item::Present } else { take(scan.whole(&route.end)) };
            let links = route.links.into_iter().map(|(link, text)| (link, Item::Link(RawPath(text))));
            links.chain([(route.end, item)])
        });
        let built = action.built.iter().map(|(place, file)| (from_root(place), take(scan.whole(file))));
        let runfiles = action.trees.iter().map(|(place, tree)| (from_root(place), Item::Value(tree.layout())));

        let items: [_; PARTS.len()] = [
            take(scan.declared(action.data.root(), root)),
            trees.folder(action.archives().map(|mount| {
                (&mount.key, Item::value(mount.folder.file_name().unwrap_or_default().as_encoded_bytes()))
            })),
            trees.folder(action.outs.iter().map(|out| (&out.path, Item::value([u8::from(out.is_folder)])))),
            trees.folder(sources.chain(source_folders)),
            trees.folder(modes.take()),
            trees.folder(host_paths),
            shared.host.clone(),
            host_layout(layout, Some(action), trees),
            masked(|mask| &mask.undeclared),
            masked(|mask| &mask.hidden),
            trees.folder(action.env.iter().map(|(name, value)| (name, Item::value(value.as_encoded_bytes())))),
            Item::Value(of_commands(&action.commands)),
            trees.folder(built),
            Item::value(action.cwd.as_os_str().as_encoded_bytes()),
            Item::value(action.timeout.map_or(0, |limit| limit.as_nanos()).to_le_bytes()),
            trees.folder(action.tags.iter().map(|tag| (tag.to_string(), Item::Present))),
            Item::value(shared.backend.of(action).to_string()),
            Item::value(user().to_le_bytes()),
            shared.process.clone(),
            shared.compiler.clone(),
            Item::value(OWN_CODE),
            shared.program_names.clone(),
            trees.folder(runfiles),
        ];
        let key = trees.add(PARTS.into_iter().map(OsString::from).zip(items).collect());
        Ok(Self { action, key, trail: trail.take() })
    }
}

/// The declared files, sources and built files among the inputs with this `key`, by their paths from the root.
#[cfg(feature = "remote-cache")]
pub(super) fn files(trees: &MerkleStore, key: Digest) -> Vec<(OsString, Item)> {
    let parts = trees.get(key).unwrap_or_default();
    let listed = parts.iter().filter_map(|(name, item)| match item {
        Item::Folder(digest) if [DATA, SOURCE, BUILT].iter().any(|part| name == part) => trees.get(*digest),
        _ => None,
    });
    listed.flat_map(std::sync::Arc::unwrap_or_clone).collect()
}

/// A line for each difference between the inputs with two keys; none if the old ones are not in the pool.
pub(super) fn differences(trees: &MerkleStore, old: Digest, new: Digest) -> Vec<String> {
    let (Some(old), Some(new)) = (trees.get(old), trees.get(new)) else { return Vec::new() };
    let mut lines = Vec::new();
    for part in PARTS {
        let items = [&old, &new].map(|all| all.iter().find(|(name, _)| name == part).map(|(_, item)| item));
        let mut found: Vec<(PathBuf, _)> = Vec::new();
        if part != RUNFILES || lines.is_empty() {
            trees.compare(Path::new(""), items, &mut found);
        }
        found.retain(|(_, change)| part != MODES || *change == Change::Changed);
        lines.extend(found.iter().map(|(path, change)| match path.as_os_str().is_empty() {
            true => format!("{part} {change}"),
            false => format!("{part} {} {change}", slashed(path)),
        }));
    }
    lines
}

fn host_layout(layout: &HostLayout, action: Option<&Action>, trees: &MerkleStore) -> Item {
    let item = |link: Option<PathBuf>| link.map_or(Item::Present, |text| Item::Link(RawPath(text)));
    trees.folder(layout.host_layout(action).into_iter().map(|(path, link)| (path, item(link))))
}

fn of_commands(commands: &[Vec<OsString>]) -> Digest {
    let mut hasher = Hasher::default();
    for words in commands {
        words.iter().fold(hasher.bytes((words.len() as u64).to_le_bytes()), |hasher, word| hasher.text(word));
    }
    hasher.finish()
}

fn user() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    0
}
