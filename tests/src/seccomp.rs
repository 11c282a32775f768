//! Running a command with some system calls refused.

use std::io;
use std::os::unix::process::CommandExt;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

/// Where its test is false, a jump skips `jf` instructions.
pub(crate) fn instruction(code: u32, jf: u8, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf, k }
}

pub(crate) fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, offset as u32)
}

pub(crate) fn unless(call: libc::c_long, skip: u8) -> sock_filter {
    instruction(BPF_JMP | BPF_JEQ | BPF_K, skip, call as u32)
}

pub(crate) fn refuse(errno: i32) -> sock_filter {
    instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32)
}

/// Becomes the command in our arguments. The `refused` calls give `EPERM`, and others meet the `further` rules.
pub(crate) fn run(refused: &[libc::c_long], further: &[sock_filter]) -> io::Result<()> {
    let mut filter = vec![load(std::mem::offset_of!(libc::seccomp_data, nr))];
    filter.extend(refused.iter().flat_map(|&call| [unless(call, 1), refuse(libc::EPERM)]));
    filter.extend(further);
    filter.push(instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the first call takes only numbers, and the second copies `len` instructions from `filter`.
    let failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) != 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    let mut words = std::env::args_os().skip(1);
    Err(std::process::Command::new(words.next().expect("a command")).args(words).exec())
}
