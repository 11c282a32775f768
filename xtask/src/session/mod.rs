//! The set-up that all commands share, and the steps by which a command builds, plans and runs.

mod attempts;
mod build_first;
mod cached;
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
use generate::ToolBuildPolicy;
pub(crate) use request::TestRequest;
pub(crate) use run::Listener;
pub(crate) use sources::UsedPaths;
