//! Which variables the units of a build have read, and so may have put into the files that they made.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::cache::{InputTracker, variables_read_by};
use crate::cargo::{Artifact, Cargo, UnitId, script_output};

/// The variables that one or more units have read.
#[derive(Clone, Default)]
pub(super) struct VariablesRead {
    pub(super) named: BTreeSet<OsString>,
    /// Whether code ran that may have read any other variable too.
    pub(super) includes_all: bool,
}

/// What one run of the compiler has read.
#[derive(Default)]
pub(super) struct CompilerReads {
    /// The variables read by `env!` and `option_env!`. Their values are in the output, though perhaps not in one piece.
    pub(super) compiled_in: BTreeSet<OsString>,
    /// The crate's first source file, as an absolute path or relative to the workspace root.
    pub(super) root_source: Option<PathBuf>,
    /// The variables that the compiler was seen to read, which matter if it ran procedural macros. `None` if not known.
    pub(super) observed: Option<BTreeSet<OsString>>,
}

impl VariablesRead {
    pub(super) fn includes(&self, name: &OsStr) -> bool {
        self.includes_all || self.named.contains(name)
    }

    /// Adds the variables that a unit was `observed` to read. `None` means unknown, so every variable is a suspect.
    pub(super) fn add_observed(&mut self, observed: Option<&BTreeSet<OsString>>) {
        self.includes_all |= observed.is_none();
        self.named.extend(observed.into_iter().flatten().cloned());
    }

    /// The variables that the last run of a build `script` may have read.
    pub(super) fn of_script(script: &UnitId, tracker: &InputTracker) -> Self {
        let mut suspects = Self::default();
        suspects.add_observed(variables_read_by(script, tracker).as_ref());
        suspects.named.extend(script_output::variables_watched_by(script));
        // The script's own code may have used `env!`.
        suspects
            .named
            .extend(script.dep_infos_of_script().into_iter().flat_map(|info| info.variables).map(OsString::from));
        suspects
    }
}

impl CompilerReads {
    /// What the compiler read when it made the `artifact` that is in the build folder.
    pub(super) fn of(cargo: &Cargo, artifact: &Artifact, tracker: &InputTracker) -> Self {
        let Some(info) = cargo.dep_info_now(artifact) else { return Self::default() };
        Self {
            observed: variables_read_by(&UnitId::of_compilation(info.file), tracker),
            compiled_in: info.variables.into_iter().map(OsString::from).collect(),
            root_source: info.sources.into_iter().next(),
        }
    }
}

/// The modification time of `file`, which tells one run of its unit from the next. `None` if the file is missing.
pub(super) fn written(file: &std::path::Path) -> Option<SystemTime> {
    file.metadata().and_then(|found| found.modified()).ok()
}
