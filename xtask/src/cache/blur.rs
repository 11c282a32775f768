//! Blurs keys and inputs for a server: it can tell what has changed, but cannot check a guess at a variable's value.
//!
//! A key is a digest of variables' values, among much else. So the server gets neither a key nor the file digests from
//! which it could compute a key. Only those who have the sources know a key, so the key can serve as a salt.

use std::ffi::OsString;

use super::discovered::DiscoveredInputs;
use super::input::{Input, InputContext};
use super::merkle::InputState;
use super::places::PortablePath;
use crate::cas::{Digest, Hasher};

/// The most variables that one line of `--explain` names.
const MOST_NAMED: usize = 8;

/// The digest that a server gets in place of `key`. The key cannot be recovered from this digest.
pub(super) fn public_name(key: Digest) -> Digest {
    Hasher::default().bytes("public name").digest(key).finish()
}

/// Hashes `item` again, so that it is of no use in computing a key. Equal items give equal results.
pub(super) fn item(item: &InputState, salt: Option<Digest>) -> InputState {
    let mut hasher = Hasher::default();
    salt.into_iter().fold(hasher.bytes("blurred"), Hasher::digest);
    match item {
        InputState::File { digest, permissions, .. } => {
            InputState::Value(hasher.digest(*digest).bytes(permissions.to_le_bytes()).finish())
        }
        InputState::Folder(digest) | InputState::Value(digest) => InputState::Value(hasher.digest(*digest).finish()),
        InputState::Names(digest) => InputState::Names(hasher.digest(*digest).finish()),
        InputState::Link(_) | InputState::Present | InputState::Missing => item.clone(),
    }
}

/// The `inputs` with each state blurred. A variable's state tells only whether the variable is set.
///
/// Without a secret `salt`, a built file's state tells only that it exists, as it may hold just a variable's value.
pub(super) fn inputs(inputs: &DiscoveredInputs, salt: Option<Digest>) -> DiscoveredInputs {
    let state = |input: &Input, state: &InputState| {
        let is_blank = matches!(input, Input::Variable(_))
            || (salt.is_none() && input.portable().is_some_and(PortablePath::is_built));
        if is_blank && *state != InputState::Missing { InputState::Present } else { item(state, salt) }
    };
    DiscoveredInputs(inputs.0.iter().map(|(input, item)| (input.clone(), state(input, item))).collect())
}

/// A line of `--explain` for each `blurred` input whose state differs from its `current` state, once blurred.
pub(super) fn differences(
    blurred: &DiscoveredInputs,
    current: &DiscoveredInputs,
    salt: Option<Digest>,
    context: InputContext<'_>,
) -> Vec<String> {
    let current = inputs(current, salt);
    let changed = blurred.0.iter().filter(|(input, before)| current.0.get(input) != Some(before));
    changed.map(|(input, before)| context.describe(input, before)).collect()
}

/// The names of the environment variables among the `inputs` that had a value.
pub(super) fn names_of_set_variables(inputs: &DiscoveredInputs) -> impl Iterator<Item = &OsString> {
    inputs.0.iter().filter_map(|(input, state)| match input {
        Input::Variable(name) if *state != InputState::Missing => Some(name),
        _ => None,
    })
}

/// Formats `names` as `variable A` or `one of the variables A, B`. `None` if there are no names.
pub(super) fn one_of<'n>(names: impl IntoIterator<Item = &'n OsString>) -> Option<String> {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string_lossy()).collect();
    Some(match names.len() {
        0 => return None,
        1 => format!("variable {}", names[0]),
        2..=MOST_NAMED => format!("one of the variables {}", names.join(", ")),
        count => format!("one of the variables {} and {} more", names[..MOST_NAMED].join(", "), count - MOST_NAMED),
    })
}
