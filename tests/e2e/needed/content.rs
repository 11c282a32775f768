//! In a kept build folder, a unit is built again when something that it used has changed, though Cargo takes it for fresh.

use std::fs;
use std::time::SystemTime;

use super::fixture::{Origin, TEST};
use super::unobserved::{COPIES, scripted};
use crate::support::{Said, can_trace, succeeds};

const PACKAGE: &str = "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n[lib]\ndoctest = false\n\
                       [profile.dev]\ndebug = false\n";

#[test]
fn a_file_or_a_variable_that_a_script_read_unannounced() {
    let reads = format!(r#"{COPIES} if let Ok(word) = env::var("WORD") {{ fs::write(&out, word).unwrap(); }}"#);
    let Some(origin) = scripted(&reads, "") else { return };
    let kept = origin.clone_with("");
    for scope in ["needed", "all"] {
        let test = || kept.tool_command(&format!("{TEST} --build {scope}"));
        Said::by(&mut test()).exits(0);
        Said::by(test().env("WORD", "bad")).exits(3);
        kept.write("word.txt", "bad\n");
        Said::by(&mut test()).exits(3);
        kept.write("word.txt", "good\n");
    }
    kept.tool("test --build all").exits(0);
    kept.cargo("test").exits(0).never_says("Compiling");

    // What the script no longer writes does not stay in `OUT_DIR`.
    kept.write("build.rs", "fn main() {}\n");
    kept.tool(TEST).exits(1).says("couldn't read");
}

#[test]
fn an_older_source_that_is_moved_into_place() {
    for first in ["tool", "cargo"] {
        let files = format!("{PACKAGE}-- ../backup.rs\n#[test] fn fails() {{ panic!() }}\n-- src/lib.rs");
        let Some(Origin { project, .. }) = can_trace().then(|| Origin::new(&files)) else { return };
        let backup = project.outside.join("backup.rs");
        fs::File::open(&backup).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        if first == "tool" { project.tool("test") } else { project.cargo("test") }.exits(0);
        fs::rename(backup, project.root.join("src/lib.rs")).unwrap();
        project.tool("test").exits(3);
    }
}

#[test]
fn a_native_library_that_is_replaced() {
    let files = r#"-- build.rs
fn main() {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-link-lib=static=answer");
    println!("cargo::rustc-link-search=native={}/native", env!("CARGO_MANIFEST_DIR"));
}
-- src/lib.rs
unsafe extern "C" { safe fn answer() -> i32; }
#[test] fn is_one() { assert_eq!(answer(), 1); }"#;
    let Some(Origin { project, .. }) = can_trace().then(|| Origin::new(&format!("{PACKAGE}{files}"))) else { return };
    for (answer, scope, status) in [(1, "all", 0), (2, "all", 3), (1, "needed", 0), (3, "needed", 3)] {
        project.write("native/a.c", format!("int answer(void) {{ return {answer}; }}"));
        assert!(succeeds(project.command("sh").args(["-c", "cd native && cc -c a.c && ar rcs libanswer.a a.o"])));
        project.tool(&format!("test --build {scope}")).exits(status);
    }
}

#[test]
fn a_member_whose_checkout_has_moved() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let knows = r#"#[test] fn knows() { assert_eq!(std::env::current_dir().unwrap().to_str(), Some(env!("CARGO_MANIFEST_DIR"))); }"#;
    let first = origin.clone_with(&format!("-- src/lib.rs\n{knows}"));
    let moved = origin.project.beside("moved");
    first.tool(TEST).exits(0);
    fs::rename(&first.root, &moved.root).unwrap();
    moved.tool("test --no-cache").exits(0);
}

#[test]
fn an_example_that_a_selected_test_runs_and_no_other() {
    let files = r#"-- src/lib.rs
-- examples/greeter.rs
fn main() { print!("good"); }
-- tests/silent.rs
-- tests/talks.rs
#[test] fn answer() {
    let profile = std::env::current_exe().unwrap().ancestors().find(|it| it.ends_with("debug")).unwrap().to_owned();
    assert_eq!(std::process::Command::new(profile.join("examples/greeter")).output().unwrap().stdout, b"good");
}"#;
    let Some(Origin { project, .. }) = can_trace().then(|| Origin::new(&format!("{PACKAGE}{files}"))) else { return };
    project.tool("test").exits(0);
    project.tool("test --build needed --test talks").exits(0).says("(cached)").never_says("Compiling");
    project.write("examples/greeter.rs", r#"fn main() { print!("evil"); }"#);
    project.tool("test --build needed --test silent").exits(0).never_says("Compiling");
    let said = project.tool(&format!("{TEST} --build needed --test talks")).exits(3).never_says("touched");
    assert_eq!(said.events("test-finished").len(), 1, "{said}");
    project.write("examples/greeter.rs", r#"fn main() { print!("good"); /* again */ }"#);
    project.tool("test --test talks").exits(0);
}
