//! Learning which names a run sought in vain and which folders it listed, without tracing it.
//!
//! The name cache can only be asked about known names. But an overlay asks its lowest layer about every name that no
//! layer above has, and includes that layer in every listing. So the lowest layer is the "recorder": a FUSE file
//! system, served by a thread of the helper. The recorder has the folders of the layer above it and nothing else.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;
use rustix::mount::MountFlags;

use crate::action::NameLookUps;

const POINT: &str = "stage/mirror";

// The requests of <linux/fuse.h> that an overlay makes of a layer that holds only folders.
const LOOKUP: u32 = 1;
const GETATTR: u32 = 3;
const STATFS: u32 = 17;
const INIT: u32 = 26;
const OPENDIR: u32 = 27;
const READDIR: u32 = 28;
const RELEASEDIR: u32 = 29;
/// The opcodes of the FUSE requests that get no reply: `FORGET`, `INTERRUPT` and `BATCH_FORGET`.
const UNANSWERED: [u32; 3] = [2, 36, 42];
const REQUEST_HEADER: usize = 40;
/// The node number of the top folder, which holds one folder for each layer. Other folders get the following numbers.
const TOP: u64 = 1;
/// For how many seconds the kernel may keep an answer.
const FOR_EVER: u64 = 1 << 30;

#[derive(Clone)]
pub(super) struct LookUpRecorder(Arc<Mutex<FuseLayerState>>);

#[derive(Default)]
struct FuseLayerState {
    layers: Vec<OverlayLayer>,
    /// Each folder that the kernel was told of: its layer, and its path there.
    folders: Vec<(usize, PathBuf)>,
    /// Each folder's node number. The kernel asks again before it makes a name, and a new number would mean "stale".
    numbers: HashMap<(usize, PathBuf), u64>,
    names: NameLookUps,
}

struct OverlayLayer {
    above: File,
    seen_at: PathBuf,
}

impl LookUpRecorder {
    /// Mounts the recorder and starts its thread. This fails if the user may not use FUSE.
    pub(super) fn mount() -> io::Result<Self> {
        let device = File::options().read(true).write(true).open("/dev/fuse")?;
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        let options =
            CString::new(format!("fd={},rootmode=40000,user_id={user},group_id={group}", device.as_raw_fd()))?;
        fs::create_dir(POINT)?;
        rustix::mount::mount("mirror", POINT, "fuse", MountFlags::RDONLY, &*options)?;
        let mirror = Self(Arc::default());
        let server = mirror.clone();
        std::thread::spawn(move || server.serve(device));
        Ok(mirror)
    }

    /// Adds a layer to go below the folder `above`, in an overlay that is seen at `seen_at`. Returns the layer's path.
    pub(super) fn below(&self, above: &Path, seen_at: &Path) -> io::Result<String> {
        let layer = OverlayLayer { above: File::open(above)?, seen_at: seen_at.to_owned() };
        let layers = &mut self.state().layers;
        layers.push(layer);
        Ok(format!("{POINT}/{}", layers.len() - 1))
    }

    /// Returns the names that the run sought and the folders that it listed. Call this after all its processes end.
    pub(super) fn take(&self) -> NameLookUps {
        std::mem::take(&mut self.state().names)
    }

    /// True if the recorder learns of the names that are sought in the sandbox's `folder`.
    pub(super) fn covers(&self, folder: &Path) -> bool {
        let top = if folder.starts_with("/tmp") { "/tmp" } else { "/" };
        self.state().layers.iter().any(|layer| layer.seen_at == Path::new(top))
    }

    /// Withdraws the layer that was added last, after its overlay failed to mount.
    pub(super) fn take_back(&self) {
        self.state().layers.last_mut().into_iter().for_each(|layer| layer.seen_at.clear());
    }

