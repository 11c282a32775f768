//! One scan of the disk. Each path is examined once, however many actions name it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use data_rules::{Folder, Node};

use super::history::History;
use super::merkle::{ITSELF, InputState};
use crate::cas::Hasher;
use crate::files::{self, FileKind, FileStat};
use crate::util::once_map::OnceMap;
use crate::util::parallel;

/// The most entries that are read below a path that the data rules did not expand, such as a path in `host-paths`.
const MOST_ENTRIES: usize = 2_000_000;
/// Folders whose files change without any change to their timestamps.
const LIVE_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub(super) struct DiskScan {
    pub(super) history: Arc<History>,
    /// Folders that a scan of a parent folder does not enter: the workspace, the build folders and the cache.
    apart: Vec<PathBuf>,
    /// Whether to list declared folders again, to see that they still hold just what the rules found.
    distrusts_rules: bool,
    whole: OnceMap<PathBuf, ScannedPath>,
    shallow: OnceMap<PathBuf, InputState>,
    /// The scans of declared folders. The key has the `Folder`'s address, so the value keeps the `Folder` alive.
    declared: OnceMap<(usize, PathBuf), (Arc<Folder>, ScannedPath)>,
    names: OnceMap<PathBuf, Option<Arc<[OsString]>>>,
    modes: OnceMap<PathBuf, InputState>,
    /// The links and folders that lead to each list of host paths. Most actions have the same list.
    pub(super) host_layouts: OnceMap<Vec<PathBuf>, InputState>,
    /// What a search of the user's `PATH` finds for each name. Every link looks for the same few programs.
    pub(super) programs: OnceMap<OsString, Option<PathBuf>>,
}

#[derive(Clone)]
pub(super) struct ScannedPath {
    pub(super) item: InputState,
    pub(super) metadata: ScanMetadata,
}

/// What a scan of files noticed besides their content.
#[derive(Clone, Default, PartialEq)]
pub(super) struct ScanMetadata {
    /// A checksum of the `stat` data of all that was scanned. It reveals an edit that was undone.
    times: u64,
    /// Whether a folder holds other names than the rules found in it.
    pub(super) is_stale: bool,
    /// Why the scanned content does not cover all that a run can read, as with a socket. No result is then cached.
    pub(super) flaw: Option<Arc<str>>,
}

impl DiskScan {
    pub(super) fn new(history: Arc<History>, apart: Vec<PathBuf>, distrusts_rules: bool) -> Self {
        let whole = OnceMap::new();
        let shallow = OnceMap::new();
        let declared = OnceMap::new();
        let names = OnceMap::new();
        Self {
            history,
            apart,
            distrusts_rules,
            whole,
            shallow,
            declared,
            names,
            modes: OnceMap::new(),
            host_layouts: OnceMap::new(),
            programs: OnceMap::new(),
        }
    }

    /// Starts a new scan, which reuses nothing that this scan has found.
    pub(super) fn again(&self, distrusts_rules: bool) -> Arc<Self> {
        Arc::new(Self::new(Arc::clone(&self.history), self.apart.clone(), distrusts_rules))
    }

    /// Scans everything at or below `path`, without following links.
    pub(super) fn whole(&self, path: &Path) -> ScannedPath {
        self.whole.get(path.to_owned(), || {
            let mut metadata = ScanMetadata::default();
            ScannedPath { item: self.item(path, FileStat::of(path), &mut metadata, &mut 0), metadata }
        })
    }

    /// What is at `path`; for a folder, only its permissions and the names and types of its entries.
    pub(super) fn shallow(&self, path: &Path) -> InputState {
        self.shallow.get(path.to_owned(), || match FileStat::of(path) {
            Ok(stat) if stat.kind() == FileKind::Folder => {
                let digest = self.history.digests(path).get(stat, || {
                    let mut hasher = Hasher::default();
                    hasher.bytes(stat.permissions().to_le_bytes());
                    for entry in walkdir::WalkDir::new(path).min_depth(1).max_depth(1).sort_by_file_name() {
                        let entry = entry?;
                        let kind = entry.file_type();
                        hasher
                            .text(entry.file_name())
                            .bytes([kind.is_file(), kind.is_dir(), kind.is_symlink()].map(u8::from));
                    }
                    Ok(hasher.finish())
                });
                digest.map_or(InputState::mode(stat), InputState::Names)
            }
            stat => self.item(path, stat, &mut ScanMetadata::default(), &mut 0),
        })
    }

    /// The sorted names in a folder.
    pub(super) fn names(&self, folder: &Path) -> Option<Arc<[OsString]>> {
        self.names.get(folder.to_owned(), || Some(files::sorted_names_in(folder).ok()?.into()))
    }

    pub(super) fn mode(&self, path: &Path) -> InputState {
        self.modes.get(path.to_owned(), || FileStat::of(path).map_or(InputState::Missing, InputState::mode))
    }

    /// Scans those entries of the folder at `path` that `folder` declares.
    pub(super) fn declared(&self, folder: &Arc<Folder>, path: &Path) -> ScannedPath {
        self.declared_with(folder, path, true)
    }

    fn declared_with(&self, folder: &Arc<Folder>, path: &Path, may_spread: bool) -> ScannedPath {
        let key = (Arc::as_ptr(folder).addr(), path.to_owned());
        self.declared.get(key, || (Arc::clone(folder), self.read_declared(folder, path, may_spread))).1
    }

