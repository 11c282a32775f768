//! `fix` follows what was renamed, and with `--prune` removes what nothing needs.

use std::fs;

use crate::support::{Project, has_namespaces};

const START: &str = "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[profile.dev]\ndebug = false\n";

fn project(declared: &str, files: &str) -> Option<Project> {
    has_namespaces().then(|| Project::new(&format!("-- Cargo.toml\n{START}{declared}\n{files}")))
}

fn reading(name: &str, path: &str) -> String {
    format!("-- tests/{name}.rs\n#[test] fn reads() {{ std::fs::read(\"{path}\").unwrap(); }}\n")
}

#[track_caller]
fn expect_declared(project: &Project, declared: &str) {
    assert_eq!(project.read("Cargo.toml"), format!("{START}{declared}\n"));
}

#[test]
fn a_renamed_folder_and_a_renamed_test_keep_their_lines() {
    let declared = r#"
# The parser's.
[package.metadata.runfiles.test.parser]
data = [
    "tests/old/*.json", # the cases
    "!tests/old/huge.json",
]
timeout = "90s"

[package.metadata.runfiles.test.other]
data = [":words"]

[package.metadata.runfiles.filegroup.words]
srcs = ["words.txt"]"#;
    let files = reading("parsing", "tests/new/a.json") + &reading("other", "lists/words.txt");
    let Some(project) = project(
        declared,
        &(files + "-- tests/new/a.json\n-- tests/new/huge.json\n-- lists/words.txt\n-- tests/idle.rs"),
    ) else {
        return;
    };
    project.tool("test").exits(2);
    project
        .tool("fix --dry-run")
        .exits(0)
        .says("Would change the table `test.parser` to `test.parsing`")
        .says("+[package");
    expect_declared(&project, declared);
    project.tool("fix").exits(0).says(r#"Changed "tests/old/*.json" to "tests/new/*.json""#).never_says("Added");
    let renamed = declared
        .replace("test.parser", "test.parsing")
        .replace("tests/old", "tests/new")
        .replace("words.txt", "lists/words.txt");
    expect_declared(&project, &renamed);
    project.tool("test").exits(0);

    // Only the last run tells that this one is new.
    fs::rename(project.root.join("tests/idle.rs"), project.root.join("tests/resting.rs")).unwrap();
    project.append("Cargo.toml", "[package.metadata.runfiles.test.idle]\nretries = 1");
    project.tool("fix").exits(0).says("`test.idle` to `test.resting`");
}

#[test]
fn the_table_of_a_removed_test_goes_to_another_only_if_that_passes_with_it() {
    let declared = "[package.metadata.runfiles]\ntest.gone.env.MODE = 'strict'\ntest.kept.timeout = '9s'";
    let needs = "-- tests/kept.rs\n-- tests/wants.rs\n#[test] fn wants() { std::env::var(\"OTHER\").unwrap(); }";
    let Some(project) = project(declared, needs) else { return };
    project.tool("fix").exits(2).says("has no test target `gone`").says("`fix --prune` removes it");
    expect_declared(&project, declared);
    project.write("tests/wants.rs", project.read("tests/wants.rs").replace("OTHER", "MODE"));
    project.tool("fix").exits(0);
    expect_declared(&project, &declared.replace("gone", "wants"));
}

#[test]
fn pruning_spares_what_something_that_was_not_seen_at_work_may_need() {
    let declared = r#"[package.metadata.runfiles]
data = ["assets"]
[package.metadata.runfiles.tests]
data = ["used", "gone", "idle", "located"]
env.PLACE = "$(location located)"
[package.metadata.runfiles.test.one]
data = ["spare"]
[package.metadata.runfiles.test.removed]
timeout = "9s""#;
    let data = ["assets", "used", "idle", "located", "spare"].map(|name| format!("-- {name}/a\n")).concat();
    let files = reading("one", "used/a")
        + "-- tests/two.rs\n#[test] #[ignore] fn slow() {}\n-- src/main.rs\nfn main() {}\n"
        + &data;
    let Some(project) = project(declared, &files) else { return };
    project.tool("fix").exits(2).says("`fix --prune` removes such entries");
    expect_declared(&project, declared);

    let said = project.tool("fix --prune").exits(0).says(r#"Removed "gone", which matches nothing"#);
    let said = said.says("as app::two gets it too, and not all of its tests ran").says("as `$(location)` names it");
    said.says("as the program app::bin/app gets it too");
    let pruned = declared.split("\n[package.metadata.runfiles.test.one]").next().unwrap().replace(r#" "gone","#, "");
    expect_declared(&project, &pruned);
    project.tool("fix --prune --test one").exits(0).says("gets it too, and did not run").says("Unchanged");
    project.tool("fix --prune -- --include-ignored").exits(0).says(r#"Removed "idle", which no test used"#);
    expect_declared(&project, &pruned.replace(r#" "idle","#, ""));
    project.tool("test").exits(0);
}
