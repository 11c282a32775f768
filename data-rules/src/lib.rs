//! The rule language of `cargo-runfiles`: data dependencies declared in `Cargo.toml`.
//!
//! This crate is the tool's engine. Its items are public for the tool alone, and may change in any
//! release. To find data at run time, use `data-path`.
//!
//! [`Rules::load`] reads the manifests of a [`Layout`], and [`Rules::resolve`] works out what one
//! target gets. The crate reads files, but never prints, starts a process or uses the network.

// Data goes one way: syntax → model → read → expand → resolve.
mod diagnostics;
mod expand;
mod model;
mod paths;
mod read;
mod resolve;
mod syntax;

pub use diagnostics::{Diagnostics, Finding, StaleDeclaration};
pub use expand::TEMPORARY_PREFIX;
pub use model::archive::{Archive, Download};
pub use model::entries::{Entries, Iter as EntriesIter};
pub use model::layout::{Layout, Package, Platform, Role, TargetId, TargetKind};
pub use model::made::{Encoding, GenruleId, MadeFile, Origin};
pub use model::resolved::{Genrule, Part, Program, Reason, Resolved, Source, Template, Word};
pub use model::selection::ArchiveUse;
pub use model::settings::{BuildScope, HiddenOnHost, HostPath, MOST_RETRIES, Requires, Tag};
pub use model::tree::{FileTree, Folder, Link, Node};
pub use resolve::{DependencyData, KeyLocation, Need, Rules};
