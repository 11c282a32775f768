//! Answers from Cargo that are slow to get, remembered in the build folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cas::{Digest, Hasher, seal, unseal};
use crate::files;

/// Raised whenever a remembered type changes its shape.
const FORMAT: &str = "memo-v3";

pub(crate) struct Memo {
    target_dir: PathBuf,
    folder: PathBuf,
}

impl Memo {
    pub(crate) fn new(target_dir: &Path, state_folder: &Path) -> Self {
        Self { target_dir: target_dir.to_owned(), folder: state_folder.join(FORMAT) }
    }

    /// The answer to `question`, computed anew unless the last one was given under the same `state`.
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

    /// Like [`Memo::answer`], for an answer that alone can tell whether it still `holds`.
    pub(crate) fn answer_if<T: Serialize + DeserializeOwned>(
        &self,
        question: &Hasher,
        state: Digest,
        holds: impl FnOnce(&T) -> bool,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let file = self.folder.join(question.finish().to_string());
        let kept = fs::read(&file).ok().and_then(|bytes| unseal::<(Digest, T)>(&bytes));
        if let Some((_, answer)) = kept.filter(|(then, answer)| *then == state && holds(answer)) {
            return Ok(answer);
        }
        let answer = compute()?;
        // Cargo marks the target folder as a cache only if it makes the folder itself.
        if self.target_dir.is_dir() {
            // An answer that cannot be kept costs time on the next run, and nothing else.
            let _ = files::publish(&file, &seal(&(state, &answer))?);
        }
        Ok(answer)
    }
}
