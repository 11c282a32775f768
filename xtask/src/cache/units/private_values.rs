//! Which values of the user's shell or personal configuration a unit's outputs may hold.
//!
//! A value is searched for only if the unit read its variable, or if the outputs of another unit are known to hold it.
//! Any value may be in a file by chance, and to take that for a leak would keep most programs from a remote cache.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;

use super::entry::RawOutputs;
use super::inputs::UnitInputs;
use super::last_run::LastRun;
use super::store::UnitStore;
use crate::cache::input::{Input, InputContext};
use crate::cache::personal_text::{PersonalText, PersonalTextOrigin};
use crate::cache::redaction::{SHORTEST_SECRET, SHORTEST_UNNAMED};
use crate::cargo::{Unit, UnitId};
use crate::util::needles::MultiStringSearch;

/// An optimiser copies a string of up to `LONGEST_IN_PIECES` bytes by instructions that each hold `PIECE` bytes of it.
const PIECE: usize = 8;
const LONGEST_IN_PIECES: usize = 64;

#[derive(Default)]
pub(super) struct PrivateValues {
    /// The variables whose values are in the outputs of some unit in the build folder, and so may reach its dependents.
    held: BTreeSet<OsString>,
    /// Whether `held` covers the units that were in the build folder before this command.
    has_read_disk: bool,
    /// For each value that was asked about, whether the tool's own executable holds it too.
    is_public: HashMap<OsString, bool>,
}

impl PrivateValues {
    pub(super) fn add_held(&mut self, names: &[OsString]) {
        self.held.extend(names.iter().cloned());
    }

    /// The user's variables whose values are in the `outputs` of a `unit` that used these `inputs`.
    pub(super) fn found_in(
        &mut self,
        outputs: &RawOutputs,
        unit: &Unit,
        inputs: &UnitInputs,
        context: InputContext<'_>,
        store: &UnitStore,
    ) -> std::io::Result<Vec<OsString>> {
        if !std::mem::replace(&mut self.has_read_disk, true) {
            self.held.extend(store.units_on_disk().iter().flat_map(|id| held_by(id, store)));
        }
        let launcher = &store.cargo.launcher;
        let personal = launcher.config.personal_variables(&store.cargo.workspace.root);
        let is_users = |name: &OsStr| match unit.env.contains_key(name) {
            true => name == "PATH" || personal.iter().any(|(other, _)| name == *other),
            false => launcher.env.contains_key(name),
        };
        let read =
            inputs.own.0.keys().filter_map(|input| if let Input::Variable(name) = input { Some(name) } else { None });
        let suspects: BTreeSet<_> = read.chain(&self.held).filter(|name| is_users(name)).cloned().collect();

        let mut searched = Vec::new();
        for name in suspects {
            let is_named = outputs.named_variables.contains(&name) || self.held.contains(&name);
            let shortest = if is_named { SHORTEST_SECRET } else { SHORTEST_UNNAMED };
            let Some(value) = context.variable(&name).filter(|value| value.len() >= shortest) else { continue };
            // HOME and USER are parts of the paths that every unit is given.
            if !context.places.has_in_a_spelling(value.as_encoded_bytes()) && !self.is_public(value) {
                searched.push((name, value.as_encoded_bytes()));
            }
        }
        if searched.is_empty() {
            return Ok(Vec::new());
        }
        // A value with quotes or line breaks may be in an output in parts, which the redactor looks for.
        let parts = |value: &'_ [u8]| value.iter().any(|byte| byte.is_ascii_control() || b"\"\\".contains(byte));
        let mut found = Vec::new();
        let holds_any = outputs.hold(&MultiStringSearch::new(searched.iter().map(|(_, value)| *value)))?;
        for (name, value) in searched {
            if parts(value) || (holds_any && outputs.hold(&MultiStringSearch::new([value]))?) {
                found.push(name);
            }
        }
        self.add_held(&found);
        Ok(found)
    }

    /// The pieces of the held values that an optimiser may have put into the instructions of a `unit`.
    ///
    /// No reference can stand for a piece, so outputs with one are not stored.
    pub(super) fn pieces(&mut self, unit: &Unit, context: InputContext<'_>) -> Vec<PersonalText> {
        let mut pieces = Vec::new();
        for name in self.held.clone().iter().filter(|_| unit.is_optimised()) {
            let value =
                context.user.get(name).filter(|_| !unit.env.contains_key(name)).and_then(|value| value.to_str());
            let value = value.filter(|value| {
                (PIECE + 1..=LONGEST_IN_PIECES).contains(&value.len())
                    && !context.places.has_in_a_spelling(value.as_bytes())
            });
            let starts = value
                .into_iter()
                .flat_map(|value| (0..value.len()).filter_map(|start| value.get(start..start + PIECE)));
            for piece in starts.filter(|piece| {
                !context.places.has_in_a_spelling(piece.as_bytes()) && !self.is_public(&(*piece).into())
            }) {
                pieces.push(PersonalText {
                    text: piece.into(),
                    origin: PersonalTextOrigin::Variable(name.to_string_lossy().into_owned()),
                });
            }
        }
        pieces
    }

    /// Whether `value` is a word that is in programs anyway, such as `true` or `always`. The tool itself is the sample.
    fn is_public(&mut self, value: &OsString) -> bool {
        *self.is_public.entry(value.clone()).or_insert_with(|| {
            let own = File::open("/proc/self/exe");
            own.and_then(|own| MultiStringSearch::new([value.as_encoded_bytes()]).are_in(own)).unwrap_or(false)
        })
    }
}

/// The variables whose values may be in the files that the unit `id` left in the build folder.
fn held_by(id: &UnitId, store: &UnitStore) -> Vec<OsString> {
    // Of a unit that was not observed, only what it told Cargo is known.
    LastRun::load(id, &store.tracker).map_or_else(|| id.announced_variables(), |run| run.held_variables)
}
