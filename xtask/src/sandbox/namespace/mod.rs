//! The `namespace` backend: mount, pid, network and IPC namespaces, with an overlay on the workspace.

mod host;
mod network;
mod overlay;
mod reclaim;
mod root;
mod witness;
mod writes;

use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::job::{AccessLog, Job, SandboxSpec, Termination};
use super::{process, trace};
use reclaim::Reclaim;
use witness::Witness;

/// Runs `job` inside `spec`. It returns in a forked process, the first of the new pid namespace.
pub(super) fn run(job: &Job, spec: &SandboxSpec) -> Result<(Termination, AccessLog)> {
    unshare(spec.host_network)?;
    become_init()?;
    let (host, writes) = root::enter(spec, &job.scratch)?;
    if !spec.host_network {
        network::raise_loopback().map_err(refused("cannot bring up the sandbox's loopback interface"))?;
    }
    if spec.discover {
        let (termination, log) = trace::run(job, spec)?;
        return Ok((termination, AccessLog { withheld: witness::withheld(spec), ..log }));
    }
    let reclaim = Reclaim::so_far();
    host.arm();
    let witness = Witness::new(spec)?;
    let termination = process::supervise(job, Ok, process::run_plainly)?;
    let mut log = witness.log();
    log.was_cut_off = !spec.host_network && network::was_tried_in_vain();
    if termination.is_success() {
        host.report(&mut log);
    }
    if reclaim.may_have_missed_canaries() {
        log.lost = Some(witness::FORGOTTEN.to_owned());
    }
    if spec.tells_writes {
        log.erased = writes.collect().context("cannot read what the run wrote in the workspace")?;
    } else if !termination.is_success() {
        // Its failure matters more than a copy that could not be made.
        log.erased = writes.collect().unwrap_or_default();
    }
    Ok((termination, log))
}

/// Root needs no user namespace, and without one keeps its power over other users' files.
fn unshare(host_network: bool) -> Result<()> {
    let mut flags = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !host_network);
    // SAFETY: what makes `unshare` unsafe is `FILES`, which is not among the flags.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    if unshare(flags).is_ok() {
        return Ok(());
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(flags | UnshareFlags::NEWUSER).map_err(no_namespace)?;
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), text)
            .map_err(refused(&format!("cannot write the user namespace's {file}")))?;
    }
    Ok(())
}

fn no_namespace(error: Errno) -> anyhow::Error {
    const WHAT: &str = "cannot make a user namespace";
    let is_off = || fs::read("/proc/sys/kernel/unprivileged_userns_clone").is_ok_and(|value| value == b"0\n");
    let help = match error {
        Errno::NOSPC => {
            let is_none = |kind: &&str| {
                fs::read(format!("/proc/sys/user/max_{kind}_namespaces")).is_ok_and(|value| value == b"0\n")
            };
            let kind = ["user", "mnt", "pid", "net", "ipc"].into_iter().find(is_none).unwrap_or("*");
            format!("the limit on namespaces is reached; raise the sysctl `user.max_{kind}_namespaces`")
        }
        Errno::PERM if is_off() => "run `sudo sysctl kernel.unprivileged_userns_clone=1`".to_owned(),
        _ => return refused(WHAT)(error),
    };
    anyhow!("{WHAT}: {error}\nhelp: {help}")
}

/// The error of a step that needs the powers of a user namespace. Only a refusal gets the cures for one.
fn refused<E: Into<io::Error>>(what: &str) -> impl FnOnce(E) -> anyhow::Error {
    move |error| match error.into() {
        error if error.kind() == io::ErrorKind::PermissionDenied => anyhow!(
            "{what}: {error}\n\
             help: on Ubuntu 24.04 and later, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`\n\
             help: in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
        ),
        error => anyhow!("{what}: {error}"),
    }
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
