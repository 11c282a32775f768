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

pub use diagnostics::{DiagnosticView, Diagnostics, StaleDeclaration};
pub use expand::TEMPORARY_PREFIX;
pub use model::archive::{Archive, Download};
pub use model::entries::{Iter as EntriesIter, SortedNameMap};
pub use model::layout::{Layout, Package, Platform, TargetId, TargetKind, TargetRole};
pub use model::made::{GenruleId, MadeFile, MadeFileOrigin, ProtobufEncoding};
pub use model::resolved::{
    DataProvenance, EnvValueTemplate, Genrule, GenruleInput, Part, Program, ResolvedArgument, ResolvedDeclarations,
};
pub use model::selection::ArchiveUse;
pub use model::settings::{BuildScope, HiddenOnHost, HostPath, HostRequirements, MOST_RETRIES, Tag};
pub use model::tree::{FileTree, Folder, Link, Node};
pub use resolve::{DependencyData, KeyLocation, NeededDataEntry, Rules};
