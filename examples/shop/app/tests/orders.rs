//! Ordinary fixture tests: relative paths, and no knowledge of runfiles.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[test]
fn each_case_gives_what_its_first_line_expects() {
    for path in files_under(Path::new("tests/cases")) {
        let order = fs::read_to_string(&path).unwrap();
        let outcome = match app::total(&order) {
            Ok(cents) => format!("# expect: {cents}"),
            Err(error) => format!("# expect: {error}"),
        };
        assert_eq!(order.lines().next(), Some(&*outcome), "{}", path.display());
    }
}

#[test]
fn each_shared_sample_costs_something() {
    for path in files_under(Path::new("../corpus/orders")) {
        let order = fs::read_to_string(&path).unwrap();
        assert!(app::total(&order).unwrap() > 0, "{}", path.display());
    }
}

#[test]
fn the_program_prints_the_total() {
    let output = Command::new(env!("CARGO_BIN_EXE_app")).arg("../corpus/orders/tea-party.order").output().unwrap();
    assert_eq!(output.stdout, b"24.10\n", "{output:?}");
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}
