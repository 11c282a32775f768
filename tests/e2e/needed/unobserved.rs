//! What cannot be observed is run, and then counts by the bytes that it made.

use super::fixture::{Origin, SEVEN, TEST, expect_work, targets};
use crate::support::{Project, Said, can_trace};

/// A package with this build script, whose test passes if the script has written `good`.
pub(super) fn scripted(main: &str, declared: &str) -> Option<Origin> {
    can_trace().then(|| {
        Origin::new(&format!(
            r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
doctest = false
[profile.dev]
debug = false
[workspace.metadata.runfiles]
build = "needed"
path-independent = true
{declared}
-- word.txt
good
-- src/lib.rs
#[test] fn is_good() {{ assert_eq!(include_str!(concat!(env!("OUT_DIR"), "/word")).trim(), "good"); }}
-- build.rs
#![allow(unused)]
use std::{{env, fs, process::Command}};
fn main() {{
    let out = env::var("OUT_DIR").unwrap() + "/word";
    {main}
}}"#
        ))
    })
}

pub(super) const COPIES: &str = r#"println!("cargo::rerun-if-changed=build.rs"); fs::copy("word.txt", &out).unwrap();"#;

#[test]
fn what_plain_cargo_compiled_is_not_vouched_for() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let kept = origin.clone_with("");
    kept.cargo("test --no-run").exits(0);
    // Cargo does not run the script again, and the tool has not seen what it read.
    kept.write("word.txt", "bad\n");
    kept.tool(TEST).exits(0).says("was made by a Cargo that was not observed").never_says("Compiling");
    assert_eq!(targets(&kept.tool(TEST).exits(0), "cached", true), ["app"]);
    origin.clone_with("-- word.txt\nbad").tool(TEST).exits(3);
}

#[test]
fn what_fix_compiled_is_known_in_a_fresh_clone() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let kept = origin.clone_with("");
    kept.tool("fix").exits(0);
    kept.append("Cargo.toml", "# A remark.");
    Said::by(kept.tool_command(TEST).env("UNREAD", "1")).exits(0);
    let clone = origin.clone_with("");
    expect_work(&clone, clone.tool(TEST), &[], &[]);
}

#[test]
fn every_variable_counts_for_a_script_that_may_read_any() {
    for main in [
        r#"Command::new("sh").args(["-c", "echo ${WORD:-good} > $0", &out]).status().unwrap();"#,
        r#"fs::write(out, env::vars().find(|(name, _)| name == "WORD").map_or("good".into(), |found| found.1)).unwrap();"#,
    ] {
        let Some(origin) = scripted(main, "") else { return };
        origin.clone_with("").tool(TEST).exits(0);
        let clone = origin.clone_with("");
        expect_work(&clone, clone.tool(TEST), &[], &[]);
        Said::by(origin.clone_with("").tool_command(TEST).env("WORD", "bad")).exits(3).says("may read any");
    }
}

