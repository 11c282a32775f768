//! The `namespace` backend: mount, pid, network and IPC namespaces, with an overlay on the workspace.

mod connections;
mod host;
mod look_up_recorder;
mod name_cache;
mod network;
mod overlay;
mod reclaim;
mod refusal;
mod root;
mod touch_detector;
mod writes;

use std::fs;

use anyhow::{Context, Result};
use rustix::process::{Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::job::{SandboxJob, SandboxSpec};
use super::{preload, process, trace};
use crate::action::{AccessLog, Termination};
use connections::RefusedConnections;
use host::HostWatch;
use look_up_recorder::LookUpRecorder;
use reclaim::ReclaimMonitor;
use refusal::{no_namespace, refused};
use touch_detector::TouchDetector;

/// Runs `job` in the sandbox `spec`. Except on a worker, this returns in a fork: process 1 of the new pid namespace.
pub(super) fn run(job: SandboxJob, spec: &SandboxSpec) -> Result<(Termination, AccessLog)> {
    unshare(spec)?;
    if spec.shipped.is_none() {
        become_init()?;
    }
    let (host, writes, mirror) = root::enter(spec, &job.scratch)?;
    if !spec.host_network {
        network::raise_loopback().map_err(refused("cannot bring up the sandbox's loopback interface"))?;
    }
    let connections = (!spec.host_network).then(RefusedConnections::watch);
    let (termination, mut log) = preload::observe(job, spec, |job| {
        if !spec.discover && spec.shipped.is_none() {
            return witnessed(job, spec, host, mirror, connections.clone());
        }
        let (termination, mut log) = trace::run(job, spec)?;
        log.withheld.extend(touch_detector::withheld(spec).into_iter().filter(|_| spec.discover));
        Ok((termination, log))
    })?;
    connections.iter().for_each(|connections| connections.report(&mut log));
    if spec.tells_writes {
        log.erased = writes.collect().context("cannot read what the run wrote in the workspace")?;
    } else if !spec.discover {
        // A failure to copy the written files is ignored, since the run's verdict matters more.
        log.erased = writes.collect().unwrap_or_default();
    }
    Ok((termination, log))
}

/// Runs `job` untraced, and learns from the kernel's caches what it used.
fn witnessed(
    job: &SandboxJob,
    spec: &SandboxSpec,
    host: HostWatch,
    mirror: Option<LookUpRecorder>,
    connections: Option<RefusedConnections>,
) -> Result<(Termination, AccessLog)> {
    let reclaim = ReclaimMonitor::so_far();
    host.arm();
    let touch_detector = TouchDetector::new(spec, connections)?;
    let termination = process::supervise(job, Ok, process::run_plainly)?;
    let mut log = touch_detector.log(mirror.as_ref());
    if termination.is_success() || !spec.supplied.is_empty() {
        host.report(spec, &mut log);
    }
    if reclaim.may_have_missed_canaries() {
        log.lost = Some(name_cache::FORGOTTEN.to_owned());
    }
    Ok((termination, log))
}

/// Enters new namespaces. Root needs no user namespace, and without one it keeps its power over other users' files.
fn unshare(spec: &SandboxSpec) -> Result<()> {
    let mut flags = UnshareFlags::NEWNS | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !spec.host_network);
    // A worker is often in a container that masks a part of /proc, where the kernel refuses to mount another.
    flags.set(UnshareFlags::NEWPID, spec.shipped.is_none());
    // SAFETY: what makes `unshare` unsafe is `FILES`, which is not among the flags.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    if spec.shipped.is_none() && unshare(flags).is_ok() {
        return Ok(());
    }
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let (user_inside, group_inside) = spec.shipped.as_ref().map_or((user, group), |shipped| shipped.ids);
    unshare(flags | UnshareFlags::NEWUSER).map_err(no_namespace)?;
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user_inside} {user} 1")),
        ("gid_map", format!("{group_inside} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), text)
            .map_err(refused(&format!("cannot write the user namespace's {file}")))?;
    }
    Ok(())
}

/// Forks. The child returns; when it exits, the kernel ends every process in its namespace.
fn become_init() -> Result<()> {
    let Some(child) = process::unix::fork()? else {
        return Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    };
    // The child answers. This process leaves the terminal's session, lets go of the pipes and waits.
    let _ = rustix::process::setsid();
    process::close_stderr();
    process::finish();
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    std::process::exit(0)
}
