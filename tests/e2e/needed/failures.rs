//! In a fresh clone with a cache full of passes, the run fails wherever `cargo test` does.

use super::fixture::{Origin, SEVEN, TEST};
use crate::support::{self, Project, Said};

const BUILD_FAILS: i32 = 1;
const TEST_FAILS: i32 = 3;

/// Each case has files to write, or a `NAME=VALUE`; the exit status; and something that the run has to say.
fn check(cases: &[(&str, i32, &str)]) {
    let Some(origin) = Origin::passed(SEVEN) else { return };
    for (change, status, text) in cases {
        let variable = change.split_once('=').filter(|_| !change.starts_with("-- "));
        let clone = origin.clone_with(if variable.is_some() { "" } else { change });
        Said::by(clone.tool_command(TEST).envs(variable)).exits(*status).says(text).never_says("os error 125");
        Said::by(clone.command(support::cargo()).args(["test", "--quiet"]).envs(variable)).exits(101);
    }
}

#[test]
fn after_a_change_to_sources_or_data() {
    check(&[
        (
            "-- crates/base/src/inner.rs\npub const WORD: &str = \"bad\";",
            TEST_FAILS,
            "app::runs, base, base::doc/base and 1 more: built: source crates/base/src/inner.rs changed",
        ),
        ("-- crates/app/expected.txt\nbad", TEST_FAILS, "built: data crates/app/expected.txt changed"),
        ("-- crates/app/local.toml", TEST_FAILS, "built: undeclared name crates/app/local.toml was added"),
        ("-- crates/apart/tests/new.rs\n#[test] fn fails() { panic!() }", TEST_FAILS, "apart::new: built: no build of"),
        ("-- crates/apart/build.rs\nfn main() { panic!(\"in the script\") }", BUILD_FAILS, "in the script"),
        ("-- crates/app/examples/demo.rs\nfn main() { unknown() }", BUILD_FAILS, "cannot find function `unknown`"),
        ("-- crates/base/src/inner/mod.rs", BUILD_FAILS, "file for module `inner` found at both"),
    ]);
}

#[test]
fn after_a_change_to_what_a_script_or_macro_reads_unannounced() {
    check(&[
        ("-- crates/scripted/word.txt\nbad", TEST_FAILS, "built: source crates/scripted/word.txt changed"),
        ("UNANNOUNCED=bad", TEST_FAILS, "built: variable UNANNOUNCED was added"),
        ("-- crates/listing/cases/two.txt", TEST_FAILS, "built: the names in the folder crates/listing/cases changed"),
        ("ONE_MORE=1", TEST_FAILS, "built: variable ONE_MORE was added"),
    ]);
}

#[test]
fn after_a_change_to_how_all_is_compiled() {
    let (workspace, _) = SEVEN.split_once("-- .gitignore").unwrap();
    let loud = "-- crates/apart/Cargo.toml\n[package]\nname = 'apart'\nedition = '2024'\n\
                [dependencies]\nbase = { path = '../base', features = ['loud'] }";
    check(&[
        (loud, TEST_FAILS, "option `feature=\"loud\"` of the library `base` and the test `base` of `base` was added"),
        (&format!("{workspace}debug-assertions = false"), TEST_FAILS, "built: option `debug-assertions=off`"),
        ("-- .cargo/config.toml\nbuild.rustflags = ['--cfg=bad']", TEST_FAILS, "built: option `--cfg=bad`"),
        ("RUSTFLAGS=--cfg bad", TEST_FAILS, "built: option `bad` was added"),
        ("BAD=1", TEST_FAILS, "built: variable BAD was added"),
    ]);
}

/// A test that passes whether or not the program is there.
fn looks_in_the_profile_for(program: &str) -> String {
    let profile = r#"std::env::current_exe().unwrap().ancestors().find(|it| it.ends_with("debug")).unwrap()"#;
    format!("#[test] fn looks() {{ {profile}.join({program:?}).exists(); }}")
}

#[test]
fn a_program_that_was_not_built_is_still_a_touch() {
    let Some(origin) = Origin::passed(SEVEN) else { return };
    let looks = looks_in_the_profile_for("app");
    let clone = origin.clone_with(&format!("-- crates/apart/src/lib.rs\n{looks}"));
    clone.tool(TEST).exits(TEST_FAILS).says("//crates/app");
    assert!(!clone.root.join("target/debug/app").exists());
}

#[test]
fn a_new_program_reruns_a_target_that_looked_for_it() {
    let looks = looks_in_the_profile_for("examples/late");
    let Some(origin) = Origin::passed(&format!("{SEVEN}-- crates/apart/src/lib.rs\n{looks}")) else { return };
    origin
        .clone_with("-- crates/leaf/examples/late.rs\nfn main() {}")
        .tool(TEST)
        .exits(TEST_FAILS)
        .says("examples/late");
}

#[test]
fn a_failure_under_no_cache_reaches_other_checkouts() {
    let flaky = r#"#[test] fn is_early() { assert!(std::fs::read_to_string("/proc/self/oom_score_adj").unwrap().trim() != "777"); }"#;
    let Some(origin) = Origin::passed(&format!("{SEVEN}-- crates/apart/src/lib.rs\n{flaky}")) else { return };
    let unlucky =
        |clone: &Project, more| clone.tool_after("echo 777 > /proc/self/oom_score_adj", &format!("{TEST} {more}"));
    unlucky(&origin.clone_with(""), "").exits(0);
    unlucky(&origin.clone_with(""), "--no-cache").exits(TEST_FAILS);
    unlucky(&origin.clone_with(""), "").exits(TEST_FAILS).says("built: it has failed with these inputs");
}

#[test]
fn a_look_for_a_library_that_was_not_built_fails_with_the_tag_to_add() {
    if crate::support::is_new_layout() {
        return crate::support::skipped("no library stands beside a test in the new layout");
    }
    let shared = "-- crates/leaf/Cargo.toml\n[package]\nname = 'leaf'\nedition = '2024'\n[lib]\ncrate-type = ['dylib']\n-- crates/leaf/src/lib.rs\n-- crates/leaf/tests/links.rs";
    let Some(origin) = Origin::passed(&format!("{SEVEN}{shared}")).filter(|_| crate::support::tells_names()) else {
        return;
    };
    let looks =
        r#"#[test] fn skips_itself() { std::env::current_exe().unwrap().with_file_name("libleaf.so").exists(); }"#;
    let clone = origin.clone_with(&format!("-- crates/apart/src/lib.rs\n{looks}"));
    clone
        .tool(TEST)
        .exits(TEST_FAILS)
        .says("it looked for target/debug/deps/libleaf.so")
        .says("uses-cargo")
        .never_says("Compiling leaf");
}

#[test]
fn a_filter_leaves_examples_out_as_it_does_under_cargo() {
    let files = "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n-- src/lib.rs\n#[test] fn one() {}\n-- examples/demo.rs\nbroken";
    let Some(origin) = crate::support::can_trace().then(|| Origin::new(files)) else { return };
    origin.project.tool("test --build needed -j1 one").exits(0);
    origin.project.cargo("test one").exits(0);
}
