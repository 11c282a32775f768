//! Build folders and runners that the user has configured.

use super::{passed, project};
use crate::support::Said;

const APP: &str = r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[package.metadata.runfiles.test.both]
data = ["data.txt", ":app"]
env.APP = "$(location :app)"
-- data.txt
-- src/main.rs
fn main() {}
-- src/lib.rs
//! ```
//! assert_eq!(app::ONE, 1);
//! ```
pub const ONE: u8 = 1;
-- tests/both.rs
#[test]
fn both() {
    for program in [env!("CARGO_BIN_EXE_app"), &std::env::var("APP").unwrap()] {
        assert!(std::process::Command::new(program).status().unwrap().success());
    }
    std::fs::read(std::env::var("RUNFILES_DIR").unwrap() + "/_main/data.txt").unwrap();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/scratch"), "").unwrap();
}
"#;

#[test]
fn build_folders_can_be_anywhere() {
    let project = project(APP);
    let check = |command: &mut std::process::Command, folder: &str| {
        assert_eq!(passed(&Said::by(command).exits(0)), 2);
        assert!(project.root.join(folder).join("debug/build").is_dir(), "{folder}");
    };
    let test = || project.tool_command("test --message-format json");
    check(test().env("CARGO_TARGET_DIR", project.outside.join("far away")), "../far away");
    check(test().args(["--target-dir", "inside"]), "inside");
    assert!(!project.root.join("target").exists());
    if crate::support::has_cargo(91, "`build.build-dir`") {
        project.write(".cargo/config.toml", "build.build-dir = 'nested/build'");
        check(&mut test(), "nested/build");
    }
}

#[test]
fn a_build_folder_can_be_named_through_the_parent() {
    let said = project(APP).tool("test --message-format json --target-dir ../beside").exits(0);
    assert_eq!(passed(&said), 2);
}

/// As when the tool is a member of the workspace, and the tests' build links it again.
#[cfg(unix)]
#[test]
fn the_build_may_replace_the_running_tool() {
    let project = project(APP);
    project.add(
        r#"
-- build.rs
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::fs::exists("../next").unwrap() { std::fs::rename("../next", "../tool").unwrap() }
}
"#,
    );
    // Copied by another process: a file that this one holds open for writing cannot be started.
    for name in ["../tool", "../next"] {
        Said::by(project.command("cp").args([crate::support::TOOL, name])).exits(0);
    }
    let said = Said::by(project.command(project.outside.join("tool")).args(["test", "--message-format=json"]));
    assert_eq!(passed(&said.exits(0)), 2);
    assert!(!project.outside.join("next").exists());
}

#[cfg(unix)]
#[test]
fn the_users_runner_starts_tests_and_doctests() {
    use std::os::unix::fs::PermissionsExt;

    let project = project(
        r#"
-- Cargo.toml
$PACKAGE app
[workspace]
-- tools/runner
#!/bin/sh
export RAN_BY="$1"
shift
exec "$@"
-- src/lib.rs
/// ```
/// app::check();
/// ```
pub fn check() { assert_eq!(std::env::var("RAN_BY").ok(), std::env::var("EXPECTED").ok()) }
#[test] fn unit() { check() }
"#,
    );
    std::fs::set_permissions(project.root.join("tools/runner"), PermissionsExt::from_mode(0o755)).unwrap();
    let host = super::host(&project);
    let test = |expected: &str| {
        let mut command = project.tool_command("test --message-format json --test-env");
        command.arg(format!("EXPECTED={expected}"));
        command
    };
    assert_eq!(passed(&Said::by(&mut test("nobody")).exits(3)), 0);
    for (expected, config) in [
        ("string", format!("target.{host}.runner = 'tools/runner string'")),
        ("a list", format!("target.{host}.runner = ['tools/runner', 'a list']")),
        ("cfg", "target.'cfg(unix)'.runner = 'tools/runner cfg'".to_owned()),
    ] {
        project.write(".cargo/config.toml", config);
        assert_eq!(passed(&Said::by(&mut test(expected)).exits(0)), 2, "{expected}");
    }
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace(['-', '.'], "_"));
    assert_eq!(passed(&Said::by(test("variable").env(variable, "tools/runner variable")).exits(0)), 2);
}

/// Under Cargo 1.96 the test passes now and then, and a later Cargo never finds the library.
#[test]
#[cfg(target_os = "linux")]
fn no_pass_comes_from_the_folder_that_the_new_layout_picks_by_chance() {
    if !crate::support::has_cargo(95, "the new layout") {
        return;
    }
    let project = project(
        r#"
-- Cargo.toml
$PACKAGE plug
[lib]
crate-type = ["cdylib", "rlib"]
-- src/lib.rs
-- tests/path.rs
#[test]
fn has_no_units_folder() {
    assert!(!std::env::var("LD_LIBRARY_PATH").unwrap().contains("build/plug/"));
}
"#,
    );
    let mut test = project.tool_command("test --test path --message-format json");
    test.env("RUSTC_BOOTSTRAP", "1").env("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true");
    assert_eq!(passed(&Said::by(&mut test).exits(0)), 1);
    assert!(project.root.join("target/debug/build/plug").is_dir());
}
