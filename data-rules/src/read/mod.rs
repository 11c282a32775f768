//! Reads the manifests, and goes on after an error so that all are reported at once.

mod archives;
mod cycles;
mod dependency;
mod field;
mod genrules;
mod keys;
mod labels;
mod manifest;
mod reader;
#[cfg(test)]
mod schema;
mod tables;
mod templates;
mod values;
mod visibility;
mod visibility_rule;
mod workspace;

pub(crate) use self::dependency::read_dependency;
pub(crate) use self::labels::LabelIndex;
pub(crate) use self::workspace::read;
