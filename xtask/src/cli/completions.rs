//! `completions`.

use clap::Args;
use clap_complete::Shell;

use crate::cargo::options::CommonOptions;
use crate::error::Exit;
use crate::report;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The shell to write a script for
    shell: Shell,
    #[command(flatten)]
    common: CommonOptions,
}

/// Prints a completion script for `cargo-runfiles`. A script for `cargo` would replace Cargo's own completions.
pub(super) fn run(options: &Options, mut definition: clap::Command) -> Exit {
    let program = env!("CARGO_PKG_NAME");
    // For bash, clap_complete spells a hyphen in the program's name in two ways, and then matches no subcommand.
    let name = if options.shell == Shell::Bash { env!("CARGO_CRATE_NAME") } else { program };
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut definition, name, &mut script);
    report::data(String::from_utf8_lossy(&script).replace(&format!(" {name}\n"), &format!(" {program}\n")));
    Exit::Passed
}
