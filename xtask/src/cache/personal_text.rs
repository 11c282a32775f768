//! Private text that a run may have printed or saved, and that the cache cannot replace with a reference to a variable.
//!
//! A pass whose output holds such text is not kept.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::input::InputContext;
use crate::action::{AccessLog, Action, absolute};

/// A larger file in a home folder is data or a program, and not settings.
const LARGEST_SETTINGS: u64 = 64 << 10;
/// The shortest text that is searched for, in bytes. Shorter text turns up in output by chance.
const SHORTEST: usize = 8;
/// The shortest text without a digit that is searched for. A shorter word, such as `finished`, turns up by chance.
const SHORTEST_PLAIN_WORD: usize = 16;

/// A piece of text that must not be stored.
pub(super) struct PersonalText {
    pub(super) text: Vec<u8>,
    pub(super) origin: PersonalTextOrigin,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PersonalTextOrigin {
    #[error("its output holds text from your file ~/{0}; name that file in `host-paths` or in `hidden`")]
    File(String),
    #[error("its output holds the value of {0}, escaped or in parts")]
    Variable(String),
}

/// The words of the settings files in the user's home folder that a run of `action` used without declaring them.
pub(super) fn known_to(action: &Action, log: &AccessLog, context: InputContext<'_>) -> Vec<PersonalText> {
    let declared: Vec<_> = action.host_paths.iter().map(absolute).collect();
    let undeclared = log.host.iter().filter(|file| !declared.iter().any(|path| file.starts_with(path)));
    in_settings(undeclared.map(|file| file.0.clone()), context)
}

/// The words of those `files` that are settings in the user's home folder.
pub(super) fn in_settings(files: impl Iterator<Item = PathBuf>, context: InputContext<'_>) -> Vec<PersonalText> {
    let mut all = Vec::new();
    for file in files {
        let Some(name) = context.places.portable(&file).below_home() else { continue };
        let origin = PersonalTextOrigin::File(name);
        let content = settings_in(&file).unwrap_or_default();
        let words = content.split(|byte| byte.is_ascii_whitespace() || b"\"'=:,;@<>[]{}()".contains(byte));
        let words = words.filter(|word| is_telling(word) && !context.places.has_in_a_spelling(word));
        all.extend(words.map(|word| PersonalText { text: word.to_vec(), origin: origin.clone() }));
    }
    all
}

/// The pieces of a variable's `value` that stay intact when `{:?}`, JSON or an indented report prints the value.
pub(super) fn other_forms_of(name: &OsStr, value: &[u8]) -> Vec<PersonalText> {
    let origin = PersonalTextOrigin::Variable(name.to_string_lossy().into_owned());
    let parts = value.split(|byte| byte.is_ascii_control() || b"\"\\".contains(byte));
    let parts = parts.filter(|part| part.len() < value.len() && is_telling(part));
    parts.map(|part| PersonalText { text: part.to_vec(), origin: origin.clone() }).collect()
}

fn settings_in(file: &Path) -> Option<Vec<u8>> {
    let found = file.symlink_metadata().ok()?;
    let is_settings = found.is_file() && found.len() <= LARGEST_SETTINGS && !crate::files::is_executable(&found);
    is_settings.then(|| std::fs::read(file).ok())?
}

fn is_telling(text: &[u8]) -> bool {
    let shortest = if text.iter().any(u8::is_ascii_digit) { SHORTEST } else { SHORTEST_PLAIN_WORD };
    text.len() >= shortest
}
