//! Telling a stand-in the user's values without writing them to a file: each travels in a variable of its own.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The start of the name of each such variable. A number follows.
const PREFIX: &str = "CARGO_RUNFILES_NEXTEST_WORD_";

/// An argument or the value of a variable, as it stands in a stand-in's orders.
#[derive(Serialize, Deserialize)]
pub(super) enum Word {
    Plain(OsString),
    /// It is the value of the variable with this number.
    InVariable(usize),
}

/// The values that orders only refer to.
#[derive(Default)]
pub(super) struct Words(Vec<OsString>);

impl Words {
    pub(super) fn keep(&mut self, word: &OsStr, is_personal: bool) -> Word {
        if !is_personal || word.is_empty() {
            return Word::Plain(word.to_owned());
        }
        Word::InVariable(self.0.iter().position(|known| known == word).unwrap_or_else(|| {
            self.0.push(word.to_owned());
            self.0.len() - 1
        }))
    }

    /// The variables that nextest has to hand on to each stand-in.
    pub(super) fn variables(self) -> impl Iterator<Item = (String, OsString)> {
        self.0.into_iter().enumerate().map(|(number, word)| (format!("{PREFIX}{number}"), word))
    }
}

impl Word {
    /// In a stand-in, the real word.
    pub(super) fn read(&self) -> Result<OsString> {
        match self {
            Self::Plain(word) => Ok(word.clone()),
            Self::InVariable(number) => {
                std::env::var_os(format!("{PREFIX}{number}")).context("nextest did not hand our variables on")
            }
        }
    }
}

/// Whether this variable is for a stand-in, and not for the test that the stand-in starts.
pub(super) fn holds_a_word(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}
