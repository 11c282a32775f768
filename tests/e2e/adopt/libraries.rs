//! The test libraries that people use, and cargo-llvm-cov, unmodified.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::{Project, Said, TOOL, has_cargo, has_namespaces, is_new_layout, skipped, succeeds};

/// A member for each library.
const FIXTURE: &str = include_str!("libraries.txt");

/// A target, and a file under `crates` that makes it fail once `Hello,` in it is something else.
type Expectation = (&'static str, &'static str);

/// What a library rewrites by itself, given its switch.
const REWRITTEN: [Expectation; 8] = [
    ("with-insta", "insta/src/snapshots/with_insta__tests__in_a_file.snap"),
    ("with-insta::outer", "insta/tests/snapshots/outer__named.snap"),
    ("with-expect", "expect/test_data/greeting.txt"),
    ("with-snapbox::text", "snapbox/tests/snapshots/greeting.txt"),
    ("with-trybuild::ui", "trybuild/tests/ui/refused.stderr"),
    ("with-trycmd::cli", "trycmd/README.md"),
    ("with-trycmd::cli", "trycmd/tests/cmd/argument.trycmd"),
    ("with-trycmd::cli", "trycmd/tests/cmd/folder.stdout"),
];
const INPUTS: [Expectation; 3] = [
    ("with-assert-cmd::cli", "assert-cmd/tests/inputs/greeting.txt"),
    ("with-datatest::files", "datatest/tests/cases/deep/two.txt"),
    ("with-tempfile::scratch", "tempfile/tests/fixtures/greeting.txt"),
];
const SWITCHES: [(&str, &str); 5] = [
    ("INSTA_UPDATE", "always"),
    ("UPDATE_EXPECT", "1"),
    ("SNAPSHOTS", "overwrite"),
    ("TRYCMD", "overwrite"),
    ("TRYBUILD", "overwrite"),
];

/// One test, as the libraries take a minute to compile.
#[test]
fn each_library_works_after_fix_alone() {
    if !has_namespaces() {
        return;
    }
    let project = Project::new(FIXTURE);
    if project.cargo("fetch").code != Some(0) {
        return skipped("the libraries cannot be downloaded");
    }
    let under_cargo = project.cargo("test").exits(0);
    let pristine = files(&project);

    wrong_files_are_red_and_fix_leaves_them_red(&project);
    restore(&project, &pristine);
    fix_makes_it_green_and_only_once(&project, &under_cargo);
    let fixed = files(&project);
    for step in [
        trybuild_is_cached_until_something_that_it_used_changes,
        a_new_wrong_case_is_red,
        switches_rewrite_snapshots,
        a_seed_is_saved_and_replayed,
        insta_leaves_snapshots_to_review,
    ] {
        step(&project);
        restore(&project, &fixed);
    }
}

fn wrong_files_are_red_and_fix_leaves_them_red(project: &Project) {
    let wrong = [&REWRITTEN[..], &INPUTS].concat();
    spoil(project, &wrong);
    let undeclared = run(project, "test", &[]).exits(3);
    // Without its file of seeds, proptest exits with 0. So does trybuild without its cases.
    assert_eq!(failed(&undeclared), targets(&[&wrong[..], &[("with-proptest", "")]].concat()));

    project.tool("fix").exits(3);
    let declared = run(project, "test", &[]).exits(3).never_says("does not declare");
    assert_eq!(failed(&declared), targets(&wrong));
}

