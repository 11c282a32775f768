//! Gathers the facts of a build, in a build script.
//!
//! `config` reads the manifests and variables, `source` finds the commit (through `git`), `build`
//! adds the toolchain, and each notes in a `RerunTriggers` what would change its answer.

mod build;
mod config;
mod git;
mod source;
mod watch;

use std::path::{Path, PathBuf};
use std::{env, fs, process};

use crate::BuildInfo;
use config::Config;
use watch::RerunTriggers;

/// Records where this package's source came from, for `embed!()`. Call it from `build.rs`.
///
/// It tells Cargo what to watch, so the script runs again when the record would change. Cargo then
/// no longer reruns the script for any change in the package: a script that reads other files
/// prints `cargo::rerun-if-changed` for them.
///
/// It ends the script with an error if the configuration is wrong, or if `require-git` is set and
/// no commit is known. Otherwise, facts that cannot be had are left empty.
pub fn stamp() {
    if let Err(error) = write_stamp() {
        for line in error.lines() {
            println!("cargo::error=build info: {line}");
        }
        process::exit(1);
    }
}

/// Describes the source in `folder` as a stamp would, without the facts of a build.
///
/// # Errors
///
/// Says why, if the configuration is wrong or a required commit is unknown.
pub fn describe_folder(folder: &Path) -> Result<Described, String> {
    if !config::enabled()? {
        return Ok(Described::default());
    }
    describe(folder, &mut RerunTriggers::default())
}

fn write_stamp() -> Result<(), String> {
    let out_dir = cargo_folder("OUT_DIR")?;
    for name in config::VARIABLES {
        println!("cargo::rerun-if-env-changed={name}");
    }
    let mut info = BuildInfo::default();
    if config::enabled()? {
        let mut watch = RerunTriggers::default();
        let described = describe(&cargo_folder("CARGO_MANIFEST_DIR")?, &mut watch)?;
        info = described.info;
        build::add_toolchain(&mut info)?;
        for line in described.warnings.iter().flat_map(|text| text.lines()) {
            println!("cargo::warning=build info: {line}");
        }
        for name in watch.variables() {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let paths = watch
            .paths_for_cargo(&out_dir)
            .map_err(|error| format!("cannot write in {}: {error}", out_dir.display()))?;
        for path in paths {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }

    let file = out_dir.join("build_info.stamp");
    let bytes = crate::embedded::frame(&info);
    if !fs::read(&file).is_ok_and(|old| old == bytes) {
        fs::write(&file, bytes).map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    }
    println!("cargo::rustc-env=BUILD_INFO_STAMP_FILE={}", file.display());
    Ok(())
}

/// The build info of a folder, with warnings about the facts that could not be read.
#[derive(Default)]
pub struct Described {
    pub info: BuildInfo,
    /// Why an existing repository gave no facts, or only some.
    pub warnings: Vec<String>,
}

fn describe(folder: &Path, watch: &mut RerunTriggers) -> Result<Described, String> {
    let folder = real_path(folder)?;
    let config = Config::load(&folder, watch)?;
    let mut info = BuildInfo {
        package_name: config.package_name.clone(),
        version: config.version.clone(),
        ..BuildInfo::default()
    };
    let warnings = source::add_source(&mut info, &folder, &config, watch)?;
    build::add_requested(&mut info, &config, watch)?;
    Ok(Described { info, warnings })
}

/// Resolves symlinks, because the repository of a linked folder is above the link's target. On Windows the path
/// is only made absolute, because `canonicalize` gives verbatim paths, which git does not take.
fn real_path(folder: &Path) -> Result<PathBuf, String> {
    let path = if cfg!(windows) { std::path::absolute(folder) } else { folder.canonicalize() };
    path.map_err(|error| format!("cannot open {}: {error}", folder.display()))
}

fn cargo_folder(name: &str) -> Result<PathBuf, String> {
    env::var_os(name)
        .map(PathBuf::from)
        .ok_or_else(|| format!("{name} is not set: call `build_info::stamp()` from build.rs"))
}
