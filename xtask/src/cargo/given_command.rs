//! Running a Cargo command exactly as the user wrote it, with the user's terminal, while its units are observed.

use std::ffi::OsString;

use anyhow::Result;

use super::options::{CargoArgs, CommonOptions};
use super::supervision::{LaunchPolicy, UnitEvent};
use super::{Cargo, UnitId};
use crate::error::Exit;

/// Lets every unit run. The function is called if Cargo turns out to be untraceable, before Cargo starts.
struct RunAllWithUntracedCallback(fn());

impl LaunchPolicy for RunAllWithUntracedCallback {
    fn allows(&self, id: Option<&UnitId>) -> bool {
        id.is_none().then(self.0);
        true
    }

    fn notice(&self, _: UnitEvent) {}
}

impl Cargo {
    /// Runs `cargo LINE`, and returns its exit status. `on_unobserved` is called if Cargo cannot be traced.
    pub(crate) fn run_as_given(&self, line: &CargoArgs, on_unobserved: fn()) -> Result<Exit> {
        let (mut command, _supervision) =
            self.intercepted(self.launcher.interactive(line), RunAllWithUntracedCallback(on_unobserved))?;
        crate::util::lifetime::run_in_foreground(&mut command)
    }
}

impl CommonOptions {
    /// The options in any Cargo command `line` that choose the workspace, its build folder and Cargo's configuration.
    pub(crate) fn found_in(line: &CargoArgs) -> Self {
        let words: Vec<_> = line.0.iter().take_while(|word| *word != "--").collect();
        let values = |flag: &str| -> Vec<OsString> {
            let joined = words.iter().filter_map(|word| word.to_str()?.strip_prefix(flag)?.strip_prefix('='));
            let apart = words.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].clone());
            joined.map(OsString::from).chain(apart).collect()
        };
        let has = |flag: &str| words.iter().any(|word| *word == flag);
        Self {
            manifest_path: values("--manifest-path").pop().map(Into::into),
            target_dir: values("--target-dir").pop().map(Into::into),
            config: values("--config").iter().map(|value| value.to_string_lossy().into_owned()).collect(),
            quiet: has("--quiet") || has("-q"),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_found_in_both_spellings_and_not_among_those_of_the_program() {
        let words = ["run", "--target-dir=out", "--config", "a=1", "--", "--manifest-path", "x", "-q"];
        let found = CommonOptions::found_in(&CargoArgs::of(&words));
        assert_eq!((found.target_dir, found.config), (Some("out".into()), vec!["a=1".to_owned()]));
        assert_eq!((found.manifest_path, found.quiet), (None, false));
    }
}
