//! Running tests on a real server: one `buildbox-casd` for each test, or the one that `RUNFILES_TEST_EXECUTOR` names.
#![cfg(all(target_os = "linux", feature = "remote-cache"))]

mod faults;
mod fixture;
mod options;
mod pid_namespace;
mod placement;
mod privacy;
mod uploads;
mod verdicts;
