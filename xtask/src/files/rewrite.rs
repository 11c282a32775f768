//! Rewrites the user's files. Each keeps its owner, group and mode, and what a killed run leaves is cleared later.
//!
//! New content is written under a temporary name beside its file, and then renamed. Each folder that gets such a name
//! is first listed in a journal in the top folder, which is locked while it is in use. A process that finds an unlocked
//! journal removes the temporary files from the folders in it.

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use data_rules::TEMPORARY_PREFIX;
use tempfile::{Builder, TempDir};

use super::{PathResolution, RawPath};
use system::{give_owner, has_other_names, is_at, mode_after};

/// Writes files in and below one folder. A second rewriter for that folder blocks on writing until this one is dropped.
pub(crate) struct Rewriter {
    top: PathBuf,
    journal: Option<RewriteJournal>,
    /// The folders that this rewriter has written in.
    folders: HashSet<PathBuf>,
    prefix: String,
}

/// Removes the temporary files that a killed [`Rewriter`] for `top` left, as far as this user is allowed to.
pub(crate) fn clear_leftovers(top: &Path) {
    if let Ok(file) = File::open(top.join(TEMPORARY_PREFIX))
        && file.try_lock().is_ok()
    {
        let _ = recover(top, file);
    }
}

impl Rewriter {
    pub(crate) fn new(top: &Path) -> Self {
        Self {
            top: PathResolution::of(top).end,
            journal: None,
            folders: HashSet::new(),
            prefix: format!("{TEMPORARY_PREFIX}-"),
        }
    }

    /// Writes `bytes` to the file at `path`. If `path` is a symlink, the link stays and its target is written.
    pub(crate) fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        let place = PathResolution::of(path).end;
        self.put(&place, &mut io::Cursor::new(bytes), None).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Copies the file or symlink `source` to `place`. An existing file keeps its mode, but for the executable bits.
    pub(crate) fn copy(&mut self, source: &Path, place: &Path) -> io::Result<()> {
        let found = source.symlink_metadata()?;
        if !found.is_symlink() {
            return self.put(place, &mut File::open(source)?, Some(&found));
        }
        let folder = folder_of(place);
        let text = fs::read_link(source)?;
        let link = self.prepare(folder)?.make_in(folder, |link| super::symlink(&text, link))?;
        if let Ok(old) = place.symlink_metadata() {
            // The owner of a symlink has no effect, so a failure to set it is ignored.
            let _ = give_owner(link.path(), &old);
        }
        Ok(link.persist(place)?)
    }

    /// Makes a folder in `parent` that is removed on drop. It has to be dropped before the rewriter is.
    pub(crate) fn temporary_folder(&mut self, parent: &Path) -> io::Result<TempDir> {
        self.prepare(parent)?.tempdir_in(parent)
    }

    fn put(&mut self, place: &Path, content: &mut (impl Read + Seek), like: Option<&Metadata>) -> io::Result<()> {
        let Some(old) = place.symlink_metadata().ok().filter(Metadata::is_file) else {
            return self.replace(place, content, None, like.map(Metadata::permissions));
        };
        let mode = mode_after(&old, like);
        // Replacing the file by rename would lose its hard links and extended attributes.
        if !(has_other_names(&old) || has_attributes(place)) {
            match self.replace(place, content, Some(&old), Some(mode.clone())) {
                Err(error) if is_refusal(&error) => {}
                done => return done,
            }
        }
        overwrite(place, content, mode)
    }

    fn replace(
        &mut self,
        place: &Path,
        content: &mut impl Read,
        old: Option<&Metadata>,
        mode: Option<Permissions>,
    ) -> io::Result<()> {
        let folder = folder_of(place);
        let builder = self.prepare(folder)?;
        // A file that gets an explicit mode stays private until then. Otherwise the umask decides.
        let mut file = match mode {
            Some(_) => builder.tempfile_in(folder)?,
            None => builder.make_in(folder, |path| File::create_new(path))?,
        };
        if let Some(old) = old {
            give_owner(file.path(), old)?;
        }
        io::copy(content, file.as_file_mut())?;
        if let Some(mode) = mode {
            file.as_file().set_permissions(mode)?;
        }
        Ok(file.persist(place).map(drop)?)
    }

    /// Journals and clears `folder` on first use, and returns a builder of temporary files.
    fn prepare(&mut self, folder: &Path) -> io::Result<Builder<'_, 'static>> {
        fs::create_dir_all(folder)?;
        // Resolve links, or a second path to the same folder would clear temporary files that are in use.
        let folder = &PathResolution::of(folder).end;
        if !self.folders.contains(folder) {
            if self.folders.is_empty() {
                // A read-only top folder gets no journal. Leftovers then stay until the next write in their folder.
                self.journal = RewriteJournal::start(&self.top)
                    .map(Some)
                    .or_else(|error| if is_refusal(&error) { Ok(None) } else { Err(error) })?;
            }
            if let Some(journal) = &mut self.journal {
                journal.add(folder.strip_prefix(&self.top).unwrap_or(folder))?;
            }
            clear(folder);
            self.folders.insert(folder.to_owned());
        }
        let mut builder = Builder::new();
        builder.prefix(&self.prefix);
        Ok(builder)
    }
}

