//! Starts another package's binary. Cargo does not build it for this test; `cargo xtask test` does.

use std::env;
use std::process::Command;

#[test]
fn worker_starts_by_its_runfiles_path() {
    prints_a_label(data_path::command("shop/tools/worker/worker").unwrap());
}

#[test]
fn worker_starts_from_a_variable() {
    let worker = env::var_os("WORKER").expect("`cargo xtask test` sets WORKER");
    prints_a_label(Command::new(worker));
}

fn prints_a_label(mut worker: Command) {
    let output = worker.arg("Table 4").output().unwrap();
    let label = String::from_utf8_lossy(&output.stdout);
    let lines: Vec<_> = label.lines().collect();
    assert_eq!(lines, ["Deliver to: Table 4", "Keep upright."], "{output:?}");
}
