//! Mounting overlays. Whiteouts mask the real workspace, and a run's writes go to a layer that is thrown away.

use std::collections::BTreeSet;
use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rustix::fs::{AtFlags, CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::MountFlags;

use super::look_up_recorder::LookUpRecorder;
use crate::files::RawPath;
use crate::sandbox::job::{HiddenEntries, SandboxSpec};
use crate::sandbox::layout::is_below;

/// A tmpfs in the scratch folder, for layers. A layer on the workspace's own file system would overlap the workspace.
pub(super) const STAGE: &str = "stage";
const MASK: &str = "stage/mask";
const EMPTY: &str = "stage/empty";
/// The layer with the subfolders of `/tmp` in which failed look-ups are recorded.
const TMP_FOLDERS: &str = "stage/tmp-folders";
const WHITEOUT: &str = "stage/whiteout";

pub(super) struct OverlayMounts<'a> {
    spec: &'a SandboxSpec,
    mounted: usize,
    /// The folder for upper layers. It is on disk, unless the disk is itself an overlay or lacks extended attributes.
    writes: &'static str,
    /// Whether the scratch folder is in memory, where the kernel keeps no record of a name that was not found.
    forgets_failed_looks: bool,
    /// The FUSE layer that records failed look-ups. `None` if it is not needed, or cannot be mounted.
    pub(super) mirror: Option<LookUpRecorder>,
    /// The upper layer of each folder of the workspace that is an overlay.
    pub(super) of_workspace: Vec<(PathBuf, File)>,
}

impl<'a> OverlayMounts<'a> {
    pub(super) fn new(spec: &'a SandboxSpec) -> Result<Self> {
        const IN_MEMORY: [u32; 2] = [0x0102_1994, 0x8584_58F6];
        fs::create_dir(EMPTY)?;
        // Without extended attributes, a folder of the lower layer cannot be removed and made again.
        let has_attributes =
            |folder| rustix::fs::getxattr(folder, "user.probe", &mut [0; 0][..]) != Err(Errno::OPNOTSUPP);
        let writes = if has_attributes(".") || !has_attributes(STAGE) { "." } else { STAGE };
        let forgets_failed_looks = IN_MEMORY.contains(&(rustix::fs::statfs(".")?.f_type as u32));
        let mirror = spec.tells_names.then(LookUpRecorder::mount).and_then(Result::ok);
        Ok(Self { spec, mounted: 0, writes, forgets_failed_looks, mirror, of_workspace: Vec::new() })
    }

    /// Mounts the scratch `folder` at `point` as the run's `/tmp`. The mount is an overlay if the mirror has to record
    /// the names that are sought in it, or if it needs a name cache of its own.
    pub(super) fn mount_tmp(&mut self, folder: &Path, point: &Path) -> Result<()> {
        let mount_over = |lower: &str| -> Result<()> {
            let work = crate::files::with_suffix(folder, "-work");
            fs::create_dir_all(&work)?;
            let places = format!("lowerdir={lower},upperdir={},workdir={}", folder.display(), work.display());
            let options = CString::new(places + ",userxattr,volatile,index=off,xino=on")?;
            rustix::mount::mount("overlay", point, "overlay", MountFlags::empty(), &*options)
                .context("cannot mount an overlay")
        };
        if let Some(mirror) = &self.mirror {
            for inside in self
                .spec
                .withheld_folders
                .iter()
                .filter_map(|withheld_folder| withheld_folder.seen_at.strip_prefix("/tmp").ok())
            {
                fs::create_dir_all(Path::new(TMP_FOLDERS).join(inside))?;
            }
            fs::create_dir_all(TMP_FOLDERS)?;
            if mount_over(&mirror.below(TMP_FOLDERS.as_ref(), "/tmp".as_ref())?).is_ok() {
                return Ok(());
            }
            mirror.take_back();
        }
        if self.forgets_failed_looks {
            mount_over(EMPTY)
        } else {
            Ok(rustix::mount::mount_bind_recursive(folder, point)?)
        }
    }

