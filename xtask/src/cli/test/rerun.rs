//! Builds the command line that reruns one target of a run, using the same build.

use std::ffi::OsString;

use clap::ValueEnum;
use data_rules::TargetId;

use super::options::Options;
use crate::cargo::options::CargoArgs;
use crate::cargo::{Cargo, argument_for};
use crate::plan::{TargetFilter, TestCommandWrapper};
use crate::sandbox::SandboxChoice;
use crate::util::words;

/// The command that reruns `id`. It keeps the selection: another would unify features another way, and recompile.
pub(super) fn command(options: &Options, cargo: &Cargo, wanted: &TargetFilter, id: &TargetId) -> String {
    let Options { each, common, .. } = options;
    let sandbox = each.sandbox.to_possible_value().filter(|_| each.sandbox != SandboxChoice::Auto);
    let wrapper = options.run_under.iter().filter_map(|wrapper| match wrapper {
        TestCommandWrapper::RunUnder(words) => Some(words::joined(words)),
        TestCommandWrapper::Shell(_) => None,
    });
    let args = CargoArgs(options.harness_args().collect());
    let line =
        CargoArgs(tool(cargo).into_iter().chain([argument_for(id).into()]).chain(wanted.filter.clone()).collect())
            .then(options.selection.line())
            .flag("--doc", options.doc)
            .then(common.shown_line())
            .each("--target-dir", &common.target_dir)
            .each("--sandbox", sandbox.as_ref().map(|value| value.get_name()))
            .each("--test-env", each.test_env.iter().map(crate::plan::TestEnvArg::without_value))
            .each("--timeout", options.timeout.map(|limit| humantime::format_duration(limit).to_string()))
            .each("--repeat", options.repeat.map(|times| times.to_string()))
            .each("--run-under", wrapper)
            .flag("--no-cache", options.no_cache)
            .flag("--", !args.0.is_empty())
            .then(args);
    words::joined(line.0)
}

/// The words with which the user starts `test`, such as `cargo xtask test`.
fn tool(cargo: &Cargo) -> Vec<OsString> {
    let mut given = std::env::args_os();
    let is_installed = given
        .next()
        .is_some_and(|program| std::path::Path::new(&program).file_stem() == Some(env!("CARGO_PKG_NAME").as_ref()));
    let has_alias = cargo.launcher.config.scalar(&["alias", "xtask"]).is_some_and(|alias| alias.contains("runfiles"));
    // The user's own xtask program may nest our commands under a subcommand of its own.
    let way = given.take_while(|word| word != "test").filter(|_| !is_installed);
    let start = ["cargo", if is_installed && !has_alias { "runfiles" } else { "xtask" }];
    start.map(OsString::from).into_iter().chain(way).chain(["test".into()]).collect()
}
