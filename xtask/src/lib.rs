//! Bazel's guarantees for tests, without leaving Cargo.
//!
//! This library is the `cargo runfiles` program. An xtask crate calls [`main`].

// Data goes one way: manifests → rules → plan → action → stage, run or cache → events → report.
mod action;
mod advice;
mod cache;
mod cargo;
mod cli;
mod commands;
mod digest;
mod edit;
mod engine;
mod error;
mod event;
mod execute;
mod fetch;
mod files;
mod fix;
mod lifetime;
mod made;
mod memo;
mod outcome;
mod output;
mod plan;
mod report;
mod runner;
mod sandbox;
mod schedule;
mod size;
mod stage;
mod stamp;

use std::process::ExitCode;

/// Runs the command that the process's arguments name, and returns its exit status.
///
/// Call it first in `main`: the tool starts copies of its own executable as helpers.
pub fn main() -> ExitCode {
    if let Some(code) = sandbox::serve_if_asked().or_else(cargo::record_if_asked) {
        return code;
    }
    commands::run(cli::parse())
}