    /// Mounts an overlay of the host's `folder` at `point`. The overlay takes writes and has a name cache of its own.
    pub(super) fn mount_supplied(&mut self, folder: &Path, point: &Path) -> Result<()> {
        let writes = self.writes;
        let mounted = self.mount(&by_descriptor(&File::open(folder)?), "", point);
        // The failure says nothing of where upper layers can go. Later overlays still need a fresh number.
        if mounted.is_err() {
            self.writes = writes;
            self.mounted += 1;
        }
        mounted.map(drop)
    }

    /// Shows a copy of a `file` of the host at `point`. The copy is in memory, as the file may hold a secret.
    pub(super) fn mount_copy(&mut self, file: &Path, point: &Path) -> Result<()> {
        let copy = PathBuf::from(format!("{STAGE}/copy-{}", self.mounted));
        self.mounted += 1;
        fs::copy(file, &copy)?;
        copy_attributes(file, &copy)?;
        Ok(rustix::mount::mount_bind(copy, point)?)
    }

    /// Shows a `folder` of small files, some of them mounts, at `point` with a name cache of its own. Only root can use
    /// such a folder as a layer. Otherwise the files are copied, and the subfolders are returned still empty.
    pub(super) fn mount_settings(
        &mut self,
        folder: &Path,
        point: &Path,
        mounts: &[PathBuf],
    ) -> io::Result<Vec<PathBuf>> {
        let copies = PathBuf::from(format!("{STAGE}/copy-{}", self.mounted));
        self.mounted += 1;
        fs::create_dir(&copies)?;
        copy_attributes(folder, &copies)?;
        let copy = |path: &Path| {
            let place = copies.join(path.file_name().unwrap_or_default());
            match path.symlink_metadata()? {
                _ if place.symlink_metadata().is_ok() => Ok(()),
                found if found.is_dir() => fs::create_dir(place),
                found if found.is_symlink() => crate::files::copy(path, &place),
                found if found.is_file() && fs::copy(path, &place).is_ok() => copy_attributes(path, &place),
                // The run could not have read this file either, so an unreadable stand-in will do.
                _ => File::create(&place)?.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o000)),
            }
        };
        if mounts.iter().all(|mount| mount.parent() == Some(folder) && mount.is_file()) {
            mounts.iter().try_for_each(|mount| copy(mount))?;
            let layer = File::open(folder)?;
            if mount_layers(&format!("{}:{}", copies.display(), by_descriptor(&layer)), point).is_ok() {
                return Ok(Vec::new());
            }
        }
        let mut entries: Vec<_> = crate::files::names_in(folder)?.iter().map(|name| folder.join(name)).collect();
        entries.iter().try_for_each(|entry| copy(entry))?;
        mount_read_only(&copies, point)?;
        entries.retain(|entry| entry.symlink_metadata().is_ok_and(|found| found.is_dir()));
        Ok(entries)
    }

    /// Like [`OverlayMounts::mount`], but adds the mirror as the lowest layer if that is possible.
    pub(super) fn mount_mirrored(&mut self, layers: &str, point: &Path, seen_at: &Path) -> Result<String> {
        if let Some(mirror) = self.mirror.take() {
            let below = mirror.below(lowest(layers), seen_at)?;
            if let Ok(upper) = self.mount(layers, &format!(":{below}"), point) {
                self.mirror = Some(mirror);
                return Ok(upper);
            }
            self.mounted += 1;
        }
        self.mount(layers, "", point)
    }

    /// Mounts an overlay at `point`, and returns its fresh layer for writes. `layers` is separated by colons, with the
    /// uppermost first. `more` is appended to that list.
    fn mount(&mut self, layers: &str, more: &str, point: &Path) -> Result<String> {
        let upper = format!("{}/upper-{}", self.writes, self.mounted);
        let work = format!("{}/work-{}", self.writes, self.mounted);
        fs::create_dir(&upper)?;
        fs::create_dir(&work)?;
        // An overlay's top folder takes its attributes from the upper layer.
        copy_attributes(lowest(layers), Path::new(&upper))?;
        let options = CString::new(format!(
            "lowerdir={layers}{more},upperdir={upper},workdir={work},userxattr,volatile,index=off"
        ))?;
        match rustix::mount::mount("overlay", point, "overlay", MountFlags::empty(), options.as_c_str()) {
            Err(Errno::INVAL) if self.writes != STAGE => {
                self.writes = STAGE;
                self.mount(layers, more, point)
            }
            result => {
                self.mounted += 1;
                result.map(|()| upper).map_err(|error| match error {
                    Errno::NODEV => anyhow!("this kernel has no overlay file system; try `sudo modprobe overlay`"),
                    Errno::INVAL => {
                        anyhow!("its file system cannot lie under an overlay, or the kernel is older than 5.12")
                    }
                    _ => super::refusal::refused("cannot mount an overlay")(error),
                })
            }
        }
    }

    pub(super) fn mount_workspace(&mut self, point: &Path) -> Result<()> {
        self.write_mask().context("cannot write the mask")?;
        self.mount_folder(&self.spec.workspace, point)
    }

    fn write_mask(&self) -> io::Result<()> {
        fs::create_dir(MASK)?;
        rustix::fs::mknodat(CWD, WHITEOUT, FileType::CharacterDevice, Mode::empty(), 0)?;
        let mut folders = BTreeSet::new();
        for mask in &self.spec.masks {
            let copy = self.in_mask(&mask.folder);
            fs::create_dir_all(&copy)?;
            let folder = File::open(copy)?;
            for name in self.masked(mask) {
                // A link costs less than a new device node.
                rustix::fs::linkat(CWD, WHITEOUT, &folder, name, AtFlags::empty())?;
            }
            folders.extend(mask.folder.ancestors().take_while(|above| above.starts_with(&self.spec.workspace)));
        }
        let is_built = |path: &Path| self.spec.out_dirs.iter().any(|folder| path.starts_with(folder));
        adopt(self.spec.foreign.iter().filter(|path| !is_built(path)), folders, &self.spec.workspace, MASK.as_ref())
    }

    /// Mounts a writable overlay of a build script's output `folder` at `point`.
    pub(super) fn mount_out_dir(&mut self, folder: &Path, point: &Path) -> Result<()> {
        let copies = format!("{STAGE}/copy-{}", self.mounted);
        let layer = File::open(self.spec.source_of(folder))?;
        fs::create_dir(&copies)?;
        adopt(self.spec.foreign.iter(), BTreeSet::new(), folder, copies.as_ref())?;
        self.mount(&format!("{copies}:{}", by_descriptor(&layer)), "", point).map(drop)
    }

    fn masked(&self, mask: &'a HiddenEntries) -> impl Iterator<Item = &'a OsString> + use<'a> {
        let undeclared = if self.spec.shows_undeclared { &[][..] } else { &mask.undeclared };
        undeclared.iter().chain(&mask.hidden)
    }

    fn in_mask(&self, folder: &Path) -> PathBuf {
        Path::new(MASK).join(folder.strip_prefix(&self.spec.workspace).expect("masks lie in the workspace"))
    }

    fn mount_folder(&mut self, folder: &Path, point: &Path) -> Result<()> {
        if self.spec.inner_mounts.iter().any(|inner| is_below(inner, folder)) {
            return self.mount_in_parts(folder, point);
        }
        // Layers are named by descriptor, since a path may contain the characters that separate mount options.
        let layers: Vec<_> =
            File::open(self.in_mask(folder)).into_iter().chain([File::open(self.spec.source_of(folder))?]).collect();
        self.cover(folder, &layers.iter().map(by_descriptor).collect::<Vec<_>>().join(":"), point)
    }

    fn cover(&mut self, folder: &Path, layers: &str, point: &Path) -> Result<()> {
        let upper = File::open(self.mount_mirrored(layers, point, folder)?)?;
        self.of_workspace.push((folder.strip_prefix(&self.spec.workspace)?.to_owned(), upper));
        Ok(())
    }

    /// A folder with a mount below it cannot be a layer. Its files are copied, and each folder in it
    /// becomes an overlay of its own.
    fn mount_in_parts(&mut self, folder: &Path, point: &Path) -> Result<()> {
        let copy = format!("{STAGE}/copy-{}", self.mounted);
        fs::create_dir(&copy)?;
        let mask = self.spec.masks.iter().find(|mask| *mask.folder == *folder);
        let masked: BTreeSet<_> = mask.into_iter().flat_map(|mask| self.masked(mask)).collect();
        let mut inner = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let kind = entry.file_type()?;
            let path = entry.path();
            let place = Path::new(&copy).join(&name);
            if masked.contains(&name) {
                continue;
            } else if kind.is_dir() {
                fs::create_dir(&place)?;
                inner.extend((!self.spec.build_folders.contains(&path)).then_some(name));
            } else if kind.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(&path)?, &place)?;
            } else if kind.is_file() {
                fs::copy(&path, &place).with_context(|| format!("cannot read {}", path.display()))?;
                copy_attributes(&path, &place)?;
            }
        }
        copy_attributes(folder, Path::new(&copy))?;
        self.cover(folder, &copy, point)?;
        inner.iter().try_for_each(|name| self.mount_folder(&folder.join(name), &point.join(name)))
    }
}

