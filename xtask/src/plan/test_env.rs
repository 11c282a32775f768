//! The argument of `--test-env`.

use std::ffi::{OsStr, OsString};
use std::str::FromStr;

use crate::action::Env;

/// One `--test-env` argument: `NAME=VALUE`, or a `NAME` whose value comes from the user's environment.
#[derive(Clone, Debug)]
pub(crate) struct TestEnvArg {
    pub(super) name: String,
    value: Option<String>,
}

impl FromStr for TestEnvArg {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
        if name.is_empty() { Err("expected NAME or NAME=VALUE") } else { Ok(Self { name: name.to_owned(), value }) }
    }
}

impl TestEnvArg {
    /// The argument with `...` in place of its value, which may be a secret.
    pub(crate) fn without_value(&self) -> String {
        format!("{}{}", self.name, if self.value.is_some() { "=..." } else { "" })
    }

    pub(super) fn entry(&self, user: &Env) -> Option<(OsString, OsString)> {
        let value = self.value.as_ref().map(OsString::from).or_else(|| user.get(OsStr::new(&self.name)).cloned());
        Some((self.name.clone().into(), value?))
    }
}
