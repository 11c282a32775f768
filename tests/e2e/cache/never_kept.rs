//! The results that are never kept, and the reason that `--explain` gives for each.

use super::fixture::{HOLD, Held, backend_works, expect_explained, expect_ran, in_own_namespace, json, package};
use crate::support::{Said, has_namespaces};

#[test]
fn failures_tags_and_coverage() {
    if !backend_works() {
        return;
    }
    let project = package(&[
        ("fails", "", "panic!();"),
        ("no_cache", r#"tags = ["no-cache"]"#, ""),
        ("no_sandbox", r#"tags = ["no-sandbox"]"#, ""),
        ("plain", "", r#"println!("{}", "x".repeat(5000));"#),
        ("requires_network", r#"tags = ["requires-network"]"#, ""),
        ("touches", "", r#"Path::new("data.txt").exists();"#),
        ("uses_cargo", r#"tags = ["uses-cargo"]"#, ""),
    ]);
    let reasons = [
        ("app::fails", "not kept: *pass*"),
        ("app::no_cache", "not kept: *no-cache*"),
        ("app::no_sandbox", "not kept: *sandbox*"),
        ("app::requires_network", "not kept: *requires-network*"),
        ("app::touches", "not kept: *pass*"),
        ("app::uses_cargo", "not kept: *uses-cargo*"),
    ];
    project.tool(&json("")).exits(3);
    let said = project.tool(&json("")).exits(3);
    expect_ran(&said, &reasons.map(|(id, _)| id), "a first run");
    reasons.iter().for_each(|(id, reason)| expect_explained(&said, id, reason));

    let plain = || project.tool_command(&json("--test plain"));
    let mut covered = plain();
    let mut too_large = plain();
    covered.env("LLVM_PROFILE_FILE", project.root.join("target/%p.profraw"));
    too_large.env("CARGO_RUNFILES_CACHE_LIMIT", "16K").arg("--test-env=ANOTHER=key");
    let bare = project.tool_command("test --sandbox none --explain --message-format json --test plain");
    for (mut command, reason) in [(covered, "*coverage*"), (too_large, "*large*"), (bare, "*sandbox*")] {
        Said::by(&mut command).exits(0);
        let said = Said::by(&mut command).exits(0);
        expect_ran(&said, &["app::plain"], reason);
        expect_explained(&said, "app::plain", &format!("not kept: {reason}"));
    }
}

#[test]
fn a_run_whose_inputs_changed_under_it() {
    if !backend_works() {
        return;
    }

    let project = package(&[("holds", "data = ['data.txt']\nhost-paths = ['../host']", HOLD)]);
    project.add("-- ../host/model.txt\nfirst");
    // A change that is taken back before the end may have been seen all the same.
    for (path, is_taken_back) in [("data.txt", false), ("data.txt", true), ("../host/model.txt", true)] {
        // Each start also shows that the run before it was not kept.
        let held = Held::start(&project, &json(""));
        project.write(path, "other\n");
        if is_taken_back {
            project.write(path, "first\n");
        }
        expect_explained(&held.pass(), "app::holds", "not kept: *changed*");
        project.write(path, "first\n");
    }
    Held::start(&project, &json("")).pass();
    expect_ran(&project.tool(&json("")).exits(0), &[], "an undisturbed run");
}

/// Only the `namespace` backend has evidence that can be lost.
#[test]
fn a_run_whose_evidence_was_lost() {
    if !has_namespaces() {
        return;
    }
    // Remounts the sandbox's overlay on the workspace, which empties its name cache.
    let forget = r#"
        unsafe extern "C" { fn mount(from: usize, at: *const std::ffi::c_char, kind: usize, flags: usize, data: usize) -> i32; }
        assert!(env::var("TEST_TMPDIR").unwrap().starts_with("/tmp/.runfiles-test"), "not in a sandbox");
        assert_eq!(unsafe { mount(0, c".".as_ptr(), 0, 32, 0) }, 0);"#;
    let project = package(&[("forgets", "", forget)]);
    for _ in 0..2 {
        let said = in_own_namespace(&project, "true", "test --sandbox namespace --explain --message-format json");
        expect_ran(&said, &["app::forgets"], "lost evidence");
        expect_explained(&said.exits(0), "app::forgets", "not kept: *lost*");
    }
}
