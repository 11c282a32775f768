//! `test --watch`.

use super::fixture::{Running, package};
use crate::support::backends;

const FILES: &str = r#"-- src/lib.rs
pub const WORD: &str = include_str!("../word.txt");
-- build.rs
fn main() { println!("cargo::rerun-if-changed=setting.txt"); std::fs::read("setting.txt").unwrap(); }
-- tests/reads.rs
#[test] fn reads() { assert_eq!(std::fs::read_to_string("cases/a.txt").unwrap().trim(), "good") }
-- cases/a.txt
good
-- word.txt
-- setting.txt
-- README.md"#;

#[test]
fn a_change_to_a_source_a_manifest_or_data_starts_a_run_and_no_other_does() {
    let project =
        package("[lib]\ndoctest = false\n[package.metadata.runfiles.test.reads]\ndata = ['cases/*.txt']", FILES);
    let has_sandbox = !backends().is_empty();
    // In the second pass nothing is built at first, so only the cache knows what the sources are.
    for (scope, edits) in [("all", 0..9), ("needed", 3..5)] {
        if scope == "needed" {
            project.tool("test").exits(0);
            std::fs::remove_dir_all(project.root.join("target")).unwrap();
        }
        let mut watch = Running::start(project.tool_command(&format!("test --watch --build {scope}")));
        watch.until("Watching");
        let manifest = project.read("Cargo.toml");
        let steps = [
            ("cases/a.txt", "bad", "FAIL"),
            ("cases/a.txt", "good", if has_sandbox { "(2 cached)" } else { "PASS" }),
            ("cases/new.txt", "", "2 passed"),
            ("word.txt", scope, "Compiling"),
            ("setting.txt", scope, "Compiling"),
            ("tests/new.rs", "broken", "could not compile"),
            ("tests/new.rs", "", "3 passed"),
            ("Cargo.toml", "[broken", "error"),
            ("Cargo.toml", &manifest, "3 passed"),
        ];
        for (step, (path, text, outcome)) in steps.into_iter().enumerate().filter(|(step, _)| edits.contains(step)) {
            // If one of these counted, it would be named with the change that follows it.
            for other in ["README.md", "cases/notes.md", "src/.lib.rs.swp", "src/.#lib.rs", "target/left.rs"] {
                project.write(other, format!("{scope} {step}"));
            }
            project.write(path, format!("{text}\n"));
            let run = watch.until("Watching");
            assert!(run.contains(&format!("Changed {path}\n")) && run.contains(outcome), "{path}: {run}");
        }
    }
}
