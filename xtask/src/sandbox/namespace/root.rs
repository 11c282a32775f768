//! Assembling the sandbox's root folder, and moving into it.
//!
//! Relative paths in this module start at the scratch folder, which is the working directory. The root is an overlay on
//! a skeleton of empty folders. The root is read-only, except for the parts that serve as build folders.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind, mount_bind_recursive, mount_change,
};

use super::host::{HostWatch, cannot_watch};
use super::look_up_recorder::LookUpRecorder;
use super::overlay::{self, OverlayMounts, STAGE};
use super::refusal::refused;
use super::writes::OverlayWrites;
use crate::action::TARGET_TMP;
use crate::files;
use crate::sandbox::job::SandboxSpec;
use crate::sandbox::layout::is_below;

const SKELETON: &str = "stage/skeleton";
const WRITABLE_ROOT: &str = "stage/writable";
const ROOT: &str = "stage/root";
/// The folder that holds the preloaded library and its journal.
const OBSERVER: &str = "stage/observer";
/// The devices that every machine has, and the links beside them.
const COMMON_DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [&str; 4] = ["fd", "stderr", "stdin", "stdout"];
/// A supplied file up to this size is copied so that the run can write to it. A larger file is read-only.
const LARGEST_COPY: u64 = 1 << 20;

/// What is mounted at one place.
enum MountSource {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// A folder whose writes are thrown away.
    Overlaid(PathBuf),
    /// The host's own file or folder at the same path. Writes to it are thrown away.
    Supplied,
    /// A folder in the scratch folder.
    Scratch(PathBuf),
    /// A build folder's part of the skeleton.
    Skeleton,
    Workspace,
    Proc,
}

pub(super) fn enter(spec: &SandboxSpec, scratch: &Path) -> Result<(HostWatch, OverlayWrites, Option<LookUpRecorder>)> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .map_err(refused("cannot make mounts private"))?;
    std::env::set_current_dir(scratch)?;
    fs::create_dir(STAGE)?;
    mount("tmpfs", STAGE, "tmpfs", MountFlags::empty(), Some(c"size=0,nr_inodes=0"))
        .map_err(refused("cannot mount a tmpfs"))?;
    for folder in [SKELETON, WRITABLE_ROOT, ROOT, OBSERVER] {
        fs::create_dir(folder)?;
    }

    let mounts = plan(spec);
    lay_out(spec, &mounts)?;
    let mut overlays = OverlayMounts::new(spec)?;
    overlays.mount_mirrored(SKELETON, WRITABLE_ROOT.as_ref(), "/".as_ref())?;
    mount_bind(WRITABLE_ROOT, ROOT)?;
    make_read_only(Path::new(ROOT))?;
    // Otherwise mounting a folder above the scratch folder would show the sandbox inside itself.
    mount_change(ROOT, MountPropagationFlags::UNBINDABLE)?;
    let mut host = HostWatch { files: spec.watched_sources.clone(), ..HostWatch::default() };
    for (place, source) in &mounts {
        attach(place, source, &mut overlays)
            .with_context(|| format!("cannot mount {} in the sandbox", place.display()))?;
        if let (MountSource::ReadOnly(_), Some(inner_mounts)) = (source, spec.watched.get(place)) {
            watch(place, inner_mounts, &mut overlays, &mut host);
        } else if let MountSource::Supplied = source {
            supply(place, &spec.supplied[place], &mut overlays, &mut host);
        }
    }

    let writes = OverlayWrites { scratch: File::open(".")?, layers: overlays.of_workspace };
    std::env::set_current_dir(ROOT)?;
    rustix::process::pivot_root(".", ".").map_err(refused("cannot change the root folder"))?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    mount_change("/", MountPropagationFlags::PRIVATE)?;
    std::env::set_current_dir("/")?;
    Ok((host, writes, overlays.mirror))
}

