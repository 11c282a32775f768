//! The seccomp filter that hands calls with paths to the tracer and lets the rest through.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_TRACE, sock_filter};

use super::calls;

/// The id by which seccomp names the native architecture: `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xC000_003E } else { 0xC000_00B7 };
/// Calls of the x32 ABI have this bit in their numbers.
const X32: u32 = 0x4000_0000;
/// What the filter passes instead of an index into `calls::all`, for a call of another architecture or ABI.
const FOREIGN: u32 = 0xFFFF;

/// The descriptor by which the preloaded library marks a call that the tracer need not see.
const UNTRACED: i32 = -0x7275;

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
    // `readlinkat` is not traced if its first argument is `UNTRACED`, nor `sendto` if its address has the length 0.
    // `prctl` is traced only for `PR_SET_PTRACER`.
    for (call, argument, value, [if_equal, if_not]) in [
        (libc::SYS_readlinkat, 0, UNTRACED, [0, 1]),
        (libc::SYS_sendto, 5, 0, [0, 1]),
        (libc::SYS_prctl, 0, libc::PR_SET_PTRACER, [1, 0]),
    ] {
        program.extend([
            instruction(BPF_JMP | BPF_JEQ | BPF_K, 0, 4, call as u32),
            load(std::mem::offset_of!(libc::seccomp_data, args) + argument * size_of::<u64>()),
            instruction(BPF_JMP | BPF_JEQ | BPF_K, if_equal, if_not, value.cast_unsigned()),
            give(libc::SECCOMP_RET_ALLOW),
            load(std::mem::offset_of!(libc::seccomp_data, nr)),
        ]);
    }
    for (position, (number, _)) in (0..).zip(calls::all()) {
        program.extend(give_if(BPF_JEQ, *number as u32, SECCOMP_RET_TRACE | position));
    }
    program.push(give(libc::SECCOMP_RET_ALLOW));
    program
}

pub(super) fn install() -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    let mut steps = program();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel only copies the instructions, and `len` is their number.
    match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
