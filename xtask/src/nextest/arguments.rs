//! Picks out our options and Cargo's from the arguments for nextest.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser};

use crate::cargo::options::{BuildSelection, CargoArgs, CommonOptions};
use crate::error::UsageError;
use crate::plan::TestEnvArg;
use crate::sandbox::SandboxChoice;

pub(crate) struct Arguments {
    pub(crate) known: KnownArguments,
    /// The arguments that nextest gets before `--`.
    pub(super) options: CargoArgs,
    /// The `--` and the arguments after it.
    pub(super) rest: CargoArgs,
}

/// The options that decide what we build and how we run it, under Cargo's names.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true, args_override_self = true)]
#[command(override_usage = "cargo runfiles nextest [ARGS]...")]
pub(crate) struct KnownArguments {
    #[arg(long, value_name = "BACKEND", default_value = "auto")]
    pub(crate) sandbox: SandboxChoice,
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) test_env: Vec<TestEnvArg>,
    #[arg(long)]
    pub(super) config_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) selection: BuildSelection,
    #[command(flatten)]
    pub(crate) common: CommonOptions,
}

/// Our own options, which are not passed to nextest.
const OURS: [&str; 2] = ["sandbox", "test-env"];
/// Pairs of nextest's name and Cargo's name for an option. Cargo's name means something else to nextest.
const RENAMED: [(&str, &str); 4] =
    [("cargo-profile", "profile"), ("build-jobs", "jobs"), ("cargo-quiet", "quiet"), ("cargo-verbose", "verbose")];
/// Cargo options that write a report. Only nextest's build gets them, so that each report is made once.
const REPORTS: [&str; 2] = ["timings", "future-incompat-report"];
const REUSING: [&str; 10] = [
    "archive-file",
    "archive-format",
    "extract-to",
    "extract-overwrite",
    "persist-extract-tempdir",
    "cargo-metadata",
    "binaries-metadata",
    "workspace-remap",
    "target-dir-remap",
    "build-dir-remap",
];

impl Arguments {
    pub(crate) fn scan(words: &[OsString]) -> Result<Self> {
        let words = words.strip_prefix(&["run".into()]).unwrap_or(words);
        let (words, rest) = words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        let definition = KnownArguments::command();
        let mut known = Vec::new();
        let mut options = Vec::new();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy();
            let mut is_ours = false;
            let mut lacks_value = false;
            if let Some(long) = text.strip_prefix("--") {
                let (name, has_value) = long.split_once('=').map_or((long, false), |(name, _)| (name, true));
                refuse(name)?;
                is_ours = OURS.contains(&name);
                if let Some(option) = cargos_name(name).and_then(|name| find(&definition, name)) {
                    lacks_value = !has_value && option.get_action().takes_values();
                    let renamed = RENAMED.iter().find(|(theirs, _)| *theirs == name);
                    known.push(renamed.map_or(word.clone(), |(from, to)| text.replacen(from, to, 1).into()));
                }
            } else if let Some(letters) = text.strip_prefix('-') {
                // `r`, `v` and `h` are nextest's only short options without a value. Any other takes the word's rest.
                let last = letters.trim_start_matches(['r', 'v', 'h']);
                known.extend(letters[..letters.len() - last.len()].contains('r').then(|| "--release".into()));
                if last.starts_with(['p', 'F', 'Z']) {
                    lacks_value = last.len() == 1;
                    known.push(format!("-{last}").into());
                }
            }
            let value = if lacks_value { words.next() } else { None };
            known.extend(value.clone());
            if !is_ours {
                options.extend(std::iter::once(word).chain(value));
            }
        }
        let known = KnownArguments::try_parse_from(known).map_err(|error| {
            let text = error.to_string();
            UsageError(text.strip_prefix("error: ").unwrap_or(&text).trim_end().to_owned())
        })?;
        Ok(Self { known, options: CargoArgs(options), rest: CargoArgs(rest.to_vec()) })
    }
}

fn cargos_name(name: &str) -> Option<&str> {
    match RENAMED.iter().find(|(theirs, cargos)| name == *theirs || name == *cargos) {
        Some((theirs, cargos)) => (name == *theirs).then_some(cargos),
        None => (!REPORTS.contains(&name)).then_some(name),
    }
}

fn find<'d>(definition: &'d clap::Command, name: &str) -> Option<&'d clap::Arg> {
    let is_alias = |option: &clap::Arg| option.get_all_aliases().is_some_and(|aliases| aliases.contains(&name));
    definition.get_arguments().find(|option| option.get_long() == Some(name) || is_alias(option))
}

fn refuse(name: &str) -> Result<()> {
    if REUSING.contains(&name) {
        bail!(UsageError(format!(
            "`--{name}` reuses a build from elsewhere, but runfiles and the sandbox are made from a build in this workspace"
        )));
    } else if ["debugger", "tracer"].contains(&name) {
        bail!(UsageError(format!(
            "`--{name}` cannot follow a test into the sandbox\n\
             help: run `cargo xtask stage-runfiles`, and then `cargo nextest run --{name} …`"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(text: &str) -> Arguments {
        Arguments::scan(&text.split(' ').map(OsString::from).collect::<Vec<_>>()).unwrap()
    }

    fn text(line: CargoArgs) -> String {
        line.0.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn cargos_selection_is_found_in_each_spelling() {
        for (given, selection) in [
            ("-p a -pb --package=c -vrp d", "--package a --package b --package c --package d --release"),
            ("--profile ci --cargo-profile=fast -j 8 --jobs 4 --build-jobs -999", "--profile fast --jobs 1"),
            ("--all --test t filter -F x --timings=html", "--workspace --test t --features x"),
            ("-Pprod -Epackage(r) --retries 2 --test-threads -1 -- --lib", ""),
        ] {
            assert_eq!(text(scan(given).known.selection.line()), selection);
        }
    }

    #[test]
    fn nextest_gets_all_but_our_own_options() {
        let Arguments { known, options, rest } = scan("run -p a --sandbox none x --test-env=A -- --sandbox y");
        assert_eq!((known.sandbox, known.test_env.len()), (SandboxChoice::None, 1));
        assert_eq!([text(options), text(rest)], ["-p a x", "-- --sandbox y"]);
    }
}
