//! A unit depends on every variable that it could see, and a downloaded one sees those of the job only if it asks.

use super::dependencies::Jobs;
use super::fixture::{Origin, TEST, expect_work};
use super::unobserved::{COPIES, scripted};
use crate::support::{Project, Said, TOOL, can_trace};

#[test]
fn a_download_that_lists_its_variables_is_known_in_the_next_job() {
    let lists = r#"for (name, value) in std::env::vars().filter(|(name, _)| name == "FLAVOUR" || name == "GITHUB_RUN_ID") {
            println!("cargo::rustc-env=WORD={value}"); drop(name);
        }
        assert!(std::process::Command::new("sh").args(["-c", "test -z $GITHUB_RUN_ID"]).status().unwrap().success());
        if let Ok(word) = std::env::var("GITHUB_ACTOR") { println!("cargo::rustc-env=WORD={word}"); }"#;
    let Some(jobs) = Jobs::new(lists) else { return };
    jobs.test(&jobs.clone("job", None), &[("GITHUB_RUN_ID", "1"), ("TERM", "vt100")]).exits(0);
    let job = jobs.clone("job", None);
    expect_work(&job, jobs.test(&job, &[("GITHUB_RUN_ID", "bad"), ("BUILDKITE_JOB_ID", "2")]), &[], &[]);
    jobs.test(&job, &[("FLAVOUR", "bad")]).exits(3).says("may read any");
    jobs.test(&job, &[("GITHUB_ACTOR", "bad")]).exits(3).says("variable GITHUB_ACTOR was added");
}

#[test]
fn a_member_sees_every_variable_but_those_hidden_from_builds() {
    let shell =
        r#"Command::new("sh").args(["-c", "echo ${GITHUB_SHA:-${OUR_CI_WORD:-good}} > $0", &out]).status().unwrap();"#;
    let test = |project: &Project, name| Said::by(project.tool_command(TEST).env(name, "bad"));
    let Some(origin) = scripted(shell, "") else { return };
    test(&origin.project, "GITHUB_SHA").exits(3);

    let Some(origin) = scripted(shell, "hidden-from-builds = ['@ci', 'OUR_CI_*']") else { return };
    test(&origin.project, "GITHUB_SHA").exits(0);
    let clone = origin.clone_with("");
    expect_work(&clone, test(&clone, "OUR_CI_WORD"), &[], &[]).never_says("Compiling");
    clone.write("Cargo.toml", clone.read("Cargo.toml").replace("@ci", "@jobs"));
    clone.tool(TEST).exits(2).says("`@jobs` names no variables");
}

#[test]
fn a_variable_counts_however_it_is_read() {
    let zone = r#"unsafe extern "C" { fn localtime_r(time: &i64, parts: &mut [i32; 16]) -> *const u8; }
        let mut parts = [0; 16]; unsafe { localtime_r(&0, &mut parts) };
        fs::write(out, if parts[2] == 9 { "bad" } else { "good" }).unwrap();"#;
    let renamed = r#"use std::env::vars as all; fs::write(out, if all().any(|it| it.0 == "APP_X") { "bad" } else { "good" }).unwrap();"#;
    let terminal = r#"fs::write(out, env::var("PWD").unwrap_or("good".into())).unwrap();"#;
    for (main, name, value) in [(zone, "TZ", "JST-9"), (renamed, "APP_X", ""), (terminal, "PWD", "/")] {
        let Some(origin) = scripted(main, "") else { return };
        Said::by(origin.clone_with("").tool_command(TEST).env("TZ", "UTC0")).exits(0);
        Said::by(origin.clone_with("").tool_command(TEST).env("TZ", "UTC0").env(name, value)).exits(3);
    }
}

#[test]
fn path_counts_by_the_programs_that_were_looked_for() {
    let asks = r#"if let Ok(said) = Command::new("word-teller").output() { fs::write(&out, said.stdout).unwrap(); }"#;
    let Some(origin) = scripted(&format!("{COPIES} {asks}"), "") else { return };
    let tools = origin.project.beside("tools");
    tools.script("other/unrelated", "");
    tools.script("telling/word-teller", "echo bad");
    let with = |folder: &str| {
        let path = format!("{}:{}", tools.root.join(folder).display(), std::env::var("PATH").unwrap());
        Said::by(origin.project.tool_command("test --build all").env("PATH", path))
    };
    with("empty").exits(0);
    with("other").exits(0).never_says("Compiling");
    with("telling").exits(3);
}

#[test]
fn to_start_the_tool_through_cargo_or_not_changes_nothing() {
    let files = "-- Cargo.toml\n[package]\nname = 'app'\n[lib]\ndoctest = false\n\
                 [workspace.metadata.runfiles]\nbuild = 'needed'\npath-independent = true\n-- src/lib.rs";
    let Some(origin) = can_trace().then(|| Origin::new(files)) else { return };
    let tools = origin.project.outside.join("tools");
    std::fs::create_dir(&tools).unwrap();
    std::os::unix::fs::symlink(TOOL, tools.join("cargo-runfiles")).unwrap();
    let start = |clone: &Project, words: &str| {
        let unset = "unset CARGO LD_LIBRARY_PATH RUSTUP_TOOLCHAIN RUSTUP_TOOLCHAIN_SOURCE RUST_RECURSION_COUNT";
        let line = format!("{unset}; PATH=$PATH:{} exec {words} {TEST}", tools.display());
        Said::by(clone.command("sh").args(["-c", &line]))
    };
    start(&origin.clone_with(""), "cargo runfiles").exits(0);
    let clone = origin.clone_with("");
    expect_work(&clone, start(&clone, "cargo-runfiles"), &[], &[]);
}
