//! An xtask with a command of its own, and ours below `runfiles`.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Xtask {
    /// Say hello
    Greet,
    /// Run tests with their declared data
    #[command(subcommand)]
    Runfiles(cargo_runfiles::Command),
}

fn main() -> ExitCode {
    if let Some(status) = cargo_runfiles::serve_if_asked() {
        return status;
    }
    match Xtask::parse() {
        Xtask::Greet => {
            println!("hello");
            ExitCode::SUCCESS
        }
        Xtask::Runfiles(command) => command.run(),
    }
}
