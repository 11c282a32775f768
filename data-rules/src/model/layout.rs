//! What the caller knows from Cargo: packages, targets and the platform.

use std::fmt;
use std::path::PathBuf;

use cargo_platform::Cfg;
use serde::{Deserialize, Serialize};

use crate::syntax::{Key, keys};

/// The shape of a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The workspace's folder: absolute and canonical.
    pub root: PathBuf,
    /// Where Cargo builds. Absolute; each may be missing, or a symlink in the workspace.
    pub build_folders: Vec<PathBuf>,
    /// The members.
    pub packages: Vec<Package>,
}

/// A member of the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The name in its manifest.
    pub name: String,
    /// From the root: empty for the root package, and starting with `..` for one outside.
    pub folder: PathBuf,
    /// Its targets, with a [`TargetKind::Doc`] where there is a library.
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
    /// Whether a package can have several, so that a table has to give the name.
    pub(crate) fn is_named(self) -> bool {
        !matches!(self, Self::Lib | Self::Doc)
    }
}

/// One target. It is displayed as nextest's id, such as `app::bin/tool`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetId {
    /// The name of its package.
    pub package: String,
    /// Its kind.
    pub kind: TargetKind,
    /// Its name in Cargo.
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

/// What a target is built as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    /// A test, doctest or benchmark.
    Test,
    /// A binary or example as a program: no `tests` tables and no dev-dependencies.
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

    /// Whether a table with this condition, or with none, holds here.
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
