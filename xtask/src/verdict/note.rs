//! Notes on a verdict, and the manifest values that would resolve them.

use std::fmt;

use data_rules::KeyLocation;

use crate::files::slashed;

#[derive(Clone)]
pub(crate) struct Note {
    pub(crate) fact: String,
    /// The table to add a value to, and the values to choose from.
    pub(crate) cures: Option<(KeyLocation, Vec<SuggestedManifestValue>)>,
}

#[derive(Clone)]
pub(crate) struct SuggestedManifestValue {
    /// What adding the value achieves, as a phrase such as "to pass it on".
    pub(crate) purpose: &'static str,
    pub(crate) key: ManifestListKey,
    pub(crate) value: String,
}

/// The lists of a manifest that advice adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ManifestListKey {
    Data,
    OptionalData,
    Listed,
    Srcs,
    Tools,
    Hidden,
    EnvInherit,
    HostPaths,
    Tags,
}

impl ManifestListKey {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Data => "data",
            Self::OptionalData => "optional-data",
            Self::Listed => "listed",
            Self::Srcs => "srcs",
            Self::Tools => "tools",
            Self::Hidden => "hidden",
            Self::EnvInherit => "env-inherit",
            Self::HostPaths => "host-paths",
            Self::Tags => "tags",
        }
    }
}

impl<T: Into<String>> From<T> for Note {
    fn from(fact: T) -> Self {
        Self { fact: fact.into(), cures: None }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.fact)?;
        let Some((KeyLocation { table, manifest, .. }, cures)) = &self.cures else { return Ok(()) };
        cures.iter().enumerate().try_for_each(|(at, SuggestedManifestValue { purpose, key, value })| {
            let place = if at == 0 { format!("to [{table}] in {}", slashed(manifest)) } else { "there".to_owned() };
            write!(f, "; {purpose}, add `{} = [{}]` {place}", key.name(), crate::util::words::in_toml(value))
        })
    }
}
