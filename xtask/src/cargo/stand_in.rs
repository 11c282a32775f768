//! The *stand-in*: a process that Cargo starts in place of its runner and rustdoc, and of every unit in a rehearsal.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::of_process;
use super::recordings;
use super::units::{UnitId, expand_argfile, values};
use crate::action::Env;
use crate::cas::Digest;
use crate::error::Exit;

/// The variable with the address that recordings are sent to. A rehearsal's other files are in the same folder.
pub(super) const LOG_VARIABLE: &str = "CARGO_RUNFILES_RECORDING";
/// The variable with the path of the real rustdoc, which the stand-in runs when a build script calls it as rustdoc.
pub(super) const RUSTDOC_VARIABLE: &str = "CARGO_RUNFILES_RUSTDOC";
pub(super) const AS_RUNNER: &str = "--record-as-runner";
/// The file name of a rehearsal's log. The stand-in knows by this name that it is in a rehearsal.
pub(super) const REHEARSAL: &str = "rehearsal";
/// The suffix of the variables in which Cargo gives a build script the marker of each script that it waits for.
pub(super) const LINKED_UNIT: &str = "_RUNFILES_UNIT";

#[derive(Serialize, Deserialize)]
pub(super) struct RecordedInvocation {
    pub(super) arguments: Vec<OsString>,
    pub(super) had_argfile: bool,
    pub(super) cwd: PathBuf,
    pub(super) env: Env,
}

impl RecordedInvocation {
    /// Runs `work`. Returns its result, and the recordings that stand-ins sent to `log` in the meantime.
    pub(super) fn all_during<T>(log: &Path, work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Self>)> {
        let (result, received) = recordings::receive_during(log, work)?;
        let mut unread = &received[..];
        let mut all = Vec::new();
        while !unread.is_empty() {
            let recording;
            (recording, unread) = postcard::take_from_bytes(unread).context("cannot read what Cargo would run")?;
            all.push(recording);
        }
        Ok((result, all))
    }

    pub(super) fn is_of_runner(&self) -> bool {
        self.arguments.iter().any(|word| word == AS_RUNNER)
    }

    pub(super) fn unit(&self) -> Option<UnitId> {
        UnitId::of(&self.arguments, &self.env).filter(|_| !self.is_of_runner())
    }
}

/// The path of the *cue*: a file beside `log` with the text that the stand-in for the build `script` has to print.
pub(super) fn cue(log: &Path, script: &UnitId) -> PathBuf {
    log.with_file_name(Digest::of_bytes(script.marker.as_os_str().as_encoded_bytes()).to_string())
}

/// Acts as the stand-in, if that is why this process was started.
pub(crate) fn record_if_asked() -> Option<Result<Exit>> {
    let log = PathBuf::from(std::env::var_os(LOG_VARIABLE)?);
    let has_passed = stand_in(&log).with_context(|| {
        format!("cannot record what Cargo would run in the temporary folder {}", log.with_file_name("").display())
    });
    Some(has_passed.map(|has_passed| if has_passed { Exit::Passed } else { Exit::SetUpFailed }))
}

fn stand_in(log: &Path) -> Result<bool> {
    // Only a build script is started without arguments. The program's own path is then kept, to identify the script.
    let given: Vec<_> = std::env::args_os().skip(usize::from(std::env::args_os().len() > 1)).collect();
    let whole = expand_argfile(&given);
    let had_argfile = matches!(whole, Cow::Owned(_));
    let cwd = std::env::current_dir()?;
    let recording = RecordedInvocation { arguments: whole.into_owned(), had_argfile, cwd, env: of_process() };
    let is_rehearsal = log.ends_with(REHEARSAL);
    match recording.unit().filter(|_| is_rehearsal) {
        Some(script) if script.is_script() => play_script(log, &script)?,
        Some(compilation) => play_compiler(&recording, &compilation)?,
        None if recording.is_of_runner() => {}
        // Cargo is asking the compiler for information, so the real compiler runs.
        None if is_rehearsal => return Ok(Command::new(&given[0]).args(&given[1..]).status()?.success()),
        None => {
            let rustdoc = std::env::var_os(RUSTDOC_VARIABLE).context("no rustdoc is named")?;
            return Ok(Command::new(rustdoc).args(std::env::args_os().skip(1)).status()?.success());
        }
    }
    recordings::send(log, &postcard::to_stdvec(&recording)?)?;
    Ok(true)
}

fn play_script(log: &Path, script: &UnitId) -> Result<()> {
    let printed = match fs::read(cue(log, script)) {
        // Only a build script that has really run has a cue file with output to replay.
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        printed => printed?,
    };
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(&printed)?;
    Ok(writeln!(stdout, "\ncargo:{}={}", &LINKED_UNIT[1..], script.marker.display())?)
}

/// Writes dummy outputs for a compilation, as Cargo reports only files that exist. Each holds the unit's marker path.
fn play_compiler(RecordedInvocation { arguments: command, env, .. }: &RecordedInvocation, id: &UnitId) -> Result<()> {
    let stem = id.marker.file_stem().context("a marker has a name")?.to_string_lossy();
    let file = |start: &str, ending: &str| id.marker.with_file_name(format!("{start}{stem}{ending}"));
    let mut kinds: Vec<_> = values(command, "--crate-type").collect();
    // Cargo sets `CARGO_BIN_NAME` for each binary and example, but not for a build script.
    if stem.starts_with("build_script_") && kinds == ["bin"] && !env.contains_key(OsStr::new("CARGO_BIN_NAME")) {
        return Ok(crate::files::symlink(&std::env::current_exe()?, &file("", ""))?);
    }
    kinds.extend(kinds.is_empty().then_some("bin"));
    let names = kinds.into_iter().flat_map(|kind| match kind {
        "bin" => &[("", "")][..],
        "lib" | "rlib" => &[("lib", ".rlib"), ("lib", ".rmeta")],
        "staticlib" => &[("lib", ".a")],
        _ => &[("lib", ".so")],
    });
    let is_cross = values(command, "--target").next().is_some();
    let foreign = [("", ".exe"), ("", ".wasm"), ("", ".dll")].iter().filter(|_| is_cross);
    for (start, ending) in names.chain(foreign) {
        fs::write(file(start, ending), id.marker.as_os_str().as_encoded_bytes())?;
    }
    Ok(())
}
