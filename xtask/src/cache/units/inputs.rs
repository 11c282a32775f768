//! Turns the observation of a unit into inputs that can be checked in any checkout.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::cache::discovered::{self, DiscoveredInputs};
use crate::cache::input::{Input, InputContext, is_folder};
use crate::cache::merkle::InputState;
use crate::cache::places::PortablePath;
use crate::cargo::observation::{Observation, PathUse};
use crate::cargo::{Cargo, DepInfo, LIBRARY_PATH, Unit, VariableVisibility, search_path};
use crate::cas::Bytes;
use crate::files::{FileKind, FileStat, PathResolution, RawPath};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct UnitInputs {
    pub(super) own: DiscoveredInputs,
    /// The encoded `DiscoveredInputs` of the toolchain and the host. Many units share them, so they are seldom decoded.
    pub(super) host: Bytes,
}

/// The state for working out a unit's cache inputs from the [`Observation`] of its whole run.
pub(super) struct InputFinder<'a> {
    pub(super) cargo: &'a Cargo,
    pub(super) unit: &'a Unit,
    pub(super) seen: &'a Observation,
    pub(super) context: InputContext<'a>,
    /// The paths that changed while the unit ran. They are left out of the inputs.
    pub(super) disturbed: Vec<PathBuf>,
    /// A socket, FIFO or device that the unit used.
    pub(super) channel: Option<PathBuf>,
}

impl UnitInputs {
    pub(super) fn decoded_host(&self) -> DiscoveredInputs {
        postcard::from_bytes(&self.host.0).unwrap_or_default()
    }

    /// A copy in which every input has the same state, and which so tells nothing of any file's content or any value.
    pub(super) fn without_states(&self) -> Self {
        let blank = |inputs: &DiscoveredInputs| {
            DiscoveredInputs(inputs.0.keys().map(|it| (it.clone(), InputState::Present)).collect())
        };
        Self { own: blank(&self.own), host: Bytes(blank(&self.decoded_host()).encoded()) }
    }

    /// The inputs without their states.
    pub(super) fn names(&self) -> Vec<Input> {
        self.own.0.keys().cloned().chain(self.decoded_host().0.into_keys()).collect()
    }
}

impl<'a> InputFinder<'a> {
    pub(super) fn new(cargo: &'a Cargo, unit: &'a Unit, seen: &'a Observation, context: InputContext<'a>) -> Self {
        Self { cargo, unit, seen, context, disturbed: Vec::new(), channel: None }
    }

    pub(super) fn find(&mut self) -> UnitInputs {
        let mut inputs = self.variables();
        let programs = self.programs_sought();
        inputs.extend(programs.iter().cloned().map(Input::Program));
        inputs.extend(self.paths(&programs));

        let is_of_host = |input: &Input| {
            input.portable().is_some_and(|portable| !portable.is_near() && !portable.is_among_downloads())
        };
        let (host, own): (Vec<_>, Vec<_>) = inputs.into_iter().partition(is_of_host);
        UnitInputs { own: self.settled(own), host: Bytes(self.settled(host).encoded()) }
    }

    /// Whether code other than the compiler's may have read `PATH`: that of a build script, or of a macro.
    pub(super) fn may_have_read_path(&self) -> bool {
        let is_macro = |path: &RawPath| path.extension() == Some("so".as_ref()) && self.context.layout.is_built(path);
        (self.seen.reads_any_variable || self.seen.variables.contains(OsStr::new("PATH")))
            && (self.unit.id.is_script() || self.seen.paths.keys().any(is_macro))
    }

