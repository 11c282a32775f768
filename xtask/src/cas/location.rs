//! Where the user's cache folder is.

use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

const NO_FOLDER: &str = "cannot find your cache folder; set CARGO_RUNFILES_CACHE_DIR";

/// The real path of the cache folder, which need not exist.
pub(crate) fn cache_folder() -> Result<PathBuf> {
    let path = match std::env::var_os("CARGO_RUNFILES_CACHE_DIR").filter(|value| !value.is_empty()) {
        Some(path) => std::path::absolute(path)?,
        None => etcetera::choose_base_strategy().context(NO_FOLDER)?.cache_dir().join("cargo-runfiles"),
    };
    Ok(crate::files::PathResolution::of(&path).end)
}
