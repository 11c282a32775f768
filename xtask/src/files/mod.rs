//! File-system operations that several modules need.

mod rewrite;
mod stat;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(crate) use rewrite::{Rewriter, clear_leftovers};
pub(crate) use stat::{FileKind, FileStat, WrittenFile};

/// A path that can be serialised even where it is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "OsString", into = "OsString")]
pub(crate) struct RawPath(pub(crate) PathBuf);

impl From<OsString> for RawPath {
    fn from(text: OsString) -> Self {
        Self(text.into())
    }
}

impl From<RawPath> for OsString {
    fn from(path: RawPath) -> Self {
        path.0.into()
    }
}

impl From<&Path> for RawPath {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl Deref for RawPath {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.0
    }
}

impl std::borrow::Borrow<Path> for RawPath {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

/// A resolved path: where it leads, and the links and folders that it depends on along the way.
#[derive(Debug, Default)]
pub(crate) struct PathResolution {
    /// The resolved path, free of links and `..`. After a missing component, the rest stays as it was written.
    pub(crate) end: PathBuf,
    /// How many of the last components of `end` do not exist.
    pub(crate) missing: usize,
    /// Each link that was followed, with its text.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    /// Folders that were entered and then left through `..`.
    pub(crate) detours: Vec<PathBuf>,
}

/// What is found at one component of a path that is being resolved. The parent folder exists.
pub(crate) enum PathComponentKind {
    Missing,
    Plain,
    Link(PathBuf),
    /// The path is redirected to this other path, as if by a mount.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Moved(PathBuf),
}

impl PathComponentKind {
    pub(crate) fn at(path: &Path) -> Self {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => fs::read_link(path).map_or(Self::Plain, Self::Link),
            Ok(_) => Self::Plain,
            Err(_) => Self::Missing,
        }
    }
}

/// The kernel's limit on links in one path.
const MOST_LINKS: usize = 40;

impl PathResolution {
    /// Follows the absolute `path` as the kernel would.
    pub(crate) fn of(path: &Path) -> Self {
        Self::with(path, true, PathComponentKind::at)
    }

    /// Like [`PathResolution::of`], but `look` tells what is at each path, and a final link is followed only if `follow_last`.
    pub(crate) fn with(path: &Path, follow_last: bool, look: impl FnMut(&Path) -> PathComponentKind) -> Self {
        Self::confined(None, path, follow_last, look)
    }

    /// Like [`PathResolution::with`], but `root`, if it is given, takes the place of `/`.
    pub(crate) fn confined(
        root: Option<&Path>,
        path: &Path,
        follow_last: bool,
        mut look: impl FnMut(&Path) -> PathComponentKind,
    ) -> Self {
        let mut route = Self::default();
        let mut rest = path.to_owned();
        let mut moves = 0;
        'path: loop {
            let mut components = rest.components();
            while let Some(component) = components.next() {
                match component {
                    Component::CurDir => {}
                    Component::ParentDir if root == Some(&route.end) => {}
                    Component::RootDir if root.is_some() => route.end = root.unwrap_or(path).to_owned(),
                    Component::ParentDir if route.missing == 0 => {
                        route.detours.push(route.end.clone());
                        route.end.pop();
                    }
                    Component::Prefix(_) | Component::RootDir => route.end.push(component),
                    _ => {
                        route.end.push(component);
                        let follows = || follow_last || !components.as_path().as_os_str().is_empty();
                        let onward =
                            match if route.missing == 0 { look(&route.end) } else { PathComponentKind::Missing } {
                                PathComponentKind::Link(text) if follows() && route.links.len() < MOST_LINKS => {
                                    route.links.push((route.end.clone(), text.clone()));
                                    text
                                }
                                PathComponentKind::Moved(other) if moves < MOST_LINKS => {
                                    moves += 1;
                                    other
                                }
                                step => {
                                    route.missing += usize::from(matches!(step, PathComponentKind::Missing));
                                    continue;
                                }
                            };
                        route.end.pop();
                        rest = onward.join(components.as_path());
                        continue 'path;
                    }
                }
            }
            return route;
        }
    }

    /// The links that the route followed, and the folders that it left through `..`.
    #[cfg(target_os = "linux")]
    pub(crate) fn passed(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.links.iter().map(|(link, _)| link).chain(&self.detours)
    }

    pub(crate) fn exists(&self) -> bool {
        self.missing == 0
    }
}

/// Writes `path` atomically, by rename, so that no reader sees a part. For the user's files, use a [`Rewriter`].
pub(crate) fn publish(path: &Path, bytes: &[u8]) -> Result<()> {
    publish_with(path, |file| file.write_all(bytes))
}

pub(crate) fn publish_with(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        let mut file = unpublished_in(path.parent().unwrap_or(Path::new(".")))?;
        write(file.as_file_mut())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Makes a file in `folder` that is removed again unless it is given its real name.
pub(crate) fn unpublished_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    fs::create_dir_all(folder)?;
    // `File::create_new` leaves the mode to the umask, so other users of a shared folder can read.
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// Makes a new file that only the user can open, whatever the umask.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(path)
}