/// Returns the mounts by path. In that order, each mount comes after the mounts that contain it.
fn plan(spec: &SandboxSpec) -> BTreeMap<PathBuf, MountSource> {
    let mut mounts: BTreeMap<_, _> =
        spec.host.iter().map(|path| (path.clone(), MountSource::ReadOnly(path.clone()))).collect();
    mounts.extend([
        (
            "/proc".into(),
            if spec.shipped.is_some() { MountSource::Writable("/proc".into()) } else { MountSource::Proc },
        ),
        ("/tmp".into(), MountSource::Scratch("tmp".into())),
        ("/var/tmp".into(), MountSource::Scratch("var-tmp".into())),
        (spec.workspace.clone(), MountSource::Workspace),
        (crate::sandbox::preload::folder_inside(), MountSource::Writable(OBSERVER.into())),
    ]);
    mounts.extend(spec.supplied.keys().map(|path| (path.clone(), MountSource::Supplied)));
    mounts.extend(spec.aliases.iter().map(|(place, real)| (place.clone(), MountSource::Writable(real.clone()))));
    let devices = if spec.has_few_devices { &COMMON_DEVICES[..] } else { &[""] };
    let devices = devices.iter().map(|name| Path::new("/dev").join(name).components().collect::<PathBuf>());
    mounts
        .extend(devices.filter(|device| device.exists()).map(|device| (device.clone(), MountSource::Writable(device))));
    if fs::symlink_metadata("/dev/shm").is_ok_and(|found| found.is_dir()) {
        mounts.insert("/dev/shm".into(), MountSource::Scratch("shm".into()));
    }
    for folder in &spec.build_folders {
        let source = if spec.build_is_open { MountSource::Writable(folder.clone()) } else { MountSource::Skeleton };
        mounts.insert(folder.clone(), source);
    }
    if !spec.build_is_open {
        let others = spec.other_programs.iter().filter(|path| spec.discover && path.exists()).map(|path| (path, path));
        mounts.extend(
            others.chain(&spec.built).map(|(place, from)| (place.clone(), MountSource::ReadOnly(from.clone()))),
        );
        mounts.extend(spec.inner_build.iter().map(|folder| (folder.clone(), MountSource::Writable(folder.clone()))));
        mounts.extend(spec.out_dirs.iter().map(|folder| (folder.clone(), MountSource::Overlaid(folder.clone()))));
    }
    for (index, place) in spec.target_tmp.iter().enumerate().filter(|(_, place)| !spec.build_is_open || place.is_dir())
    {
        mounts.insert(place.clone(), MountSource::Scratch(format!("{TARGET_TMP}{index}").into()));
    }

    // A path that the mount above it already shows needs no mount of its own.
    let is_shown = |place: &Path| match holder(&mounts, place) {
        Some((above, MountSource::ReadOnly(from))) => {
            above == from && (spec.watched.contains_key(above) || !spec.watched.contains_key(place))
        }
        Some((_, MountSource::Writable(_) | MountSource::Overlaid(_))) => true,
        _ => false,
    };
    let needless = |(place, source): &(&PathBuf, &MountSource)| {
        matches!(source, MountSource::ReadOnly(from) if from == *place) && is_shown(place)
    };
    let needless: Vec<_> = mounts.iter().filter(needless).map(|(place, _)| place.clone()).collect();
    for place in needless {
        mounts.remove(&place);
    }
    mounts
}

/// The nearest mount above `place`.
fn holder<'a>(mounts: &'a BTreeMap<PathBuf, MountSource>, place: &Path) -> Option<(&'a PathBuf, &'a MountSource)> {
    place.ancestors().skip(1).find_map(|above| mounts.get_key_value(above))
}

/// Makes each mount point and link, in the skeleton or scratch folder that will be visible at its path.
fn lay_out(spec: &SandboxSpec, mounts: &BTreeMap<PathBuf, MountSource>) -> Result<()> {
    let backing = |place: &Path| match holder(mounts, place) {
        None | Some((_, MountSource::Skeleton)) => Some(under(SKELETON, place)),
        Some((above, MountSource::Scratch(folder))) => Some(folder.join(place.strip_prefix(above).ok()?)),
        Some(_) => None,
    };
    for (place, source) in mounts {
        if let MountSource::Scratch(folder) = source {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o1777))?;
        }
        let Some(point) = backing(place) else { continue };
        let made = match source {
            MountSource::ReadOnly(from) | MountSource::Writable(from) if !from.is_dir() => make_file(&point),
            MountSource::Supplied if !place.is_dir() => make_file(&point),
            _ => fs::create_dir_all(&point),
        };
        made.with_context(|| format!("cannot make a mount point for {}", place.display()))?;
    }
    let device_links = DEVICE_LINKS.iter().filter(|_| spec.has_few_devices).map(|name| Path::new("/dev").join(name));
    let device_links: BTreeMap<_, _> =
        device_links.filter_map(|link| Some((link.clone(), fs::read_link(link).ok()?))).collect();
    // Folders are made before links, so that no link takes the place of a folder on the way to another.
    make_withheld_folders(spec, mounts, backing)?;
    for (link, text) in spec.links.iter().chain(&device_links) {
        // A link that is in the way of another, or of a mount, leads to the same place.
        let _ = backing(link).map(|link| with_parents(&link, |link| std::os::unix::fs::symlink(text, link)));
    }
    Ok(())
}

