//! Applies a ruling to a stopped thread: refuses its system call, redirects the call's paths, or edits the result.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::registers::Registers;
use super::tracee::Tracee;

/// The offset, in a directory entry from `getdents`, of the two bytes that give the entry's length.
const LENGTH_AT: usize = 16;

#[derive(Default)]
pub(super) struct CallDecision {
    pub(super) refusal: Option<Errno>,
    /// The path arguments to replace: each argument's index, and the path that it gets instead.
    pub(super) redirects: Vec<(usize, PathBuf)>,
    pub(super) afterwards: Option<SyscallExitStep>,
}

pub(super) enum SyscallExitStep {
    /// Removes the entries that the run may not see from a listing of `folder`.
    Filter { folder: PathBuf, name_at: usize },
    /// The call changes the mounts or the root folder. If it succeeds, the paths of later calls cannot be judged.
    MustFail,
    /// The call accepts a connection. If it succeeds, the observer is told.
    CountConnection,
}

/// A system call in progress, whose result or arguments the tracer has to handle when it returns.
pub(super) struct PendingCall {
    /// The thread's registers at the start of the call, before any path was redirected.
    registers: Registers,
    afterwards: Option<SyscallExitStep>,
}

impl CallDecision {
    pub(super) fn enforce(self, tracee: Tracee) -> io::Result<Option<PendingCall>> {
        if self.refusal.is_none() && self.redirects.is_empty() && self.afterwards.is_none() {
            return Ok(None);
        }
        let entered = Registers::of(tracee)?;
        let mut registers = entered;
        if let Some(errno) = self.refusal {
            registers.skip_call(tracee)?;
            *registers.result() = (-i64::from(errno.raw_os_error())).cast_unsigned();
            return registers.give_to(tracee).map(|()| None);
        }
        // No signal handler runs before the kernel has read the path, so the free part of the stack can hold it.
        let mut address = registers.free_stack();
        for (argument, path) in self.redirects {
            let text = [path.as_os_str().as_bytes(), b"\0"].concat();
            address -= text.len() as u64;
            tracee.write(address, &text)?;
            *registers.argument(argument) = address;
        }
        registers.give_to(tracee)?;
        Ok(Some(PendingCall { registers: entered, afterwards: self.afterwards }))
    }
}

impl PendingCall {
    /// Whether the call, which has just returned, has accepted a connection that is to be counted.
    pub(super) fn has_accepted(&self, tracee: Tracee) -> bool {
        matches!(self.afterwards, Some(SyscallExitStep::CountConnection))
            && Registers::of(tracee).is_ok_and(|mut registers| registers.result().cast_signed() >= 0)
    }

    /// Checks or edits the call's result, and restores its arguments. `is_listed` says if a listing may show a path.
    pub(super) fn finish(mut self, tracee: Tracee, is_listed: impl Fn(&Path) -> bool) -> io::Result<()> {
        let mut result = *Registers::of(tracee)?.result();
        match (self.afterwards, result.cast_signed()) {
            (Some(SyscallExitStep::CountConnection), _) => return Ok(()),
            (Some(SyscallExitStep::MustFail), 0..) => {
                return Err(io::Error::other("it changed its mounts or its root folder"));
            }
            (Some(SyscallExitStep::Filter { folder, name_at }), 1..) => {
                let address = *self.registers.argument(1);
                let mut listing = vec![0; result as usize];
                tracee.read(address, &mut listing)?;
                let kept =
                    filter(&listing, name_at, |name| name == "." || name == ".." || is_listed(&folder.join(name)));
                if kept.is_empty() {
                    // An empty answer would mean the end of the folder.
                    return self.registers.repeating().give_to(tracee);
                }
                tracee.write(address, &kept)?;
                result = kept.len() as u64;
            }
            _ => {}
        }
        // The traced program expects its argument registers to be unchanged.
        *self.registers.result() = result;
        self.registers.give_to(tracee)
    }
}

fn filter(mut listing: &[u8], name_at: usize, keeps: impl Fn(&OsStr) -> bool) -> Vec<u8> {
    let mut kept = Vec::new();
    // Another thread may have written over the buffer, so nothing in it is trusted.
    while let Some(&[low, high]) = listing.get(LENGTH_AT..LENGTH_AT + 2)
        && let Some((entry, rest)) = listing.split_at_checked(u16::from_ne_bytes([low, high]).into())
        && let Some(Ok(name)) = entry.get(name_at..).map(std::ffi::CStr::from_bytes_until_nul)
    {
        if keeps(OsStr::from_bytes(name.to_bytes())) {
            kept.extend_from_slice(entry);
        }
        listing = rest;
    }
    kept
}