/// Makes `folder` if it is missing. If it holds nothing, it is marked as the cache of `owner`, for backup programs:
/// <https://bford.info/cachedir/>.
pub(crate) fn create_cache(folder: &Path, owner: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    if fs::read_dir(folder)?.next().is_none() {
        let tag = format!("Signature: 8a477f597d28d172789f06886806bc55\n# This folder is the cache of {owner}.\n");
        fs::write(folder.join("CACHEDIR.TAG"), tag)?;
    }
    Ok(())
}

/// Waits for an exclusive lock on the file at `path`, and holds it until the result is dropped.
pub(crate) fn lock(path: &Path) -> Result<File> {
    locked(path, File::lock)
}

/// Like [`lock`], but takes a shared lock, which others may hold at the same time.
pub(crate) fn lock_shared(path: &Path) -> Result<File> {
    locked(path, File::lock_shared)
}

fn locked(path: &Path, lock: fn(&File) -> io::Result<()>) -> Result<File> {
    let attempt = || {
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        let file = File::options().create(true).append(true).read(true).open(path)?;
        lock(&file).map(|()| file)
    };
    attempt().with_context(|| format!("cannot lock {}", path.display()))
}

/// Removes a file, link or folder, even one that a test left without permissions.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_up(path)?;
            fs::remove_dir_all(path)
        }),
        // Windows removes a link to a folder as a folder.
        _ => fs::remove_file(path).or_else(|error| fs::remove_dir(path).map_err(|_| error)),
    }
}

/// Renames a folder, or copies its files, links and folders to another file system.
pub(crate) fn move_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).or_else(|_| {
        walkdir::WalkDir::new(from).follow_root_links(false).into_iter().try_for_each(|entry| {
            let entry = entry?;
            let place: PathBuf = to.iter().chain(entry.path().iter().skip(from.iter().count())).collect();
            match entry.file_type() {
                kind if kind.is_dir() => fs::create_dir(place),
                kind if kind.is_symlink() => symlink(&fs::read_link(entry.path())?, &place),
                kind if kind.is_file() => fs::copy(entry.path(), place).map(drop),
                _ => Ok(()),
            }
        })
    })
}

fn open_up(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    {
        use std::os::windows::fs::{symlink_dir, symlink_file};
        const ERROR_PRIVILEGE_NOT_HELD: i32 = 1314;
        // Windows has two kinds of link, and wants its own separator in them.
        let target: PathBuf = target.components().collect();
        let is_folder = link.with_file_name(&target).is_dir();
        match if is_folder { symlink_dir(target, link) } else { symlink_file(target, link) } {
            Err(error) if error.raw_os_error() == Some(ERROR_PRIVILEGE_NOT_HELD) => {
                Err(io::Error::other(format!("{error}\nhelp: turn on Developer Mode, which allows symlinks")))
            }
            // Wine says that it made one, and makes nothing.
            Ok(()) if !link.is_symlink() => Err(io::Error::other("this system has no symlinks")),
            made => made,
        }
    }
}

/// Copies a file with its mode, or a link as a link.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() { symlink(&fs::read_link(from)?, to) } else { fs::copy(from, to).map(drop) }
}

/// Whether the file may be run. Windows keeps no such bit.
pub(crate) fn is_executable(found: &fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::mode(found) & 0o111 != 0;
    #[cfg(not(unix))]
    found.is_file()
}

/// The names in a folder, in no order.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

pub(crate) fn sorted_names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = names_in(folder)?;
    names.sort_unstable();
    Ok(names)
}

/// Creates a file, and fails if `path` exists. The umask limits the file's mode.
pub(crate) fn create_new(path: &Path, is_executable: bool) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_executable { 0o777 } else { 0o666 });
    #[cfg(not(unix))]
    let _ = is_executable;
    options.write(true).create_new(true).open(path)
}

/// `path` with `suffix` added to its last component.
pub(crate) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut text = path.as_os_str().to_owned();
    text.push(suffix);
    text.into()
}

/// A path as reports write it: with `/` on every system, and `.` for the empty one.
pub(crate) fn slashed(path: &Path) -> String {
    if path.as_os_str().is_empty() {
        ".".to_owned()
    } else {
        path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_route_names_links_detours_and_what_is_missing() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        symlink(Path::new("a/b"), &root.join("link")).unwrap();

        let route = PathResolution::of(&root.join("link/../c/d"));
        assert_eq!(route.end, root.join("a/c/d"));
        assert_eq!(route.missing, 2);
        assert_eq!(route.links, [(root.join("link"), "a/b".into())]);
        assert_eq!(route.detours, [root.join("a/b")]);

        let unfollowed = PathResolution::with(&root.join("link"), false, PathComponentKind::at);
        assert_eq!(unfollowed.end, root.join("link"));
    }

    #[test]
    fn a_route_through_a_loop_ends() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().canonicalize().unwrap().join("loop");
        symlink(Path::new("loop"), &link).unwrap();
        assert_eq!(PathResolution::of(&link).links.len(), MOST_LINKS);
    }
}
