//! The `namespace` backend: mount, pid, network and IPC namespaces, with an overlay on the workspace.

mod host;
mod network;
mod overlay;
mod root;
mod witness;
mod writes;

use std::{fs, io};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::job::{Ending, Evidence, Job, Walls};
use super::{process, trace};
use witness::Witness;

/// Runs `job` inside `walls`. It returns in a forked process, the first of the new pid namespace.
pub(super) fn run(job: &Job, walls: &Walls) -> Result<(Ending, Evidence)> {
    unshare(walls.host_network)?;
    become_init()?;
    let (host, writes) = root::enter(walls, &job.scratch)?;
    if !walls.host_network {
        network::raise_loopback().context("cannot bring up the sandbox's loopback interface")?;
    }
    if walls.discover {
        let (ending, evidence) = trace::run(job, walls)?;
        return Ok((ending, Evidence { withheld: witness::withheld(&walls.lookouts), ..evidence }));
    }
    host.arm();
    let witness = Witness::new(walls)?;
    let ending = process::supervise(job, process::run_plainly)?;
    let mut evidence = witness.evidence();
    evidence.was_cut_off = !walls.host_network && network::was_tried_in_vain();
    if ending.is_success() {
        host.report(&mut evidence);
    }
    if walls.tells_writes {
        evidence.erased = writes.collect().context("cannot read what the run wrote in the workspace")?;
    } else if !ending.is_success() {
        // Its failure matters more than a copy that could not be made.
        evidence.erased = writes.collect().unwrap_or_default();
    }
    Ok((ending, evidence))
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
    unshare(flags | UnshareFlags::NEWUSER).context("cannot make a user namespace")?;
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        fs::write(format!("/proc/self/{file}"), text)
            .with_context(|| format!("cannot write the user namespace's {file}"))?;
    }
    Ok(())
}

/// Forks. The child returns; when it exits, the kernel ends every process in its namespace.
fn become_init() -> Result<()> {
    // SAFETY: the helper has one thread here, so the child inherits no held lock.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error()).context("cannot start a process in the new namespaces");
    }
    let Some(child) = Pid::from_raw(pid) else {
        return Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    };
    // The child answers. This process leaves the terminal's session, lets go of the pipes and waits.
    let _ = rustix::process::setsid();
    process::close_stderr();
    process::finish();
    let _ = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()));
    std::process::exit(0)
}
