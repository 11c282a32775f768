//! All that a run of an action depends on, as one tree. Its digest is the key, and two of them explain a miss.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::listing::{Change, Item, MerkleStore};
use super::scan::{Found, Scan, Trail};
use crate::action::{self, Action};
use crate::cas::{Digest, Hasher, OWN_CODE};
use crate::files::{RawPath, Route, slashed};
use crate::sandbox::{Mask, Sandbox};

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

#[derive(Clone, PartialEq)]
pub(super) struct Inputs {
    pub(super) key: Digest,
    pub(super) trail: Trail,
}

/// What is the same for every action of a command.
pub(super) struct Setting<'a> {
    pub(super) sandbox: &'a Sandbox,
    compiler: Item,
    host: Item,
    process: Item,
    /// To look for a binary or example is a touch, and to look for any other name is none.
    program_names: Item,
}

impl<'a> Setting<'a> {
    pub(super) fn new(sandbox: &'a Sandbox, compiler: &str, pool: &MerkleStore) -> Self {
        let names = sandbox.layout.programs.values().map(|id| (id.to_string(), Item::Present));
        let process =
            pool.folder(super::process::settings().into_iter().map(|(name, value)| (name, Item::value(value))));
        Self {
            host: host_layout(sandbox, None, pool),
            process,
            sandbox,
            compiler: Item::value(compiler),
            program_names: pool.folder(names),
        }
    }
}

impl Inputs {
    pub(super) fn of(action: &Action, setting: &Setting<'_>, scan: &Scan<'_>) -> Result<Self> {
        let (sandbox, pool, trail) = (setting.sandbox, scan.trees, RefCell::new(Trail::default()));
        let root = &sandbox.layout.root;
        let take = |found: Found| {
            trail.borrow_mut().add(&found.trail);
            found.item
        };
        let from_root = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let present = |names: &[OsString]| pool.folder(names.iter().map(|name| (name, Item::Present)));

        let modes = RefCell::new(Vec::new());
        let masks = sandbox.masks_with(action, &|folder| {
            let (names, mode) = scan.names(folder, &mut trail.borrow_mut())?;
            modes.borrow_mut().push((slashed(&from_root(folder)), mode));
            Ok(names)
        })?;
        let masked = |names: fn(&Mask) -> &[OsString]| {
            let holding = masks.iter().filter(|mask| !names(mask).is_empty());
            pool.folder(holding.map(|mask| (from_root(&mask.folder), present(names(mask)))))
        };
        let sources = action.sources.paths.iter().map(|path| (path, take(scan.whole(&root.join(path)))));
        let source_folders = action.sources.folders.iter().map(|path| (path, Item::Present));
        let host_paths = action.host_paths.iter().map(action::absolute).chain(action.sources.outside.iter().cloned());
        let host_paths = host_paths.flat_map(|path| {
            let route = Route::of(&path);
            let item = if route.end.starts_with(root) { Item::Present } else { take(scan.whole(&route.end)) };
            let links = route.links.into_iter().map(|(link, text)| (link, Item::Link(RawPath(text))));
            links.chain([(route.end, item)])
        });
        let built = action.built.iter().map(|(place, file)| (from_root(place), take(scan.whole(file))));
        let trees = action.trees.iter().map(|(place, tree)| (from_root(place), Item::Value(tree.layout())));

        let items: [_; PARTS.len()] = [
            take(scan.declared(action.data.root(), root)),
            pool.folder(action.archives().map(|mount| {
                (&mount.key, Item::value(mount.folder.file_name().unwrap_or_default().as_encoded_bytes()))
            })),
            pool.folder(action.outs.iter().map(|out| (&out.path, Item::value([u8::from(out.is_folder)])))),
            pool.folder(sources.chain(source_folders)),
            pool.folder(modes.take()),
            pool.folder(host_paths),
            setting.host.clone(),
            host_layout(sandbox, Some(action), pool),
            masked(|mask| &mask.undeclared),
            masked(|mask| &mask.hidden),
            pool.folder(action.env.iter().map(|(name, value)| (name, Item::value(value.as_encoded_bytes())))),
            Item::Value(of_commands(&action.commands)),
            pool.folder(built),
            Item::value(action.cwd.as_os_str().as_encoded_bytes()),
            Item::value(action.timeout.map_or(0, |limit| limit.as_nanos()).to_le_bytes()),
            pool.folder(action.tags.iter().map(|tag| (tag.to_string(), Item::Present))),
            Item::value(sandbox.backend_for(action).to_string()),
            Item::value(user().to_le_bytes()),
            setting.process.clone(),
            setting.compiler.clone(),
            Item::value(OWN_CODE),
            setting.program_names.clone(),
            pool.folder(trees),
        ];
        let key = pool.add(PARTS.into_iter().map(OsString::from).zip(items).collect());
        Ok(Self { key, trail: trail.take() })
    }
}

/// The declared files, sources and built files among the inputs with this `key`, by their paths from the root.
#[cfg(feature = "remote-cache")]
pub(super) fn files(pool: &MerkleStore, key: Digest) -> Vec<(OsString, Item)> {
    let parts = pool.get(key).unwrap_or_default();
    let listed = parts.iter().filter_map(|(name, item)| match item {
        Item::Folder(digest) if [DATA, SOURCE, BUILT].iter().any(|part| name == part) => pool.get(*digest),
        _ => None,
    });
    listed.flat_map(std::sync::Arc::unwrap_or_clone).collect()
}

/// A line for each difference between the inputs with two keys; none if the old ones are not in the pool.
pub(super) fn differences(pool: &MerkleStore, old: Digest, new: Digest) -> Vec<String> {
    let (Some(old), Some(new)) = (pool.get(old), pool.get(new)) else { return Vec::new() };
    let mut lines = Vec::new();
    for part in PARTS {
        let [old, new] = [&old, &new].map(|all| all.iter().find(|(name, _)| name == part).map(|(_, item)| item));
        let mut found: Vec<(PathBuf, _)> = Vec::new();
        if part != RUNFILES || lines.is_empty() {
            pool.compare(Path::new(""), old, new, &mut found);
        }
        found.retain(|(_, change)| part != MODES || *change == Change::Changed);
        lines.extend(found.iter().map(|(path, change)| match path.as_os_str().is_empty() {
            true => format!("{part} {change}"),
            false => format!("{part} {} {change}", slashed(path)),
        }));
    }
    lines
}

fn host_layout(sandbox: &Sandbox, action: Option<&Action>, pool: &MerkleStore) -> Item {
    let item = |link: Option<PathBuf>| link.map_or(Item::Present, |text| Item::Link(RawPath(text)));
    pool.folder(sandbox.layout.host_layout(action).into_iter().map(|(path, link)| (path, item(link))))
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