#[test]
fn a_temporary_file_counts_only_if_it_is_read_before_it_is_written() {
    let probe = r#"let file = env::temp_dir().join("probe"); file.exists();"#;
    for (more, is_built) in [("", false), ("let _ = fs::read(&file);", true)] {
        let Some(origin) = scripted(&format!(r#"{COPIES} {probe} {more} fs::write(file, "").unwrap();"#), "") else {
            return;
        };
        origin.project.write("../tmp/probe", "");
        let test = || {
            Said::by(origin.clone_with("").tool_command(TEST).env("TMPDIR", origin.project.outside.join("tmp")))
                .exits(0)
        };
        test();
        assert_eq!(test().stderr.contains("Compiling"), is_built, "{more}");
    }
}

#[test]
fn a_script_that_uses_the_network_always_runs_and_counts_by_what_it_made() {
    let Some(origin) = scripted(&format!(r#"{COPIES} std::net::UdpSocket::bind("127.0.0.1:0").unwrap();"#), "") else {
        return;
    };
    origin.clone_with("").tool(TEST).exits(0).says("the run of the build script of `app` used the host's network");
    let clone = origin.clone_with("");
    expect_work(&clone, clone.tool(TEST), &[], &[]).says("Compiling app");
    origin.clone_with("-- word.txt\nbad").tool(TEST).exits(3);
}

#[test]
fn data_that_a_script_writes_into_the_workspace_is_there_for_the_test() {
    let main = format!(r#"{COPIES} fs::create_dir_all("cases").unwrap(); fs::write("cases/made.txt", "").unwrap();"#);
    let lists = "-- tests/lists.rs\n#[test] fn finds() { std::fs::read(\"cases/made.txt\").unwrap(); }";
    let Some(origin) = scripted(&main, "[package.metadata.runfiles.test.lists]\ndata = ['cases/*.txt']") else {
        return;
    };
    for (files, why) in [("", "the data is not there yet"), ("\n-- cases/kept.txt", "wrote cases")] {
        origin.clone_with(&format!("{lists}{files}")).tool(TEST).exits(0).says("everything is built").says(why);
    }
}

#[test]
fn a_file_beside_the_checkout_counts_beside_each() {
    let Some(origin) = scripted(r#"fs::copy("../beside.txt", out).unwrap();"#, "") else { return };
    origin.clone_with("-- ../beside.txt\ngood").tool(TEST).exits(0);
    origin.clone_with("-- ../beside.txt\nbad").tool(TEST).exits(3);
}

#[test]
fn a_line_of_a_script_fails_once_its_target_is_gone() {
    let Some(origin) = scripted(&format!(r#"{COPIES} println!("cargo::rustc-link-arg-tests=-s");"#), "") else {
        return;
    };
    origin.clone_with("-- tests/one.rs").tool(TEST).exits(0);
    origin.clone_with("").tool(TEST).exits(1).says("does not have a test target");
}

#[test]
fn the_user_s_wrapper_and_linker_are_used_and_count() {
    let Some(origin) = scripted(COPIES, "") else { return };
    let tools = origin.project.beside("tools");
    let log = origin.project.outside.join("log");
    tools.script("wrapper", &format!("echo \"$3\" >> {}; exec \"$@\"", log.display()));
    tools.script("linker", "exec cc \"$@\"");
    let test = || {
        let mut command = origin.clone_with("").tool_command(TEST);
        let flags = format!("-Clinker={}", tools.root.join("linker").display());
        Said::by(command.env("RUSTC_WRAPPER", tools.root.join("wrapper")).env("RUSTFLAGS", flags))
    };
    test().exits(0);
    assert!(std::fs::read_to_string(&log).unwrap().contains("build_script_build\n"));
    assert_eq!(targets(&test().exits(0), "built", false), ["app"]);
    tools.script("linker", "exit 1");
    test().exits(1).says("linking with");
}

#[test]
fn what_has_changed_since_a_build_under_no_cache_is_not_vouched_for() {
    let Some(origin) = scripted(&COPIES.replace("word.txt", "words/word.txt"), "") else { return };
    let kept = origin.clone_with("-- words/word.txt\ngood\n-- next/word.txt\nbad");
    kept.tool("test --no-cache").exits(0);
    for (from, to) in [("words", "old"), ("next", "words")] {
        std::fs::rename(kept.root.join(from), kept.root.join(to)).unwrap();
    }
    kept.tool(TEST).exits(3);
    origin.clone_with("-- words/word.txt\nbad").tool(TEST).exits(3);

    let files = "-- words/word.txt\ngood";
    let kept = origin.clone_with(files);
    kept.tool("test --no-cache").exits(0);
    kept.script("../wrapper", "case $3 in app) exit 1;; esac; exec \"$@\"");
    let wrapped =
        |clone: &Project| Said::by(clone.tool_command(TEST).env("RUSTC_WRAPPER", kept.root.with_file_name("wrapper")));
    wrapped(&kept).exits(0);
    wrapped(&origin.clone_with(files)).exits(1);
}

#[test]
fn no_target_is_reported_twice_where_a_macro_writes_another_target_s_data() {
    let writes = r#"#[proc_macro]
        pub fn count(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
            std::fs::copy("crates/listing/cases/one.txt", "crates/app/expected.txt").unwrap();
            "1".parse().unwrap()
        }"#;
    let Some(origin) = Origin::passed(SEVEN) else { return };
    let files = format!("-- crates/macros/src/lib.rs\n{writes}\n-- crates/listing/cases/one.txt\nbad");
    let clone = origin.clone_with(&files);
    let said = clone.tool(&format!("{TEST} --junit ../report.xml")).exits(3).says("wrote crates/app/expected.txt");
    assert_eq!(["test-started", "test-finished"].map(|kind| said.events(kind).len()), [7, 7], "{said}");
    assert_eq!(clone.read("../report.xml").matches("<testsuite ").count(), 7);
    origin.clone_with(&files).tool(TEST).exits(3).says("wrote crates/app/expected.txt").never_says("skipped\",");
}

#[test]
fn a_script_that_cannot_work_under_the_tracer_runs_again_without() {
    let traces = r#"unsafe extern "C" { safe fn ptrace(request: i32, pid: i32, address: usize, data: usize) -> i64; }
        let mut child = Command::new("true");
        unsafe { std::os::unix::process::CommandExt::pre_exec(&mut child, || std::process::exit(ptrace(0, 0, 0, 0) as i32)) };
        assert!(child.status().unwrap().success());"#;
    let Some(origin) = scripted(&format!("{COPIES} {traces}"), "") else { return };
    for scope in ["needed", "all"] {
        origin.clone_with("").tool(&format!("{TEST} --build {scope}")).exits(0).never_says("panicked");
    }
}
