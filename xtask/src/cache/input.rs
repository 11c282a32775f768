//! The kinds of input that only a run or a build reveals, and how to read the current state of each.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use data_rules::HiddenOnHost;
use serde::{Deserialize, Serialize};

use super::merkle::InputState;
use super::places::{PortablePath, WellKnownFolders};
use super::scan::DiskScan;
use crate::action::{Env, LocalServerAddress};
use crate::cargo::{Cargo, Unit, VariableVisibility, find_program};
use crate::cas::Hasher;
use crate::files::{FileKind, FileStat, PathResolution};
use crate::sandbox::{HostLayout, is_passed_on, services, terminal_size};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Input {
    /// A file's content, a link's target, or the names and types of a folder's entries.
    Content(PortablePath),
    /// Everything at or below the path, with the content of each file.
    Whole(PortablePath),
    /// Only the type of the file at the path, if there is a file.
    Kind(PortablePath),
    /// The type and the permissions of the file at the path.
    Mode(PortablePath),
    /// The names in a folder.
    Names(PortablePath),
    /// A path that a run found missing. The state tells whether the path exists, or leads through a link.
    Absent(PortablePath),
    /// The file with this name in each folder above the checkout, as a search upward would find it.
    Upward(OsString),
    /// The workspace's binaries and examples at or below the path.
    Programs(PortablePath),
    Variable(OsString),
    /// Which program of this name a search of `PATH` finds, if any.
    Program(OsString),
    /// The names that a unit finds when it lists its environment variables.
    VariableNames,
    /// The targets of a unit's package.
    Targets,
    /// The names of the variables that a test inherits, except those that match these `hidden` patterns.
    InheritedNames(BTreeSet<String>),
    /// Whether a server listens.
    Service(LocalServerAddress),
    /// The real paths of the checkout and of every other folder that `WellKnownFolders` knows, and the user's id.
    Place,
    /// The real paths of the checkout and its build folders. A unit has this input if one of them is in its outputs.
    CheckoutPaths,
    /// Whether the tool has a terminal, and its size.
    Terminal,
}

/// All that is needed to find the present state of an [`Input`]: the disk, the places and the variables of this command.
#[derive(Clone, Copy)]
pub(super) struct InputContext<'a> {
    pub(super) scan: &'a DiskScan,
    pub(super) places: &'a WellKnownFolders,
    pub(super) layout: &'a HostLayout,
    pub(super) user: &'a Env,
    /// The unit whose inputs are being checked. `None` for the inputs of a test.
    pub(super) unit: Option<(&'a Cargo, &'a Unit)>,
}

impl Input {
    pub(super) fn portable(&self) -> Option<&PortablePath> {
        use Input::{Absent, Content, Kind, Mode, Names, Programs, Whole};
        match self {
            Content(portable) | Whole(portable) | Kind(portable) | Mode(portable) | Names(portable)
            | Absent(portable) => Some(portable),
            Programs(portable) => Some(portable),
            _ => None,
        }
    }
}

impl<'a> InputContext<'a> {
    pub(super) fn state(&self, input: &Input) -> InputState {
        let path = input.portable().map(|portable| self.places.path(portable)).unwrap_or_default();
        let stat = |item: fn(FileStat) -> InputState| FileStat::of(&path).map_or(InputState::Missing, item);
        match input {
            Input::Content(_) => self.scan.shallow(&path),
            Input::Whole(_) => self.scan.whole(&path).item,
            Input::Kind(_) => stat(|stat| InputState::value([stat.kind() as u8])),
            Input::Mode(_) => stat(InputState::mode),

            Input::Names(_) => self.scan.names(&path).map_or(InputState::Missing, |names| all(names.iter())),
            Input::Absent(_) => match PathResolution::of(&path) {
                route if route.exists() || !route.links.is_empty() => InputState::Present,
                // A run gets a different error if the path leads through a file or a folder that it cannot enter.
                _ => match path.symlink_metadata().map_err(|error| error.kind()) {
                    Err(kind) if kind != ErrorKind::NotFound => InputState::value(kind.to_string()),
                    _ => InputState::Missing,
                },
            },
            Input::Upward(name) => {
                let found = self.places.above().map(|folder| self.scan.shallow(&folder.join(name))).zip(0u32..);
                let found =
                    found.filter(|(item, _)| *item != InputState::Missing).map(|(item, up)| (up.to_string(), item));
                self.scan.history.trees.folder(found)
            }
            // Looking for a program is a touch only if the program is built. Listing its folder is always a touch.
            Input::Programs(_) if self.layout.programs.contains_key(&path) => {
                InputState::value([u8::from(self.layout.would_exist(&path))])
            }
            Input::Programs(_) => {
                let below =
                    self.layout.programs.range(path.clone()..).map_while(|(file, _)| file.strip_prefix(&path).ok());
                all(below)
            }
            Input::Variable(name) => {
                let value = self.variable(name).map(|value| self.places.neutral(value));
                value.map_or(InputState::Missing, |value| InputState::value(value.as_encoded_bytes()))
            }
            Input::Program(name) => {
                let real_folder = |file: PathBuf| PathResolution::of(file.parent().unwrap_or(&file)).end;
                let found =
                    self.scan.programs.get(name.clone(), || find_program(self.user, name.as_ref()).map(real_folder));
                found.map_or(InputState::Missing, |folder| {
                    InputState::value(self.places.portable(&folder).0.as_os_str().as_encoded_bytes())
                })
            }
            Input::VariableNames => {
                all(self.unit.iter().flat_map(|(cargo, unit)| cargo.variables_of(unit, VariableVisibility::Listed)))
            }
            Input::Targets => {
                let member = self.unit.and_then(|(cargo, unit)| cargo.workspace.find_member(&unit.package));
                all(member.iter().flat_map(|member| &member.targets).map(ToString::to_string))
            }
            Input::InheritedNames(hidden) => all(self.inherited(hidden)),
            Input::Service(service) => {
                if services::is_up(service) {
                    InputState::Present
                } else {
                    InputState::Missing
                }
            }
            Input::Terminal => {
                terminal_size().map_or(InputState::Missing, |size| InputState::value(format!("{size:?}")))
            }
            Input::CheckoutPaths => InputState::Value(self.places.main_paths().all),
            Input::Place => InputState::Value(
                Hasher::default().digest(self.places.digest()).bytes(user_id().to_le_bytes()).finish(),
            ),
        }
    }

