//! While Cargo builds: tests start, failures stop it, and nothing is left behind.

use std::fs;
use std::time::{Duration, Instant};

use super::fixture::{Origin, TEST};
use crate::support::{Said, can_trace};

/// `slow` has a macro that waits for the file `../gate`.
const TWO: &str = r#"-- Cargo.toml
[workspace]
members = ["quick", "slow", "waits"]
resolver = "3"
[workspace.metadata.runfiles]
build = "needed"
-- quick/Cargo.toml
[package]
name = "quick"
edition = "2024"
[lib]
doctest = false
-- quick/src/lib.rs
#[test] fn passes() {}
-- waits/Cargo.toml
[package]
name = "waits"
edition = "2024"
[lib]
proc-macro = true
test = false
doctest = false
-- waits/src/lib.rs
#[proc_macro]
pub fn wait(nothing: proc_macro::TokenStream) -> proc_macro::TokenStream {
    std::fs::write("../waiting", std::process::id().to_string()).unwrap();
    while !std::path::Path::new("../gate").exists() { std::thread::sleep(std::time::Duration::from_millis(10)); }
    nothing
}
-- slow/Cargo.toml
[package]
name = "slow"
edition = "2024"
[lib]
doctest = false
[dependencies]
waits.path = "../waits"
-- slow/src/lib.rs
waits::wait!();
"#;

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        // Only a fault takes this long.
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_test_runs_while_cargo_goes_on_and_a_signal_ends_both() {
    if !can_trace() {
        return;
    }
    let clone = Origin::new(TWO);
    let project = &clone.project;
    let read = |name| fs::read_to_string(project.outside.join(name)).unwrap_or_default();
    let start = || {
        let mut command = project.tool_command(&format!("{TEST} --jobs 2"));
        let file = |name| fs::File::create(project.outside.join(name)).unwrap();
        let tool = command.stdout(file("events")).stderr(file("errors")).spawn().unwrap();
        wait_until("the quick test has passed", || {
            read("events").contains(r#""status":"passed""#) && !read("waiting").is_empty()
        });
        tool
    };
    let mut tool = start();
    Said::by(project.command("kill").arg(tool.id().to_string())).exits(0);
    assert_eq!(tool.wait().unwrap().code(), Some(130), "{}", read("errors"));
    assert!(read("errors").contains("1 passed, 0 failed, 1 skipped"), "{}", read("errors"));
    let is_alive = || fs::read(format!("/proc/{}/cmdline", read("waiting"))).is_ok_and(|words| !words.is_empty());
    wait_until("the compiler has ended", || !is_alive());

    fs::remove_file(project.outside.join("waiting")).unwrap();
    let mut tool = start();
    project.write("../gate", "");
    assert_eq!(tool.wait().unwrap().code(), Some(0), "{}", read("errors"));
}

#[test]
fn a_daemon_that_the_build_starts_lives_on() {
    if !can_trace() {
        return;
    }
    let daemon = "while ! test -e ../gate; do sleep 0.02; done; touch ../answered";
    let script = format!(
        r#"use std::process::Stdio;
        fn main() {{ std::process::Command::new("sh").args(["-c", "{daemon}"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(); }}"#
    );
    let origin = Origin::new(&format!(
        "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n-- src/lib.rs\n-- build.rs\n{script}"
    ));
    origin.project.tool("test --lib").exits(0);
    origin.project.write("../gate", "");
    wait_until("the daemon has answered", || origin.project.outside.join("answered").exists());
}

#[test]
fn each_way_to_select_targets_is_answered_in_a_fresh_clone() {
    let files = "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n[profile.dev]\ndebug = false\n\
                 [workspace.metadata.runfiles]\npath-independent = true\n\
                 -- src/lib.rs\n//! ```\n//! ```\n-- tests/one.rs\n-- examples/demo.rs\nfn main() {}\n-- benches/fast.rs";
    let Some(origin) = can_trace().then(|| Origin::new(files)) else { return };
    let host = Said::by(origin.project.command("rustc").arg("--print=host-tuple")).stdout;
    for selection in ["--doc", "--examples", "--all-targets", "--release --test one", &format!("--target {host} --lib")]
    {
        for is_built in [true, false] {
            let said = origin.clone_with("").tool(&format!("{TEST} --build needed {selection}")).exits(0);
            let verdicts = said.never_says("everything is built").never_says("warning").events("test-finished");
            assert_eq!(verdicts.iter().any(|verdict| verdict["built"] == true), is_built, "{selection}: {verdicts:?}");
        }
    }
}
