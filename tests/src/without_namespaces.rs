//! Runs a command as Docker's default seccomp profile would: with no way to make a namespace or a mount.

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    use std::os::unix::process::CommandExt;

    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};

    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, 0, offset as u32);
    let unless = |call: libc::c_long, skip| instruction(BPF_JMP | BPF_JEQ | BPF_K, skip, call as u32);
    let refuse = |errno: i32| instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32);

    let mut filter = vec![load(std::mem::offset_of!(libc::seccomp_data, nr))];
    for call in [libc::SYS_unshare, libc::SYS_setns, libc::SYS_mount, libc::SYS_pivot_root, libc::SYS_io_uring_setup] {
        filter.extend([unless(call, 1), refuse(libc::EPERM)]);
    }
    let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET;
    filter.extend([
        // Its flags are behind a pointer, so the C library has to fall back to `clone`.
        unless(libc::SYS_clone3, 1),
        refuse(libc::ENOSYS),
        unless(libc::SYS_clone, 3),
        load(std::mem::offset_of!(libc::seccomp_data, args)),
        instruction(BPF_JMP | BPF_JSET | BPF_K, 1, namespaces as u32),
        refuse(libc::EPERM),
        instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ]);
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the first call takes only numbers, and the second copies `len` instructions from `filter`.
    let failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) != 0
    };
    if failed {
        return Err(std::io::Error::last_os_error());
    }
    let mut words = std::env::args_os().skip(1);
    Err(std::process::Command::new(words.next().expect("a command")).args(words).exec())
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
