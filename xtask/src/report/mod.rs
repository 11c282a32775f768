//! The only code that prints. Data goes to standard output, and the rest to standard error.

pub(crate) mod archives;
mod build;
mod console;
mod errors;
pub(crate) mod fix;
mod forecast;
pub(crate) mod github;
mod human;
pub(crate) mod init;
mod json;
pub(crate) mod junit;
pub(crate) mod nextest;
mod notes;
mod output;
pub(crate) mod packaged;
pub(crate) mod query;
mod reporter;
pub(crate) mod shell;

pub(crate) use console::{counted, data, say, status, use_colour, warning};
pub(crate) use errors::{diagnostics, error, exit};
pub(crate) use human::ShownOutput;
pub(crate) use reporter::{Format, Reporter};
