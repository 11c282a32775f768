//! Running a job's commands inside the helper, so that no process outlives them.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::Result;

use super::job::SandboxJob;
use crate::action::Termination;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub(super) use system::{close_stderr, finish};

/// The process to kill when the tool closes the helper's standard input.
static WATCHED: Mutex<WatchedChild> = Mutex::new(WatchedChild { pid: None, let_go: false });

struct WatchedChild {
    pid: Option<u32>,
    let_go: bool,
}

/// Runs each command with `run_one` until one fails, then ends whatever they left running.
///
/// Every command goes through `prepare` first, before this function starts a thread.
pub(super) fn supervise<T>(
    job: &SandboxJob,
    mut prepare: impl FnMut(Command) -> Result<T>,
    mut run_one: impl FnMut(T) -> Result<Termination>,
) -> Result<Termination> {
    system::adopt_orphans()?;
    #[cfg(target_os = "linux")]
    job.terminal.iter().try_for_each(|terminal| terminal.adopt())?;
    // The lent streams are received this late so that no other process of the helper holds them.
    #[cfg(target_os = "linux")]
    let [stdin, stdout, stderr] = {
        let [stdin, stdout, stderr] =
            job.lent.map(|is_lent| is_lent.then(|| crate::util::streams::receive::<1>(io::stdin())));
        [stdin.transpose()?, stdout.transpose()?, stderr.transpose()?]
    };
    let mut prepared = Vec::new();
    for words in &job.commands {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&job.cwd).env_clear().envs(&job.env);
        command.stdin(Stdio::null()).stdout(io::stderr());
        #[cfg(target_os = "linux")]
        {
            if let Some([stdin]) = &stdin {
                command.stdin(stdin.try_clone()?);
            }
            if let (Some([stdout]), Some([stderr])) = (&stdout, &stderr) {
                command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            }
            if job.has_terminal {
                super::terminal::hand_to(&mut command);
            }
        }
        prepared.push(prepare(command)?);
    }
    #[cfg(target_os = "linux")]
    job.terminal.iter().try_for_each(|terminal| terminal.start_copying())?;
    std::thread::spawn(|| {
        let _ = io::stdin().read(&mut [0]);
        watch(|watched| watched.let_go = true);
    });
    let mut termination = Ok(Termination::Exited(0));
    for command in prepared {
        termination = run_one(command);
        watch(|watched| watched.pid = None);
        if !termination.as_ref().is_ok_and(Termination::is_success) {
            break;
        }
    }
    system::end_descendants();
    termination
}

/// Records that the current command runs as `pid`, so that it can be killed.
pub(super) fn started(pid: u32) {
    watch(|watched| watched.pid = Some(pid));
}

fn watch(change: impl FnOnce(&mut WatchedChild)) {
    let mut watched = WATCHED.lock().expect("nothing panics under this lock");
    change(&mut watched);
    if let WatchedChild { pid: Some(pid), let_go: true } = *watched {
        system::kill(pid);
    }
}

pub(super) fn run_plainly(mut command: Command) -> Result<Termination> {
    match command.spawn() {
        Ok(child) => {
            started(child.id());
            system::wait(child)
        }
        Err(error) => Ok(not_started(&command, &error)),
    }
}

pub(super) fn not_started(command: &Command, error: &io::Error) -> Termination {
    Termination::NotStarted(format!("cannot start {}: {error}", command.get_program().display()))
}

#[cfg(unix)]
pub(super) mod unix {
    use std::fs::File;
    use std::process::Child;

    use anyhow::Result;
    use rustix::io::{Errno, retry_on_intr};
    use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

    use super::Termination;

