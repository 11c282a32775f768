//! The digests of a unit's command, under which the caches keep what is known of it.
//!
//! Paths in a command are written relative to well-known folders. Without `path-independent`, the real paths are added
//! too, except for the units of downloaded packages.

use std::ffi::OsStr;

use super::site;
use crate::cache::places::WellKnownFolders;
use crate::cache::{process, processor};
use crate::cargo::{Cargo, Unit};
use crate::cas::{Digest, Hasher};

/// The version of the records of units. Raise it whenever a record changes its format, or more is observed.
pub(super) const FORMAT: &str = "units-v6";

pub(super) struct UnitRecordKeys {
    /// The digest of the path-independent command, of whether root runs it, and of the CPU if it asks for native code.
    pub(super) command: Digest,
    /// Names the unit's record in the local cache. A unit that is tied to its paths has a record for each checkout, so
    /// that one checkout does not push out another's keys.
    pub(super) local: Digest,
    /// Names the unit's record in a remote cache. The name is not derived from any variable's value.
    pub(super) remote: Digest,
    /// Whether the unit's key holds only at the paths that it has here.
    pub(super) is_tied_to_paths: bool,
}

impl UnitRecordKeys {
    /// `places` must be path-independent. `fixed_paths` is the digest of the real paths, if the real paths count.
    pub(super) fn of(unit: &Unit, cargo: &Cargo, places: &WellKnownFolders, fixed_paths: Option<Digest>) -> Self {
        let mut shared = Hasher::default();
        shared.bytes(FORMAT).bytes(&cargo.toolchain.version).bytes([u8::from(process::is_root())]);
        let add_word = |hasher: &mut Hasher, word: &OsStr| _ = hasher.text(places.neutral(word));

        let mut command = shared.clone();
        command.bytes(unit.command.len().to_le_bytes());
        processor::if_asked_for(site::words(unit), &unit.cwd).into_iter().fold(&mut command, Hasher::digest);
        site::words(unit).for_each(|word| add_word(&mut command, word));
        let command = command.finish();

        let fixed_paths = fixed_paths.filter(|_| !unit.is_downloaded);
        let mut remote = shared;
        add_word(remote.bytes("remote"), unit.cwd.as_os_str());
        // `OUT_DIR` tells two runs of one build script apart.
        unit.command.iter().chain(unit.env.get(OsStr::new("OUT_DIR"))).for_each(|word| add_word(&mut remote, word));
        let with_real_paths = |_| Hasher::default().digest(command).digest(site::real_command(unit, places)).finish();
        Self {
            local: fixed_paths.map_or(command, with_real_paths),
            remote: fixed_paths.into_iter().fold(&mut remote, Hasher::digest).finish(),
            is_tied_to_paths: fixed_paths.is_some(),
            command,
        }
    }
}
