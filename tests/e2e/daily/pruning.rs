//! The copies of programs and the made files do not pile up.

use std::fs;

use super::fixture::{Running, package};

const DECLARED: &str = r#"[package.metadata.runfiles]
test.uses.data = [":tool", ":copy"]
bin.other.data = [":kept"]
genrule.copy = { srcs = ["input.txt"], outs = ["out.txt"], cmd = ["cp", "$(SRCS)", "$(OUTS)"] }
genrule.kept = { outs = ["kept.txt"], cmd = ["touch", "$(OUTS)"] }"#;
const FILES: &str = r#"-- src/bin/other.rs
fn main() {}
-- tests/uses.rs
#[test] fn uses() {
    let tree = std::path::Path::new(&std::env::var("RUNFILES_DIR").unwrap()).join("_main");
    assert!(tree.join("tool").exists() && tree.join("out.txt").exists());
}"#;

#[test]
fn only_what_a_tree_links_to_or_a_command_may_use_stays() {
    let project = package(DECLARED, FILES);
    let counts = || {
        ["programs", "made"]
            .map(|store| fs::read_dir(project.root.join("target/runfiles").join(store)).unwrap().count())
    };
    let test = |version: u32| {
        project.write("src/bin/tool.rs", format!("fn main() {{ println!(\"{version}\") }}"));
        project.write("input.txt", version.to_string());
        project.tool("test --test uses").exits(0);
    };
    for version in 0..3 {
        test(version);
        assert_eq!(counts(), [1, 2]);
    }
    assert!(project.root.join("target/debug/other.runfiles/_main/kept.txt").exists());

    let mut shell = Running::start(project.tool_command("shell app::uses --test uses"));
    shell.until("Entering");
    test(3);
    assert_eq!(counts(), [2, 3]);
    shell.types("exit\n");
    shell.exits(0);
    assert_eq!(counts(), [1, 2]);
}
