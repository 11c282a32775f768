//! Telling Rust's own test harness, libtest, to run only some of its tests.

use std::ffi::OsString;

use super::request::Action;

/// The harness's options that take the next word as their value.
const WITH_VALUE: [&str; 7] = ["--color", "--format", "--logfile", "--shuffle-seed", "--skip", "--test-threads", "-Z"];
/// The options that ask for a single run: with them the harness runs no test, or writes one file for all tests.
const FOR_ONE_RUN: [&str; 4] = ["--help", "-h", "--list", "--logfile"];
/// The most bytes of test names, with a pointer each, on a command line: half of what Linux usually allows.
const MOST_NAMES: usize = 1 << 20;

/// The command of a test whose harness is libtest, taken apart so that its filters can be replaced.
pub(crate) struct LibtestCommand<'a> {
    action: &'a Action,
    /// The test's executable, after any runner.
    program: &'a [OsString],
    options: Vec<OsString>,
}

impl<'a> LibtestCommand<'a> {
    /// `first_argument` is the index of the harness's first argument. `None` if the arguments ask for a single run.
    pub(crate) fn of(action: &'a Action, first_argument: usize) -> Option<Self> {
        let (program, arguments) = action.commands[0].split_at(first_argument);
        Some(Self { action, program, options: options_in(arguments)? })
    }

    /// The action that runs the tests with these `names`, and no others. `None` if they do not fit on a command line.
    pub(crate) fn with_only(&self, names: &[&str]) -> Option<Action> {
        let fits = names.iter().map(|name| name.len() + 9).sum::<usize>() <= MOST_NAMES;
        let filters: Vec<_> = ["--exact", "--"].iter().chain(names).map(OsString::from).collect();
        let commands = vec![[self.program, &self.options, &filters].concat()];
        fits.then(|| Action { commands, sharding: None, ..self.action.clone() })
    }
}

/// The harness's `arguments` without the filters, which exact names will replace. `None` if they ask for a single run.
fn options_in(arguments: &[OsString]) -> Option<Vec<OsString>> {
    let mut words = arguments.iter().take_while(|word| *word != "--");
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        if FOR_ONE_RUN.contains(&text.split('=').next()?) {
            return None;
        } else if text.starts_with('-') && text != "-" && text != "--exact" {
            options.push(word.clone());
            options.extend(WITH_VALUE.contains(&&*text).then(|| words.next()).flatten().cloned());
        }
    }
    Some(options)
}

#[cfg(test)]
mod tests {
    #[test]
    fn filters_go_and_options_stay_with_their_values() {
        let options = |line: &str| {
            let words: Vec<_> = line.split(' ').map(Into::into).collect();
            super::options_in(&words).map(|options| options.join(" ".as_ref()).into_string().unwrap())
        };
        assert_eq!(options("parse --skip slow --exact lex --ignored -- -x").unwrap(), "--skip slow --ignored");
        assert_eq!(options("--test-threads=2 parse --test-threads 3").unwrap(), "--test-threads=2 --test-threads 3");
        assert_eq!([options("--logfile=log"), options("parse --list")], [None, None]);
    }
}
