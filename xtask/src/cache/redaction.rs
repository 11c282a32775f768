//! Keeping the values of the user's variables out of what a cache holds.
//!
//! Where a pass printed or saved such a value, the cache holds a reference to the variable. The variable is an input of
//! that pass, so whoever may replay the pass has the value, and it is put back.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Read, Seek, Write};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::discovered::DiscoveredInputs;
use super::input::{Input, InputContext};
use super::personal_text::{self, PersonalText};
use crate::action::{Action, Env};
use crate::cas::{BlobId, Checksum, ContentStore, StoredContentRef};
use crate::util::needles::MultiStringSearch;

/// The shortest value that is searched for, in bytes. A shorter value is in almost every file by chance.
pub(crate) const SHORTEST_SECRET: usize = 4;
/// The shortest value that is searched for among the many that the run is not known to have got from the user.
pub(crate) const SHORTEST_UNNAMED: usize = 8;
/// The shortest value that is searched for in file names and notes, where a chance match keeps a pass from the cache.
const SHORTEST_IN_NAMES: usize = 6;
/// Content of more bytes than this is rewritten in a temporary file instead of in memory.
pub(super) const MOST_IN_MEMORY: usize = 256 << 10;

/// A variable whose value was taken out of a pass.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum VariableReference {
    /// A variable in the action's `env`, and so in its key.
    OfAction(OsString),
    /// A variable of the user's shell, which is among the pass's discovered inputs.
    OfShell(OsString),
}

/// Replaces the values of the user's variables with references, in the output and the saved files of one run.
pub(super) struct Redactor<'a> {
    /// Every value that may be the user's. If two variables have equal values, the reference names the first.
    candidates: Vec<PrivateValue<'a>>,
    /// Finds the values of the `candidates`.
    any_value: MultiStringSearch<'a>,
    /// Returns the user's variables whose values may be in built files. The call is slow, and seldom needed.
    built_in: &'a dyn Fn() -> BTreeSet<OsString>,
    /// Finds the values that the run can have known, by the positions of their `candidates`.
    known_values: OnceCell<MultiStringSearch<'a>>,
    references: RefCell<Vec<VariableReference>>,
    /// Private text that no reference can replace. Content that holds any of this text is refused.
    personal_text: Vec<PersonalText>,
}

struct PrivateValue<'a> {
    reference: VariableReference,
    value: &'a [u8],
    /// Whether the run is known to have got the value from the user. If not, it counts only if `built_in` names it.
    was_given: bool,
}

impl VariableReference {
    pub(super) fn name(&self) -> &OsStr {
        let (Self::OfAction(name) | Self::OfShell(name)) = self;
        name
    }

    /// The variable's value for a replay of `action`. `inputs` are those of the pass, and `user` is the environment.
    pub(super) fn value<'v>(
        &self,
        action: &'v Action,
        inputs: &DiscoveredInputs,
        user: &'v Env,
    ) -> Option<&'v OsString> {
        match self {
            Self::OfAction(name) => action.env.get(name),
            Self::OfShell(name) => user.get(name).filter(|_| inputs.0.contains_key(&Input::Variable(name.clone()))),
        }
    }
}

impl<'a> Redactor<'a> {
    /// Makes the redactor for a run of `action` that was seen to use these `inputs`.
    pub(super) fn new(
        action: &'a Action,
        inputs: &DiscoveredInputs,
        context: InputContext<'a>,
        built_in: &'a dyn Fn() -> BTreeSet<OsString>,
        personal_text: Vec<PersonalText>,
    ) -> Self {
        let of_action = |(name, value): (&OsString, &'a OsString)| PrivateValue {
            reference: VariableReference::OfAction(name.clone()),
            value: value.as_encoded_bytes(),
            was_given: true,
        };
        let is_passed_on = |name: &OsString| action.private.contains(name) || context.user.contains_key(name);
        let passed_on = action.env.iter().filter(|(name, _)| is_passed_on(name) && !action.personal.contains(*name));
        let of_shell = context.user.iter().filter_map(|(name, value)| {
            let was_given = inputs.0.contains_key(&Input::Variable(name.clone()));
            let reference = VariableReference::OfShell(name.clone());
            (was_given || !crate::cargo::tells_how_we_started(name)).then_some(PrivateValue {
                reference,
                value: value.as_encoded_bytes(),
                was_given,
            })
        });
        // Personal variables come last, as an outline does not know the variables that a build script sets.
        let personal = action.env.iter().filter(|(name, _)| action.personal.contains(*name));
        // A short value from a build script is usually a plain word. A value of the user's is a candidate already.
        let personal = personal.map(|(name, value)| PrivateValue {
            was_given: value.len() >= SHORTEST_UNNAMED || context.user.get(name) == Some(value),
            ..of_action((name, value))
        });
        Self::of_candidates(
            passed_on.map(of_action).chain(of_shell).chain(personal).collect(),
            context,
            built_in,
            personal_text,
        )
    }

    /// Makes a redactor for the values that the variables with these `names` have in `context`.
    pub(super) fn of_variables(
        names: &[OsString],
        context: InputContext<'a>,
        personal_text: Vec<PersonalText>,
    ) -> Self {
        let candidate = |name: &OsString| {
            let value = context.variable(name)?.as_encoded_bytes();
            Some(PrivateValue { reference: VariableReference::OfShell(name.clone()), value, was_given: true })
        };
        Self::of_candidates(names.iter().filter_map(candidate).collect(), context, &BTreeSet::new, personal_text)
    }

