//! From an action to its result, through executors that wrap each other: caching, diagnosing, and running here.

mod cached;
mod diagnose;
mod executor;
mod listed;
mod local;

pub(crate) use cached::CachingExecutor;
pub(crate) use diagnose::DiagnosingExecutor;
pub(crate) use executor::Executor;
pub(crate) use local::LocalExecutor;
