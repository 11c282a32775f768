//! Genrules in the cache.

use std::fs;

use super::{JSON, declare, expect_ran, finished, seen, workspace};
use crate::support::has_namespaces;

const CHAIN: &str = r#"tests.data = [":loud"]
tests.env.SHOW = "loud.txt"
[package.metadata.runfiles.genrule.sorted]
srcs = ["words.txt"]
outs = ["sorted.txt"]
cmd = ["sort", "-o", "$(OUTS)", "$(SRCS)"]
[package.metadata.runfiles.genrule.loud]
srcs = [":sorted"]
outs = ["loud.txt"]
cmd = ["sh", "-c", 'tr a-z A-Z < "$$0" > "$$1"', "$(SRCS)", "$(OUTS)"]"#;

const ALL: &[&str] = &["//app:loud", "//app:sorted", "app::reads"];

#[test]
fn only_what_a_change_reaches_runs_again() {
    if !has_namespaces() {
        return;
    }
    let project = workspace(CHAIN, "-- app/words.txt\nb\na");
    let test = || project.tool(JSON).exits(0);
    expect_ran(&test(), ALL);
    expect_ran(&test(), &[]);
    project.tool("query users app/words.txt").exits(0).says("//app:sorted\n").never_says("//app:loud");

    project.write("app/words.txt", "a\nb\n");
    let said = test();
    expect_ran(&said, &["//app:sorted"]);
    assert!(finished(&said, "//app:sorted")["explain"].to_string().contains("app/words.txt changed"), "{said}");

    project.write("app/words.txt", "c\na\n");
    expect_ran(&test(), ALL);
    assert_eq!(seen(&project), "A\nC\n");
    project.write("app/words.txt", "a\nb\n");
    expect_ran(&test(), &[]);
    assert_eq!(seen(&project), "A\nB\n");

    fs::remove_dir_all(project.root.join("target/runfiles/made")).unwrap();
    expect_ran(&test(), &[]);
    expect_ran(&project.tool(&format!("{JSON} --no-cache")).exits(0), ALL);
    assert_eq!(seen(&project), "A\nB\n");

    declare(&project, &CHAIN.replace(r#""-o""#, r#""-ro""#));
    expect_ran(&test(), ALL);
    assert_eq!(seen(&project), "B\nA\n");
}

#[test]
fn one_that_always_runs_does_not_rerun_its_tests() {
    if !has_namespaces() {
        return;
    }
    let project = workspace(&format!("{CHAIN}\ntags = ['no-cache']"), "-- app/words.txt\na");
    expect_ran(&project.tool(JSON).exits(0), ALL);
    expect_ran(&project.tool(JSON).exits(0), &["//app:loud"]);
}
