//! The result cache: a cached verdict is the verdict that a fresh run would give.
#![cfg(target_os = "linux")]

mod changes;
pub(crate) mod fixture;
mod host;
mod machine;
mod manifests;
mod names;
mod never_kept;
pub(crate) mod remote;
mod shop;
mod storage;
mod unchanged;
mod unsound_builds;
