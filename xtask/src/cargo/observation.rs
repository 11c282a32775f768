//! What is asked of the helper that watches a build, and what it writes down of each unit.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::Seek;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::launcher::{checked, run};
use super::options::CargoArgs;
use super::{Cargo, UnitId};
use crate::cas::{Digest, Hasher};
use crate::files::{RawPath, Route};

/// The first argument of the helper. Cargo's command line follows, and a [`Brief`] is its standard input.
pub(crate) const AS_OBSERVER: &str = "--observe-build";

/// The helper's exit status where Cargo cannot be traced, or a unit may have failed for being so.
pub(crate) const UNOBSERVABLE: u8 = 125;

/// An observer that refuses units writes this among Cargo's progress: alone at first, and then with `NAME vVERSION`
/// for the package of each unit that it lets start.
pub(crate) const STARTED: &str = "\0started ";

#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    /// See [`Cargo::setting`].
    pub(crate) setting: Digest,
    /// Free of links, like the next.
    pub(crate) workspace: PathBuf,
    pub(crate) build_folders: Vec<PathBuf>,
    /// The only units that may start; `None` for all.
    pub(crate) wanted: Option<BTreeSet<UnitId>>,
}

/// What one unit used, apart from its own files and those of other units.
#[derive(Serialize, Deserialize)]
pub(crate) struct Observation {
    pub(crate) setting: Digest,
    /// The user's variables, and those that describe the package.
    pub(crate) environment: BTreeMap<OsString, Digest>,
    pub(crate) started: SystemTime,
    pub(crate) stamp: Option<Stamp>,
    /// Free of links but for the last component.
    pub(crate) paths: BTreeMap<RawPath, Look>,
    /// The device and inode of each that was found. To rename a folder changes no time of the files in it.
    pub(crate) identities: BTreeMap<RawPath, (u64, u64)>,
    pub(crate) variables: BTreeSet<OsString>,
    /// Whether it ran a program that may read variables unseen, as a shell does.
    pub(crate) reads_any_variable: bool,
    /// A path in the workspace that it changed.
    pub(crate) wrote: Option<RawPath>,
    /// Why it may depend on more, in words that follow its name.
    pub(crate) lost: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Look {
    Found,
    Listed,
    Missing,
}

/// Tells one run of a unit from the next: the size and the time of its marker.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, SystemTime);

impl Stamp {
    pub(crate) fn of(id: &UnitId) -> Option<Self> {
        let found = id.marker.metadata().ok()?;
        Some(Self(found.len(), found.modified().ok()?))
    }
}

/// Whether this is one of the variables in which Cargo tells a unit of its manifest.
pub(crate) fn is_from_manifest(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"CARGO_PKG_")
}

impl Observation {
    /// That of the last run of a unit, until it is taken.
    pub(crate) fn waiting(id: &UnitId) -> Option<Self> {
        let seen: Self = crate::cas::unseal(&std::fs::read(Self::file(id)).ok()?)?;
        (seen.stamp == Stamp::of(id)).then_some(seen)
    }

    /// Where that of a unit waits until it is read.
    pub(crate) fn file(id: &UnitId) -> PathBuf {
        id.beside(".observed-v1")
    }
}

impl Cargo {
    /// Has the builds from here on observed.
    pub(crate) fn observe(&self) {
        self.is_observed.store(true, Ordering::Relaxed);
    }

    /// Of where this checkout builds. Cargo keeps a unit that has the path of another checkout compiled into it.
    pub(crate) fn place(&self) -> Digest {
        let folders = self.workspace.build_folders().chain([&*self.workspace.root_as_given, &self.workspace.root]);
        folders.fold(&mut Hasher::default(), |hasher, folder| hasher.text(folder)).finish()
    }

    /// Of the place, Cargo's configuration and the compiler's wrapper, for which Cargo would not compile again. An observation can be read only in the setting that it was made in.
    pub(crate) fn setting(&self) -> Digest {
        let wrapper = self.launcher.config.tool("rustc-wrapper").unwrap_or_default();
        Hasher::default().digest(self.place()).digest(self.launcher.config.digest()).text(wrapper).finish()
    }

    pub(crate) fn is_observed(&self) -> bool {
        self.is_observed.load(Ordering::Relaxed)
    }

    /// Whether a build that ended with this `status` has to be started again. No later one is then observed.
    pub(super) fn was_unobservable(&self, status: ExitStatus) -> bool {
        status.code() == Some(UNOBSERVABLE.into()) && self.is_observed.swap(false, Ordering::Relaxed)
    }

    /// The standard output of `cargo LINE`, for a line that builds, once `prepare` has had the command.
    pub(super) fn output_of_build(
        &self,
        line: &CargoArgs,
        prepare: impl Fn(&mut Command) -> Result<()>,
    ) -> Result<String> {
        let what = format!("cargo {}", line.0[0].display());
        loop {
            let mut command = self.building(line, None)?;
            prepare(&mut command)?;
            let output = run(&mut command, &what)?;
            if !self.was_unobservable(output.status) {
                return checked(output, &what);
            }
        }
    }

    /// `cargo LINE`, for a line that builds.
    pub(super) fn building(&self, line: &CargoArgs, wanted: Option<BTreeSet<UnitId>>) -> Result<Command> {
        let plain = self.launcher.command(line);
        if !self.is_observed() {
            return Ok(plain);
        }
        let build_folders = self.workspace.build_folders().map(|folder| Route::of(folder).end).collect();
        let brief = Brief { setting: self.setting(), workspace: self.workspace.root.clone(), build_folders, wanted };
        let write_brief = || -> Result<_> {
            let mut file = tempfile::tempfile()?;
            crate::util::frame::send(&mut file, &brief)?;
            Ok(file.rewind().map(|()| file)?)
        };
        let input = write_brief()
            .with_context(|| format!("cannot write a temporary file in {}", std::env::temp_dir().display()))?;
        // This path still works after Cargo has rebuilt this very tool.
        let mut command = self.launcher.tool("/proc/self/exe".as_ref());
        command.arg(AS_OBSERVER).arg(plain.get_program()).args(plain.get_args()).stdin(input);
        Ok(command)
    }
}