    fn read_declared(&self, folder: &Folder, path: &Path, may_spread: bool) -> ScannedPath {
        let mut metadata = ScanMetadata::default();
        let own = FileStat::of(path).ok();
        if folder.whole {
            own.into_iter().for_each(|stat| metadata.saw(stat));
            let is_current = || files::sorted_names_in(path).is_ok_and(|names| names.iter().eq(folder.entries.keys()));
            metadata.is_stale = self.distrusts_rules && !is_current();
        }
        let entries: Vec<_> = folder.entries.iter().collect();
        let spreads = may_spread && entries.len() >= 4 && holds_many(folder, &mut 2_000);
        let read = |entries: &[(&OsString, &Node)]| {
            let handle = File::open(path);
            let mut metadata = ScanMetadata::default();
            let entry = |(name, node): &(&OsString, &Node)| {
                let inner = path.join(name);
                let item = if let Node::Folder(folder) = node {
                    let found = self.declared_with(folder, &inner, may_spread && !spreads);
                    metadata.add(&found.metadata);
                    found.item
                } else {
                    let stat =
                        handle.as_ref().map_or_else(|_| FileStat::of(&inner), |at| FileStat::inside(at, name.as_ref()));
                    self.item(&inner, stat, &mut metadata, &mut 0)
                };
                ((*name).clone(), item)
            };
            (entries.iter().map(entry).collect::<Vec<_>>(), metadata)
        };
        let slices: Vec<_> = entries.chunks(entries.len().div_ceil(if spreads { 64 } else { 1 }).max(1)).collect();
        let parts = match spreads {
            true => parallel::map(&slices, crate::cargo::options::cpus().min(8), |slice| read(slice)),
            false => slices.into_iter().map(read).collect(),
        };
        parts.iter().for_each(|(_, seen)| metadata.add(seen));
        // The permissions of the root are those of the checkout, and not of anything in it.
        let itself = own.filter(|_| path != self.history.root).map(|stat| (ITSELF.into(), InputState::mode(stat)));
        ScannedPath {
            item: self.history.trees.folder(parts.into_iter().flat_map(|(part, _)| part).chain(itself)),
            metadata,
        }
    }

    fn item(
        &self,
        path: &Path,
        stat: io::Result<FileStat>,
        metadata: &mut ScanMetadata,
        count: &mut usize,
    ) -> InputState {
        let stat = match stat {
            Ok(stat) => stat,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return InputState::Present,
            Err(_) => return InputState::Missing,
        };
        let is_live = |folder: &&str| path.starts_with(folder) && !path.starts_with("/dev/shm");
        let is_live = || LIVE_FOLDERS.iter().any(is_live);
        let content = match stat.kind() {
            FileKind::Device => return InputState::Present,
            // The kernel's own files claim a size of 0 or of one page.
            FileKind::File if matches!(stat.size, 0 | 4096) && is_live() => return InputState::Present,
            FileKind::Folder if is_live() => return InputState::Present,
            FileKind::Channel => Err(io::Error::other("it is a socket or FIFO")),
            FileKind::Link => fs::read_link(path).map(|text| InputState::Link(files::RawPath(text))),
            FileKind::File => self.history.digest_of(path, stat).map(|digest| InputState::File {
                digest,
                size: stat.size,
                permissions: stat.permissions(),
            }),
            FileKind::Folder => self.folder(path, stat, metadata, count),
        };
        metadata.saw(stat);
        content.unwrap_or_else(|error| {
            // A denied permission is no flaw, as a run cannot read the file either.
            if error.kind() != io::ErrorKind::PermissionDenied {
                metadata.flaw = Some(format!("{} cannot be tracked: {error}", path.display()).into());
            }
            InputState::mode(stat)
        })
    }

    fn folder(
        &self,
        path: &Path,
        stat: FileStat,
        metadata: &mut ScanMetadata,
        count: &mut usize,
    ) -> io::Result<InputState> {
        let mut listing = vec![(ITSELF.into(), InputState::mode(stat))];
        for name in files::names_in(path)? {
            *count += 1;
            if *count > MOST_ENTRIES {
                return Err(io::Error::other(format!("it holds more than {MOST_ENTRIES} entries")));
            }
            let inner = path.join(&name);
            let item = (!self.apart.contains(&inner)).then(|| self.item(&inner, FileStat::of(&inner), metadata, count));
            listing.push((name, item.unwrap_or(InputState::Present)));
        }
        Ok(self.history.trees.folder(listing))
    }
}

impl ScanMetadata {
    pub(super) fn add(&mut self, other: &Self) {
        self.times = self.times.wrapping_add(other.times);
        self.is_stale |= other.is_stale;
        self.flaw = self.flaw.take().or_else(|| other.flaw.clone());
    }

    fn saw(&mut self, stat: FileStat) {
        self.times = self.times.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(stat));
    }
}

/// Whether `folder` holds at least `wanted` entries at any depth.
fn holds_many(folder: &Folder, wanted: &mut usize) -> bool {
    *wanted = wanted.saturating_sub(folder.entries.len());
    *wanted == 0 || folder.entries.values().any(|node| matches!(node, Node::Folder(inner) if holds_many(inner, wanted)))
}
