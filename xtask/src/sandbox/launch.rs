//! Giving a job to a helper process, and waiting for it.
//!
//! The helper reads the job from its standard input, and ends every process of the run as soon as that input closes. So
//! a timeout, Ctrl-C and the death of the tool all stop a run in the same way.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::job::{HelperAnswer, SandboxJob};
use super::lent::BorrowedStreams;
use super::resident::{HelperStreams, ResidentHelper};
use crate::action::output::Output;
use crate::action::{AccessLog, ActionResult, OnOutput, RunControl, SLOW_EVERY, Termination};
use crate::util::frame;

/// How long a cancellation or a timeout can go unnoticed.
const TICK: Duration = Duration::from_millis(20);

/// A reader that also passes everything that it reads to a callback.
struct Tee<'a, R>(R, Option<OnOutput<'a>>);

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.iter().filter(|_| length > 0).for_each(|tell| tell(&buffer[..length]));
        Ok(length)
    }
}

pub(super) fn launch(
    resident: &ResidentHelper,
    mut job: SandboxJob,
    timeout: Option<Duration>,
    control: RunControl<'_>,
    spool: &Path,
) -> Result<ActionResult> {
    let start = Instant::now();
    let mut lent = BorrowedStreams::new(control, &mut job).context("cannot give the run its standard streams")?;
    let HelperStreams { input: mut lifeline, mut answers, printed } = resident.helper()?;
    frame::send(&mut lifeline, &job).context("the helper process did not take its job")?;
    lent.hand_over(&lifeline);

    let printed = Tee(lent.printed().chain(printed), control.on_output);
    let has_ended = AtomicBool::new(false);
    let mut lifeline = Some(lifeline);
    let mut stopped = None;
    let mut next_slow = SLOW_EVERY;
    let read = std::thread::scope(|scope| {
        let (done, finished) = mpsc::channel();
        if let Some(relay) = lent.relay() {
            let has_ended = &has_ended;
            scope.spawn(move || relay(has_ended));
        }
        scope.spawn(move || {
            let read = Output::capture(printed, spool).and_then(|output| {
                let mut answer = Vec::new();
                answers.read_to_end(&mut answer).map(|_| (output, answer))
            });
            let _ = done.send(read);
        });
        loop {
            match finished.recv_timeout(TICK) {
                Ok(read) => {
                    has_ended.store(true, Ordering::Relaxed);
                    break read;
                }
                Err(RecvTimeoutError::Disconnected) => unreachable!("the reader always sends"),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let elapsed = start.elapsed();
            let timed_out = timeout.is_some_and(|limit| elapsed >= limit);
            if (timed_out || control.cancelled.load(Ordering::Relaxed)) && lifeline.take().is_some() {
                stopped = Some(if timed_out { Termination::TimedOut } else { Termination::Cancelled });
            }
            if elapsed >= next_slow {
                (control.on_slow)(next_slow);
                next_slow += SLOW_EVERY;
            }
        }
    });
    let (mut output, answer) = read.context("cannot keep what the run printed")?;
    let (termination, log) = match postcard::from_bytes::<HelperAnswer>(&answer) {
        Ok(Ok((termination, log))) => (stopped.unwrap_or(termination), log),
        Ok(Err(cause)) => bail!(cause),
        // Ctrl-C reaches a helper that has not yet left the terminal's session.
        Err(_) if control.cancelled.load(Ordering::Relaxed) => (Termination::Cancelled, AccessLog::default()),
        Err(_) => {
            let mut said = Vec::new();
            output.reader()?.take(4096).read_to_end(&mut said)?;
            bail!("the helper process ended without an answer\n{}", String::from_utf8_lossy(&said).trim_end())
        }
    };
    Ok(ActionResult { termination, log, output, duration: start.elapsed(), ..Default::default() })
}
