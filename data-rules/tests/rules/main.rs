//! The rule language on workspaces in temporary folders. Nothing is compiled.

mod entries;
mod errors;
mod fixture;
mod made;
mod properties;
#[cfg(unix)]
mod symlinks;
mod tables;
mod trees;
