//! Reads build info: of the workspace, of a built executable, and of this tool.

mod executable;
mod render;

use anyhow::{Context, Result};
use build_info::BuildInfo;

pub(crate) use executable::of_executable;
pub(crate) use render::render;

use crate::cargo::Workspace;

/// The workspace's current build info, from git. `warn` is called for anything that could not be read.
pub(crate) fn of_workspace(workspace: &Workspace, warn: impl Fn(String)) -> Result<BuildInfo> {
    let described = build_info::__tool::describe_folder(&workspace.root);
    let described = described.map_err(anyhow::Error::msg).context("cannot work out the workspace's build info")?;
    described.warnings.iter().for_each(|text| warn(format!("build info: {text}")));
    Ok(described.info)
}

/// The text of `--version`.
pub(crate) fn own_version() -> String {
    version_with(build_info::get().ok())
}

/// The version text, using `stamp` if it is ours. In a user's xtask crate, the stamp is missing or is that crate's.
fn version_with(stamp: Option<&BuildInfo>) -> String {
    match stamp.filter(|info| info.package_name == env!("CARGO_PKG_NAME")) {
        Some(own) => own.short_description() + &own.commit_url().map(|url| format!("\n{url}")).unwrap_or_default(),
        None => env!("CARGO_PKG_VERSION").to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_stamp_is_shown() {
        let mut info = BuildInfo::default();
        info.version = "9.0.0".into();
        info.git_commit = "1a2b3c4d".into();
        info.git_remote_url = "https://github.com/o/r".into();
        info.package_name = "xtask".into();
        assert_eq!(version_with(Some(&info)), env!("CARGO_PKG_VERSION"));
        info.package_name = "cargo-runfiles".into();
        assert_eq!(version_with(Some(&info)), "9.0.0 (1a2b3c4)\nhttps://github.com/o/r/commit/1a2b3c4d");
    }
}
