//! Command-line options that change how every test runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::test_env::TestEnvArg;
use crate::action::Action;
use crate::cargo::Invocation;
use crate::util::words;

#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub(crate) env: Vec<TestEnvArg>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) wrapper: Option<TestCommandWrapper>,
    /// True if a person uses the wrapper interactively. A manifest's `timeout` and `retries` then do not apply.
    pub(crate) is_interactive: bool,
}

#[derive(Clone)]
pub(crate) enum TestCommandWrapper {
    /// A program and its first arguments, under which the test runs.
    RunUnder(Vec<OsString>),
    /// A shell that runs in place of the test.
    Shell(PathBuf),
}

impl Overrides {
    pub(super) fn timeout_or(&self, declared: Option<Duration>) -> Option<Duration> {
        self.timeout.or(declared.filter(|_| !self.is_interactive))
    }

    pub(super) fn retries_or(&self, declared: u32) -> u32 {
        self.retries.unwrap_or(if self.is_interactive { 0 } else { declared })
    }
}

impl TestCommandWrapper {
    /// Returns the command that runs in place of `test`. For a shell, it also sets `TEST_COMMAND` in `action`.
    pub(super) fn around(&self, test: &Invocation, action: &mut Action) -> Invocation {
        // `rust-gdb` appends to this list. An empty first entry would make Python list the test's folder, which is a touch.
        if matches!(self, Self::RunUnder(words) if Path::new(&words[0]).ends_with("rust-gdb"))
            && std::env::var_os("PYTHONPATH").is_none()
        {
            action.env.entry("PYTHONPATH".into()).or_insert_with(|| "/dev/null".into());
        }
        let (command, needs_argfile) = match self {
            Self::Shell(shell) => {
                // A command that is too long for a command line is too long for a variable as well.
                let line = (!test.needs_argfile).then(|| words::joined(&test.command));
                action.env.extend(line.map(|line| ("TEST_COMMAND".into(), line.into())));
                (vec![shell.into()], false)
            }
            Self::RunUnder(words) if test.executable.is_some() => ([&words[..], &test.command].concat(), false),
            Self::RunUnder(words) => (for_rustdoc(words, &test.command), test.needs_argfile),
        };
        Invocation { command, needs_argfile, ..test.clone() }
    }
}

/// Rewrites rustdoc's `command` to run each doctest under the wrapper `words`. The user's runner runs inside those.
fn for_rustdoc(words: &[OsString], command: &[OsString]) -> Vec<OsString> {
    let tool = "--test-runtool";
    let argument = "--test-runtool-arg";
    let flags = std::iter::once(tool).chain(std::iter::repeat(argument));
    let own = flags.zip(words).flat_map(|(flag, word)| [flag.into(), word.clone()]);
    let rest = command[1..].iter().map(|word| if word == tool { argument.into() } else { word.clone() });
    command[..1].iter().cloned().chain(own).chain(rest).collect()
}
