//! Whether cached results are valid at other paths, and what `--explain` says when a changed path causes a miss.
//!
//! A test or a build can depend on where it is in ways that cannot be observed: a snapshot holds the path, or a shell
//! splits it at a space. So the paths are inputs unless the user says that nothing depends on them.

use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use crate::cas::Digest;
use crate::error::UsageError;

const VARIABLE: &str = "CARGO_RUNFILES_PATH_INDEPENDENT";

/// Whether cached results stay valid when the checkout is at another path: the setting `path-independent`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum PathSharing {
    /// Results are valid only at the paths where they were made.
    #[default]
    Off,
    /// Like `Off`, but chosen by `CARGO_RUNFILES_PATH_INDEPENDENT=false`, which overrides the manifest.
    OffByVariable,
    /// Results are valid wherever the checkout, the build folders and the user's folders are.
    On,
}

/// Digests of the paths that every result is tied to while [`PathSharing`] is off.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct FixedPathDigests {
    pub(super) checkout: Digest,
    /// The checkout together with the build folders, the toolchain and the homes of Cargo and rustup.
    pub(super) all: Digest,
}

impl PathSharing {
    /// The user's variable decides if it is set, and otherwise the manifest does.
    pub(crate) fn choose(manifest_says: bool) -> Result<Self, UsageError> {
        Self::from_settings(manifest_says, &std::env::var_os(VARIABLE).unwrap_or_default())
    }

    fn from_settings(manifest_says: bool, variable: &OsStr) -> Result<Self, UsageError> {
        match variable.to_str() {
            Some("") => Ok(if manifest_says { Self::On } else { Self::Off }),
            Some("true") => Ok(Self::On),
            Some("false") => Ok(Self::OffByVariable),
            _ => {
                Err(UsageError(format!("{VARIABLE} cannot be `{}`\nhelp: write `true` or `false`", variable.display())))
            }
        }
    }

    /// The line of `--explain` for a result that was made with the paths `before`, if those differ from `now`. An
    /// argument of `None` stands for `path-independent = true`.
    pub(super) fn explain(self, before: Option<FixedPathDigests>, now: Option<FixedPathDigests>) -> Option<String> {
        let place = match (before, now) {
            _ if before == now => return None,
            (Some(before), Some(now)) if before.checkout != now.checkout => "the checkout",
            (Some(_), Some(_)) => "a build folder, the toolchain or Cargo's home",
            _ => return Some("the setting `path-independent` changed".to_owned()),
        };
        let cure = match self {
            Self::OffByVariable => &format!("set {VARIABLE}=true"),
            _ => "add `path-independent = true` to [workspace.metadata.runfiles] in Cargo.toml",
        };
        Some(format!("the path of {place} differs; if no test or build depends on it, {cure}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_beats_the_manifest() {
        let chosen = |manifest_says, variable: &str| PathSharing::from_settings(manifest_says, variable.as_ref()).ok();
        assert_eq!(chosen(false, ""), Some(PathSharing::Off));
        assert_eq!(chosen(true, ""), Some(PathSharing::On));
        assert_eq!(chosen(false, "true"), Some(PathSharing::On));
        assert_eq!(chosen(true, "false"), Some(PathSharing::OffByVariable));
        assert_eq!(chosen(true, "1"), None);
    }
}
