//! `cached`.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;
use data_rules::Rules;

use crate::cargo::options::{CargoArgs, CommonOptions};
use crate::cargo::{Cargo, Launcher};
use crate::error::Exit;
use crate::report::{self, ClosingOptions, Reporter};
use crate::session::{ExecutionOptions, Session};
use crate::util::lifetime::hand_over;

#[derive(Args)]
pub(crate) struct Options {
    /// Compile what would have been restored, name each unit that differs, and exit with 1 if any does
    #[arg(long)]
    verify: bool,
    /// Exit with 1 if a unit cannot be cached, for a reason that you can cure
    #[arg(long)]
    deny_uncacheable: bool,
    /// Cargo's arguments, such as `build --release`
    #[arg(value_name = "ARGS", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
    #[command(flatten)]
    remote: crate::reapi::Options,
}

pub(super) fn run(options: &Options) -> Result<Exit> {
    let toolchain = options.arguments[0].to_str().and_then(|word| word.strip_prefix('+'));
    let line = CargoArgs(options.arguments[usize::from(toolchain.is_some())..].to_vec());
    let common = CommonOptions::found_in(&line);
    let launcher = |common| {
        let mut launcher = Launcher::new(common)?;
        toolchain.into_iter().for_each(|name| launcher.choose_toolchain(name));
        anyhow::Ok(launcher)
    };
    let can_observe = cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
    let cargo = can_observe.then(|| Cargo::of_any_version(launcher(&common)?, &[]));
    let Some(Ok(cargo)) = cargo else {
        let why = match cargo {
            // If the command needs the workspace, Cargo says what is wrong with it.
            Some(_) => "no workspace can be opened here",
            None => "builds are observed only on Linux, on x86-64 and aarch64",
        };
        anyhow::ensure!(!options.deny_uncacheable, "nothing can be cached, which `--deny-uncacheable` forbids: {why}");
        warn_of_plain_cargo(why);
        return hand_over(launcher(&CommonOptions::default())?.interactive(&line));
    };
    let rules = Rules::load(cargo.workspace.layout())?;
    let denies_uncacheable = options.deny_uncacheable;
    let execution = ExecutionOptions { verifies: options.verify, denies_uncacheable, ..ExecutionOptions::default() };
    let session = Session::new(cargo, rules, execution, drop)?.with_remotes(&options.remote)?;
    // The other arguments may be private.
    let title = line.0.first().map(|verb| format!("cargo runfiles cached {}", verb.display()));
    let mut reporter =
        Reporter::aside(&common).closing_with(ClosingOptions { denies_uncacheable, title, ..Default::default() })?;
    let on_unobserved = || warn_of_plain_cargo("the build cannot be observed, as ptrace is refused here");
    let result = session.run_cached(&line, on_unobserved, &mut |event| reporter.report(event));
    reporter.finish(result, &Vec::new)
}

fn warn_of_plain_cargo(why: &str) {
    report::warning(&format!("running plain Cargo, without the cache: {why}"));
}
