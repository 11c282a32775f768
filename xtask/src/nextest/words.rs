//! Passes the user's values to a stand-in without writing them to a file. Each travels in a variable of its own.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The name prefix of the variables that carry the user's values. A number follows it.
const PREFIX: &str = "CARGO_RUNFILES_NEXTEST_WORD_";

/// An argument or the value of a variable, as it stands in a stand-in's orders.
#[derive(Serialize, Deserialize)]
pub(super) enum StandInValue {
    Plain(OsString),
    /// The word is the value of the variable whose name ends in this number.
    InVariable(usize),
}

/// The user's values, which a stand-in's orders refer to by number and do not contain.
#[derive(Default)]
pub(super) struct PrivateValues(Vec<OsString>);

impl PrivateValues {
    pub(super) fn keep(&mut self, word: &OsStr, is_personal: bool) -> StandInValue {
        if !is_personal || word.is_empty() {
            return StandInValue::Plain(word.to_owned());
        }
        StandInValue::InVariable(self.0.iter().position(|known| known == word).unwrap_or_else(|| {
            self.0.push(word.to_owned());
            self.0.len() - 1
        }))
    }

    /// The variables that nextest has to hand on to each stand-in.
    pub(super) fn variables(self) -> impl Iterator<Item = (String, OsString)> {
        self.0.into_iter().enumerate().map(|(number, word)| (format!("{PREFIX}{number}"), word))
    }
}

impl StandInValue {
    /// Returns the word's real value. Only a stand-in can call this, as the value may be in its environment.
    pub(super) fn read(&self) -> Result<OsString> {
        match self {
            Self::Plain(word) => Ok(word.clone()),
            Self::InVariable(number) => {
                std::env::var_os(format!("{PREFIX}{number}")).context("nextest did not hand our variables on")
            }
        }
    }
}

/// True if the variable `name` carries a word to a stand-in. The test that the stand-in starts must not get it.
pub(super) fn holds_a_word(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}
