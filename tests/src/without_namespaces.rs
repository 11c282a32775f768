//! Runs a command as Docker's default seccomp profile would: with no way to make a namespace or a mount.

#[cfg(target_os = "linux")]
mod seccomp;

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    use libc::{BPF_JMP, BPF_JSET, BPF_K};
    use seccomp::{instruction, load, refuse, unless};

    let namespaces = libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWNET;
    seccomp::run(
        &[libc::SYS_unshare, libc::SYS_setns, libc::SYS_mount, libc::SYS_pivot_root, libc::SYS_io_uring_setup],
        &[
            // Its flags are behind a pointer, so the C library has to fall back to `clone`.
            unless(libc::SYS_clone3, 1),
            refuse(libc::ENOSYS),
            unless(libc::SYS_clone, 3),
            load(std::mem::offset_of!(libc::seccomp_data, args)),
            instruction(BPF_JMP | BPF_JSET | BPF_K, 1, namespaces as u32),
            refuse(libc::EPERM),
        ],
    )
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
