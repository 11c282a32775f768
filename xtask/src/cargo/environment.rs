//! The environment that the user's shell had, before Cargo started us.

use std::collections::HashSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::action::Env;

/// The variable in which this system's loader looks for shared libraries.
pub(crate) const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else if cfg!(target_os = "macos") {
    "DYLD_FALLBACK_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// The variable that holds credentials for the remote cache. They are for this process alone.
pub(crate) const HEADER_VARIABLE: &str = "CARGO_RUNFILES_REMOTE_HEADER";

/// The variable that makes a command one run of `--watch`. It names the file in which the run says what it has used.
pub(crate) const WATCH_VARIABLE: &str = "CARGO_RUNFILES_WATCHED_RUN";

/// This process's environment, without what `cargo run` added to it for the xtask package.
///
/// Build scripts watch some of the added variables, so passing them on to Cargo would cause recompilation.
pub(super) fn of_user() -> Env {
    let mut env = of_process();
    env.retain(|name, _| name != HEADER_VARIABLE && name != WATCH_VARIABLE);
    if !env.contains_key(OsStr::new("CARGO_MANIFEST_DIR")) {
        return env;
    }
    // The tool's own build info stamp must not replace a stamp that the user's build script forgot to make.
    env.retain(|name, _| !describes_a_package(name) && name != "BUILD_INFO_STAMP_FILE");
    let own = env::current_exe().and_then(|own| own.canonicalize()).ok();
    let own_folder = own.as_deref().and_then(Path::parent);
    // Cargo adds the standard library's folder once. If the folder appears again, the user added it.
    let mut has_met_std = false;
    let mut added_by_cargo = |entry: &Path| {
        own_folder.is_some_and(|own| entry.canonicalize().is_ok_and(|entry| entry.starts_with(own)))
            || (entry.iter().any(|part| part == "rustlib") && !std::mem::replace(&mut has_met_std, true))
    };
    let entries = env.get(OsStr::new(LIBRARY_PATH)).into_iter().flat_map(env::split_paths);
    let kept = entries.filter(|entry| !added_by_cargo(entry)).collect();
    set_search_path(&mut env, LIBRARY_PATH, kept);
    env
}

/// Takes from `command` what rustup set when it chose this process's toolchain, so that rustup chooses again.
///
/// A toolchain that the user named on the command line or in `RUSTUP_TOOLCHAIN` stays.
pub(crate) fn forget_chosen_toolchain(command: &mut Command) {
    let mut env = of_process();
    let source = env.get(OsStr::new("RUSTUP_TOOLCHAIN_SOURCE"));
    // Without `CARGO`, the tool was not started through rustup, so the variable is the user's own.
    let is_by_rustup = ["RUSTUP_TOOLCHAIN", "CARGO"].iter().all(|name| env.contains_key(OsStr::new(name)));
    if !is_by_rustup || source.is_some_and(|source| source == "cli" || source == "env") {
        return;
    }
    let toolchain = Path::new(&env[OsStr::new("CARGO")]).ancestors().nth(2).map(Path::to_owned);
    let mut libraries = search_path(&env, LIBRARY_PATH);
    libraries.retain(|folder| toolchain.as_ref().is_none_or(|toolchain| *folder != toolchain.join("lib")));
    set_search_path(&mut env, LIBRARY_PATH, libraries);
    command.env_remove(LIBRARY_PATH).envs(env.get_key_value(OsStr::new(LIBRARY_PATH)));
    ["RUSTUP_TOOLCHAIN", "RUSTUP_TOOLCHAIN_SOURCE", "CARGO"].iter().fold(command, Command::env_remove);
}

/// A command that runs the user's git, without the remote cache's credentials in its environment.
pub(crate) fn git() -> Command {
    let mut git = Command::new("git");
    git.env_remove(HEADER_VARIABLE);
    git
}

pub(super) fn of_process() -> Env {
    // Windows ignores letter case in the names of variables, and spells `PATH` as `Path`.
    let spelled =
        |name: OsString| if cfg!(windows) && name.eq_ignore_ascii_case("PATH") { "PATH".into() } else { name };
    env::vars_os().map(|(name, value)| (spelled(name), value)).collect()
}

/// Whether Cargo sets this variable anew for each package that it runs.
pub(super) fn describes_a_package(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_"].iter().any(|prefix| name.starts_with(prefix))
            || ["CARGO_CRATE_NAME", "CARGO_PRIMARY_PACKAGE", "CARGO_TARGET_TMPDIR", "OUT_DIR"].contains(&name)
    })
}

/// The entries of a variable such as `PATH`, without duplicates.
pub(crate) fn search_path(env: &Env, name: &str) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let entries = env.get(OsStr::new(name)).into_iter().flat_map(env::split_paths);
    entries.filter(|entry| seen.insert(entry.clone())).collect()
}

pub(crate) fn set_search_path(env: &mut Env, name: &str, entries: Vec<PathBuf>) {
    match env::join_paths(&entries) {
        Ok(joined) if !entries.is_empty() => env.insert(name.into(), joined),
        _ => env.remove(OsStr::new(name)),
    };
}

/// The executable file that `program` refers to, using the `PATH` in `env`.
pub(crate) fn find_program(env: &Env, program: &Path) -> Option<PathBuf> {
    let folders = if program.components().count() > 1 { vec![PathBuf::new()] } else { search_path(env, "PATH") };
    let names = [program.to_owned(), crate::files::with_suffix(program, env::consts::EXE_SUFFIX)];
    let mut candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    candidates.find(|path| path.metadata().is_ok_and(|found| found.is_file() && crate::files::is_executable(&found)))
}

/// The user's variables for which `is_wanted` holds.
pub(crate) fn picked(user: &Env, is_wanted: impl Fn(&str) -> bool) -> Env {
    let wanted = user.iter().filter(|(name, _)| name.to_str().is_some_and(&is_wanted));
    wanted.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Whether Cargo or rustup reads this variable, or makes a test's variable out of it.
pub(crate) fn steers_cargo(name: &str) -> bool {
    name.starts_with("CARGO") || name.starts_with("RUST") || name == "PATH" || name == LIBRARY_PATH
}
