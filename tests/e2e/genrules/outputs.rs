//! What a genrule is given, and where its outputs appear.

use std::fs;

use super::{JSON, expect_ran, finished, seen, workspace};
use crate::support::has_namespaces;

#[test]
fn a_workspace_binary_makes_a_matrix_that_feeds_another_genrule() {
    let project = workspace(
        r#"tests.data = [":joined", ":gen/k32-a.txt"]
tests.env.SHOW = "joined/all,gen/k32-a.txt"
[package.metadata.runfiles.genrule.kernel]
srcs = ["kernel.cl"]
tools = ["//compile"]
matrix = { bits = ["32", "64"], kind = ["a", "b"] }
outs = ["gen/k$(bits)-$(kind).txt"]
cmd = ["$(location //compile)", "$(bits)$(kind)", "$(SRCS)", "$(OUTS)"]
[package.metadata.runfiles.genrule.joined]
srcs = [":kernel"]
outs = ["joined/"]
cmd = ["sh", "-c", 'sort "$$@" > "$$0/all"', "$(location joined/)", "$(SRCS)"]
[package.metadata.runfiles.genrule.unused]
outs = ["never"]
cmd = ["false"]"#,
        r#"-- app/kernel.cl
kernel
-- compile/banner.txt
built
-- compile/Cargo.toml
[package]
name = "compile"
edition = "2024"
metadata.runfiles.data = ["banner.txt"]
-- compile/src/main.rs
use std::{env, fs};
fn main() {
    let words: Vec<_> = env::args().collect();
    let banner = fs::read_to_string(env::var("RUNFILES_DIR").unwrap() + "/_main/compile/banner.txt").unwrap();
    fs::write(&words[3], format!("{} {} {}", banner.trim(), words[1], fs::read_to_string(&words[2]).unwrap())).unwrap();
}"#,
    );
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#""app""#, r#""app", "compile""#));
    let said = project.tool("test -p app --message-format json").exits(0);
    let lines = |word: &str| ["32a", "32b", "64a", "64b", "32a"].map(|run| format!("{word} {run} kernel\n")).concat();
    assert_eq!(seen(&project), lines("built"));
    assert_eq!(said.events("genrule-finished").len(), 5, "{said}");
    assert!(!project.root.join("app/gen").exists() && !project.root.join("app/joined").exists());

    project.add("-- compile/banner.txt\nmade");
    project.tool("test -p app").exits(0);
    assert_eq!(seen(&project), lines("made"));
    project.write("compile/src/main.rs", project.read("compile/src/main.rs").replace("trim()", "trim().len()"));
    project.tool("test -p app").exits(0);
    assert_eq!(seen(&project), lines("4"));
}

#[test]
fn a_file_name_stays_one_literal_argument() {
    let project = workspace(
        r#"tests.data = [":names"]
tests.env.SHOW = "the names.txt"
[package.metadata.runfiles.genrule.names]
srcs = ["odd/*"]
outs = ["the names.txt"]
cmd = ["sh", "-c", 'for f; do test -f "$$f" && basename "$$f"; done > "$$0"', "$(OUTS)", "$(SRCS)"]"#,
        "-- app/odd/$(OUTS)\n-- app/odd/a $$ 'b';c\n-- app/odd/two words",
    );
    project.tool("test").exits(0);
    assert_eq!(seen(&project), "$(OUTS)\na $$ 'b';c\ntwo words\n");
}

#[test]
fn commands_run_in_order_and_other_writes_are_thrown_away() {
    if !has_namespaces() {
        return;
    }
    let project = workspace(
        r#"tests.data = [":steps"]
tests.env.SHOW = "32.txt"
[package.metadata.runfiles.genrule.steps]
srcs = ["in.txt"]
hidden = ["local.txt"]
matrix.bits = ["32"]
env.WORD = "b$(bits)"
outs = ["$(bits).txt"]
cmd = [["sh", "-c", "test ! -e local.txt && echo $$WORD >> in.txt && cp in.txt step"], ["cp", "step", "$(OUTS)"]]"#,
        "-- app/in.txt\na\n-- app/local.txt",
    );
    let said = project.tool(JSON).exits(0);
    assert_eq!(finished(&said, "//app:steps[bits=32]")["status"], "passed");
    assert_eq!((&*seen(&project), &*project.read("app/in.txt")), ("a\nb32\n", "a\n"));
    assert!(!project.root.join("app/step").exists());
}

#[test]
fn programs_get_outputs_too() {
    let project = workspace(
        r#"bin.app.data = [":copy"]
genrule.copy = { srcs = ["in.txt"], outs = ["out.txt"], cmd = ["cp", "$(SRCS)", "$(OUTS)"] }"#,
        r#"-- app/in.txt
made
-- app/src/main.rs
fn main() {
    let tree = std::env::current_exe().unwrap().with_extension("runfiles");
    print!("{}", std::fs::read_to_string(tree.join("_main/app/out.txt")).unwrap());
}"#,
    );
    assert_eq!(project.tool("run").exits(0).stdout, "made\n");
    for _ in 0..2 {
        let said = project.tool("test --sandbox none --message-format json --bin app").exits(0);
        expect_ran(&said, &["//app:copy", "app::bin/app"]);
    }
    project.add("-- app/in.txt\nagain");
    project.tool("stage-runfiles --out ../out").exits(0);
    fs::remove_dir_all(project.root.join("target")).unwrap();
    assert_eq!(project.read("../out/app.runfiles/_main/app/out.txt"), "again\n");
}
