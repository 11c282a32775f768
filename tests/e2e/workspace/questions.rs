//! `check` and `query`, bad input, and the example workspace.

use std::fs;

use super::{contents, project, staged};
use crate::support::{Said, native, repository};

const APP: &str = r#"
-- Cargo.toml
[workspace]
members = ["app"]
resolver = "3"
-- app/Cargo.toml
$PACKAGE app
[package.metadata.runfiles]
data = ["logo.txt"]
test.parser.data = ["cases/*", "!cases/huge"]
-- app/logo.txt
-- app/cases/small
-- app/cases/huge
-- app/src/main.rs
fn main() {}
-- app/tests/parser.rs
#[test] fn parses() { assert!(std::env::var("BREAK").is_err()) }
"#;

#[test]
fn questions_are_answered_without_building() {
    let project = project(APP);
    project.tool("check").exits(0).says("1 package");
    let data = project.tool("query data app::parser").exits(0);
    data.says("\"logo.txt\" at app/Cargo.toml:6").says("    app/cases/small\n").never_says("app/cases/huge");
    project.tool("query data app::bin/app").exits(0).says("    app/logo.txt\n").never_says("cases");
    project.tool("query data app::parsre").exits(2).says("did you mean `app::parser`?");

    let users = |folder: &str, path: &str| {
        let said = Said::by(project.tool_command("query users").arg(path).current_dir(project.root.join(folder)));
        said.exits(0).stdout.lines().filter(|line| !line.starts_with(' ')).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(users("", "app/logo.txt"), "app::bin/app app::parser");
    assert_eq!(users("app", "cases"), "app::parser");
    assert_eq!(users("app/src", "app/cases/small"), "app::parser");
    assert_eq!(users("", "app/cases/huge"), "");
    project.tool("query users nowhere").exits(2).says("nowhere is not a file or folder");
    assert!(!project.root.join("target/debug").exists());
}

#[test]
fn the_exit_status_tells_what_went_wrong() {
    let project = project(APP);
    project.tool("test").exits(0);
    project.tool("test --test-env BREAK=1").exits(3).says("app::parser");
    project.tool("test --no-such-option").exits(2);
    project.tool("check --manifest-path missing/Cargo.toml").exits(1).says("missing/Cargo.toml");
    project.write("app/tests/parser.rs", "not rust");
    project.tool("test").exits(1).says("could not compile");
}

#[test]
fn bad_declarations_are_named_and_change_nothing() {
    let project = project(APP);
    project.write("../beyond.txt", "");
    let said = project.tool("stage-runfiles --message-format json").exits(0);
    let (_, tree) = staged(&said, "app::parser", true);
    let before = contents(&tree);
    let manifest = project.read("app/Cargo.toml");

    let mut cases = vec![
        ("tests.data = ['../../beyond.txt']", "host-paths"),
        ("tests.data = [':a']\nfilegroup.a.srcs = [':b']\nfilegroup.b.srcs = [':a']", "cycle"),
        ("tests.env_inherit = ['HOME']", "`env-inherit`"),
        ("tests.data = ['absent/*']", "matches nothing"),
    ];
    fs::create_dir(project.root.join("app/round")).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(".", project.root.join("app/round/again")).unwrap();
    cases.extend(cfg!(unix).then_some(("tests.data = ['round']", "loop")));
    for (lines, cause) in cases {
        project.write("app/Cargo.toml", format!("{}{lines}\n", manifest.replace("logo.txt", "cases")));
        for command in ["check", "test", "stage-runfiles --tests --out ../out"] {
            project.tool(command).exits(2).says(cause).says(&native("app/Cargo.toml:"));
        }
        assert_eq!(contents(&tree), before, "{lines}");
        assert!(!project.outside.join("out").exists());
    }
}

#[test]
fn the_example_workspace_passes() {
    if !cfg!(feature = "archives") {
        return crate::support::skipped("the example needs the feature `archives`");
    }
    let project = project("-- empty");
    let tool = |arguments: &str| {
        let mut command = project.tool_command(arguments);
        command.args(["--locked", "--manifest-path"]).arg(repository("examples/shop/Cargo.toml"));
        Said::by(command.args(["--target-dir", "built"])).exits(0)
    };
    tool("check");
    let said = tool("test --message-format json");
    for id in ["app::orders", "app::worker"] {
        assert!(said.verdict(id)["tests"]["passed"].as_u64() > Some(0), "{said}");
    }
}
