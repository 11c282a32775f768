//! What the caller knows from Cargo: packages, targets and the platform.

use std::fmt;
use std::path::PathBuf;

use cargo_platform::Cfg;
use serde::{Deserialize, Serialize};

use crate::syntax::{Keyword, keys};

/// The folders, packages and targets of a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The workspace's folder: absolute and canonical.
    pub root: PathBuf,
    /// The absolute folders in which Cargo builds. Each may be missing, or be a symlink in the workspace.
    pub build_folders: Vec<PathBuf>,
    /// The members.
    pub packages: Vec<Package>,
}

/// A member of the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The package's name, as in its manifest.
    pub name: String,
    /// The package's folder, relative to the root. It is empty for the root package, and starts with `..` if outside.
    pub folder: PathBuf,
    /// The package's targets. A package with a library also has a [`TargetKind::Doc`] target.
    pub targets: Vec<TargetId>,
}

keys! {
    /// The kinds of target that can have data.
    #[derive(Debug, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
    pub enum TargetKind {
        /// A library's unit tests.
        Lib = "lib",
        /// A library's doctests.
        Doc = "doc",
        /// A binary, or its unit tests.
        Bin = "bin",
        /// An example, or its unit tests.
        Example = "example",
        /// An integration test.
        Test = "test",
        /// A benchmark.
        Bench = "bench",
    }
}

impl TargetKind {
    /// True if a package can have several targets of this kind, so that a table has to give the target's name.
    pub(crate) fn is_named(self) -> bool {
        !matches!(self, Self::Lib | Self::Doc)
    }
}

/// One target. It is displayed as nextest's id, such as `app::bin/tool`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetId {
    /// The name of the target's package.
    pub package: String,
    /// Whether the target is a library, a binary, a test and so on.
    pub kind: TargetKind,
    /// The target's name in Cargo.
    pub name: String,
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { package, kind, name } = self;
        match kind {
            TargetKind::Lib => f.pad(package),
            TargetKind::Test => f.pad(&format!("{package}::{name}")),
            _ => f.pad(&format!("{package}::{}/{name}", kind.name())),
        }
    }
}

/// Whether a target is built as a test or as a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TargetRole {
    /// A test, doctest or benchmark.
    Test,
    /// A binary or example that is built as a program. It gets no `tests` tables and no dev-dependencies.
    Program,
}

/// The platform that targets are built for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Platform {
    triple: String,
    cfgs: Vec<Cfg>,
}

impl Platform {
    /// Takes a triple and what `rustc --print cfg` gives for it.
    pub fn new(triple: String, cfgs: Vec<Cfg>) -> Self {
        Self { triple, cfgs }
    }

    /// The target triple.
    pub fn triple(&self) -> &str {
        &self.triple
    }

    /// The values that `cfg(…)` is tested against.
    pub fn cfgs(&self) -> &[Cfg] {
        &self.cfgs
    }

    /// True if a table with this `condition` applies on this platform. A table with no condition always applies.
    pub(crate) fn meets(&self, condition: &Option<cargo_platform::Platform>) -> bool {
        condition.as_ref().is_none_or(|condition| condition.matches(&self.triple, &self.cfgs))
    }

    /// What rustc appends to the name of an executable.
    pub fn exe_suffix(&self) -> &str {
        let has = |part| self.triple.split('-').any(|other| other == part);
        if has("windows") || has("cygwin") {
            ".exe"
        } else if has("uefi") {
            ".efi"
        } else if has("emscripten") {
            ".js"
        } else if self.triple.starts_with("wasm") {
            ".wasm"
        } else {
            ""
        }
    }
}