fn fix_makes_it_green_and_only_once(project: &Project, under_cargo: &Said) {
    let before = files(project);
    project.tool("fix").exits(0);
    let after = files(project);
    let is_list = |line: &&str| !FIXTURE.contains(line) && line.contains(" = ");
    let declarations: Vec<_> = (differing(&before, &after).into_iter())
        .map(|path| format!("{path}: {}", after[&path].lines().filter(is_list).collect::<Vec<_>>().join("; ")))
        .collect();
    let expected = [
        r#"assert-cmd/Cargo.toml: data = ["tests/inputs"]"#,
        r#"datatest/Cargo.toml: data = ["tests/cases"]"#,
        r#"expect/Cargo.toml: data = ["test_data"]"#,
        r#"insta/Cargo.toml: data = ["src/snapshots"]; data = ["tests/snapshots"]"#,
        r#"proptest/Cargo.toml: data = ["proptest-regressions"]"#,
        r#"snapbox/Cargo.toml: data = ["tests/snapshots"]"#,
        r#"tempfile/Cargo.toml: data = ["tests/fixtures"]"#,
        r#"trybuild/Cargo.toml: data = ["tests/pass", "tests/ui"]; tags = ["uses-cargo"]"#,
        r#"trycmd/Cargo.toml: data = ["README.md", "tests/cmd"]"#,
    ];
    assert_eq!(declarations, expected);

    let passed = |line: &str| line.strip_prefix("test result: ok. ")?.split(' ').next()?.parse().ok();
    let mut theirs: Vec<u64> = under_cargo.stdout.lines().filter_map(passed).collect();
    let verdicts = run(project, "test", &[]).exits(0).events("test-finished");
    let mut ours: Vec<_> = verdicts.iter().map(|verdict| verdict["tests"]["passed"].as_u64().unwrap()).collect();
    theirs.sort_unstable();
    ours.sort_unstable();
    assert_eq!((ours.iter().sum::<u64>(), ours), (16, theirs));

    project.tool("fix").exits(0).says("there is nothing to declare");
    run(project, "test --update", &[]).exits(0);
    assert_eq!(files(project), after);
}

fn trybuild_is_cached_until_something_that_it_used_changes(project: &Project) {
    let expect = |backend: &str, code, is_cached: bool| {
        let said = run(project, &format!("test with-trybuild::ui --explain --sandbox {backend}"), &[]).exits(code);
        assert_eq!(said.verdict("with-trybuild::ui")["cached"], is_cached, "{said}");
        said
    };
    for backend in crate::support::backends() {
        run(project, &format!("test with-trybuild::ui --sandbox {backend}"), &[]).exits(0);
        project.append("crates/insta/tests/outer.rs", "// It never looks at this one.");
        expect(backend, 0, true);
        // Only the inner build would notice these.
        for (file, from, to) in
            [("src/lib.rs", "macro_rules! refuse", "macro_rules! other"), ("tests/ui/refused.rs", "Hello", "Bye")]
        {
            let path = format!("crates/trybuild/{file}");
            let before = project.read(&format!("crates/trybuild/{file}"));
            project.write(&path, before.replace(from, to));
            expect(backend, 3, false);
            project.write(&path, before);
        }
    }
    // One that does more with its tag still gets the whole build folder.
    let looks = r#"#[test] fn lists() { assert!(std::fs::read_dir("../../target/debug/build").unwrap().count() > 3) }"#;
    project.append("crates/trybuild/tests/ui.rs", looks);
    expect("namespace", 0, false).says("uses more of the build than trybuild does");
}

/// These libraries find their cases by listing a folder, and the passes are in the cache by now.
fn a_new_wrong_case_is_red(project: &Project) {
    project.write("crates/datatest/tests/cases/deep/three.txt", "Wrong");
    project.write("crates/trycmd/tests/cmd/new.trycmd", "```\n$ greet new\nWrong, new\n\n```\n");
    project.write("crates/trybuild/tests/ui/compiles.rs", "fn main() {}");
    let said = run(project, "test", &[]).exits(3).never_says("does not declare");
    assert_eq!(failed(&said), ["with-datatest::files", "with-trybuild::ui", "with-trycmd::cli"]);
}

fn switches_rewrite_snapshots(project: &Project) {
    let right = files(project);
    spoil(project, &REWRITTEN);
    for source in ["expect/src/lib.rs", "snapbox/tests/text.rs"] {
        replace(project, source, "Hello, inline", "Wrong, inline");
    }
    let wrong = files(project);
    assert_eq!(failed(&run(project, "test", &[]).exits(3)), targets(&REWRITTEN));
    run(project, "test", &SWITCHES).says("add `--update`");
    assert_eq!(files(project), wrong);

    fs::remove_file(project.root.join("crates/trybuild/tests/ui/refused.stderr")).unwrap();
    run(project, "test --update", &SWITCHES).exits(0);
    assert_eq!(files(project), right);
    run(project, "test", &[]).exits(0);
}

