//! Runs the two sides of a row in turn.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::memory;
use crate::rows::{MemoryLimit, Row};
use crate::shell::Shell;
use crate::work::Side;

pub(crate) struct Figures {
    pub(crate) subject: Measured,
    pub(crate) baseline: Measured,
}

pub(crate) struct Measured {
    pub(crate) median: Duration,
    /// The peak memory in bytes, if the row asks for it and the platform can measure it.
    pub(crate) peak: Option<u64>,
}

pub(crate) fn row(row: &Row, shell: &Shell, runs: NonZeroUsize) -> Result<Figures> {
    let sides = [&row.subject, &row.baseline];
    for side in sides {
        // The warm-up run fills the cache, so it is not checked for being cached.
        let (_, [stdout, _]) = run(side, shell, time)?;
        side.undo(shell, &stdout)?;
    }
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..runs.get() {
        // The sides take turns to go first, so that neither always pays for work that the other left to the kernel.
        for index in [round % 2, 1 - round % 2] {
            times[index].push(checked(sides[index], shell, time)?);
        }
    }
    let peak = |side| checked(side, shell, memory::peak);
    let (subject_peak, baseline_peak) = match row.memory {
        None => (None, None),
        Some(MemoryLimit::Megabytes(_)) => (peak(&row.subject)?, None),
        Some(MemoryLimit::Times(_)) => (peak(&row.subject)?, peak(&row.baseline)?),
    };
    let [subject, baseline] = times.map(median);
    Ok(Figures {
        subject: Measured { median: subject, peak: subject_peak },
        baseline: Measured { median: baseline, peak: baseline_peak },
    })
}

/// Runs a command to its end, and takes one reading.
type Meter<T> = fn(&mut Command) -> Result<(ExitStatus, T)>;

fn checked<T>(side: &Side, shell: &Shell, meter: Meter<T>) -> Result<T> {
    let (reading, printed) = run(side, shell, meter)?;
    side.check(&printed).with_context(|| side.to_string())?;
    side.undo(shell, &printed[0])?;
    Ok(reading)
}

fn run<T>(side: &Side, shell: &Shell, meter: Meter<T>) -> Result<(T, [String; 2])> {
    let measured = run_to_files(&mut side.command(shell)?, shell, meter);
    let (status, reading, [stdout, stderr]) = measured.with_context(|| format!("cannot measure {side}"))?;
    ensure!(status.success(), "{side}: {status}\n{}\n{}", tail(&stdout), tail(&stderr));
    Ok((reading, [stdout, stderr]))
}

/// Runs `command` under `meter`. Returns its status, the reading, and its standard output and standard error.
pub(crate) fn run_to_files<T>(
    command: &mut Command,
    shell: &Shell,
    meter: Meter<T>,
) -> Result<(ExitStatus, T, [String; 2])> {
    // Output goes to files, because a pipe's reader would compete with the command for a core.
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| shell.folder.join(name));
    command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    // Discard the output of `find`, so that it is timed only for looking at the files.
    if command.get_program() == "find" {
        command.stdout(Stdio::null());
    }
    let (status, reading) = meter(command)?;
    let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok((status, reading, [read(stdout)?, read(stderr)?]))
}

pub(crate) fn time(command: &mut Command) -> Result<(ExitStatus, Duration)> {
    let start = Instant::now();
    let status = command.status()?;
    Ok((status, start.elapsed()))
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_or_the_mean_of_the_middle_two() {
        let of = |seconds: &[u64]| median(seconds.iter().copied().map(Duration::from_secs).collect()).as_secs();
        assert_eq!([of(&[5]), of(&[90, 1, 3]), of(&[90, 4, 1, 2])], [5, 3, 3]);
    }
}
