//! A cache of answers from Cargo that are slow to get. The user's values are not stored in it.
//!
//! The latest answer to each question is in the build folder. Answers are also in the cache folder, for a new clone.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::references::ValuesToRedact;
use crate::cas::{Digest, Hasher, cache_folder, read_as_used, seal, unseal};
use crate::files;

/// The name of the memo's folder. Raise the version whenever a stored type changes its shape.
pub(crate) const FORMAT: &str = "memo-v4";
/// The folders of older formats. They hold the user's values in plain text, so they are removed.
const OLD_FORMATS: [&str; 4] = ["memo", "memo-v1", "memo-v2", "memo-v3"];

pub(crate) struct CargoQueryCache {
    target_dir: PathBuf,
    folder: PathBuf,
    /// The paths where the workspace's lockfile may be.
    lockfiles: Vec<PathBuf>,
    references: ValuesToRedact,
}

impl CargoQueryCache {
    pub(crate) fn new(target_dir: &Path, state_folder: &Path, lockfiles: Vec<PathBuf>) -> Self {
        for format in OLD_FORMATS {
            // The removal fails if the build folder is read-only or belongs to another user.
            let _ = files::remove(&state_folder.join(format));
        }
        Self {
            target_dir: target_dir.to_owned(),
            folder: state_folder.join(FORMAT),
            lockfiles,
            references: ValuesToRedact::default(),
        }
    }

    /// Returns a copy of this memo that also keeps these `values` off the disk, by storing references to them.
    ///
    /// An answer that holds one of the values is forgotten when any of them changes.
    pub(super) fn referring_to(&self, values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let references = self.references.and(values);
        Self {
            target_dir: self.target_dir.clone(),
            folder: self.folder.clone(),
            lockfiles: self.lockfiles.clone(),
            references,
        }
    }

    /// Returns the stored answer to `question` if it was stored under the same `state`. Otherwise calls `compute`.
    ///
    /// The build folder keeps one answer for each question, so it does not grow with every edit.
    pub(crate) fn answer<T: Serialize + DeserializeOwned>(
        &self,
        question: &Hasher,
        state: Digest,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.answer_if(question, state, |_| true, compute)
    }

    /// Like [`CargoQueryCache::answer`], but a stored answer is used only if `holds` finds that it is still valid.
    pub(crate) fn answer_if<T: Serialize + DeserializeOwned>(
        &self,
        question: &Hasher,
        state: Digest,
        holds: impl Fn(&T) -> bool,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let file = self.folder.join(question.finish().to_string());
        let load = |file: &Path| {
            let bytes = read_as_used(file).ok()?;
            let (then, answer) = unseal::<(Digest, T)>(&self.references.reveal(&bytes)?)?;
            (then == state && holds(&answer)).then_some((answer, bytes))
        };
        if let Some((answer, _)) = load(&file) {
            return Ok(answer);
        }
        let name = question.clone().digest(state).finish().to_string();
        let shared = cache_folder().ok().filter(|folder| folder.is_dir()).map(|folder| folder.join(FORMAT).join(name));
        let lockfiles = || Vec::from_iter(self.lockfiles.iter().filter_map(|file| Digest::of_file(file).ok()));
        let before = lockfiles();
        let (answer, bytes) = match shared.as_deref().and_then(load) {
            Some(known) => known,
            None => {
                let answer = compute()?;
                let bytes = self.references.conceal(&seal(&(state, &answer))?)?;
                (answer, bytes)
            }
        };
        // Cargo marks the target folder as a cache only if it makes the folder itself.
        let in_build_folder = self.target_dir.is_dir().then_some(file);
        // If Cargo has had to write the lockfile, it has to do so in a new clone too, and may then choose newer versions.
        for file in in_build_folder.into_iter().chain(shared.filter(|_| lockfiles() == before)) {
            // An answer that cannot be kept costs time on the next run, and nothing else.
            let _ = files::publish(&file, &bytes);
        }
        Ok(answer)
    }
}
