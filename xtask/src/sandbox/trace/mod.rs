//! Following the use of paths with ptrace, stopping only at the calls that a seccomp filter picks.
//!
//! As the `trace` backend, the tracer also hides what the manifest hides. Inside namespaces and during a build, it only
//! observes.

mod calls;
mod enforce;
mod filter;
mod follow;
mod host_use;
mod interceptor;

mod access_policy;
mod captured_streams;
mod checked_paths;
mod looks;
mod loopback;
mod private_folder;
mod registers;
mod request;
mod socket_address;
mod traced_view;
mod tracee;
mod undo;
mod unit;
mod unit_runner;

use anyhow::Result;

pub(super) use interceptor::intercept_units;
pub(super) use unit_runner::run_unit;

use super::job::{SandboxJob, SandboxSpec};
use super::process;
use crate::action::{AccessLog, Termination};
use access_policy::AccessPolicy;
use follow::StoppedChild;

/// Runs `job` under the tracer. The log gives the full path of everything that the job used and `spec` does not allow.
pub(super) fn run(job: &SandboxJob, spec: &SandboxSpec) -> Result<(Termination, AccessLog)> {
    let mut judge = AccessPolicy::new(spec);
    let termination = process::supervise(job, StoppedChild::new, |child| child.follow(&mut judge))?;
    let log = judge.finish(&termination)?;
    Ok((termination, log))
}
