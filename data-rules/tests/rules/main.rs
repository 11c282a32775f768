//! The rule language on workspaces in temporary folders. Nothing is compiled.

mod archives;
mod entries;
mod errors;
mod fixture;
mod genrules;
mod host;
mod made;
mod optional;
mod properties;
mod schema;
#[cfg(unix)]
mod symlinks;
mod tables;
mod trees;
mod validator;
mod visibility;