struct RewriteJournal {
    path: PathBuf,
    /// The open journal file, which stays locked until it is dropped.
    file: File,
}

impl RewriteJournal {
    fn start(top: &Path) -> io::Result<Self> {
        let path = top.join(TEMPORARY_PREFIX);
        loop {
            match File::create_new(&path) {
                Ok(file) => {
                    file.lock()?;
                    // Another run may have removed the file as a leftover before we locked it.
                    if is_at(&file, &path) {
                        return Ok(Self { path, file });
                    }
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match File::open(&path) {
                    Ok(other) => other.lock().and_then(|()| recover(top, other))?,
                    Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
                    Err(error) => return Err(error),
                },
                Err(error) => return Err(error),
            }
        }
    }

    fn add(&mut self, folder: &Path) -> io::Result<()> {
        self.file.write_all(&postcard::to_stdvec(&RawPath::from(folder)).map_err(io::Error::other)?)
    }
}

impl Drop for RewriteJournal {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Clears the folders listed in a `journal` that the caller has locked, then removes it. Does nothing if it is gone.
fn recover(top: &Path, mut journal: File) -> io::Result<()> {
    let path = top.join(TEMPORARY_PREFIX);
    if !is_at(&journal, &path) {
        return Ok(());
    }
    let mut bytes = Vec::new();
    journal.read_to_end(&mut bytes)?;
    let mut rest = &bytes[..];
    while let Ok((folder, after)) = postcard::take_from_bytes::<RawPath>(rest) {
        clear(&top.join(&*folder));
        rest = after;
    }
    fs::remove_file(path)
}

/// Removes the temporary names in `folder`, but not a journal.
fn clear(folder: &Path) {
    for name in super::names_in(folder).unwrap_or_default() {
        if name.as_encoded_bytes().strip_prefix(TEMPORARY_PREFIX.as_bytes()).is_some_and(|rest| rest.starts_with(b"-"))
        {
            let _ = super::remove(&folder.join(name));
        }
    }
}

/// Overwrites a file in place. Bytes past the old end are written first, so that a full disk leaves the file intact.
fn overwrite(place: &Path, content: &mut (impl Read + Seek), mode: Permissions) -> io::Result<()> {
    let mut file = File::options().write(true).open(place)?;
    let old = file.metadata()?;
    let length = content.seek(SeekFrom::End(0))?;
    if mode != old.permissions() {
        file.set_permissions(mode)?;
    }
    let shared = old.len().min(length);
    content.seek(SeekFrom::Start(shared))?;
    file.seek(SeekFrom::Start(shared))?;
    io::copy(content, &mut file).inspect_err(|_| drop(file.set_len(old.len())))?;
    content.rewind().and(file.rewind())?;
    io::copy(&mut content.take(shared), &mut file)?;
    file.set_len(length)
}

/// True if `error` means that the folder takes no new file, the owner cannot be set, or the file is a mount point.
fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | InvalidInput)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// True if the file has an ACL or other extended attribute. Security labels do not count, as a new file gets its own.
#[cfg(target_os = "linux")]
fn has_attributes(path: &Path) -> bool {
    let mut names = [0; 1024];
    match rustix::fs::listxattr(path, &mut names[..]) {
        Ok(length) => names[..length].split_inclusive(|byte| *byte == 0).any(|name| !name.starts_with(b"security.")),
        Err(error) => error == rustix::io::Errno::RANGE,
    }
}

#[cfg(not(target_os = "linux"))]
fn has_attributes(_: &Path) -> bool {
    false
}

#[cfg(unix)]
mod system {
    use std::fs::{File, Metadata, Permissions};
    use std::io;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
    use std::path::Path;

    use crate::files::is_executable;

    pub(super) fn give_owner(path: &Path, old: &Metadata) -> io::Result<()> {
        let new = path.symlink_metadata()?;
        // Some file systems refuse `chown` even when the owner stays the same.
        if (new.uid(), new.gid()) == (old.uid(), old.gid()) {
            Ok(())
        } else {
            lchown(path, Some(old.uid()), Some(old.gid()))
        }
    }

    pub(super) fn has_other_names(found: &Metadata) -> bool {
        found.nlink() > 1
    }

    pub(super) fn is_at(file: &File, path: &Path) -> bool {
        let identity = |found: io::Result<Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
        identity(file.metadata()) == identity(path.metadata())
    }

    /// The mode of `old`, with the executable bits set or cleared to match `like`.
    pub(super) fn mode_after(old: &Metadata, like: Option<&Metadata>) -> Permissions {
        Permissions::from_mode(match like.map(is_executable).filter(|wanted| *wanted != is_executable(old)) {
            Some(true) => old.mode() | ((old.mode() & 0o444) >> 2),
            Some(false) => old.mode() & !0o111,
            None => old.mode(),
        })
    }
}

#[cfg(not(unix))]
mod system {
    use std::fs::{File, Metadata, Permissions};
    use std::io;
    use std::path::Path;

    pub(super) fn give_owner(_: &Path, _: &Metadata) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn has_other_names(_: &Metadata) -> bool {
        false
    }

