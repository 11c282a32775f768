//! The process that nextest starts in place of a test.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::words::{StandInValue, holds_a_word};
use crate::error::Exit;
use crate::util::lifetime;

pub(super) const AS_STAND_IN: &str = "--stand-in-for-nextest";
/// The variable that names the folder with the stand-ins' orders and the tool's socket.
pub(super) const FOLDER_VARIABLE: &str = "CARGO_RUNFILES_NEXTEST";

/// What the tool tells the stand-in for one test executable: its task, whether to skip it, and how to launch it.
#[derive(Serialize, Deserialize)]
pub(super) struct StandInOrders {
    /// The index of the executable's task among the tool's tasks.
    pub(super) index: usize,
    pub(super) is_skipped: bool,
    /// True for `harness = false`. Listing the tests then runs the target's own code, which may depend on what it sees.
    pub(super) has_own_harness: bool,
    /// The user's own target runner, with its arguments.
    pub(super) runner: Vec<StandInValue>,
    /// The test's variables. Not needed on Linux, where the tool sets them and libtest lists tests without them.
    #[cfg(not(target_os = "linux"))]
    pub(super) env: Vec<(OsString, StandInValue)>,
}

impl StandInOrders {
    pub(super) fn write(&self, folder: &Path, executable: &Path) -> Result<()> {
        let file = Self::file(folder, executable).context("an executable has no name")?;
        Ok(crate::files::create_private(&file)?.write_all(&postcard::to_stdvec(self)?)?)
    }

    fn read(folder: &Path, executable: &Path) -> Option<Self> {
        postcard::from_bytes(&fs::read(Self::file(folder, executable)?).ok()?).ok()
    }

    /// The path of the orders for `executable`. Its file name is unique, because Cargo ends it with a hash.
    fn file(folder: &Path, executable: &Path) -> Option<PathBuf> {
        Some(folder.join(executable.file_name()?))
    }
}

/// Acts as the stand-in, if that is why this process was started. `say` prints what the tool adds to a test's output.
pub(crate) fn stand_in_if_asked(say: fn(&str)) -> Option<Result<Exit>> {
    let mut words = std::env::args_os().skip(1);
    if words.next()? != AS_STAND_IN {
        return None;
    }
    // The next word is the platform.
    let words: Vec<_> = words.skip(1).collect();
    Some(stand_in(&words, say))
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn stand_in(words: &[OsString], say: fn(&str)) -> Result<Exit> {
    let folder = PathBuf::from(std::env::var_os(FOLDER_VARIABLE).context("only `cargo xtask nextest` can use this")?);
    // A wrapper script may come before the executable.
    let found =
        words.iter().enumerate().find_map(|(at, word)| Some((at, StandInOrders::read(&folder, word.as_ref())?)));
    let (at, orders) = found.with_context(|| format!("nextest would run {words:?}, which `cargo test` would not"))?;
    let is_listing = words.get(at + 1).is_some_and(|word| word == "--list");
    if orders.is_skipped {
        anyhow::ensure!(is_listing, "this target's `requires` are not met");
        return Ok(Exit::Passed);
    }
    let mut command = orders.runner.iter().map(StandInValue::read).collect::<Result<Vec<_>>>()?;
    command.extend_from_slice(words);
    #[cfg(target_os = "linux")]
    if !is_listing || orders.has_own_harness {
        return have_it_run(&folder, orders.index, command, say);
    }
    let mut direct = Command::new(&command[0]);
    direct.args(&command[1..]).env_remove(FOLDER_VARIABLE);
    for (name, _) in std::env::vars_os().filter(|(name, _)| holds_a_word(name)) {
        direct.env_remove(name);
    }
    #[cfg(not(target_os = "linux"))]
    {
        let scratch = tempfile::tempdir_in(&folder).context("cannot make a temporary folder")?.keep();
        direct.env("TEST_TMPDIR", &scratch).env("TEST_UNDECLARED_OUTPUTS_DIR", &scratch);
        for (name, value) in &orders.env {
            direct.env(name, value.read()?);
        }
    }
    lifetime::hand_over(direct)
}

/// Asks the tool to run `command`, and then exits with the same status or signal.
#[cfg(target_os = "linux")]
fn have_it_run(folder: &Path, index: usize, command: Vec<OsString>, say: fn(&str)) -> Result<Exit> {
    use rustix::process::{DumpableBehavior, set_dumpable_behavior};

    use super::wire::{self, RunRequest, StandInExit};

    let env = std::env::vars_os().filter(|(name, _)| name != FOLDER_VARIABLE && !holds_a_word(name)).collect();
    let reply = wire::ask(folder, &RunRequest { index, command, env }).context("cannot have the tool run this test")?;
    say(&reply.details);
    match reply.end {
        StandInExit::Status(status) => Ok(Exit::Child(status)),
        StandInExit::Signal(signal) => {
            // A core file of the stand-in would land in the workspace, and be of no use.
            set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            Ok(Exit::TestsFailed)
        }
    }
}
