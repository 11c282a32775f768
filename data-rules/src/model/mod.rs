//! The plain data that this crate works on: the workspace, its declarations, and what a target gets.

pub(crate) mod archive;
pub(crate) mod declared;
pub(crate) mod entries;
pub(crate) mod layout;
pub(crate) mod made;
pub(crate) mod resolved;
pub(crate) mod selection;
pub(crate) mod settings;
pub(crate) mod tree;
