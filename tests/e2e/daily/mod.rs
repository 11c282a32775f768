//! The daily loop: from a failure, a hang or a flake to its cause, and what a run would do.
#![cfg(target_os = "linux")]

mod debugging;
mod dependencies;
mod dry_run;
pub(crate) mod fixture;
mod flakes;
mod hangs;
mod notes;
mod pruning;
mod terminal;
mod watch;