    fn state(&self) -> MutexGuard<'_, FuseLayerState> {
        self.0.lock().expect("nothing panics under this lock")
    }

    fn serve(&self, mut device: File) {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = match device.read(&mut buffer) {
                Ok(length @ REQUEST_HEADER..) => length,
                // The kernel withdrew the request.
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => continue,
                _ => return,
            };
            let number = |at: usize| u64::from_ne_bytes(*buffer[at..].first_chunk().expect("it is in the header"));
            let request = u32::from_ne_bytes(*buffer[4..].first_chunk().expect("it is in the header"));
            if !UNANSWERED.contains(&request) {
                let answer = self.state().answer(request, number(16), &buffer[REQUEST_HEADER..length]);
                let (error, body) = answer.map_or_else(|errno| (-errno.raw_os_error(), Vec::new()), |body| (0, body));
                let size = (16 + body.len()) as u32;
                // The write fails only if the process that made the request has gone.
                let _ = device.write(&[&size.to_ne_bytes()[..], &error.to_ne_bytes(), &buffer[8..16], &body].concat());
            }
        }
    }
}

impl FuseLayerState {
    fn answer(&mut self, request: u32, folder: u64, body: &[u8]) -> Result<Vec<u8>, Errno> {
        match request {
            // FUSE version 7.31, with no options, and the smallest write size that the kernel accepts.
            INIT => Ok(structure(&[], &[7, 31, 0, 0, 0, 4096, 1], 64)),
            LOOKUP => {
                let name = CStr::from_bytes_until_nul(body).map_err(|_| Errno::INVAL)?;
                let found = self.look_up(folder, OsStr::from_bytes(name.to_bytes())).ok_or(Errno::NOENT)?;
                let number = *self.numbers.entry(found).or_insert_with_key(|found| {
                    self.folders.push(found.clone());
                    TOP + self.folders.len() as u64
                });
                Ok([structure(&[number, 0, FOR_EVER, FOR_EVER], &[], 40), attributes(number)].concat())
            }
            GETATTR => Ok([structure(&[FOR_EVER], &[], 16), attributes(folder)].concat()),
            // Only the field for the maximum length of a name is set.
            STATFS => Ok(structure(&[0; 5], &[0, 255], 80)),
            OPENDIR => {
                if let Some((layer, path)) = self.folder(folder) {
                    self.names.listed.insert(self.layers[layer].seen_at.join(path).components().as_path().into());
                }
                Ok(vec![0; 16])
            }
            READDIR | RELEASEDIR => Ok(Vec::new()),
            _ => Err(Errno::NOSYS),
        }
    }

    fn folder(&self, number: u64) -> Option<(usize, PathBuf)> {
        self.folders.get(usize::try_from(number.checked_sub(TOP + 1)?).ok()?).cloned()
    }

    fn look_up(&mut self, folder: u64, name: &OsStr) -> Option<(usize, PathBuf)> {
        let Some((index, path)) = self.folder(folder) else {
            return Some((name.to_str()?.parse().ok().filter(|index| *index < self.layers.len())?, PathBuf::new()));
        };
        let OverlayLayer { above, seen_at } = &self.layers[index];
        let path = path.join(name);
        let seen_at = seen_at.join(&path);

        match rustix::fs::statat(above, &path, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) if FileType::from_raw_mode(found.st_mode).is_dir() => return Some((index, path)),
            _ => self.names.seek(&seen_at),
        }
        None
    }
}

/// The FUSE attributes of a folder that anyone may list.
fn attributes(number: u64) -> Vec<u8> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    structure(&[number, 0, 0, 0, 0, 0], &[0, 0, 0, libc::S_IFDIR | 0o555, 2, user, group], 88)
}

/// Encodes a C structure of `size` bytes: first the `long` fields, then the `short` fields, then zeros.
fn structure(long: &[u64], short: &[u32], size: usize) -> Vec<u8> {
    let fields =
        long.iter().flat_map(|field| field.to_ne_bytes()).chain(short.iter().flat_map(|field| field.to_ne_bytes()));
    fields.chain(std::iter::repeat(0)).take(size).collect()
}
