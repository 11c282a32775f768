//! Writes an archive's entries into a folder, and refuses any that would reach outside it.
//!
//! No symlink exists until every file and folder does, so nothing can be written through one, even on a file system
//! that takes two spellings for one name.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use super::limits::Limits;
use crate::files::{self, PathComponentKind, PathResolution};

const MOST_PREFIXES_SHOWN: usize = 20;

pub(super) struct UnpackedTreeWriter<'a> {
    root: &'a Path,
    limits: Limits,
    entries: u64,
    bytes: u64,
    /// Those that exist. These paths and the next are from `root`.
    folders: HashSet<PathBuf>,
    /// The symlinks to make, with their text.
    links: BTreeMap<PathBuf, PathBuf>,
    buffer: Vec<u8>,
}

pub(super) enum Entry<'a> {
    Folder,
    File {
        size: u64,
        is_executable: bool,
        modified: Option<SystemTime>,
        content: &'a mut dyn Read,
    },
    Symlink(PathBuf),
    /// A hard link to the earlier entry of the archive that has this name.
    HardLink(PathBuf),
}

impl<'a> UnpackedTreeWriter<'a> {
    pub(super) fn new(root: &'a Path, limits: Limits) -> Self {
        let folders = HashSet::from([PathBuf::new()]);
        Self { root, limits, entries: 0, bytes: 0, folders, links: BTreeMap::new(), buffer: vec![0; 1 << 18] }
    }

    /// Counts an entry of `size` bytes against the limits.
    pub(super) fn count(&mut self, size: u64) -> Result<()> {
        self.entries += 1;
        self.count_bytes(size)
    }

    pub(super) fn count_bytes(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        let within = self.limits.check_entries(self.entries).and_then(|()| self.limits.check_bytes(self.bytes));
        within.context("the archive is too large")
    }

    /// A later file takes the place of an earlier one of its name, as with `tar`.
    pub(super) fn add(&mut self, name: &Path, entry: Entry<'_>) -> Result<()> {
        self.count(match &entry {
            Entry::File { size, .. } => *size,
            Entry::Symlink(text) => text.as_os_str().len() as u64,
            Entry::Folder | Entry::HardLink(_) => 0,
        })?;
        let name = inside(name)?;
        if matches!(entry, Entry::Folder) {
            return self.make_folder(&name);
        }
        ensure!(!self.folders.contains(&name), "a folder has the same name");
        self.make_folder(name.parent().unwrap_or(Path::new("")))?;
        if !matches!(entry, Entry::Symlink(_)) {
            self.refuse_link(&name)?;
        }
        let path = self.root.join(&name);
        match entry {
            Entry::Folder => {}
            Entry::File { size, is_executable, modified, content } => {
                let mut file = replacing(&path, || create_read_only(&path, is_executable))?;
                self.copy(content, &mut file, size)?;
                // Some programs compare times to tell whether what they compiled ahead is still good.
                let _ = modified.map(|time| file.set_modified(time));
            }
            Entry::Symlink(text) => {
                files::remove(&path)?;
                self.links.insert(name, text);
            }
            Entry::HardLink(target) => {
                let first = inside(&target).with_context(|| format!("it is a hard link to {target:?}"))?;
                if let Some(text) = self.links.get(&first).cloned() {
                    files::remove(&path)?;
                    self.links.insert(name, text);
                } else if first != name {
                    first.ancestors().try_for_each(|folder| self.refuse_link(folder))?;
                    let first = self.root.join(first);
                    ensure!(first.is_file(), "it is a hard link to {target:?}, which is no earlier file");
                    replacing(&path, || fs::hard_link(&first, &path))?;
                }
            }
        }
        Ok(())
    }

    /// Makes the symlinks below `prefix`, checks that each stays there, and returns that folder.
    pub(super) fn finish(self, prefix: &Path) -> Result<PathBuf> {
        if !self.folders.contains(prefix) {
            bail!("it has no folder {prefix:?}, which `strip-prefix` names\nhelp: {}", self.prefixes_near(prefix));
        }
        let top: PathBuf = self.root.join(prefix).components().collect();
        let links = || self.links.iter().filter(|(name, _)| name.starts_with(prefix));
        let outside = |name: &Path, text: &Path| format!("the link {name:?} leads outside the archive, to {text:?}");
        for (name, text) in links() {
            let is_relative = !matches!(text.components().next(), Some(Component::RootDir | Component::Prefix(_)));
            ensure!(is_relative, outside(name, text));
            let place = self.root.join(name);
            // Where symlinks are refused, one to a file can still be another name of that file.
            let instead = |refusal| fs::hard_link(self.file_behind(&place, &top).ok_or(refusal)?, &place);
            files::symlink(text, &place)
                .or_else(instead)
                .with_context(|| format!("cannot unpack the link {name:?}"))?;
        }
        // Only now can they be followed, as one may lead through another.
        for (name, text) in links() {
            let route = PathResolution::of(&self.root.join(name));
            let stays = !route.detours.contains(&top) && route.end.strip_prefix(&top).is_ok_and(never_climbs_out);
            ensure!(stays, outside(name, text));
        }
        Ok(top)
    }

