//! Bazel's guarantees for tests, without leaving Cargo.
//!
//! This library is the `cargo runfiles` program. An xtask crate calls [`main`], or mounts [`Command`] among
//! its own commands.

// tests/layering.rs holds the order in which these may use each other, and docs/design/architecture.md has the map.
mod action;
mod adopt;
mod cache;
mod cargo;
mod cas;
mod cli;
mod error;
mod exec;
mod files;
mod inputs;
mod nextest;
mod plan;
mod reapi;
mod report;
mod sandbox;
mod schedule;
mod session;
mod util;
mod verdict;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{ArgMatches, FromArgMatches, Subcommand};

/// Runs the command that the process's arguments name, and returns its exit status.
///
/// Call it first in `main`: the tool starts copies of its own executable as helpers.
pub fn main() -> ExitCode {
    serve_if_asked().unwrap_or_else(|| cli::run(cli::parse()))
}

/// Does a helper's work if the tool started this process as one, and returns the status to exit with.
///
/// A program that mounts [`Command`] calls it first in `main`, before it prints, reads its arguments or starts a thread.
#[must_use = "return this status from `main`"]
pub fn serve_if_asked() -> Option<ExitCode> {
    CAN_SERVE.store(true, Ordering::Relaxed);
    #[cfg(remote_execution)]
    if let Some(result) = sandbox::shipped::work_if_asked() {
        return Some(cli::exit(result.map(|()| error::Exit::Passed)));
    }
    sandbox::serve_if_asked()
        .or_else(|| nextest::stand_in_if_asked(report::say).map(cli::exit))
        .or_else(|| cargo::record_if_asked().map(cli::exit))
}

static CAN_SERVE: AtomicBool = AtomicBool::new(false);

/// Any command of the tool, as a clap [`Subcommand`] for a program with commands of its own.
///
/// Mount it with `#[command(subcommand)]` below a word, or with `#[command(flatten)]` beside your own.
/// Later versions may add commands.
///
/// ```no_run
#[doc = include_str!("../examples/mounted.rs")]
/// ```
pub struct Command(Box<cli::Command>);

impl Command {
    /// Runs the command, prints its report and returns its exit status.
    ///
    /// It fails unless [`serve_if_asked`] was called. It may handle signals or replace the process, so call it last.
    #[must_use = "return this status from `main`"]
    pub fn run(self) -> ExitCode {
        if !CAN_SERVE.load(Ordering::Relaxed) {
            report::error(&anyhow::anyhow!(
                "this program has to call `cargo_runfiles::serve_if_asked` first in `main`"
            ));
            return error::Exit::SetUpFailed.into();
        }
        cli::run(*self.0)
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Command").finish_non_exhaustive()
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        FromArgMatches::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

impl Subcommand for Command {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        cli::Command::augment_subcommands(parent)
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        cli::Command::augment_subcommands_for_update(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        cli::Command::has_subcommand(name)
    }
}