    pub(super) fn is_at(_: &File, path: &Path) -> bool {
        path.exists()
    }

    pub(super) fn mode_after(old: &Metadata, _: Option<&Metadata>) -> Permissions {
        old.permissions()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;
    use crate::files::{sorted_names_in, symlink};

    /// Says that the calling test could not run here, in a way that the harness does not capture.
    /// Where `RUNFILES_TEST_MAY_SKIP` is set, as in CI, a test that it does not name fails instead.
    #[cfg(target_os = "linux")]
    #[track_caller]
    fn skipped(why: &str) {
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        if let Ok(excused) = std::env::var("RUNFILES_TEST_MAY_SKIP") {
            assert!(
                excused.split_whitespace().any(|name| name == test),
                "this test may not be skipped here, but {why}"
            );
        }
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {why}");
    }

    #[test]
    fn what_a_killed_run_left_is_cleared_but_not_what_a_live_one_uses() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().join("top");
        let moved = folder.path().join("moved");
        let mut rewriter = Rewriter::new(&top);
        rewriter.write(&top.join("a/kept"), b"").unwrap();
        let left = rewriter.temporary_folder(&top.join("a")).unwrap().keep();
        clear_leftovers(&top);
        assert!(left.exists());

        // As a kill does, this gives up the lock and removes nothing.
        rewriter.journal.as_ref().unwrap().file.unlock().unwrap();
        std::mem::forget(rewriter);
        fs::rename(&top, &moved).unwrap();
        clear_leftovers(&moved);
        assert_eq!(sorted_names_in(&moved).unwrap(), ["a"]);
        assert_eq!(sorted_names_in(&moved.join("a")).unwrap(), ["kept"]);
    }

    #[test]
    fn a_folder_may_be_reached_by_two_paths() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        symlink(Path::new("."), &link).unwrap();
        let mut rewriter = Rewriter::new(&link);
        let fresh = rewriter.temporary_folder(&link).unwrap();
        rewriter.write(&link.join("file"), b"").unwrap();
        assert!(fresh.path().exists());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn another_member_of_the_group_leaves_the_owner_and_needs_no_writable_folder() {
        use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_uid};
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        let [shared, in_closed, private] = ["shared", "closed/shared", "private"].map(|name| top.join(name));
        fs::create_dir(top.join("closed")).unwrap();
        [&shared, &in_closed, &private].iter().for_each(|path| fs::write(path, "old").unwrap());
        for (path, mode) in
            [(top, 0o770), (&top.join("closed"), 0o750), (&shared, 0o660), (&in_closed, 0o660), (&private, 0o640)]
        {
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            if std::os::unix::fs::chown(path, Some(4001), Some(4002)).is_err() {
                return skipped("this user cannot give a file away");
            }
        }
        let as_member = || {
            set_thread_groups(&[Gid::from_raw(4002)]).and_then(|()| set_thread_uid(Uid::from_raw(4003))).unwrap();
            [&shared, &in_closed, &private].map(|path| Rewriter::new(top).write(path, b"new").is_ok())
        };
        assert_eq!(std::thread::scope(|scope| scope.spawn(as_member).join().unwrap()), [true, true, false]);
        for (path, text, mode) in [(&shared, "new", 0o660), (&in_closed, "new", 0o660), (&private, "old", 0o640)] {
            let found = path.metadata().unwrap();
            assert_eq!((found.uid(), found.gid(), found.mode() & 0o7777), (4001, 4002, mode));
            assert_eq!(fs::read_to_string(path).unwrap(), text);
        }
        assert_eq!(sorted_names_in(top).unwrap(), ["closed", "private", "shared"]);
    }

    #[test]
    fn writers_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path();
        std::thread::scope(|scope| {
            for name in ["a", "b", "c"] {
                scope.spawn(move || {
                    for _ in 0..100 {
                        clear_leftovers(top);
                        Rewriter::new(top).write(&top.join(name), name.as_bytes()).unwrap();
                    }
                });
            }
        });
        assert_eq!(sorted_names_in(top).unwrap(), ["a", "b", "c"]);
    }

    #[test]
    fn links_and_the_mode_stay() {
        let folder = tempfile::tempdir().unwrap();
        let [file, soft, hard, script] = ["file", "soft", "hard", "script"].map(|name| folder.path().join(name));
        let mode = || file.metadata().unwrap().mode() & 0o7777;
        for (path, mode) in [(&file, 0o640), (&script, 0o700)] {
            fs::write(path, "before").unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
        symlink(Path::new("file"), &soft).unwrap();
        let mut rewriter = Rewriter::new(folder.path());
        rewriter.write(&soft, b"through").unwrap();
        assert_eq!((fs::read(&file).unwrap(), mode(), soft.is_symlink()), (b"through".into(), 0o640, true));

        fs::hard_link(&file, &hard).unwrap();
        for text in ["longer than before", "short"] {
            rewriter.write(&file, text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&hard).unwrap(), text);
        }
        rewriter.copy(&script, &file).unwrap();
        assert_eq!(mode(), 0o750);
    }
}
