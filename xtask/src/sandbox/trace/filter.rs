//! The seccomp filter that hands calls with paths to the tracer and lets the rest through.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_TRACE, sock_filter};

use super::calls;

/// `AUDIT_ARCH_X86_64` and `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
/// Calls of the x32 ABI have this bit in their numbers.
const X32: u32 = 0x4000_0000;
/// In place of a position in the list of calls: a call whose number means something else.
const FOREIGN: u32 = 0xFFFF;

/// The descriptor by which the preloaded library marks its calls.
pub(super) const TELLS: i32 = -0x7275;

fn program() -> Vec<sock_filter> {
    let instruction = |code: u32, jt, jf, k| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset as u32);
    let give = |verdict| instruction(BPF_RET | BPF_K, 0, 0, verdict);
    let give_if = |test, value, verdict| [instruction(BPF_JMP | test | BPF_K, 0, 1, value), give(verdict)];

    let mut program = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, ARCHITECTURE),
        give(SECCOMP_RET_TRACE | FOREIGN),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    program.extend(give_if(BPF_JGE, X32, SECCOMP_RET_TRACE | FOREIGN));
    // That library asks only where a descriptor leads, whose opening was seen.
    program.extend([
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 0, 4, libc::SYS_readlinkat as u32),
        load(std::mem::offset_of!(libc::seccomp_data, args)),
    ]);
    program.extend(give_if(BPF_JEQ, TELLS.cast_unsigned(), libc::SECCOMP_RET_ALLOW));
    program.push(load(std::mem::offset_of!(libc::seccomp_data, nr)));
    for (position, (number, _)) in (0..).zip(calls::all()) {
        program.extend(give_if(BPF_JEQ, *number as u32, SECCOMP_RET_TRACE | position));
    }
    program.push(give(libc::SECCOMP_RET_ALLOW));
    program
}

/// Lets this process and its descendants have a filter.
pub(super) fn allow() -> io::Result<()> {
    Ok(rustix::thread::set_no_new_privs(true)?)
}

/// Has a process that was just forked from one that may have a filter install it, and then go on where it was.
#[cfg(target_arch = "x86_64")]
pub(super) fn install_in(tracee: super::tracee::Tracee) -> io::Result<()> {
    let born = super::registers::Registers::of(tracee)?;
    let bytes = |step: sock_filter| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat();
    let steps: Vec<_> = program().into_iter().flat_map(bytes).collect();
    // A `sock_fprog`, and right after it the instructions that it points to.
    let at = (born.free_stack() - (size_of::<libc::sock_fprog>() + steps.len()) as u64) & !7;
    let head = [(steps.len() / size_of::<sock_filter>()) as u64, at + size_of::<libc::sock_fprog>() as u64];
    tracee.write(at, &[head.map(u64::to_ne_bytes).as_flattened(), &steps].concat())?;
    born.calling(libc::SYS_seccomp, [libc::SECCOMP_SET_MODE_FILTER.into(), 0, at]).give_to(tracee)?;
    let made = (0..2).try_for_each(|_| tracee.run_to_call());
    born.give_to(tracee).and(made)
}

pub(super) fn install() -> io::Result<()> {
    allow()?;
    let mut steps = program();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel only copies the instructions, and `len` is their number.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
