//! `completions`.

use clap::Args;
use clap_complete::Shell;

use crate::cargo::options::Common;
use crate::error::Exit;
use crate::report;

#[derive(Args)]
#[group(skip)]
pub(crate) struct Options {
    /// The shell to write a script for
    shell: Shell,
    #[command(flatten)]
    common: Common,
}

/// The script is for the program's own name: one for `cargo` would replace Cargo's completions.
pub(super) fn run(options: &Options, mut definition: clap::Command) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut definition, env!("CARGO_PKG_NAME"), &mut script);
    report::data(script);
    Exit::Passed
}
