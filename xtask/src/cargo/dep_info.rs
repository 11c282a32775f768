//! The `.d` file in which rustc lists what it read.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Unit;
use crate::files;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DepInfo {
    pub(crate) file: PathBuf,
    /// The files that rustc read, absolute or relative to the workspace root. The list is never empty.
    pub(crate) sources: Vec<PathBuf>,
    /// The variables that `env!` and `option_env!` read.
    pub(crate) variables: Vec<String>,
}

/// Finds the `.d` files of one build. It remembers folder listings, so that no folder is read twice.
#[derive(Default)]
pub(super) struct DepInfoFinder(HashMap<PathBuf, Vec<OsString>>);

impl DepInfoFinder {
    /// Reads the `.d` file that rustc wrote with an artifact's `files`. Cargo *lifts* (links or copies) some files into
    /// the profile folder. The `.d` file stays in `deps`, or in the new layout in one of the package's `outputs`.
    pub(super) fn find(
        &mut self,
        files: &[PathBuf],
        deps: &Path,
        outputs: impl FnOnce() -> Vec<PathBuf>,
    ) -> Option<DepInfo> {
        let lifted = files.first()?;
        (files.iter().find_map(|file| DepInfo::of(file)))
            .or_else(|| among(lifted, &outputs()))
            .or_else(|| files.iter().find_map(|file| DepInfo::of(&deps.join(file.file_name()?))))
            .or_else(|| self.before_lifting(lifted, deps))
    }

    /// Finds the `.d` file of a `program` that Cargo copied out of `deps`. The copy's name lacks the original's hash.
    fn before_lifting(&mut self, program: &Path, deps: &Path) -> Option<DepInfo> {
        let wanted = identity(program)?;
        let start = format!("{}-", program.file_stem()?.to_str()?.replace('-', "_"));
        let names = self.0.entry(deps.to_owned()).or_insert_with(|| files::names_in(deps).unwrap_or_default());
        let namesakes = names.iter().filter(|name| name.as_encoded_bytes().starts_with(start.as_bytes()));
        DepInfo::of(&namesakes.map(|name| deps.join(name)).find(|file| identity(file) == Some(wanted))?)
    }
}

/// Reads the `.d` file of the original from which Cargo copied the `lifted` file, if one of the `folders` has it.
fn among(lifted: &Path, folders: &[PathBuf]) -> Option<DepInfo> {
    let wanted = identity(lifted)?;
    let name = lifted.file_name()?.to_str()?.replace('-', "_");
    DepInfo::of(&folders.iter().map(|folder| folder.join(&name)).find(|file| identity(file) == Some(wanted))?)
}

/// True if a `program` from an earlier command exists, and none of its sources has changed since it was built.
///
/// Cargo writes a `.d` file beside the program. That file lists the sources of the program and its path dependencies.
pub(crate) fn is_up_to_date(program: &Path) -> bool {
    let Ok(built) = program.metadata().and_then(|found| found.modified()) else { return false };
    let list = std::fs::read_to_string(program.with_extension("d")).unwrap_or_default().replace("\\ ", "\0");
    let Some((_, sources)) = list.split_once(": ") else { return false };
    let is_unchanged = |path: &str| files::FileStat::of(path.as_ref()).is_ok_and(|stat| !stat.changed_after(built));
    sources.split_whitespace().all(|path| is_unchanged(&path.replace('\0', " ")))
}

/// The size and modification time of `file`. A copy that Cargo makes in the profile folder has those of its original.
fn identity(file: &Path) -> Option<(u64, SystemTime)> {
    file.metadata().ok().and_then(|found| Some((found.len(), found.modified().ok()?)))
}

impl DepInfo {
    /// Reads the `.d` file that lies beside `output`, which is one of a unit's output files.
    pub(crate) fn of(output: &Path) -> Option<Self> {
        let stem = output.file_stem()?.to_str()?;
        std::iter::once(stem).chain(stem.strip_prefix("lib")).find_map(|stem| {
            let file = output.with_file_name(format!("{stem}.d"));
            let info = Self::parse(&String::from_utf8_lossy(&std::fs::read(&file).ok()?));
            // Cargo writes `.d` files too, in a format in which `parse` finds no sources.
            (!info.sources.is_empty()).then_some(Self { file, ..info })
        })
    }

    fn parse(text: &str) -> Self {
        let mut info = Self::default();
        for line in text.lines() {
            if let Some(variable) = line.strip_prefix("# env-dep:") {
                info.variables.extend(variable.split('=').next().map(str::to_owned));
            } else if let Some(source) = line.strip_suffix(':').filter(|_| !line.starts_with("# ")) {
                // Each source has a rule of its own, with nothing after the colon.
                info.sources.push(source.replace("\\ ", " ").into());
            }
        }
        info
    }
}

impl super::UnitId {
    /// The variables that the unit's last run told Cargo to watch, through `env!` or `rerun-if-env-changed`.
    pub(crate) fn announced_variables(&self) -> Vec<OsString> {
        if self.is_script() {
            return super::script_output::variables_watched_by(self);
        }
        DepInfo::of(&self.marker).unwrap_or_default().variables.into_iter().map(OsString::from).collect()
    }

    /// For a build script's run, reads the `.d` file of every build of the script. Cargo does not say which one ran.
    pub(crate) fn dep_infos_of_script(&self) -> Vec<DepInfo> {
        let folders = self.folder().map(super::unit_folders::compiled_beside).unwrap_or_default();
        let files = folders
            .iter()
            .flat_map(|folder| files::names_in(folder).unwrap_or_default().into_iter().map(|name| folder.join(name)));
        let is_list = |file: &PathBuf| {
            file.extension().is_some_and(|ending| ending == "d")
                && file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"build_script_"))
        };
        files.filter(is_list).filter_map(|file| DepInfo::of(&file)).collect()
    }
}

impl Unit {
    /// The files that Cargo knows the unit's last build to have read. Nothing more is known of an unobserved unit.
    pub(crate) fn known_sources(&self) -> Vec<PathBuf> {
        if !self.id.is_script() {
            return DepInfo::of(&self.id.marker)
                .unwrap_or_default()
                .sources
                .iter()
                .map(|path| self.cwd.join(path))
                .collect();
        }
        let printed = std::fs::read_to_string(self.id.printed()).unwrap_or_default();
        let orders = printed.lines().filter_map(|line| Some(line.strip_prefix("cargo:")?.trim_start_matches(':')));
        let named = orders.filter_map(|order| order.strip_prefix("rerun-if-changed="));
        let is_source = |entry: &walkdir::DirEntry| !entry.path().join("CACHEDIR.TAG").exists();
        let below = named.flat_map(|top| walkdir::WalkDir::new(self.cwd.join(top)).into_iter().filter_entry(is_source));
        below.flatten().map(walkdir::DirEntry::into_path).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_and_variables_are_read() {
        let text = "/t/a.d: src/lib.rs a\\ b.txt\n\nsrc/lib.rs:\na\\ b.txt:\n\n# env-dep:SET=x:\n# env-dep:UNSET\n";
        let expected = DepInfo {
            sources: vec!["src/lib.rs".into(), "a b.txt".into()],
            variables: vec!["SET".to_owned(), "UNSET".to_owned()],
            ..DepInfo::default()
        };
        assert_eq!(DepInfo::parse(text), expected);
    }
}
