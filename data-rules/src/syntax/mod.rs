//! Keys, paths, globs and labels as text. Nothing here knows what a workspace declares.

mod key;
mod label;
mod pattern;
mod pattern_set;
pub(crate) mod suggest;

pub(crate) use key::{Keyword, keys};
pub(crate) use label::{check_separators, check_spelling, has_drive, is_host_path, parse_in_archive};
pub(crate) use pattern::{Pattern, escape, escape_text};
pub(crate) use pattern_set::{PatternCursor, PatternSet};
