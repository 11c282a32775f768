//! `test` runs what `cargo test` runs, and builds nothing anew.

use std::fs;

use super::{host, ids, passed, project};
use crate::support::{self, Said, TOOL};

const KINDS: &str = r#"
-- Cargo.toml
[workspace]
members = ["app", "macros", "shared"]
resolver = "3"
-- .cargo/config.toml
[env]
FROM_CONFIG = "config"
-- app/Cargo.toml
$PACKAGE app
[dependencies]
macros.path = "../macros"
shared.path = "../shared"
[features]
default = ["usual"]
usual = []
rare = []
[[test]]
name = "bare"
harness = false
-- app/build.rs
fn main() {
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.txt", "made").unwrap();
    println!("cargo::rustc-env=FROM_SCRIPT=script\ncargo::rerun-if-changed=build.rs");
}
-- app/src/lib.rs
/// ```
/// app::check();
/// ```
pub fn check() {
    assert_eq!(std::fs::read_to_string(concat!(env!("OUT_DIR"), "/made.txt")).unwrap(), "made");
    assert_eq!(std::env::var("FROM_SCRIPT").unwrap(), "script");
    assert_eq!(std::env::var("FROM_CONFIG").unwrap(), "config");
    assert_eq!(std::env::current_dir().unwrap(), std::path::Path::new(env!("CARGO_MANIFEST_DIR")));
    assert_eq!(shared::seven(), macros::seven!());
}
#[test] fn unit() { check() }
#[test] #[ignore] fn rarely() { check() }
#[test] #[cfg(feature = "usual")] fn usual() { check() }
#[test] #[cfg(feature = "rare")] fn rare() { check() }
#[test] #[cfg(debug_assertions)] fn debug() { check() }
-- app/tests/outer.rs
#[test] fn outer() { app::check() }
-- app/tests/bare.rs
fn main() {
    app::check();
    assert!(!std::env::args().any(|word| word == "refused"));
}
-- macros/Cargo.toml
$PACKAGE macros
[lib]
proc-macro = true
-- macros/src/lib.rs
/// ```
/// assert_eq!(macros::seven!(), 7);
/// ```
#[proc_macro]
pub fn seven(_: proc_macro::TokenStream) -> proc_macro::TokenStream { "7".parse().unwrap() }
#[test] fn unit() { assert!(!proc_macro::is_available()) }
-- shared/Cargo.toml
$PACKAGE shared
[lib]
crate-type = ["dylib"]
test = false
doctest = false
-- shared/src/lib.rs
pub fn seven() -> u8 { 7 }
"#;

const ALL: &str = "app app::bare app::doc/app app::outer macros macros::doc/macros";

/// Checks the targets that each line of options runs, and that Cargo passes as many tests with no more building.
fn agrees_with_cargo(cases: &[(&str, &str, u64)]) {
    let project = project(KINDS);
    let host = host(&project);
    for (options, targets, count) in cases {
        let purpose = "`cargo test` itself to find a doctest's dylib in the new layout";
        if support::is_new_layout() && targets.contains("app::doc") && !support::has_cargo(97, purpose) {
            continue;
        }
        let options = options.replace("HOST", &host);
        let ours = project.tool(&format!("test --message-format json {options}")).exits(0);
        assert_eq!((ids(&ours).join(" ").as_str(), passed(&ours)), (*targets, *count), "{options}{ours}");
        let theirs = project.cargo(&format!("test {options}")).exits(0).never_says("Compiling");
        let results = theirs.stdout.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
        let sum: u64 = results.map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(sum, *count, "{options}");
    }
}

#[test]
fn targets_and_tests_are_selected_as_by_cargo() {
    agrees_with_cargo(&[
        ("--workspace", ALL, 7),
        ("-p app --lib", "app", 3),
        ("--test outer --test bare", "app::bare app::outer", 1),
        ("--workspace --exclude macros --doc", "app::doc/app", 1),
        ("--lib unit", "app macros shared", 2),
        ("-p app --lib -- --include-ignored --skip usual --skip debug", "app", 2),
        ("-p app --lib --features rare", "app", 4),
        ("-p app --lib --no-default-features", "app", 2),
    ]);
}

#[test]
fn a_profile_and_a_target_are_handed_on() {
    agrees_with_cargo(&[
        ("--release -p app --lib", "app", 2),
        ("--target HOST --tests", "app app::bare app::outer macros", 5),
        // With `--target`, Cargo itself cannot start a doctest that needs a shared library.
        ("--target HOST --doc -p macros", "macros::doc/macros", 1),
    ]);
}

const WITH_A_WORKER: &str = r#"
-- Cargo.toml
[workspace]
members = ["app", "base", "worker", "xtask"]
resolver = "3"
-- .cargo/config.toml
alias.xtask = "run --quiet --package xtask --"
-- xtask/Cargo.toml
$PACKAGE xtask
-- xtask/src/main.rs
fn main() {
    let mut tool = std::process::Command::new(std::env::var_os("TOOL").unwrap());
    std::process::exit(tool.args(std::env::args().skip(1)).status().unwrap().code().unwrap());
}
-- app/Cargo.toml
$PACKAGE app
[dependencies]
base = { path = "../base", features = ["loud"] }
[package.metadata.runfiles.tests]
data = ["//worker"]
env.WORKER = "$(location //worker)"
-- app/tests/starts.rs
#[test]
fn starts() {
    let Some(worker) = std::env::var_os("WORKER") else { return };
    assert_eq!(std::process::Command::new(worker).output().unwrap().stdout, b"loud: false");
    println!("started the worker");
}
-- base/Cargo.toml
$PACKAGE base
[features]
loud = []
-- base/build.rs
fn main() {
    for name in ["CARGO_MANIFEST_DIR", "CARGO_MANIFEST_PATH", "CARGO_PKG_NAME", "OUT_DIR", "RUSTDOC"] {
        println!("cargo::rerun-if-env-changed={name}");
    }
}
-- base/src/lib.rs
pub const LOUD: bool = cfg!(feature = "loud");
-- worker/Cargo.toml
$PACKAGE worker
[dependencies]
base.path = "../base"
-- worker/src/main.rs
fn main() { print!("loud: {}", base::LOUD) }
-- worker/tests/own.rs
#[test]
fn own() {
    assert_eq!(std::process::Command::new(env!("CARGO_BIN_EXE_worker")).output().unwrap().stdout, b"loud: true");
}
"#;

#[test]
fn a_binary_named_as_data_is_built_apart_and_nothing_recompiles() {
    let project = project(WITH_A_WORKER);
    project.cargo("test").exits(0);
    let usual = project.root.join(format!("target/debug/worker{}", std::env::consts::EXE_SUFFIX));
    let before = fs::read(&usual).unwrap();
    project.tool("test -- --nocapture").exits(0).says("started the worker").never_says("Compiling app");
    assert!(fs::read(&usual).unwrap() == before, "the binary that `cargo test` built was replaced");

    project.cargo("test").exits(0).never_says("Compiling");
    let through_the_alias = Said::by(project.command(support::cargo()).args(["xtask", "test"]).env("TOOL", TOOL));
    through_the_alias.exits(0).says("app::starts").never_says("Compiling");
    project.cargo("test").exits(0).never_says("Compiling");
    project.tool("test").exits(0).never_says("Compiling");
}
