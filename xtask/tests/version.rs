//! The installed program carries a stamp, and `--version` shows it.

use std::process::Command;

const TOOL: &str = env!("CARGO_BIN_EXE_cargo-runfiles");

#[test]
fn the_version_names_the_commit_in_the_stamp() {
    let output = Command::new(TOOL).args(["build-info", TOOL, "--format=json"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let stamp: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut expected = concat!("cargo-runfiles ", env!("CARGO_PKG_VERSION")).to_owned();
    // Sources without git data have no commit.
    if let Some(short) = stamp["git_commit"].as_str().unwrap().get(..7) {
        expected += &format!(" ({short}{})", if stamp["repo_dirty"] == true { "*" } else { "" });
    }
    let version = String::from_utf8(Command::new(TOOL).arg("--version").output().unwrap().stdout).unwrap();
    assert_eq!(version.lines().next(), Some(expected.as_str()));
}
