//! By default a result holds only at the paths where it was made, and `--explain` says how to share it.

use std::fs;

use serde_json::json;

use super::fixture::{Origin, TEST, compiled, expect_work, git, targets};
use crate::support::{Project, Said, can_trace};

const PACKAGE: &str = r#"-- .gitignore
target
-- Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
doctest = false
[profile.dev]
debug = false
[workspace.metadata.runfiles]
build = "needed"
"#;
const PASSES: &str = "-- src/lib.rs\n#[test] fn passes() {}\n";
const ADVICE: &str = "the path of the checkout differs; if no test or build depends on it, \
                      add `path-independent = true` to [workspace.metadata.runfiles] in Cargo.toml";
const VARIABLE: &str = "CARGO_RUNFILES_PATH_INDEPENDENT";

fn origin(more: &str) -> Option<Origin> {
    can_trace().then(|| Origin::new(&format!("{PACKAGE}{more}")))
}

fn test_with(project: &Project, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Said {
    Said::by(project.tool_command(TEST).env(name, value))
}

#[test]
fn a_snapshot_that_holds_the_path_fails_in_another_checkout() {
    let test = r#"-- src/lib.rs
#[test] fn matches() { assert_eq!(std::env::current_dir().unwrap().to_str(), Some(include_str!("path.snap").trim())); }"#;
    let Some(origin) = origin(test) else { return };
    let snapshot = format!("-- src/path.snap\n{}", origin.project.root.display());
    origin.project.add(&snapshot);
    origin.project.tool(TEST).exits(0);
    for build in ["all", "needed"] {
        origin.clone_with(&snapshot).tool(&format!("{TEST} --build {build}")).exits(3).says(ADVICE);
    }
}

#[test]
fn a_source_that_names_an_absolute_path_is_compiled_where_that_is_gone() {
    let Some(origin) = origin(&format!("{PASSES}-- word.txt")) else { return };
    // No test needs the example, so only the record of its unit says that it compiles.
    let example = |file: &std::path::Path| format!("-- examples/demo.rs\nfn main() {{ include_str!({file:?}); }}");
    let first = origin.clone_with("");
    let in_checkout = example(&first.root.join("word.txt"));
    first.add(&in_checkout);
    first.tool(TEST).exits(0);
    fs::remove_dir_all(&first.root).unwrap();
    origin.clone_with(&in_checkout).tool(TEST).exits(1).says("word.txt");

    // The same in one checkout, for a file in a home folder.
    let project = &origin.project;
    project.add("-- ../ann/.word\n-- ../bob/.word");
    project.add(&example(&project.outside.join("ann/.word")));
    let in_home = |name: &str| {
        let homes = "CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup}";
        project.tool_after(&format!("export {homes} HOME={}", project.outside.join(name).display()), TEST)
    };
    in_home("ann").exits(0);
    ["../ann", "target"].iter().for_each(|folder| fs::remove_dir_all(project.root.join(folder)).unwrap());
    in_home("bob").exits(1).says(".word");
}

#[test]
fn a_script_that_splits_a_path_fails_where_that_has_a_space() {
    let script = r#"-- build.rs
fn main() { assert_eq!(std::env::var("OUT_DIR").unwrap().split(' ').count(), 1, "split at a space"); }"#;
    let Some(origin) = origin(&format!("{PASSES}{script}")) else { return };
    origin.project.tool(TEST).exits(0);
    let clone = origin.clone_with("");
    let spaced = origin.project.beside("My Projects");
    fs::rename(&clone.root, &spaced.root).unwrap();
    spaced.tool(TEST).exits(1).says("split at a space");
    let elsewhere = origin.project.outside.join("my builds");
    test_with(&origin.project, "CARGO_TARGET_DIR", elsewhere).exits(1).says("split at a space");
}

#[test]
fn a_fresh_clone_at_the_same_path_builds_nothing() {
    let Some(origin) = origin(PASSES) else { return };
    let clone = origin.clone_with("");
    clone.tool(TEST).exits(0);
    fs::remove_dir_all(&clone.root).unwrap();
    git(&origin.project, "clone . ../clone-0");
    expect_work(&clone, clone.tool(TEST), &[], &[]);
}

#[test]
fn a_second_worktree_is_told_the_line_and_shares_once_it_is_added() {
    let Some(origin) = origin(PASSES) else { return };
    let project = &origin.project;
    project.tool(TEST).exits(0).never_says("path-independent");
    for (build, lines) in [("all", json!([ADVICE])), ("needed", json!([format!("built: {ADVICE}"), ADVICE]))] {
        git(project, &format!("worktree add ../{build}"));
        let said = project.beside(build).tool(&format!("{TEST} --build {build}")).exits(0);
        assert_eq!(said.verdict("app")["explain"], lines, "{said}");
    }

    // What is in the build folder need not be compiled again to be shared.
    project.append("Cargo.toml", "path-independent = true");
    project.tool(TEST).exits(0).says("the setting `path-independent` changed").never_says("Compiling");
    git(project, "commit -am share");
    let clone = origin.clone_with("");
    expect_work(&clone, clone.tool(TEST), &[], &[]);
}

#[test]
fn the_variable_beats_the_manifest_and_neither_value_takes_the_other_s_results() {
    let Some(origin) = origin(PASSES) else { return };
    test_with(&origin.project, VARIABLE, "true").exits(0);
    let clone = origin.clone_with("");
    expect_work(&clone, test_with(&clone, VARIABLE, "true"), &[], &[]);
    expect_work(&clone, clone.tool(TEST), &["app"], &["app"]);

    let clone = origin.clone_with("");
    clone.append("Cargo.toml", "path-independent = true");
    expect_work(&clone, clone.tool(TEST), &[], &[]);
    expect_work(&clone, test_with(&clone, VARIABLE, "false"), &["app"], &["app"]).says(&format!("set {VARIABLE}=true"));

    test_with(&clone, VARIABLE, "yes").exits(2).says(&format!("{VARIABLE} cannot be `yes`")).says("`true` or `false`");
    clone.write("Cargo.toml", clone.read("Cargo.toml").replace("= true", "= 'yes'"));
    clone.tool(TEST).exits(2).says("`true` or `false`");
}

#[test]
fn a_genrule_runs_again_at_another_path() {
    // Its output depends on the path without holding it.
    let declared = r#"genrule.length = { outs = ["length.txt"], cmd = ["sh", "-c", "pwd | wc -c > $$0", "$(OUTS)"] }
tests = { data = [":length"], env.LENGTH = "$(location :length)" }
-- src/lib.rs
#[test] fn agrees() {
    let length = std::fs::read_to_string(std::env::var("LENGTH").unwrap()).unwrap();
    assert_eq!(length.trim().parse(), Ok(env!("CARGO_MANIFEST_DIR").len() + 1));
}"#;
    let Some(origin) = origin(declared) else { return };
    origin.project.tool(TEST).exits(0);
    let said = origin.clone_with("").tool(TEST).exits(0);
    assert_eq!(said.events("genrule-finished")[0]["cached"], false, "{said}");
}

#[test]
fn a_downloaded_package_is_known_to_compile_at_any_path() {
    let Some(origin) = origin(PASSES) else { return };
    let source = origin.project.beside("source");
    source.add("-- Cargo.toml\n[package]\nname = 'words'\nedition = '2024'\n-- src/lib.rs");
    ["init", "add .", "commit -m first"].into_iter().for_each(|step| git(&source, step));
    let run = || {
        let clone = origin.clone_with("");
        clone.append("Cargo.toml", &format!("[dependencies]\nwords.git = 'file://{}'", source.root.display()));
        let said = test_with(&clone, "CARGO_HOME", clone.outside.join("cargo-home")).exits(0);
        assert_eq!(compiled(&clone), ["app", "words"], "{said}");
        assert_eq!(targets(&said, "cached", false), ["app"], "{said}");
        said
    };
    run().says("no build of the library `words`");
    // Each unit without a key has a line, and the download has none.
    let said = run();
    assert_eq!(said.verdict("app")["explain"], json!([format!("built: {ADVICE}"), ADVICE]), "{said}");
}
