//! The helper process: it reads a job, runs it, and answers.
//!
//! The helper writes all of the run's output to its standard error, and its answer to its standard output.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::job::{HelperAnswer, SandboxJob};
use super::process;
use super::resident::{AS_HELPER, await_turn};
use crate::action::{AccessLog, Termination};
use crate::cargo::observation::{AS_INTERCEPTOR, AS_UNIT_RUNNER};

/// Acts as the helper, the interceptor or the unit runner, if this process was started for one of those roles.
pub(crate) fn serve_if_asked() -> Option<ExitCode> {
    let role = std::env::args_os().nth(1)?;
    if role == AS_INTERCEPTOR || role == AS_UNIT_RUNNER {
        let arguments: Vec<_> = std::env::args_os().skip(2).collect();
        let serve = if role == AS_INTERCEPTOR { super::trace::intercept_units } else { super::trace::run_unit };
        return Some(end_as(serve(&arguments)));
    } else if role != AS_HELPER {
        return None;
    }
    let job = await_turn().and_then(|()| read_job());
    let temporary = job.as_ref().ok().and_then(|job| job.temporary.clone());
    let answer: HelperAnswer = job.and_then(run).map_err(|error| format!("{error:#}"));
    // The tool reads standard error to its end before it reads the answer.
    process::close_stderr();
    let sent = postcard::to_stdvec(&answer).is_ok_and(|bytes| {
        let mut stdout = io::stdout();
        stdout.write_all(&bytes).and_then(|()| stdout.flush()).is_ok()
    });
    // If the answer was not sent, the tool was killed and cannot remove the temporary folder.
    let _ = temporary.filter(|_| !sent).as_deref().map(crate::files::remove);
    process::finish();
    Some(if sent { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Ends this process with the same status or signal as the program that it stands in for.
fn end_as(ended: Result<Termination>) -> ExitCode {
    let complaint = match ended {
        Ok(Termination::Exited(status)) => return ExitCode::from(status as u8),
        Ok(Termination::Signalled(signal)) => {
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            return ExitCode::from(128 + signal as u8);
        }
        Ok(Termination::NotStarted(why)) => why,
        Ok(other) => format!("the program has ended as {other:?}"),
        Err(error) => format!("{error:#}"),
    };
    let _ = writeln!(io::stderr(), "error: {complaint}");
    ExitCode::FAILURE
}

fn read_job() -> Result<SandboxJob> {
    // Unbuffered, since to read past the job would lose the streams that may follow it.
    #[cfg(target_os = "linux")]
    let input = std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?);
    #[cfg(not(target_os = "linux"))]
    let input = io::stdin();
    crate::util::frame::receive(input)
}

fn run(mut job: SandboxJob) -> Result<(Termination, AccessLog)> {
    #[cfg(target_os = "linux")]
    if let Some(size) = job.terminal_size.filter(|_| !job.has_terminal) {
        let opened = super::controlling_terminal::ControllingTerminal::open(size);
        job.terminal = Some(anyhow::Context::context(opened, "cannot open a terminal for the run")?);
    }
    match job.spec.take() {
        None => {
            process::supervise(&job, Ok, process::run_plainly).map(|termination| (termination, AccessLog::default()))
        }
        #[cfg(target_os = "linux")]
        Some(spec) if spec.traced.is_some() => super::preload::observe(job, &spec, |job| super::trace::run(job, &spec)),
        #[cfg(target_os = "linux")]
        Some(spec) => super::namespace::run(job, &spec),
        #[cfg(not(target_os = "linux"))]
        Some(_) => anyhow::bail!("sandboxes need Linux"),
    }
}
