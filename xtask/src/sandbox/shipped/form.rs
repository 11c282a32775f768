//! The files that pass between the tool and its copy on a worker. Both are one build, so the format has no version.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::action::{AccessLog, Termination};
use crate::files::{self, RawPath};
use crate::sandbox::job::SandboxJob;

// The entries of the input root.
pub(crate) const HELPER: &str = "helper";
pub(crate) const ORDER: &str = "order";
/// The folder that holds the workspace, and each part of the build under a number.
pub(crate) const FILES: &str = "files";
/// The only output: a tar file of the run's scratch folder, plus the files `REPORT` and `PRINTED`.
pub(crate) const RESULT: &str = "result";
pub(super) const REPORT: &str = "report";
pub(super) const PRINTED: &str = "printed";

pub(crate) const COMMAND: [&str; 2] = ["./helper", "--serve-as-worker"];

/// What a worker has to run. The job's source paths are relative to [`FILES`], and the worker adds its own host paths.
#[derive(Serialize, Deserialize)]
pub(super) struct WorkOrder {
    pub(super) job: SandboxJob,
    pub(super) out_folders: Vec<RawPath>,
    pub(super) timeout: Option<Duration>,
}

pub(super) type Report = (Termination, AccessLog, Duration);

/// A file in an input folder, with the modes and links that the remote API cannot express or some servers refuse.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ModesAndLinks {
    /// The modes of the entries whose mode is not the usual 755 or 644.
    modes: BTreeMap<String, u32>,
    pub(crate) links: BTreeMap<String, RawPath>,
}

impl ModesAndLinks {
    /// The name of the file that holds the extras. No [`escaped`] name can equal it.
    pub(crate) const NAME: &str = "%";

    pub(crate) fn set_mode(&mut self, name: String, mode: u32, is_folder: bool) {
        if mode != usual_mode(is_folder || mode & 0o100 != 0) {
            self.modes.insert(name, mode);
        }
    }
}

fn usual_mode(is_executable: bool) -> u32 {
    if is_executable { 0o755 } else { 0o644 }
}

/// Percent-encodes `%` and invalid bytes in a file name, since the remote API's names must be UTF-8.
pub(crate) fn escaped(name: &OsStr) -> String {
    let chunk = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.valid().replace('%', "%25")
            + &String::from_iter(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")))
    };
    name.as_encoded_bytes().utf8_chunks().map(chunk).collect()
}

fn unescaped(name: &str) -> OsString {
    OsString::from_vec(percent_encoding::percent_decode_str(name).collect())
}

/// Recreates at `to` the folder that was sent as `from` in the input root, with its real names, modes and links.
///
/// An input may link into the server's store, which must not change. So it is copied unless mode and owner are right.
pub(super) fn restore(from: &Path, to: &Path) -> Result<()> {
    let names: Vec<_> = files::names_in(from)?.into_iter().filter_map(|name| name.into_string().ok()).collect();
    let extras: ModesAndLinks = match names.iter().any(|name| name == ModesAndLinks::NAME) {
        true => postcard::from_bytes(&fs::read(from.join(ModesAndLinks::NAME))?)?,
        false => ModesAndLinks::default(),
    };
    fs::create_dir(to)?;
    for name in names.iter().filter(|name| *name != ModesAndLinks::NAME) {
        let source = from.join(name);
        let place = to.join(unescaped(name));
        let found = source.metadata()?;
        let mode =
            extras.modes.get(name).copied().unwrap_or(usual_mode(found.is_dir() || files::is_executable(&found)));
        let is_right = found.mode() & 0o7777 == mode && found.uid() == rustix::process::geteuid().as_raw();
        if found.is_dir() {
            restore(&source, &place)?;
        } else if is_right && fs::hard_link(&source, &place).is_ok() {
            continue;
        } else {
            fs::copy(&source, &place).with_context(|| format!("cannot copy {}", source.display()))?;
        }
        fs::set_permissions(place, fs::Permissions::from_mode(mode))?;
    }
    Ok(extras.links.iter().try_for_each(|(name, text)| files::symlink(text, &to.join(unescaped(name))))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_name_comes_back(bytes in proptest::collection::vec(proptest::sample::select(&b"%25a\xc3\xa9\xff"[..]), 1..8)) {
            let name = OsString::from_vec(bytes);
            assert_ne!(escaped(&name), ModesAndLinks::NAME);
            assert_eq!(unescaped(&escaped(&name)), name);
        }
    }
}
