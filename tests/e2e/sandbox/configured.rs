//! What Cargo gives a test or rustdoc is visible with no declaration, and counts in its key.

use crate::support::{Project, Said, backends};

const PACKAGE: &str =
    "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2021'\n[workspace]\n[profile.dev]\ndebug = false";

fn project(files: &str) -> Project {
    Project::new(&format!("{PACKAGE}\n{files}"))
}

#[test]
fn doctests_see_their_readme_linker_search_folders_and_vendored_sources() {
    let project = project(
        r#"-- src/lib.rs
//! ```compile_fail
//! numbers::double("two");
//! ```
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
-- README.md
```
assert_eq!(include_str!("../answer.txt"), "42\n");
```
-- answer.txt
42
-- build.rs
fn main() { println!("cargo::rustc-link-search=native={}/native\ncargo::rerun-if-changed=build.rs", env!("CARGO_MANIFEST_DIR")); }
-- native/libunused.a
!<arch>
-- native/deeper/unseen
-- vendor/numbers/Cargo.toml
[package]
name = "numbers"
version = "0.1.0"
edition = "2021"
-- vendor/numbers/src/lib.rs
pub fn double(number: u32) -> u32 { number * 2 }
-- vendor/numbers/.cargo-checksum.json
{"files":{},"package":null}
-- .cargo/config.toml
source.crates-io.replace-with = "vendored"
source.vendored.directory = "vendor"
target.'cfg(unix)'.linker = "../sdk/bin/cc""#,
    );
    project.append("Cargo.toml", "[dependencies]\nnumbers = '0.1'");
    for backend in backends() {
        project.script("../sdk/bin/cc", r#"exec "${0%/*}/../libexec/cc" "$@""#);
        project.script("../sdk/libexec/cc", r#"exec cc "$@""#);
        project.write("answer.txt", "42\n");
        let run = || project.tool(&format!("test --doc --offline --sandbox {backend}"));
        run().exits(0).says("2 passed").never_says("note:");
        run().exits(0).says("(cached)");
        project.write("answer.txt", "43\n");
        run().exits(3);
        project.write("answer.txt", "42\n");
        project.script("../sdk/libexec/cc", r#"case "$*" in *rustdoctest*) exit 1;; esac; exec cc "$@""#);
        run().exits(3);
    }
}

#[test]
fn tests_see_their_runner_s_script_and_the_paths_in_env() {
    let project = project(
        r#"-- src/lib.rs
#[test]
fn uses_them() {
    let named = |name| std::path::PathBuf::from(std::env::var(name).unwrap());
    assert_eq!(std::fs::read(named("CASES").join("one")).unwrap(), b"good\n");
    assert!(std::process::Command::new(named("HELPER")).status().unwrap().success());
    std::fs::write(concat!(env!("OUT_DIR"), "/table"), "").unwrap();
}
-- build.rs
fn main() { println!("cargo::rerun-if-changed=build.rs"); }
-- run.sh
exec "$@"
-- .cargo/config.toml
target.'cfg(unix)'.runner = ["sh", "run.sh"]
env.CASES = { value = "cases", relative = true }
env.HELPER = { value = "../tools/helper", relative = true }
env.TOP = { value = "", relative = true }"#,
    );
    project.script("../tools/helper", "");
    for backend in backends() {
        let run = || project.tool(&format!("test --lib --sandbox {backend}"));
        project.write("cases/one", "good\n");
        run().exits(0).never_says("note:");
        project.write("cases/one", "bad\n");
        run().exits(3).never_says("touched");
    }
    project.write("unseen", "");
    project.write("src/lib.rs", r#"#[test] fn peeks() { std::path::Path::new(env!("TOP")).join("unseen").exists(); }"#);
    project.tool("test --lib").exits(3).says("touched 1 path");
}

#[test]
fn a_dylib_s_sources_are_found_in_a_build_folder_of_its_own() {
    let project = project(
        r#"-- src/lib.rs
#[test]
fn is_built_in() { assert_eq!(std::fs::read_to_string("words/words.txt").unwrap(), words::WORDS); }
-- words/Cargo.toml
[package]
name = "words"
edition = "2021"
[lib]
crate-type = ["dylib"]
-- words/src/lib.rs
pub const WORDS: &str = include_str!("../words.txt");
-- words/words.txt
-- .cargo/config.toml
build.build-dir = "../build""#,
    );
    project.append("Cargo.toml", "[dependencies]\nwords.path = 'words'");
    project.tool("test --lib").exits(0).never_says("note:");
}

#[test]
fn rustdoc_s_long_command_line_runs_in_the_sandbox() {
    let project = project(
        "-- src/lib.rs\n//! ```\n//! assert!(std::env::var_os(\"WITH\".to_owned() + \"HELD\").is_none());\n//! ```",
    );
    let features: String =
        (0..3000).map(|number| format!("one-of-the-many-icons-in-a-large-set-of-icons-{number} = []\n")).collect();
    project.append(
        "Cargo.toml",
        &format!("[features]\n{features}[package.metadata.runfiles.doc]\nhidden = ['$WITHHELD']"),
    );
    for backend in backends() {
        let mut tool = project.tool_command(&format!("test --doc --sandbox {backend}"));
        Said::by(tool.env("WITHHELD", "1")).exits(0).says("1 passed");
    }
}

#[test]
fn diagnostics_are_text_and_may_be_short() {
    let project = project(
        "-- src/lib.rs\n#[cfg(doctest)]\ncompile_error!(\"only rustdoc\");\n#[test] fn warns() { let unused = 1; }",
    );
    let ours = project.tool("test --message-format short").exits(3).says("src/lib.rs:3:26: warning");
    if crate::support::has_cargo(90, "short diagnostics from rustdoc") {
        ours.says("src/lib.rs:2:1: error").never_says("--> src/lib.rs:2:1");
    } else {
        ours.says("--> src/lib.rs:2:1");
    }
    project.tool("test").exits(3).says("--> src/lib.rs:2:1").never_says("\"spans\"");
}
