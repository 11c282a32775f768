//! The peak memory of one process, without its children's.

use std::process::{Command, ExitStatus};

use anyhow::Result;

/// Runs `command`, which must `exec` the tool, and gives the tool's peak resident memory in bytes.
///
/// `wait4` would give the largest of the process and its children, which may be Cargo. So the process is stopped as it
/// exits, while `/proc` still has its own high-water mark. The mark starts anew at each `exec`.
#[cfg(target_os = "linux")]
pub(crate) fn peak(command: &mut Command) -> Result<(ExitStatus, Option<u64>)> {
    use std::os::unix::process::ExitStatusExt;
    use std::{fs, io};

    use anyhow::{Context, ensure};

    let mut child = command.spawn()?;
    let pid = libc::pid_t::try_from(child.id())?;
    let trace = |request, data: libc::c_int| {
        // SAFETY: the two requests made here take `data` as a number, and touch no memory of this process.
        let result = unsafe { libc::ptrace(request, pid, 0usize, data as usize) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    if let Err(error) = trace(libc::PTRACE_SEIZE, libc::PTRACE_O_TRACEEXIT) {
        child.wait()?;
        return Err(error).context("cannot trace the tool to read its memory");
    }
    let mut report = String::new();
    let status = loop {
        let mut status = 0;
        // SAFETY: `status` is a live integer, and `pid` is a child that has not been reaped.
        ensure!(unsafe { libc::waitpid(pid, &mut status, 0) } == pid, io::Error::last_os_error());
        if !libc::WIFSTOPPED(status) {
            break ExitStatus::from_raw(status);
        }
        let event = status >> 16;
        if event == libc::PTRACE_EVENT_EXIT {
            report = fs::read_to_string(format!("/proc/{pid}/status"))?;
        }
        // A stop without an event is a signal on its way to the process.
        trace(libc::PTRACE_CONT, if event == 0 { libc::WSTOPSIG(status) } else { 0 })?;
    };
    let field = |name| report.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    ensure!(field("Name:") == Some("cargo-runfiles"), "the process that exited was not the tool");
    let kibibytes: u64 = field("VmHWM:").and_then(|text| text.strip_suffix(" kB")).context("no VmHWM")?.parse()?;
    Ok((status, Some(kibibytes * 1024)))
}

/// Runs `command`. Its memory is read on Linux only.
#[cfg(not(target_os = "linux"))]
pub(crate) fn peak(command: &mut Command) -> Result<(ExitStatus, Option<u64>)> {
    Ok((command.status()?, None))
}
