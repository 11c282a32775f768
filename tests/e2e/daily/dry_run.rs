//! `test --dry-run` says what the run after it does, and changes nothing about that run.

use serde_json::json;

use super::fixture::package;
use crate::support::{Project, Said, can_trace};

const DECLARED: &str = r#"[lib]
doctest = false
[package.metadata.runfiles]
test.reads.data = ["words.txt"]
test.made.data = [":copy"]
genrule.copy = { srcs = ["input.txt"], outs = ["out.txt"], cmd = ["cp", "$(SRCS)", "$(OUTS)"] }"#;
const FILES: &str = "-- src/lib.rs\n-- tests/reads.rs\n-- tests/made.rs\n-- tests/apart.rs\n-- examples/demo.rs\nfn main() {}\n-- words.txt\n-- input.txt";

/// Checks the forecast, and that the real run then runs nothing else.
#[track_caller]
fn expect(project: &Project, more: &str, affected: &[&str], packages: &[&str]) -> Said {
    let said = project.tool(&format!("test --dry-run --message-format json {more}")).exits(0).never_says("Compiling");
    let last = &said.events("dry-run-finished")[0];
    assert_eq!((&last["affected"], &last["packages"]), (&json!(affected), &json!(packages)), "{said}");
    assert_eq!((said.events("test-affected").len(), said.events("test-finished").len()), (affected.len(), 0));
    let real =
        project.tool(&format!("test --explain --message-format json {more}")).exits(0).never_says("nothing changed");
    let ran = real.events("test-finished").into_iter().filter(|verdict| verdict["cached"] == false);
    let foreseen = said.events("test-affected");
    assert!(ran.into_iter().all(|verdict| foreseen.iter().any(|it| it["id"] == verdict["id"])), "{said}{real}");
    assert_eq!(real.stderr.contains("Compiling"), !packages.is_empty(), "{real}");
    said
}

#[test]
fn it_names_each_target_that_would_run_and_the_file_that_changed() {
    for (more, is_built_by_cargo) in [("--build needed", false), ("--build all", false), ("--build all", true)] {
        let Some(project) = can_trace().then(|| package(DECLARED, FILES)) else { return };
        let all = ["app::apart", "app::lib/app", "app::made", "app::reads"];
        if is_built_by_cargo {
            project.cargo("test --no-run").exits(0);
        }
        expect(&project, more, &all, &["app"][usize::from(is_built_by_cargo)..]);
        expect(&project, more, &[], &[]).says("4 targets: 0 would run, 4 cached");

        project.write("words.txt", "other");
        expect(&project, more, &["app::reads"], &[]).says("Would run app::reads: data words.txt changed");
        project.write("input.txt", "other");
        let said = expect(&project, more, &["app::made"], &[]).says("Would run //:copy: data input.txt changed");
        said.says("Would run app::made: it needs the outputs of //:copy");
        project.write("tests/apart.rs", "#[test] fn new() {}");
        let said = expect(&project, more, &["app::apart"], &["app"]);
        assert_eq!(said.events("test-affected")[0]["build"], true);
        assert!(said.stderr.contains("Would run app::apart: source tests/apart.rs changed"), "{said}");
        expect(&project, &format!("{more} --no-cache"), &all, &[]);
    }
}