fn a_seed_is_saved_and_replayed(project: &Project) {
    let before = files(project);
    let only_seeds = [("PROPTEST_CASES", "0")];
    replace(project, "proptest/src/lib.rs", "number.to_string()", "(number ^ 1).to_string()");
    assert_eq!(failed(&run(project, "test", &only_seeds)), ["with-proptest"]);

    run(project, "test --update", &[]).exits(3);
    let changed = differing(&before, &files(project));
    assert_eq!(changed, ["proptest/src/lib.rs", "proptest/tests/outer.proptest-regressions"]);
    project.tool("fix").exits(3);
    let said = run(project, "test", &only_seeds).never_says("does not declare");
    assert_eq!(failed(&said), ["with-proptest", "with-proptest::outer"]);

    project.write("crates/proptest/src/lib.rs", &before["proptest/src/lib.rs"]);
    run(project, "test", &[]).exits(0);
}

fn insta_leaves_snapshots_to_review(project: &Project) {
    let right = files(project);
    spoil(project, &REWRITTEN[..2]);
    replace(project, "insta/src/lib.rs", "Hello, inline", "Wrong, inline");
    let wrong = files(project);
    // The second run meets what the first has left.
    for _ in 0..2 {
        run(project, "test --update", &[]).exits(3).never_says("does not declare");
    }
    let pending = [
        "insta/src/.lib.rs.pending-snap",
        "insta/src/snapshots/with_insta__tests__in_a_file.snap.new",
        "insta/tests/snapshots/outer__named.snap.new",
    ];
    assert_eq!(differing(&wrong, &files(project)), pending);

    if project.cargo("insta --version").code != Some(0) {
        return skipped("cargo-insta is not installed, so its review was not tried");
    }
    project.cargo("insta accept --workspace").exits(0);
    assert_eq!(files(project), right);
    run(project, "test", &[]).exits(0);
}

