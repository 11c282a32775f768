//! The one set-up of every command, and the ways in which it builds, plans and runs.

mod attempts;
mod context;
mod executors;
mod forecast;
mod generate;
mod needed;
mod outlines;
mod request;
mod run;
mod sources;
mod whole;

pub(crate) use context::Session;
pub(crate) use executors::{ExecutionOptions, Executors};
use generate::Tools;
pub(crate) use needed::NeedsAll;
pub(crate) use request::TestRequest;
pub(crate) use run::Listener;
