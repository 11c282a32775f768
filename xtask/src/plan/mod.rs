//! Turns declarations and a build into the runfiles and the action of each target.

mod configured;
mod dependencies;
mod doctest;
mod environment;
mod genrule;
mod harness;
mod inner_build;
mod linked;
mod made;
mod outline;
mod overrides;
mod partition;
mod planner;
mod resolver;
mod submodules;
mod task;
mod test;
mod test_env;
#[cfg(all(test, unix))]
mod tests;
mod wanted;

pub(crate) use dependencies::DependencyDataCache;
pub(crate) use environment::{runfiles_variables, update_switch};
pub(crate) use harness::has_custom_harness;
pub(crate) use outline::UnbuiltTask;
pub(crate) use overrides::{Overrides, TestCommandWrapper};
pub(crate) use partition::Partition;
pub(crate) use planner::Planner;
pub(crate) use resolver::{Resolver, for_all};
pub(crate) use task::Task;
pub(crate) use test::{Test, identify};
pub(crate) use test_env::TestEnvArg;
pub(crate) use wanted::TargetFilter;
