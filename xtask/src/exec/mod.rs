//! From an action to its result, through executors that wrap each other: caching, diagnosing, sharding, and running on
//! a cluster or here.

mod built_values;
mod cached;
mod diagnose;
mod executor;
mod listing;
mod local;
mod placing;
#[cfg(remote_execution)]
mod remote;
mod sharded;
mod suspects;

pub(crate) use built_values::BuiltInValueDetector;
pub(crate) use cached::CachingExecutor;
pub(crate) use diagnose::DiagnosingExecutor;
pub(crate) use executor::Executor;
pub(crate) use listing::list_tests;
pub(crate) use local::LocalExecutor;
pub(crate) use placing::{ClusterExecutor, PlacingExecutor};
#[cfg(remote_execution)]
pub(crate) use remote::RemoteExecutor;
pub(crate) use sharded::ShardingExecutor;
