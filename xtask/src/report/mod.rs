//! The only code that prints. Data goes to standard output, and the rest to standard error.

pub(crate) mod archives;
mod build;
mod closing;
mod console;
mod errors;
mod excerpt;
mod explain;
mod file;
pub(crate) mod fix;
mod forecast;
pub(crate) mod github;
mod human;
pub(crate) mod init;
mod json;
mod junit;
pub(crate) mod nextest;
mod notes;
mod output;
pub(crate) mod packaged;
mod page;
pub(crate) mod query;
mod reporter;
pub(crate) mod shell;
mod step_summary;

pub(crate) use closing::{ClosingOptions, wants_step_summary};
pub(crate) use console::{counted, data, say, status, use_colour, warning};
pub(crate) use errors::{diagnostics, error, exit};
pub(crate) use human::ShownOutput;
pub(crate) use reporter::{Format, Reporter};
