//! Errors for failed steps of the namespace set-up, each with advice that fits the cause.

use std::{fs, io};

use anyhow::anyhow;
use rustix::io::Errno;

pub(super) fn no_namespace(error: Errno) -> anyhow::Error {
    const WHAT: &str = "cannot make a user namespace";
    let is_off = || fs::read("/proc/sys/kernel/unprivileged_userns_clone").is_ok_and(|value| value == b"0\n");
    let help = match error {
        Errno::NOSPC => {
            let is_none = |kind: &&str| {
                fs::read(format!("/proc/sys/user/max_{kind}_namespaces")).is_ok_and(|value| value == b"0\n")
            };
            let kind = ["user", "mnt", "pid", "net", "ipc"].into_iter().find(is_none).unwrap_or("*");
            format!("the limit on namespaces is reached; raise the sysctl `user.max_{kind}_namespaces`")
        }
        Errno::PERM if is_off() => "run `sudo sysctl kernel.unprivileged_userns_clone=1`".to_owned(),
        _ => return refused(WHAT)(error),
    };
    anyhow!("{WHAT}: {error}\nhelp: {help}")
}

/// Makes the error for a step that needs a user namespace's privileges. Only "permission denied" gets advice.
pub(super) fn refused<E: Into<io::Error>>(what: &str) -> impl FnOnce(E) -> anyhow::Error {
    move |error| match error.into() {
        error if error.kind() == io::ErrorKind::PermissionDenied => anyhow!(
            "{what}: {error}\n\
             help: on Ubuntu 24.04 and later, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`\n\
             help: in Docker, add `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
        ),
        error => anyhow!("{what}: {error}"),
    }
}
