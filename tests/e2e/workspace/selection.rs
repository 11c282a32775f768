//! Ids, filters and packages on the command line, and runs whose exit status tells too little.

use crate::support::Project;

fn project() -> Project {
    Project::new(
        r#"-- Cargo.toml
[package]
name = "app"
edition = "2021"
[lib]
doctest = false
[dependencies]
numbers.path = "../numbers"
[workspace]
members = ["other"]
[profile.dev]
debug = false
-- src/lib.rs
mod parser { #[test] fn passes() {} }
-- tests/parser.rs
#[test] fn a_fails() { panic!(); }
#[test] fn b_exits() { std::process::exit(0); }
-- other/Cargo.toml
[package]
name = "other"
edition = "2021"
-- other/benches/speed.rs
#[test] fn passes() {}
-- ../numbers/Cargo.toml
[package]
name = "numbers"
edition = "2021"
-- ../numbers/src/lib.rs
//! ```
//! assert!(std::fs::exists("data.txt").unwrap());
//! ```
#[test] fn fails() { panic!(); }
-- ../numbers/data.txt"#,
    )
}

#[test]
fn an_id_selects_its_target_and_a_mistyped_one_says_so() {
    let project = project();
    project.tool("test app::parser a_").exits(3).says("Running 1 target");
    project.tool("test other::bench/speed").exits(0).says("other::bench/speed: 1 passed");
    project.tool("test --lib app::parser").exits(2).says("does not run app::parser with these options");
    project.tool("test app::parsre").exits(2).says("no test ran").says("did you mean `app::parser`?");
    project.tool("test parser::passes").exits(0).never_says("no test ran");
    project.tool("test nothing").exits(0).says("no test ran, as none has `nothing` in its name");
    project.tool("test -- app::parser").exits(2).says("give its id before `--`");
    project.tool("test one two").exits(2).says("a second filter goes after `--`");
}

#[test]
fn a_failure_stands_whatever_the_exit_status() {
    let project = project();
    for quiet in ["", "--quiet"] {
        let said = project.tool(&format!("test --test parser {quiet} -- --test-threads=1"));
        said.exits(3).says("it exited with status 0, but its harness reported a failure");
    }
}

#[test]
fn a_dependency_that_is_no_member_can_be_tested() {
    let said = project().tool("test -p numbers --message-format json").exits(3).says("no member of the workspace");
    assert_eq!(said.verdict("numbers")["status"], "failed");
    assert_eq!(said.verdict("numbers::doc/numbers")["status"], "passed");
}

#[test]
fn a_test_that_runs_cargo_sees_a_moved_lockfile() {
    if !crate::support::has_cargo(95, "`resolver.lockfile-path`") {
        return;
    }
    let project = project();
    project.add("-- .cargo/config.toml\nresolver.lockfile-path = '../locks/Cargo.lock'\nunstable.lockfile-path = true");
    project.add("-- tests/builds.rs\n#[test] fn builds() { assert!(std::process::Command::new(env!(\"CARGO\")).args([\"metadata\", \"--locked\"]).output().unwrap().status.success()); }");
    project.append(
        "Cargo.toml",
        "[package.metadata.runfiles.test.builds]\ntags = ['uses-cargo']\nhost-paths = ['../numbers']",
    );
    crate::support::Said::by(project.tool_command("test --test builds").env("RUSTC_BOOTSTRAP", "1")).exits(0);
    assert!(project.outside.join("locks/Cargo.lock").exists() && !project.root.join("Cargo.lock").exists());
}