    /// The value that a test, or the unit, gets if it asks for the variable with this `name`.
    pub(super) fn variable(&self, name: &OsStr) -> Option<&'a OsString> {
        match self.unit {
            Some((cargo, unit)) if cargo.visibility(name, unit) == VariableVisibility::Hidden => None,
            Some((_, unit)) => unit.env.get(name).or(self.user.get(name)),
            None => self.user.get(name),
        }
    }

    /// The names of the user's variables that a test inherits, given the `hidden` patterns of its manifest.
    pub(super) fn inherited(&self, hidden: &BTreeSet<String>) -> impl Iterator<Item = &OsString> {
        let hidden = HiddenOnHost { variables: hidden.clone(), ..HiddenOnHost::default() };
        self.user.keys().filter(move |name| is_passed_on(name) && !hidden.has_variable(&name.to_string_lossy()))
    }

    /// The path whose change time tells whether `input` has changed. `None` unless it is a `Content` or `Names` input.
    pub(super) fn changing(&self, input: &Input) -> Option<PathBuf> {
        matches!(input, Input::Content(_) | Input::Names(_))
            .then(|| input.portable().map(|portable| self.places.path(portable)))?
    }

    /// The name that was added to `folder` since the state `before`, if the folder is small and nothing else changed.
    fn added_to(&self, folder: &PortablePath, before: &InputState) -> Option<OsString> {
        let names = self.scan.names(&self.places.path(folder)).filter(|names| names.len() <= 300)?;
        names.iter().find(|name| all(names.iter().filter(|other| other != name)) == *before).cloned()
    }

    /// The line of `--explain` for an input whose state has changed from `before`.
    pub(super) fn describe(&self, input: &Input, before: &InputState) -> String {
        let path = input.portable().map_or_else(String::new, |portable| self.places.shown(&portable.0));
        let is_near = input.portable().is_some_and(|portable| portable.is_near() || portable.is_among_downloads());
        let change = match (before, self.state(input)) {
            (InputState::Missing, _) => "was added",
            (_, InputState::Missing) => "was removed",
            _ => "changed",
        };
        if let Input::Names(portable) = input
            && let Some(added) = self.added_to(portable, before)
        {
            return format!("undeclared name {} was added", self.places.shown(&portable.0.join(added)));
        }
        match input {
            Input::Content(_) | Input::Names(_) if matches!(before, InputState::Names(_)) && change == "changed" => {
                format!("the names in the {}folder {path} changed", if is_near { "" } else { "host " })
            }
            Input::Absent(_) if is_near => format!("undeclared name {path} was added"),
            Input::Absent(_) => format!("host path {path} was added"),
            Input::Mode(_) if change == "changed" => format!("permissions of the folder {path} changed"),
            Input::Programs(_) => format!("the binaries and examples at {path} changed"),
            Input::Upward(name) => format!("{} in a folder above the checkout changed", Path::new(name).display()),
            Input::Variable(name) => format!("variable {} {change}", name.display()),
            Input::Program(name) => format!("the program {} on PATH {change}", name.display()),
            Input::VariableNames => {
                "a variable was added or removed, and a program of the build may read any".to_owned()
            }
            Input::Targets => "the targets of its package changed".to_owned(),
            Input::InheritedNames(_) => "a variable was added or removed, and it may read any".to_owned(),
            Input::Service(service) => format!("a server now listens on {service}"),
            Input::Terminal => format!("the terminal at /dev/tty {change}"),
            Input::Place | Input::CheckoutPaths => "the place of the checkout, or the user, changed".to_owned(),
            _ if is_near => format!("source {path} {change}"),
            _ => format!("host program or library {path} {change}"),
        }
    }
}

pub(super) fn is_folder(path: &Path) -> bool {
    FileStat::of(path).is_ok_and(|stat| stat.kind() == FileKind::Folder)
}

fn all(names: impl Iterator<Item = impl AsRef<OsStr>>) -> InputState {
    InputState::Names(names.fold(&mut Hasher::default(), |hasher, name| hasher.text(name)).finish())
}

fn user_id() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    0
}