    /// The file below `top` that `place` would lead to once every link is made.
    fn file_behind(&self, place: &Path, top: &PathBuf) -> Option<PathBuf> {
        let link_at = |path: &Path| self.links.get(path.strip_prefix(self.root).ok()?).cloned();
        let route = PathResolution::with(place, true, |path| {
            link_at(path).map_or_else(|| PathComponentKind::at(path), PathComponentKind::Link)
        });
        let stays = !route.detours.contains(top) && route.end.starts_with(top);
        Some(route.end).filter(|end| stays && route.missing == 0 && end.is_file())
    }

    fn make_folder(&mut self, name: &Path) -> Result<()> {
        let missing: Vec<_> = name.ancestors().take_while(|folder| !self.folders.contains(*folder)).collect();
        for folder in missing.into_iter().rev() {
            self.refuse_link(folder)?;
            self.limits.check_entries(self.folders.len() as u64).context("the archive is too large")?;
            let path = self.root.join(folder);
            let made = fs::create_dir(&path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) });
            made.with_context(|| format!("cannot make the folder {folder:?}"))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }

    fn refuse_link(&self, name: &Path) -> Result<()> {
        ensure!(!self.links.contains_key(name), "it goes through the link {name:?}, which could lead outside");
        Ok(())
    }

    fn copy(&mut self, content: &mut dyn Read, file: &mut File, size: u64) -> Result<()> {
        let mut left = size;
        loop {
            let count = content.read(&mut self.buffer)?;
            if count == 0 {
                ensure!(left == 0, "the archive ends in the middle of it");
                return Ok(());
            }
            left = left.checked_sub(count as u64).context("it is larger than the archive says")?;
            file.write_all(&self.buffer[..count])?;
        }
    }

    /// Names the folders at the depth where `prefix` goes wrong.
    fn prefixes_near(&self, prefix: &Path) -> String {
        let children = |parent: &Path| {
            let mut found: Vec<_> = self.folders.iter().filter(|folder| folder.parent() == Some(parent)).collect();
            found.sort_unstable();
            Some(found).filter(|found| !found.is_empty())
        };
        let Some(found) = prefix.ancestors().find_map(children) else {
            return "it has no folders at all; remove `strip-prefix`".to_owned();
        };
        let shown: Vec<_> =
            found.iter().take(MOST_PREFIXES_SHOWN).map(|folder| format!("{:?}", files::slashed(folder))).collect();
        let more =
            if found.len() > shown.len() { format!(" and {} more", found.len() - shown.len()) } else { String::new() };
        format!("the prefixes that exist are {}{more}", shown.join(", "))
    }
}

/// `name` without its `.` parts, if it is a path down from the top.
fn inside(name: &Path) -> Result<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        // To Windows, a colon means a drive or a hidden stream.
        Component::Normal(part) if !(cfg!(windows) && part.as_encoded_bytes().contains(&b':')) => Ok(part),
        Component::ParentDir => bail!("its `..` could lead outside the archive"),
        _ => bail!("an absolute path leads outside the archive"),
    });
    parts.collect()
}

/// For the part of a dangling link that cannot be followed.
fn never_climbs_out(path: &Path) -> bool {
    let step = |depth: usize, part| if part == Component::ParentDir { depth.checked_sub(1) } else { Some(depth + 1) };
    path.components().try_fold(0, step).is_some()
}

fn replacing<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => fs::remove_file(path).and_then(|()| create()),
        other => other,
    }
}

fn create_read_only(path: &Path, is_executable: bool) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;
        File::options().write(true).create_new(true).mode(if is_executable { 0o555 } else { 0o444 }).open(path)
    }
    #[cfg(not(unix))]
    File::create_new(path).and_then(|file| make_read_only(&file, is_executable).map(|()| file))
}

/// Takes away the right to write, and lets whoever may read an executable run it.
pub(super) fn make_read_only(file: &File, is_executable: bool) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(true);
    #[cfg(unix)]
    if is_executable {
        use std::os::unix::fs::PermissionsExt;
        permissions.set_mode(permissions.mode() | (permissions.mode() & 0o444) >> 2);
    }
    #[cfg(not(unix))]
    let _ = is_executable;
    file.set_permissions(permissions)
}
