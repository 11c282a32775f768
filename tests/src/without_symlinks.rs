//! Runs a command with no way to make a symlink, as Windows does for most users.

#[cfg(target_os = "linux")]
mod seccomp;

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    let calls = [
        libc::SYS_symlinkat,
        // Later architectures have only the other call.
        #[cfg(not(any(target_arch = "aarch64", target_arch = "loongarch64", target_arch = "riscv64")))]
        libc::SYS_symlink,
    ];
    seccomp::run(&calls, &[])
}

#[cfg(not(target_os = "linux"))]
fn main() -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