    fn variables(&self) -> BTreeSet<Input> {
        let unit = self.unit;
        let mut names = self.seen.variables.clone();
        // The dynamic loader reads these without calling `getenv`.
        names.extend(["LD_PRELOAD", LIBRARY_PATH].map(OsString::from));
        if self.seen.reads_any_variable {
            names.extend(self.cargo.variables_of(unit, VariableVisibility::Listed));
        }
        // `PATH` counts by the programs that were looked for on it, unless its text is compiled in.
        names.remove(OsStr::new("PATH"));
        // `CARGO_MAKEFLAGS` holds only the address of Cargo's jobserver.
        names.remove(OsStr::new("CARGO_MAKEFLAGS"));
        let compiled_in = DepInfo::of(&unit.id.marker).filter(|_| !unit.id.is_script()).unwrap_or_default().variables;
        names.extend(compiled_in.into_iter().map(OsString::from));
        names
            .into_iter()
            .map(Input::Variable)
            .chain(self.seen.reads_any_variable.then_some(Input::VariableNames))
            .collect()
    }

    /// The names that the unit looked for in each folder of `PATH`, up to the first that has such a program.
    fn programs_sought(&self) -> BTreeSet<OsString> {
        let folders = self.path_folders();
        let is_sought = |name: &&OsStr| {
            let uses = folders.iter().map(|folder| self.seen.paths.get(&*folder.join(name)));
            uses.into_iter().find(|found| *found != Some(&PathUse::Missing)).is_none_or(|found| found.is_some())
        };
        let in_first = self.seen.paths.keys().filter(|path| path.parent() == folders.first().map(PathBuf::as_path));
        in_first.filter_map(|path| path.file_name()).filter(is_sought).map(OsStr::to_owned).collect()
    }

    fn path_folders(&self) -> Vec<PathBuf> {
        let entries = search_path(self.context.user, "PATH").into_iter().filter(|entry| entry.is_absolute());
        entries.map(|entry| PathResolution::of(&entry).end).collect()
    }

    fn paths(&mut self, programs: &BTreeSet<OsString>) -> Vec<Input> {
        let path_folders = self.path_folders();
        let is_searched = |path: &Path| {
            path.file_name().is_some_and(|name| programs.contains(name))
                && path.parent().is_some_and(|folder| path_folders.iter().any(|other| other == folder))
        };
        let mut inputs = Vec::new();
        let mut paths = self.seen.paths.iter().peekable();
        while let Some((path, path_use)) = paths.next() {
            let is_on_the_way = *path_use != PathUse::Listed && self.context.places.is_on_the_way(path);
            if is_on_the_way {
                continue;
            }
            let next = paths.peek().filter(|(_, next_use)| **next_use != PathUse::Missing);
            let leads_to_next = next.is_some_and(|(next, _)| next.starts_with(&**path));
            let kind = match (path_use, FileStat::of(path).ok().map(|stat| stat.kind())) {
                (PathUse::Missing, None) if is_searched(path) => continue,
                (PathUse::Missing, None) => Input::Kind,
                (PathUse::Missing, Some(_)) | (_, None) => {
                    self.disturbed.push(path.0.clone());
                    continue;
                }
                (PathUse::Found, _) if is_folder(path) && leads_to_next => continue,
                (PathUse::Found, Some(FileKind::Folder)) => Input::Kind,
                (_, Some(FileKind::File | FileKind::Folder | FileKind::Link)) => Input::Content,
                (_, Some(FileKind::Channel | FileKind::Device)) => {
                    self.channel = Some(path.0.clone());
                    continue;
                }
            };
            inputs.extend(discovered::in_any_checkout(path, kind, self.context));
        }
        inputs
    }

    /// The states of those `inputs` that have not changed since the unit started.
    fn settled(&mut self, inputs: Vec<Input>) -> DiscoveredInputs {
        let mut all = DiscoveredInputs::default();
        for input in inputs {
            // A dependency's file is often just a moment old, and Cargo may link to it at any time, which moves its ctime.
            let built = self.context.changing(&input).filter(|_| input.portable().is_some_and(PortablePath::is_built));
            let is_newer = |path: &PathBuf| {
                path.symlink_metadata().and_then(|it| it.modified()).is_ok_and(|time| time > self.seen.started)
            };
            self.disturbed.extend(built.clone().filter(is_newer));
            match DiscoveredInputs::of([input], built.is_none().then_some(self.seen.started), self.context) {
                Ok(one) => all.0.extend(one.0),
                Err(path) => self.disturbed.push(path),
            }
        }
        all
    }
}