    pub(super) fn adopt_orphans() -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // In a session of its own, a test can neither change the user's terminal nor be stopped by it.
        rustix::process::setsid()?;
        Ok(())
    }

    /// Waits for `child`, and reaps the orphans that end meanwhile.
    pub(super) fn wait(child: Child) -> Result<Termination> {
        loop {
            if let Some((pid, status)) = retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?
                && pid == Pid::from_child(&child)
            {
                return Ok(termination(status));
            }
        }
    }

    pub(in crate::sandbox) fn termination(status: WaitStatus) -> Termination {
        status
            .exit_status()
            .map_or_else(|| Termination::Signalled(status.terminating_signal().unwrap_or(0)), Termination::Exited)
    }

    /// Returns the child's id, or `None` in the child. Fails if there is another thread, which might hold a lock.
    #[cfg(target_os = "linux")]
    pub(in crate::sandbox) fn fork() -> Result<Option<Pid>> {
        use anyhow::Context;

        let threads = crate::files::names_in("/proc/self/task".as_ref()).context("cannot read /proc/self/task")?;
        anyhow::ensure!(threads.len() == 1, "a thread was started before `cargo_runfiles::serve_if_asked` was called");
        // SAFETY: this is the only thread, so none can start meanwhile, and the child inherits no held lock.
        match unsafe { libc::fork() } {
            ..0 => Err(std::io::Error::last_os_error()).context("cannot start a process"),
            pid => Ok(Pid::from_raw(pid)),
        }
    }

    pub(super) fn kill(pid: u32) {
        if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
            // The call fails only if the process has already ended.
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
    }

    /// On Linux every orphan becomes the helper's child, so killing the children repeatedly ends all descendants.
    pub(in crate::sandbox) fn end_descendants() {
        while cfg!(target_os = "linux") {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => {
                    #[cfg(target_os = "linux")]
                    crate::util::procfs::children_and_tracees().into_iter().for_each(kill);
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(_) => return,
            }
        }
    }

    pub(in crate::sandbox) fn close_stderr() {
        let _ = File::open("/dev/null").map(rustix::stdio::dup2_stderr);
    }

    /// Lets the tool go on before this process has exited.
    pub(in crate::sandbox) fn finish() {
        let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdout);
        // Outside Linux the helper does not inherit orphans, so it kills its process group, with all that stayed in it.
        // Until `adopt_orphans` has made a new group, the group is the user's and must be spared.
        if !cfg!(target_os = "linux") && rustix::process::getpgrp() == rustix::process::getpid() {
            let _ = rustix::process::kill_current_process_group(Signal::KILL);
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::process::Child;
    use std::{io, ptr};

    use anyhow::{Context, Result};
    use windows_sys::Win32::System::JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
        JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation, SetInformationJobObject,
    };
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_TERMINATE, TerminateProcess};

    use super::Termination;

    /// Joins a job object that only this process holds. The descendants join it too, and end when this process exits.
    pub(super) fn adopt_orphans() -> Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let given = ptr::from_ref(&limits).cast();
        let size = size_of_val(&limits) as u32;
        // SAFETY: both arguments of the first call may be null, and `given` points to `size` bytes of the kind named.
        let has_joined = unsafe {
            let job = CreateJobObjectW(ptr::null(), ptr::null());
            !job.is_null()
                && SetInformationJobObject(job, JobObjectExtendedLimitInformation, given, size) != 0
                && AssignProcessToJobObject(job, GetCurrentProcess()) != 0
        };
        has_joined.then_some(()).ok_or_else(io::Error::last_os_error).context("cannot make a job object")
    }

    pub(super) fn wait(mut child: Child) -> Result<Termination> {
        Ok(Termination::Exited(child.wait()?.code().unwrap_or(1)))
    }

    pub(super) fn kill(pid: u32) {
        // SAFETY: neither call takes a pointer, and the second refuses the null handle of a process that has ended.
        unsafe { TerminateProcess(OpenProcess(PROCESS_TERMINATE, 0, pid), 1) };
    }

    /// Does nothing, since the descendants end with the job object.
    pub(super) fn end_descendants() {}

    /// Does nothing. The streams close when the helper exits, and its short answer fits in the pipe until then.
    pub(in crate::sandbox) fn close_stderr() {}

    pub(in crate::sandbox) fn finish() {}
}
