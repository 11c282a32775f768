//! Suggestions for misspelt keys, names and paths.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::pattern::{Pattern, escape};

/// The candidate of which `given` is most likely a misspelling. `None` if no candidate is close.
pub(crate) fn closest<S: AsRef<str>>(given: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let fold = |text: &str| text.to_lowercase().replace('_', "-");
    let given = fold(given);
    let allowed = (given.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .map(|other| (strsim::osa_distance(&given, &fold(other.as_ref())), other))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, other)| other)
}

/// A help line that suggests the word in `known` that is closest to `given`, or else lists some of `known`.
pub(crate) fn among(given: &str, known: &[&str]) -> Option<String> {
    const SHOWN: usize = 20;
    if let Some(meant) = closest(given, known) {
        return Some(format!("did you mean `{meant}`?"));
    }
    let names: Vec<_> = known.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
    let more = if known.len() > SHOWN { ", …" } else { "" };
    (!known.is_empty()).then(|| format!("expected one of {}{more}", names.join(", ")))
}

/// A help line for the entry `text`, whose `pattern` matches nothing below `root`. The line calls that folder `place`.
pub(crate) fn for_missing(root: &Path, place: &str, text: &str, pattern: &Pattern) -> Option<String> {
    if text.contains('{') && text.contains(',') {
        return Some("`{` and `}` are ordinary characters: write an entry for each choice".into());
    }
    let given = pattern.prefix();
    let mut found = PathBuf::new();
    let mut meant = text.to_owned();
    for name in &given {
        if root.join(&found).join(name).symlink_metadata().is_ok() {
            found.push(name);
            continue;
        }
        let listing = fs::read_dir(root.join(&found)).ok()?.flatten();
        let names = listing.filter_map(|entry| entry.file_name().into_string().ok());
        let Some(near) = closest(name.to_str()?, names) else {
            return Some(format!("there is no `{}` in {place}", found.join(name).display()));
        };
        meant = replace_name(&meant, name, &near);
        found.push(near);
    }
    let lower = |path: &Path| path.to_string_lossy().to_lowercase();
    if found == given {
        None
    } else if meant == text {
        Some(format!("{place} has `{}`", found.display()))
    } else if lower(&found) == lower(&given) {
        Some(format!("letter case matters: did you mean `{meant}`?"))
    } else {
        Some(format!("did you mean `{meant}`?"))
    }
}

/// Replaces the last path component of `entry` that equals `name`.
fn replace_name(entry: &str, name: &OsStr, with: &str) -> String {
    let separators = ['/', ':'];
    let mut pieces: Vec<_> = entry.split_inclusive(separators).map(str::to_owned).collect();
    if let Some(piece) = pieces.iter_mut().rfind(|p| name == p.trim_end_matches(separators)) {
        piece.replace_range(..name.len(), &escape(with.as_ref()));
    }
    pieces.concat()
}
