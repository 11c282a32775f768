//! Starts commands as a user's shell would, with the tool installed.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::disk;
use crate::server::Server;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

pub(crate) struct Shell {
    /// The benchmark's working folder, `target/benchmark`.
    pub(crate) folder: PathBuf,
    pub(crate) server: Option<Server>,
    environment: BTreeMap<OsString, OsString>,
}

impl Shell {
    pub(crate) fn new() -> Result<Self> {
        let query = ["metadata", "--no-deps", "--format-version=1"];
        let metadata: Value =
            serde_json::from_str(&stdout(Command::new("cargo").args(query).current_dir(REPOSITORY))?)?;
        let target = PathBuf::from(metadata["target_directory"].as_str().context("Cargo named no target folder")?);
        let sysroot = PathBuf::from(stdout(Command::new("rustc").arg("--print=sysroot"))?.trim_end());
        let folder = target.join("benchmark");

        let mut environment: BTreeMap<_, _> =
            env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_withheld)).collect();
        let libraries: Vec<_> = env::split_paths(&env::var_os(LIBRARY_PATH).unwrap_or_default())
            .filter(|path| !(path.as_os_str().is_empty() || path.starts_with(&target) || path.starts_with(&sysroot)))
            .collect();
        if !libraries.is_empty() {
            environment.insert(LIBRARY_PATH.into(), env::join_paths(libraries)?);
        }
        environment.insert("CARGO_RUNFILES_CACHE_DIR".into(), folder.join("cache").into());
        Ok(Self { folder, server: None, environment })
    }

    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment);
        command
    }

    /// Puts a release build, or a copy of `given`, first on `PATH`, and empties the cache.
    pub(crate) fn install(&mut self, given: Option<&Path>, is_remote: bool) -> Result<()> {
        let root = self.folder.join(if given.is_some() { "given" } else { "installed" });
        let bin = root.join("bin");
        let tool = bin.join(format!("cargo-runfiles{}", env::consts::EXE_SUFFIX));
        if let Some(given) = given {
            // A copy, so that a rebuild cannot change the tool between runs.
            let fresh = root.join("copy");
            let context = || format!("cannot copy {}", given.display());
            fs::create_dir_all(&bin).with_context(context)?;
            fs::copy(given, &fresh).and_then(|_| fs::rename(&fresh, &tool)).with_context(context)?;
        } else {
            let mut install = self.command("cargo");
            install.args(["install", "--locked", "--force", "--path", "xtask"]).current_dir(REPOSITORY);
            install.args(is_remote.then_some("--features=remote-cache"));
            stdout(install.arg("--root").arg(&root).arg("--target-dir").arg(self.folder.join("build")))?;
        }
        let rest = env::var_os("PATH").unwrap_or_default();
        self.environment.insert("PATH".into(), env::join_paths([bin].into_iter().chain(env::split_paths(&rest)))?);

        // Cargo prefers its own `bin` folder when that is not on PATH.
        let commands = stdout(self.command("cargo").args(["--list", "--verbose"]))?;
        ensure!(
            commands.contains(&*tool.to_string_lossy()),
            "`cargo runfiles` would not start {}; see `cargo --list --verbose`",
            tool.display()
        );
        disk::remove(&self.folder.join("cache"))
    }

    pub(crate) fn has_nextest(&self) -> bool {
        stdout(self.command("cargo").args(["nextest", "--version"])).is_ok()
    }
}

/// True for variables that `cargo run` or rustup add, that steer the tool, or that would set a shared build folder.
fn is_withheld(name: &str) -> bool {
    const PREFIXES: [&str; 3] = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_RUNFILES_"];
    const ADDED: [&str; 4] = ["CARGO", "RUST_RECURSION_COUNT", "RUSTUP_TOOLCHAIN_SOURCE", LIBRARY_PATH];
    const SHARED: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || ADDED.contains(&name) || SHARED.contains(&name)
}

/// Runs a command that must succeed.
pub(crate) fn stdout(command: &mut Command) -> Result<String> {
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    let words = words.join(" ".as_ref()).to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot start `{words}`"))?;
    ensure!(output.status.success(), "`{words}` failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
