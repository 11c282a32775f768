//! Noticing a folder of cases that has grown since a macro or build script listed it.
//!
//! Neither can tell Cargo of a folder unless it means to, so the executable lacks the new case, as under `cargo test`.
//! The sign is that it holds the path of another case which no source names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::action::Action;
use crate::files::{self, slashed};

/// How many names of a folder are looked for in the executable.
const MOST_TRIED: usize = 8;

/// A note on each such folder.
pub(crate) fn notes(action: &Action, root: &Path) -> Vec<String> {
    let Some((executable, compiled)) = &action.generated else { return Vec::new() };
    let is_code = |path: &&PathBuf| path.extension().is_some_and(|ending| ending == "rs");
    let (code, included): (Vec<_>, Vec<_>) = action.sources.paths.iter().partition(is_code);
    let included: BTreeSet<_> = included.into_iter().filter(|path| !path.ends_with("Cargo.toml")).collect();
    let mut folders: BTreeSet<_> = included.iter().filter_map(|path| path.parent()).map(Path::to_owned).collect();
    folders.extend(action.data_folders());
    folders.retain(|folder| is_newer(&root.join(folder), *compiled));
    if folders.is_empty() {
        return Vec::new();
    }

    let text: Vec<u8> = code.iter().flat_map(|path| std::fs::read(root.join(path))).flatten().collect();
    let program = std::cell::LazyCell::new(|| std::fs::read(executable).unwrap_or_default());
    let holds = |all: &[u8], part: &str| memchr::memmem::find(all, part.as_bytes()).is_some();
    let is_compiled_in = |path: &PathBuf| {
        let last_two = path.iter().skip(path.iter().count().saturating_sub(2)).collect::<PathBuf>();
        included.contains(path) || (path.iter().count() > 1 && holds(&program, &slashed(&last_two)))
    };
    let is_named = |path: &Path| {
        let [name, stem] = [path.file_name(), path.file_stem()].map(|part| part.unwrap_or_default().to_string_lossy());
        holds(&text, &name) || holds(&text, &format!("\"{stem}\""))
    };
    let note = |folder: PathBuf| {
        let paths = files::sorted_names_in(&root.join(&folder)).ok()?.into_iter().map(|name| folder.join(name));
        let (new, old): (Vec<_>, Vec<_>) =
            paths.filter(|path| !is_code(&path)).partition(|path| is_newer(&root.join(path), *compiled));
        let model = old.iter().chain(&new).take(MOST_TRIED).find(|path| !is_named(path) && is_compiled_in(path))?;
        let alike = new.iter().filter(|path| path.extension() == model.extension());
        let missed = alike.take(MOST_TRIED).find(|path| !is_compiled_in(path))?;
        Some(format!(
            "it was compiled from a listing of {} that lacked {}; touch the source that lists it, or have a build script print `cargo::rerun-if-changed` for that folder",
            slashed(&folder),
            slashed(missed)
        ))
    };
    folders.into_iter().filter_map(note).collect()
}

/// A file that was moved or unpacked here has an old mtime.
fn is_newer(path: &Path, moment: SystemTime) -> bool {
    crate::files::FileStat::of(path).is_ok_and(|facts| facts.changed_after(moment))
}