    fn of_candidates(
        mut candidates: Vec<PrivateValue<'a>>,
        context: InputContext<'_>,
        built_in: &'a dyn Fn() -> BTreeSet<OsString>,
        mut personal_text: Vec<PersonalText>,
    ) -> Self {
        // HOME, PWD and USER are parts of paths that every run is told of.
        candidates.retain(|it| it.value.len() >= SHORTEST_SECRET && !context.places.has_in_a_spelling(it.value));
        for given in candidates.iter().filter(|candidate| candidate.was_given) {
            personal_text.extend(personal_text::other_forms_of(given.reference.name(), given.value));
        }
        Self {
            any_value: MultiStringSearch::new(candidates.iter().map(|candidate| candidate.value)),
            candidates,
            built_in,
            personal_text,
            known_values: OnceCell::new(),
            references: RefCell::default(),
        }
    }

    /// Puts `content` into the `store`, with a reference in place of each value that the run can have known.
    ///
    /// The error may be a [`personal_text::HoldsPersonalText`].
    pub(super) fn store(&self, mut content: impl Read + Seek, store: &ContentStore) -> Result<StoredContentRef> {
        self.store_known(BlobId::read(&mut content)?, content, store)
    }

    /// Like [`Redactor::store`], where the digest and size of the `content` are already known to be `blob`.
    pub(super) fn store_known(
        &self,
        blob: BlobId,
        mut content: impl Read + Seek,
        store: &ContentStore,
    ) -> Result<StoredContentRef> {
        if !(self.any_value.are_in(&mut content)? && self.known_values().are_in(&mut content)?) {
            self.refuse_personal_text(&mut content)?;
            let stored = StoredContentRef { blob, checksum: Checksum::read(&mut content)?, has_references: false };
            return store.put_if_missing(blob, content).map(|()| stored);
        }
        std::fs::create_dir_all(&store.folder)?;
        let mut pieces = BufWriter::new(tempfile::spooled_tempfile_in(MOST_IN_MEMORY, &store.folder));
        content.rewind()?;
        self.known_values().split(content, |bytes, found| {
            let position =
                found.map_or(StoredContentRef::NO_VALUE, |found| self.refer_to(&self.candidates[found].reference));
            pieces.write_all(&(bytes.len() as u32).to_le_bytes())?;
            pieces.write_all(bytes)?;
            pieces.write_all(&position.to_le_bytes())
        })?;
        let mut pieces = pieces.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.refuse_personal_text(&mut pieces)?;
        let checksum = Checksum::read(&mut pieces)?;
        Ok(StoredContentRef { blob: store.put_blob(pieces)?, checksum, has_references: true })
    }

    /// The name of a variable whose value is in `text`: a file's name or a note, where no reference can replace it.
    pub(super) fn variable_in(&self, text: &[u8]) -> Option<&OsStr> {
        self.any_value.find(text)?;
        let mut rest = text;
        loop {
            let (offset, position) = self.known_values().find(rest)?;
            let PrivateValue { reference, value, .. } = &self.candidates[position];
            if value.len() >= SHORTEST_IN_NAMES {
                return Some(reference.name());
            }
            rest = &rest[offset + 1..];
        }
    }

    /// The variables that the stored content refers to, by their positions.
    pub(super) fn into_references(self) -> Vec<VariableReference> {
        self.references.into_inner()
    }

    fn refuse_personal_text(&self, content: &mut (impl Read + Seek)) -> Result<()> {
        if self.personal_text.is_empty() {
            return Ok(());
        }
        let mut first = None;
        content.rewind()?;
        MultiStringSearch::new(self.personal_text.iter().map(|it| &*it.text)).split(content, |_, found| {
            first = first.or(found);
            Ok(())
        })?;
        first.map_or(Ok(()), |position| Err(self.personal_text[position].origin.clone().into()))
    }

    fn known_values(&self) -> &MultiStringSearch<'a> {
        self.known_values.get_or_init(|| {
            let built_in = (self.built_in)();
            let is_known =
                |candidate: &PrivateValue<'_>| candidate.was_given || built_in.contains(candidate.reference.name());
            MultiStringSearch::new(
                self.candidates.iter().map(|candidate| if is_known(candidate) { candidate.value } else { &[] }),
            )
        })
    }

    fn refer_to(&self, reference: &VariableReference) -> u32 {
        let mut references = self.references.borrow_mut();
        let position = references.iter().position(|other| other == reference).unwrap_or(references.len());
        if position == references.len() {
            references.push(reference.clone());
        }
        position as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_out_and_comes_back_wherever_the_reads_split_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = ContentStore::new(folder.path().join("blobs"));
        let token = OsString::from("made-up-token");
        for offset in (0..40).map(|back| (256 << 10) + 2 - back) {
            let candidate = |name: &str, value: &'static str, was_given| PrivateValue {
                reference: VariableReference::OfShell(name.into()),
                value: value.as_bytes(),
                was_given,
            };
            let candidates =
                vec![candidate("UNREAD", "a:made-up-token", false), candidate("TOKEN", "made-up-token", true)];
            let redactor = Redactor {
                any_value: MultiStringSearch::new(candidates.iter().map(|candidate| candidate.value)),
                candidates,
                built_in: &BTreeSet::new,
                personal_text: Vec::new(),
                known_values: OnceCell::new(),
                references: RefCell::default(),
            };
            let text = ".".repeat(offset) + "a:made-up-tokenmade-up-token";
            let stored = redactor.store(io::Cursor::new(&text), &store).unwrap();
            assert!(!MultiStringSearch::new([&b"made-up"[..]]).are_in(store.blob(stored.blob).unwrap()).unwrap());
            assert!(redactor.into_references() == [VariableReference::OfShell("TOKEN".into())]);
            let mut restored = Vec::new();
            stored.restore(&store, &[&token], &mut restored).unwrap();
            assert!(restored == text.as_bytes());
        }
    }
}