/// Copies the `foreign` paths below `top` into `layer`, where the current user owns them. The copies and the layer's
/// other `folders` get the attributes of the originals. A masked path is not copied, since a whiteout is in the way.
fn adopt<'p>(
    foreign: impl Iterator<Item = &'p RawPath>,
    mut folders: BTreeSet<&'p Path>,
    top: &Path,
    layer: &Path,
) -> io::Result<()> {
    let place = |path: &Path| layer.join(path.strip_prefix(top).expect("all of them lie below the top"));
    let copy = |path: &Path| {
        if path.is_dir() {
            return fs::create_dir_all(place(path));
        }
        let mut original = File::open(path)?;
        let copy = place(path);
        copy.parent().map_or(Ok(()), fs::create_dir_all)?;
        io::copy(&mut original, &mut File::create_new(&copy)?).map(drop).inspect_err(|_| _ = fs::remove_file(&copy))
    };
    for path in foreign.filter(|path| path.starts_with(top) && copy(path).is_ok()) {
        folders.extend(path.ancestors().take_while(|above| above.starts_with(top)));
    }
    folders.into_iter().try_for_each(|path| copy_attributes(path, &place(path)))
}

/// Shows `folder` at `point` as it is, but with a name cache of its own.
pub(super) fn mount_read_only(folder: &Path, point: &Path) -> io::Result<()> {
    // An overlay with no upper layer needs two lower ones.
    let layer = File::open(folder)?;
    mount_layers(&format!("{}:{EMPTY}", by_descriptor(&layer)), point)
}

fn mount_layers(layers: &str, point: &Path) -> io::Result<()> {
    // With `xino`, a listing would look every name up.
    let options = CString::new(format!("lowerdir={layers},userxattr,xino=off"))?;
    Ok(rustix::mount::mount("overlay", point, "overlay", MountFlags::RDONLY, options.as_c_str())?)
}

fn lowest(layers: &str) -> &Path {
    layers.rsplit(':').next().unwrap_or(layers).as_ref()
}

pub(super) fn by_descriptor(folder: &File) -> String {
    format!("/proc/self/fd/{}", folder.as_raw_fd())
}

/// A folder in an overlay has the mode and time of its uppermost layer.
fn copy_attributes(from: &Path, to: &Path) -> io::Result<()> {
    let original = fs::metadata(from)?;
    let copy = File::open(to)?;
    copy.set_modified(original.modified()?)?;
    copy.set_permissions(original.permissions())
}
