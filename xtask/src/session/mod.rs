//! The one set-up of every command, and the ways in which it builds, plans and runs.

mod attempts;
mod build_first;
mod context;
mod executors;
mod forecast;
mod generate;
mod look_up;
mod outlines;
mod partial;
mod pipeline;
mod reported;
mod request;
mod run;
mod sources;

pub(crate) use context::Session;
pub(crate) use executors::ExecutionOptions;
use generate::Tools;
pub(crate) use request::TestRequest;
pub(crate) use run::Listener;
