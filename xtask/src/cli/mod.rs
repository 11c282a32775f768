//! The command line. Each subcommand has a file, which only wires the other modules together.

mod build_info;
mod cached;
mod check;
mod clean;
mod completions;
mod fetch;
mod fix;
mod init;
mod nextest;
mod open;
mod query;
mod run;
mod shell;
mod stage;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::error::Exit;
use crate::report;

/// Bazel's guarantees for tests, without leaving Cargo.
#[derive(Parser)]
#[command(name = "cargo-runfiles", bin_name = "cargo runfiles", version = crate::inputs::stamp::own_version())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Build the tests and run each where only its declared data exists
    Test(Box<test::Options>),
    /// Run any Cargo command, with compiled units restored from the cache and kept in it
    Cached(cached::Options),
    /// Open your shell in a target's sandbox, with its variables
    Shell(shell::Options),
    /// Run `cargo nextest run`, with each test in the sandbox
    Nextest(nextest::Options),
    /// Set a workspace up: the `cargo xtask` alias and the workspace's name
    Init(init::Options),
    /// Run the tests, find what they use, and declare it
    Fix(fix::Options),
    /// Build, and stage a runfiles tree beside each test, binary and example
    StageRunfiles(stage::Options),
    /// Build a binary or example, stage its runfiles and run it
    Run(run::Options),
    /// Check the declarations without building
    Check(check::Options),
    /// Ask what a target gets, who gets a file, or what archives there are
    #[command(subcommand)]
    Query(query::Question),
    /// Print the workspace's build info, or that of a built file without running it
    BuildInfo(build_info::Options),
    /// Download and unpack archives ahead of their use
    Fetch(fetch::Options),
    /// Empty the cache of results and compiled units, or remove archives
    Clean(clean::Options),
    /// Print a script that completes `cargo-runfiles` in a shell
    Completions(completions::Options),
}

pub(crate) fn definition() -> clap::Command {
    Cli::command()
}

/// Parses the command line. Exits with a message if the arguments ask for help or are invalid.
pub(crate) fn parse() -> Command {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // For `cargo runfiles …`, Cargo passes `runfiles` as the first argument.
    if arguments.get(1).is_some_and(|word| word == "runfiles") {
        arguments.remove(1);
    }
    Cli::parse_from(arguments).command
}

pub(crate) fn run(command: Command) -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    crate::util::name_service::use_only_built_in_sources();
    let result = match command {
        Command::Test(options) => test::run(&options),
        Command::Cached(options) => cached::run(&options),
        Command::Shell(options) => shell::run(&options),
        Command::Nextest(options) => nextest::run(&options),
        Command::Fix(options) => fix::run(&options),
        Command::StageRunfiles(options) => stage::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Query(question) => query::run(&question),
        Command::BuildInfo(options) => build_info::run(&options),
        Command::Fetch(options) => fetch::run(&options),
        Command::Clean(options) => clean::run(&options),
        Command::Init(options) => init::run(&options),
        Command::Completions(options) => Ok(completions::run(&options, definition())),
    };
    exit(result)
}

pub(crate) fn exit(result: Result<Exit>) -> ExitCode {
    report::exit(result).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }
}
