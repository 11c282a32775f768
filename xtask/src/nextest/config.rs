//! Finds out what must be known before nextest starts, and what neither nextest nor Cargo reports.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use data_rules::TargetId;
use toml_edit::{DocumentMut, Item};

use super::Arguments;
use crate::cargo::{Cargo, find_program};
use crate::error::UsageError;

/// Fails unless `cargo-nextest` is in one of the places where Cargo looks for subcommands.
pub(crate) fn require_installed(cargo: &Cargo) -> Result<()> {
    let places = ["cargo-nextest".into(), cargo.launcher.config.home.join("bin/cargo-nextest")];
    let is_installed = places.iter().any(|place| find_program(&cargo.launcher.env, place).is_some());
    ensure!(is_installed, "nextest is not installed\nhelp: run `cargo install --locked cargo-nextest`");
    Ok(())
}

/// Checks nextest's wrapper scripts. By default such a script bypasses the target runner, and so the sandbox, which is
/// an error here. Returns a warning for each script that asks for this with `target-runner = "ignore"`.
pub(crate) fn check_wrappers(cargo: &Cargo, arguments: &Arguments) -> Result<Vec<String>> {
    let file = arguments.known.config_file.clone().unwrap_or_else(|| cargo.workspace.root.join(".config/nextest.toml"));
    let config = read_if_it_says(&file, "wrapper");
    let wrappers = config.get("scripts").and_then(|scripts| scripts.get("wrapper")?.as_table_like());
    let mut warnings = Vec::new();
    for (name, script) in wrappers.iter().flat_map(|all| all.iter()) {
        let fault = format!("a test that nextest gives to the wrapper script {name:?} runs without a sandbox");
        match script.get("target-runner").and_then(Item::as_str) {
            Some("ignore") => warnings.push(fault),
            Some("around-wrapper") => {}
            Some(mode @ ("overrides-wrapper" | "within-wrapper")) => bail!(UsageError(format!(
                "the wrapper script {name:?} would not reach its tests: `{mode}` takes the sandbox for your target runner\n\
                 help: give that script `target-runner = \"around-wrapper\"` in {}",
                file.display()
            ))),
            _ => bail!(UsageError(format!(
                "{fault}\nhelp: add `target-runner = \"around-wrapper\"` to that script in {}, or `\"ignore\"` to allow it",
                file.display()
            ))),
        }
    }
    Ok(warnings)
}

/// Which targets of a package have `harness = false`.
pub(super) struct CustomHarnesses(DocumentMut);

impl CustomHarnesses {
    pub(super) fn of(cargo: &Cargo, package: &str) -> Self {
        let manifest = cargo.workspace.find_member(package).map(|member| &member.manifest);
        Self(manifest.map(|file| read_if_it_says(file, "harness")).unwrap_or_default())
    }

    pub(super) fn is_own(&self, id: &TargetId) -> bool {
        crate::plan::has_custom_harness(&self.0, id)
    }
}

/// Parses the TOML `file` if it contains `word`. Otherwise the result is empty, also for a bad file: its tool says so.
fn read_if_it_says(file: &Path, word: &str) -> DocumentMut {
    let text = std::fs::read_to_string(file).ok().filter(|text| text.contains(word));
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}
