//! Running tests on a real server: one `buildbox-casd` for each test, or the one that `RUNFILES_TEST_EXECUTOR` names.
#![cfg(all(target_os = "linux", feature = "remote-cache"))]

mod faults;
mod fixture;
mod options;
mod placement;
mod uploads;
mod verdicts;
