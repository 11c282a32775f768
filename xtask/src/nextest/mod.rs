//! Running nextest with our own executable standing in for its target runner.
//!
//! nextest starts a stand-in for each listing and each test. On Linux the stand-in hands its output streams to the
//! tool, which runs the test as an action. On other systems, and for a libtest listing, the stand-in runs the test.

mod arguments;
mod child;
mod config;
#[cfg(target_os = "linux")]
mod server;
mod stand_in;
#[cfg(target_os = "linux")]
mod wire;
mod words;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};

pub(crate) use arguments::Arguments;
pub(crate) use config::{check_wrappers, require_installed};
pub(crate) use stand_in::stand_in_if_asked;

use crate::cargo::Cargo;
use crate::cargo::options::CargoArgs;
use crate::error::Exit;
use crate::exec::Executor;
use crate::plan::{Task, Test};
use crate::util::temporary::TemporaryFolder;
use crate::verdict::Judge;
use crate::verdict::event::Verdict;
use stand_in::{AS_STAND_IN, FOLDER_VARIABLE, StandInOrders};
use words::PrivateValues;

/// Runs nextest on the `tasks`. Each task was planned from the element of `tests` with the same index.
///
/// `describe` is called with each verdict, and returns the text that nextest shows below that test's output.
pub(crate) fn run(
    judge: Judge<'_>,
    executor: &dyn Executor,
    arguments: &Arguments,
    (tests, tasks): (&[Test<'_>], &[Task]),
    describe: &(dyn Fn(Verdict) -> String + Sync),
) -> Result<Exit> {
    let cargo = judge.cargo;
    // The folder must be private: whoever can reach the socket in it can have commands run.
    let folder = TemporaryFolder::new()?;
    let personal = write_orders(cargo, folder.path(), tests, tasks)
        .with_context(|| format!("cannot write down the plan for nextest in {}", folder.path().display()))?;

    // If a key is given twice, nextest takes the first value and Cargo the last. So ours is given at both ends.
    let runners = CargoArgs::default().each("--config", cargo.standing_in(AS_STAND_IN, folder.path())?.1);
    let line = CargoArgs::of(&["nextest", "run"]).then(runners.clone()).then(arguments.options.clone()).then(runners);
    let mut command = cargo.launcher.interactive(&line.then(arguments.rest.clone()));
    command.env(FOLDER_VARIABLE, folder.path()).envs(personal.variables());

    #[cfg(target_os = "linux")]
    return server::Server { judge, executor, tasks, describe }.serve(folder.path(), || child::run(command));
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (executor, describe);
        child::run(command)
    }
}

/// Writes each test executable's orders into `folder`. Returns the personal values, which the files only refer to.
fn write_orders(cargo: &Cargo, folder: &Path, tests: &[Test<'_>], tasks: &[Task]) -> Result<PrivateValues> {
    let mut words = PrivateValues::default();
    let mut harnesses = HashMap::new();
    for (index, (Test { id, invocation, .. }, test)) in tests.iter().zip(tasks).enumerate() {
        let Some(executable) = &invocation.executable else { continue };
        let harnesses = harnesses.entry(&id.package).or_insert_with(|| config::CustomHarnesses::of(cargo, &id.package));
        let is_runner = |word: &&OsString| Path::new(word).file_name() != executable.file_name();
        let orders = StandInOrders {
            index,
            is_skipped: test.unmet.is_some(),
            has_own_harness: harnesses.is_own(id),
            runner: invocation.command.iter().take_while(is_runner).map(|word| words.keep(word, true)).collect(),
            #[cfg(not(target_os = "linux"))]
            env: (test.action.env.iter())
                .map(|(name, value)| (name.clone(), words.keep(value, is_personal(cargo, name))))
                .collect(),
        };
        orders.write(folder, executable)?;
    }
    Ok(words)
}

/// Whether a test's value for this variable may come from the user's shell or configuration.
#[cfg(not(target_os = "linux"))]
fn is_personal(cargo: &Cargo, name: &OsString) -> bool {
    // These variables describe the package or the target. There are too many to pass each in a variable of its own.
    let is_derived = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "OUT_DIR", "TEST_", "RUNFILES_"]
        .iter()
        .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
    let is_configured = name.to_str().is_some_and(|name| cargo.launcher.config.env_names().contains(name));
    !is_derived || is_configured || cargo.launcher.env.contains_key(name)
}
