//! A cache, in the build folder, of answers from Cargo that are slow to get. The user's values are not stored in it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::references::ValueRedaction;
use crate::cas::{Digest, Hasher, seal, unseal};
use crate::files;

/// The name of the memo's folder. Raise the version whenever a stored type changes its shape.
const FORMAT: &str = "memo-v4";
/// The folders of older formats. They hold the user's values in plain text, so they are removed.
const OLD_FORMATS: [&str; 4] = ["memo", "memo-v1", "memo-v2", "memo-v3"];

pub(crate) struct Memo {
    target_dir: PathBuf,
    folder: PathBuf,
    references: ValueRedaction,
}

impl Memo {
    pub(crate) fn new(target_dir: &Path, state_folder: &Path) -> Self {
        for format in OLD_FORMATS {
            // The removal fails if the build folder is read-only or belongs to another user.
            let _ = files::remove(&state_folder.join(format));
        }
        Self {
            target_dir: target_dir.to_owned(),
            folder: state_folder.join(FORMAT),
            references: ValueRedaction::default(),
        }
    }

    /// Returns a copy of this memo that also keeps these `values` off the disk, by storing references to them.
    ///
    /// An answer that holds one of the values is forgotten when any of them changes.
    pub(super) fn referring_to(&self, values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let references = self.references.and(values);
        Self { target_dir: self.target_dir.clone(), folder: self.folder.clone(), references }
    }

    /// Returns the stored answer to `question` if it was stored under the same `state`. Otherwise calls `compute`.
    ///
    /// One answer is kept for each question, so the folder does not grow with every edit.
    pub(crate) fn answer<T: Serialize + DeserializeOwned>(
        &self,
        question: &Hasher,
        state: Digest,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.answer_if(question, state, |_| true, compute)
    }

    /// Like [`Memo::answer`], but a stored answer is used only if `holds` finds that it is still valid.
    pub(crate) fn answer_if<T: Serialize + DeserializeOwned>(
        &self,
        question: &Hasher,
        state: Digest,
        holds: impl FnOnce(&T) -> bool,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let file = self.folder.join(question.finish().to_string());
        let kept = fs::read(&file).ok().and_then(|bytes| unseal::<(Digest, T)>(&self.references.reveal(&bytes)?));
        if let Some((_, answer)) = kept.filter(|(then, answer)| *then == state && holds(answer)) {
            return Ok(answer);
        }
        let answer = compute()?;
        // Cargo marks the target folder as a cache only if it makes the folder itself.
        if self.target_dir.is_dir() {
            // An answer that cannot be kept costs time on the next run, and nothing else.
            let _ = files::publish(&file, &self.references.conceal(&seal(&(state, &answer))?)?);
        }
        Ok(answer)
    }
}