/// Makes the folders in which the sandbox has to notice a failed look-up.
fn make_withheld_folders(
    spec: &SandboxSpec,
    mounts: &BTreeMap<PathBuf, MountSource>,
    backing: impl Fn(&Path) -> Option<PathBuf>,
) -> io::Result<()> {
    let guarded = spec.other_programs.iter().chain(&spec.bookkeeping).filter_map(|path| path.parent());
    let mut guarded: Vec<_> = guarded.collect();
    guarded.dedup();
    let is_made =
        |folder: &Path| mounts.range(folder.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(folder));
    let withheld_folders = spec.withheld_folders.iter().filter(|withheld_folder| {
        !is_made(&withheld_folder.seen_at)
            && !spec.links.contains_key(&withheld_folder.seen_at)
            && withheld_folder.real.is_dir()
    });
    let shipped = spec.shipped.iter().flat_map(|shipped| &shipped.folders).map(PathBuf::as_path);
    // Cargo would have made the folders of programs and of its own files, even if nothing is built yet.
    let folders = guarded.into_iter().chain(withheld_folders.map(|withheld_folder| &*withheld_folder.seen_at));
    folders.chain(shipped).filter_map(backing).try_for_each(fs::create_dir_all)
}

fn make_file(path: &Path) -> io::Result<()> {
    with_parents(path, |path| File::create(path).map(drop))
}

fn with_parents(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| make(path))
}

fn attach(place: &Path, source: &MountSource, overlays: &mut OverlayMounts<'_>) -> Result<()> {
    let point = under(ROOT, place);
    match source {
        MountSource::ReadOnly(from) => {
            mount_bind_recursive(from, &point)?;
            make_read_only(&point)?;
        }
        MountSource::Supplied => {
            mount_bind_recursive(place, &point)?;
            make_read_only(&point)?;
        }
        MountSource::Scratch(from) if place == "/tmp" => overlays.mount_tmp(from, &point)?,
        MountSource::Overlaid(from) => overlays.mount_out_dir(from, &point)?,
        MountSource::Writable(from) | MountSource::Scratch(from) => mount_bind_recursive(from, &point)?,
        MountSource::Skeleton => mount_bind(under(WRITABLE_ROOT, place), &point)?,
        MountSource::Workspace => overlays.mount_workspace(&point)?,
        MountSource::Proc => {
            mount("proc", &point, "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)
                .map_err(refused("cannot mount a procfs"))?
        }
    }
    Ok(())
}

/// Covers the already mounted supplied `path` with a writable overlay or copy, if the user could write to the original.
fn supply(path: &Path, inner_mounts: &[PathBuf], overlays: &mut OverlayMounts<'_>, host: &mut HostWatch) {
    let point = under(ROOT, path);
    let writable = path.metadata().ok().filter(|_| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok());
    match writable {
        Some(found) if found.is_dir() && inner_mounts.is_empty() && overlays.mount_supplied(path, &point).is_ok() => {
            host.overlays.push(path.to_owned());
        }
        Some(found) if found.is_file() && found.len() <= LARGEST_COPY && overlays.mount_copy(path, &point).is_ok() => {
            host.assumed.push(path.to_owned());
        }
        _ => watch(path, inner_mounts, overlays, host),
    }
}

/// Covers the already mounted host `path` with overlays that record which names are looked up in it.
fn watch(path: &Path, inner_mounts: &[PathBuf], overlays: &mut OverlayMounts<'_>, host: &mut HostWatch) {
    let point = under(ROOT, path);
    let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let inner = if is_folder && !inner_mounts.iter().any(|inner| is_below(inner, path)) {
        overlay::mount_read_only(path, &point).map(|()| host.overlays.push(path.to_owned())).map(|()| Vec::new())
    } else if path == "/etc" {
        // In a container, `/etc` has files that differ from one job to the next, and that few tests read.
        host.overlays.push(path.to_owned());
        let show = |folder: &PathBuf| {
            _ = mount_bind_recursive(folder, under(ROOT, folder)).map(|()| make_read_only(&under(ROOT, folder)))
        };
        overlays.mount_settings(path, &point, inner_mounts).inspect(|folders| folders.iter().for_each(show))
    } else {
        // A folder with a mount below it cannot be a layer, so each of its entries is taken on its own.
        host.assumed.push(path.to_owned());
        let names = if is_folder { files::names_in(path) } else { Ok(Vec::new()) };
        names.map(|names| names.iter().map(|name| path.join(name)).collect())
    };
    match inner {
        Ok(inner) => inner.iter().for_each(|inner| watch(inner, inner_mounts, overlays, host)),
        Err(error) => host.failure = Some(cannot_watch(path, error)),
    }
}

fn under(folder: &str, absolute: &Path) -> PathBuf {
    Path::new(folder).join(absolute.strip_prefix("/").unwrap_or(absolute))
}

/// Makes `point` and its inner mounts read-only. Unlike a remount, this keeps flags that a user namespace can't change.
fn make_read_only(point: &Path) -> Result<()> {
    let point = std::ffi::CString::new(point.as_os_str().as_encoded_bytes())?;
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the call only reads the string and the structure, whose size it is given. Both outlive it.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            point.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error()).context("cannot make a mount read-only (Linux 5.12 or later can)")
    }
}
