//! On every system, a process that a test leaves behind neither holds up the run nor outlives it.

use std::fs::File;
use std::time::{Duration, Instant};

use super::project;
use crate::support::with_enough_time;

/// The orphan keeps the test's output open, and holds a lock for as long as it lives.
const FILES: &str = r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[[test]]
name = "leaves"
harness = false
-- tests/leaves.rs
use std::{env, fs, process::Command, thread::sleep, time::Duration};
fn main() {
    if env::args().any(|word| word == "as-orphan") {
        let lock = fs::File::create("lock").unwrap();
        lock.lock().unwrap();
        fs::write("locked", "").unwrap();
        sleep(Duration::from_secs(300));
        return fs::write("lived", "").unwrap();
    }
    Command::new(env::current_exe().unwrap()).arg("as-orphan").spawn().unwrap();
    while fs::remove_file("locked").is_err() { sleep(Duration::from_millis(10)) }
    println!("the orphan runs");
    if env::var_os("HANG").is_some() { sleep(Duration::from_secs(300)) }
}
"#;

#[test]
fn an_orphan_that_holds_the_output_is_ended() {
    let project = project(FILES);
    let expect_ended = || {
        let lock = File::create(project.root.join("lock")).unwrap();
        let start = Instant::now();
        while lock.try_lock().is_err() {
            assert!(start.elapsed() < Duration::from_secs(120), "the orphan still runs");
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(!project.root.join("lived").exists(), "the run waited for the orphan");
    };
    project.tool("test --sandbox none").exits(0);
    expect_ended();

    with_enough_time(|seconds| {
        let said = project.tool(&format!("test --sandbox none --test-env HANG=1 --timeout {seconds}s")).exits(3);
        expect_ended();
        said.says("TIMEOUT").to_string().contains("the orphan runs")
    });
}