#[test]
fn cargo_llvm_cov_counts_the_same_lines() {
    let project = Project::new(
        r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"

[package.metadata.runfiles.test.helped]
data = ["//helper"]

[package.metadata.runfiles.test.builds]
tags = ["uses-cargo"]

[workspace]
members = ["helper"]
-- src/lib.rs
pub fn pick(number: usize) -> u8 {
    match number {
        0 => 1,
        1 => 2,
        2 => 3,
        _ => 4,
    }
}
#[test]
fn unit() { pick(0); }
-- src/main.rs
fn main() { app::pick(std::env::args().count()); }
-- examples/shown.rs
fn main() { app::pick(2); }
-- helper/Cargo.toml
[package]
name = "helper"
edition = "2024"

[[bin]]
name = "helper"
test = false
-- helper/src/main.rs
fn main() { println!("helped"); }"#,
    );
    let app = r#"Command::new(env!("CARGO_BIN_EXE_app"))"#;
    let helper = r#"Command::new(std::env::current_exe().unwrap().ancestors().find(|it| it.ends_with("debug")).unwrap().join("helper"))"#;
    let children = [
        ("one", app),
        ("same", app),
        ("helped", helper),
        ("builds", r#"Command::new(env!("CARGO")).args(["run", "--example=shown", "--config=profile.dev.debug=1"])"#),
    ];
    for (name, child) in children {
        let test =
            format!("use std::process::Command; #[test] fn runs() {{ assert!({child}.status().unwrap().success()) }}");
        project.write(&format!("tests/{name}.rs"), test);
    }
    let recipe = |tests: &str| {
        let script = format!(
            r#"eval "$(cargo llvm-cov show-env --sh)"; cargo llvm-cov clean --workspace
            {tests} >&2; cargo llvm-cov report --lcov -p app -p helper"#
        );
        // It would otherwise install the LLVM tools that it lacks.
        Said::by(project.command("sh").args(["-ec", &script]).env("TOOL", TOOL).env("CARGO_LLVM_COV_SETUP", "no"))
    };
    if !has_namespaces() || !has_cargo(91, "another package's program to be built where cargo-llvm-cov looks") {
        return;
    } else if is_new_layout() {
        return skipped("cargo-llvm-cov 0.8 does not find the tests of `cargo test` itself in the new layout");
    } else if !succeeds(project.command("cargo").args(["llvm-cov", "clean", "--workspace"])) {
        return skipped("cargo-llvm-cov is not installed");
    }
    let theirs = recipe("cargo build -p helper; cargo test --workspace");
    if theirs.stderr.contains("llvm-tools") {
        return skipped("the LLVM tools of this toolchain are not installed");
    }
    let lines = |said: Said| -> Vec<String> {
        let report = said.exits(0).stdout;
        report.lines().filter(|line| line.starts_with("SF:") || line.starts_with("DA:")).map(str::to_owned).collect()
    };
    let theirs = lines(theirs);
    assert!(theirs[0].ends_with("main.rs") && theirs[1] == "DA:1,1", "the helper ran once: {theirs:?}");
    assert!(theirs.join(" ").contains("DA:3,1 DA:4,2 DA:5,1 DA:6,0"), "a test and three children: {theirs:?}");

    // What was built and cached without coverage must not stand in.
    project.cargo("clean").exits(0);
    project.tool("test --workspace").exits(0);
    assert_eq!(lines(recipe(r#""$TOOL" test --workspace"#)), theirs);

    // The programs stay instrumented, and with no place for their profiles they write them where they run.
    project.tool("test --workspace --update").exits(0).never_says(".profraw");
}

/// The tool as at somebody's desk, where libraries write what they would not in CI.
fn run(project: &Project, arguments: &str, variables: &[(&str, &str)]) -> Said {
    let mut command = project.tool_command(&format!("{arguments} --message-format json"));
    Said::by(command.env_remove("CI").envs(variables.iter().copied()))
}

fn failed(said: &Said) -> Vec<String> {
    let verdicts = said.events("test-finished").into_iter().filter(|verdict| verdict["status"] == "failed");
    let mut ids: Vec<_> = verdicts.map(|verdict| verdict["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

fn targets(expectations: &[Expectation]) -> Vec<&'static str> {
    let mut ids: Vec<_> = expectations.iter().map(|(id, _)| *id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn spoil(project: &Project, expectations: &[Expectation]) {
    expectations.iter().for_each(|(_, path)| replace(project, path, "Hello,", "Wrong,"));
}

fn replace(project: &Project, path: &str, old: &str, new: &str) {
    let path = format!("crates/{path}");
    let text = project.read(&path);
    assert!(text.contains(old), "{path} lacks {old}");
    project.write(&path, text.replace(old, new));
}

/// Texts by their paths from `crates`.
type Files = BTreeMap<String, String>;

fn files(project: &Project) -> Files {
    fn add(top: &Path, path: &Path, all: &mut Files) {
        if path.is_dir() {
            fs::read_dir(path).unwrap().for_each(|entry| add(top, &entry.unwrap().path(), all));
        } else {
            all.insert(path.strip_prefix(top).unwrap().display().to_string(), fs::read_to_string(path).unwrap());
        }
    }
    let top = project.root.join("crates");
    let mut all = Files::new();
    add(&top, &top, &mut all);
    all
}

fn differing(one: &Files, other: &Files) -> Vec<String> {
    let mut all = one.clone();
    all.extend(other.clone());
    all.into_keys().filter(|path| one.get(path) != other.get(path)).collect()
}

fn restore(project: &Project, wanted: &Files) {
    for path in differing(wanted, &files(project)) {
        match wanted.get(&path) {
            Some(text) => project.write(&format!("crates/{path}"), text),
            None => fs::remove_file(project.root.join("crates").join(path)).unwrap(),
        }
    }
}
