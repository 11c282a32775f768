//! RepositoryState about the build, such as the toolchain and the host. RepositoryState about the source are in `source`.

use std::env;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use super::config::{Config, OptionalFact};
use super::watch::RerunTriggers;
use crate::BuildInfo;

/// Adds what Cargo tells a build script. Cargo reruns the script when any of it changes.
pub(super) fn add_toolchain(info: &mut BuildInfo) -> Result<(), String> {
    let cargo = |name| env::var(name).unwrap_or_default();
    info.package_name = cargo("CARGO_PKG_NAME");
    info.version = cargo("CARGO_PKG_VERSION");
    info.target = cargo("TARGET");
    info.profile = cargo("PROFILE");
    info.features = cargo("CARGO_CFG_FEATURE").split_terminator(',').map(str::to_owned).collect();
    info.features.sort();
    info.rustc_version = output(Command::new(cargo("RUSTC")).arg("--version"))
        .and_then(|line| line.split(' ').nth(1).map(str::to_owned))
        .unwrap_or_default();
    #[cfg(feature = "stamp")]
    {
        info.settings = settings().map_err(|error| format!("cannot ask vergen: {error}"))?;
    }
    Ok(())
}

/// The toolchain facts that vergen gives. Its clock and machine facts are left out, as they differ between builds
/// of one commit. Its Cargo directives are not passed on, so vergen has no say in when the script reruns.
#[cfg(feature = "stamp")]
fn settings() -> Result<std::collections::BTreeMap<String, String>, Box<dyn std::error::Error>> {
    let cargo = vergen::Cargo::builder().debug(true).opt_level(true).build();
    let mut directives = Vec::new();
    vergen::Emitter::new()
        .add_instructions(&cargo)?
        .add_instructions(&vergen::Rustc::all_rustc())?
        .emit_to(&mut directives)?;
    Ok(String::from_utf8(directives)?
        .lines()
        .filter_map(|line| line.strip_prefix("cargo:rustc-env=VERGEN_")?.split_once('='))
        .filter(|(_, value)| *value != "VERGEN_IDEMPOTENT_OUTPUT")
        .map(|(key, value)| (key.to_ascii_lowercase(), value.to_owned()))
        .collect())
}

/// Adds the facts that make a build unreproducible, where the user asked for them.
pub(super) fn add_requested(info: &mut BuildInfo, config: &Config, watch: &mut RerunTriggers) -> Result<(), String> {
    for record in &config.record {
        match record {
            OptionalFact::Workspace => info.unsafe_workspace = config.workspace.display().to_string(),
            OptionalFact::Host if cfg!(windows) => {
                info.host = watch.variable("COMPUTERNAME").unwrap_or_default();
            }
            OptionalFact::Host => info.host = output(Command::new("uname").arg("-n")).unwrap_or_default(),
            OptionalFact::User => {
                info.user = watch
                    .variable(if cfg!(windows) { "USERNAME" } else { "USER" })
                    .or_else(|| output(Command::new("id").arg("-un")))
                    .unwrap_or_default();
            }
            OptionalFact::Time => info.seconds_since_epoch = now(watch)?,
        }
    }
    Ok(())
}

fn now(watch: &mut RerunTriggers) -> Result<i64, String> {
    match watch.variable("SOURCE_DATE_EPOCH") {
        Some(text) => text.parse().map_err(|_| format!("SOURCE_DATE_EPOCH is {text:?}, not a number of seconds")),
        None => Ok(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64)),
    }
}

fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().to_owned())
}
