//! The rule language of `cargo-runfiles`: data dependencies declared in `Cargo.toml`.
//!
//! This crate is the tool's engine. Its items are public for the tool alone, and may change in any
//! release. To find data at run time, use `data-path`.
//!
//! [`Rules::load`] reads the manifests of a [`Layout`], and [`Rules::resolve`] works out what one
//! target gets. The crate reads files, but never prints, starts a process or uses the network.

// In the order that data flows.
mod layout;

mod archive;
mod archive_label;
mod declared;
mod genrule;
mod label;
mod made;
mod pattern;
mod pins;
mod read;

mod cycles;
mod rules;

mod cursor;
mod disk;
mod exclude;
mod expand;
mod filegroups;
mod links;
mod listing;
mod members;
mod walk;

mod generate;
mod needs;
mod resolve;
mod resolved;
mod settings;
mod tree;

mod diagnostics;
mod redact;
mod suggest;

pub use archive::{Archive, ArchiveUse, Download};
pub use diagnostics::{Diagnostics, Finding};
pub use genrule::{Genrule, GenruleId, Source, Word};
pub use layout::{Layout, Package, Platform, Role, TargetId, TargetKind};
pub use made::{Encoding, MadeFile, Origin};
pub use needs::Need;
pub use resolved::{HostPath, Part, Program, Reason, Requires, Resolved, Tag, Template};
pub use rules::{Rules, Site};
pub use tree::{FileTree, Folder, Link, Node};
pub use walk::TEMPORARY_PREFIX;
