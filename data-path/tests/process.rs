//! The public functions in real processes: this executable starts itself as the program.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

const ROLE: &str = "DATA_PATH_TEST_ROLE";

#[test]
fn a_program_and_its_child_find_their_data() {
    match env::var(ROLE).as_deref() {
        Ok("parent") => return parent(),
        Ok(_) => return child(),
        Err(_) => {}
    }
    let dir = tempfile::tempdir().unwrap();
    let tree = dir.path().join("app.runfiles");
    let package = tree.join("shop/lookup");
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("greeting"), "hello").unwrap();
    let index = "cargo-runfiles 1\nworkspace shop\npackage data-path lookup\n";
    fs::write(tree.join("_cargo_runfiles"), index).unwrap();
    // A copy, since this executable may have a tree of its own beside it.
    let this = dir.path().join(format!("copy{}", env::consts::EXE_SUFFIX));
    fs::copy(env::current_exe().unwrap(), &this).unwrap();
    let program = package.join(format!("child{}", env::consts::EXE_SUFFIX));
    #[cfg(unix)]
    std::os::unix::fs::symlink(&this, program).unwrap();
    #[cfg(not(unix))]
    fs::copy(&this, program).unwrap();

    run(Command::new(this)
        .current_dir(&dir)
        .env(ROLE, "parent")
        .env("RUNFILES_MANIFEST_FILE", "")
        .env("RUNFILES_DIR", "app.runfiles")
        .env("CARGO_RUNFILES_NOTES", "notes"));

    // One from the parent, and one from the child that kept its environment.
    let notes = fs::read_to_string(dir.path().join("notes")).unwrap();
    assert_eq!(notes, "shop/lookup/Cargo.toml\0".repeat(2));
}

fn parent() {
    let root = data_path::root().unwrap();
    env::set_current_dir(root.join("shop")).unwrap();
    child();
    let command = || data_path::command("shop/lookup/child").unwrap();
    run(command().env(ROLE, "child"));
    run(command().env_clear().env(ROLE, "child"));
}

fn child() {
    let greeting = data_path::here!("greeting").unwrap();
    assert!(greeting.is_absolute());
    assert_eq!(fs::read_to_string(&greeting).unwrap(), "hello");
    let path = Path::new("shop/lookup/greeting");
    assert_eq!(data_path::find(path).unwrap(), greeting);
    assert_eq!(data_path::locate(path).unwrap(), greeting);
    let expanded = data_path::expand("$BAZEL_RUNFILES/shop/lookup/greeting");
    assert_eq!(expanded.unwrap(), greeting);
    data_path::here!("Cargo.toml").unwrap_err();
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("ok. 1 passed"), "{output:?}");
}
