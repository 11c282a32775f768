//! The types of settings such as `tags`, `requires` and `host-paths`, which reach a target as they are declared.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::syntax::{Keyword, keys};

/// The most that `retries` may be.
pub const MOST_RETRIES: u32 = 100;
/// The most that `shards` may be.
pub(crate) const MOST_SHARDS: u32 = 256;

/// A path on the host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum HostPath {
    /// An absolute path; a relative one has been joined to its manifest's folder.
    Absolute(PathBuf),
    /// A path relative to the home folder: the part that follows `~/`.
    Home(PathBuf),
}

keys! {
    /// A demand on how a target is run. It is displayed as it is written in a manifest.
    #[derive(Debug, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum Tag {
        /// The target gets the host's network.
        RequiresNetwork = "requires-network",
        /// It is meant to do without the host's network, so that to try it is no failure.
        BlockNetwork = "block-network",
        /// It may run beside other targets that share the host's network.
        Concurrent = "concurrent",
        /// The target runs outside the sandbox.
        NoSandbox = "no-sandbox",
        /// The target's result is never reused from the cache.
        NoCache = "no-cache",
        /// No other target runs at the same time as this target.
        Exclusive = "exclusive",
        /// The target runs Cargo, and gets the build folder.
        UsesCargo = "uses-cargo",
        /// The target runs on the real file system, under the tracer.
        RealFilesystem = "real-filesystem",
        /// Its result depends on where the checkout is, or on who runs it, so it is not reused elsewhere.
        PathDependent = "path-dependent",
        /// It runs on this machine, even where there is a remote executor.
        NoRemote = "no-remote",
    }

    /// What a run of tests builds.
    #[derive(Debug, Eq)]
    pub enum BuildScope {
        /// All that `cargo test` builds.
        All = "all",
        /// Only what is needed for the results that the cache does not hold.
        Needed = "needed",
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What a target needs of the host in order to run at all. Each list is sorted and unique.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostRequirements {
    /// Programs that must be on `PATH`.
    pub programs: Vec<String>,
    /// Paths that must exist. They may be inside the workspace.
    pub paths: Vec<HostPath>,
    /// Variables that must be set.
    pub env: Vec<String>,
}

/// The host paths and variables in `hidden`, which a target is meant to do without.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HiddenOnHost {
    /// The hidden paths outside the workspace.
    pub paths: BTreeSet<HostPath>,
    /// The names of hidden variables. A name that ends in `*` stands for all variables with that prefix.
    pub variables: BTreeSet<String>,
}

impl HiddenOnHost {
    /// Whether the variable with this `name` is among the hidden ones.
    pub fn has_variable(&self, name: &str) -> bool {
        let fits =
            |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
        self.variables.iter().any(fits)
    }

    /// Drops the pattern `$*`, so that only the variables with a listed name or prefix are hidden.
    #[must_use]
    pub fn without_blanket(mut self) -> Self {
        self.variables.remove("*");
        self
    }
}
