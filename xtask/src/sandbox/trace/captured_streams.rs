//! Keeping a copy of what a traced unit prints, so that a later restoration can print the same.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};

use super::tracee::Tracee;
use crate::cas::Bytes;
use crate::sandbox::process;

/// The most bytes of one stream that are kept.
const MOST_KEPT: u64 = 32 << 20;

/// A unit's standard output and standard error, in files that exist only in memory.
pub(super) struct CapturedStreams {
    copies: [File; 2],
    /// If true, Cargo gets the output only at [`CapturedStreams::finish`]. Otherwise it gets each piece at once.
    is_held_back: bool,
}

impl CapturedStreams {
    pub(super) fn new(is_held_back: bool) -> io::Result<Self> {
        let in_memory = || memfd_create("output", MemfdFlags::CLOEXEC).map(File::from);
        Ok(Self { copies: [in_memory()?, in_memory()?], is_held_back })
    }

    /// Forks a process that reads two pipes until both are closed. Returns that process, and the ends to print to.
    pub(super) fn start_copier(&self) -> Result<(Tracee, [io::PipeWriter; 2])> {
        let (printed, stdout) = io::pipe()?;
        let (complaints, stderr) = io::pipe()?;
        let [our_stdout, our_stderr] = own_streams()?;
        if let Some(copier) = process::unix::fork()? {
            return Ok((Tracee(copier), [stdout, stderr]));
        }
        drop([stdout, stderr]);
        let copy = |mut from: io::PipeReader, mut kept: &File, mut passed_on: File| -> io::Result<()> {
            let mut buffer = [0; 16 << 10];
            while let length @ 1.. = from.read(&mut buffer)? {
                kept.write_all(&buffer[..length])?;
                passed_on.write_all(&buffer[..if self.is_held_back { 0 } else { length }])?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            scope.spawn(|| copy(printed, &self.copies[0], our_stdout));
            let _ = copy(complaints, &self.copies[1], our_stderr);
        });
        std::process::exit(0)
    }

    /// Prints what was held back. Returns both streams, unless one is too long to keep.
    pub(super) fn finish(self) -> io::Result<Option<[Bytes; 2]>> {
        let mut kept = <[Bytes; 2]>::default();
        for ((mut copy, mut ours), kept) in self.copies.iter().zip(own_streams()?).zip(&mut kept) {
            if self.is_held_back {
                copy.rewind().and_then(|()| io::copy(&mut copy, &mut ours))?;
            }
            copy.rewind().and_then(|()| copy.take(MOST_KEPT).read_to_end(&mut kept.0))?;
        }
        Ok(kept.iter().all(|bytes| (bytes.0.len() as u64) < MOST_KEPT).then_some(kept))
    }
}

fn own_streams() -> io::Result<[File; 2]> {
    Ok([io::stdout().as_fd().try_clone_to_owned()?.into(), io::stderr().as_fd().try_clone_to_owned()?.into()])
}
