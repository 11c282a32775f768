//! A target that is stopped says how far it had come.

use super::fixture::package;
use crate::support::with_enough_time;

const FILES: &str = r#"-- src/lib.rs
/// ```
/// ```
pub fn first() {}
/// ```
/// loop { std::thread::park() }
/// ```
pub fn second() {}
-- tests/slow.rs
fn hang() { std::io::Write::write_all(&mut std::io::stderr(), b"about to hang\n").unwrap(); loop { std::thread::park() } }
#[test] fn a_passes() {}
#[test] #[ignore] fn b_ignored() {}
#[test] fn c_hangs() { hang() }
#[test] fn d_passes() {}
#[test] fn e_hangs() { hang() }
#[test] fn f_never_starts() {}"#;

#[test]
fn a_timeout_names_the_tests_that_were_running_and_counts_the_others() {
    let project = package("[package.metadata.runfiles.tests]\ntimeout = '1h'", FILES);
    for (id, more, running, passed) in [
        ("app::slow", "-- --test-threads=2", &["c_hangs", "e_hangs"][..], 2),
        ("app::slow", "--quiet -- --test-threads 1", &["c_hangs"], 1),
        ("app::doc/app", "-- --test-threads=2", &["src/lib.rs - second (line 4)"], 1),
    ] {
        with_enough_time(|seconds| {
            let test = format!("test {id} --timeout {seconds} --junit ../report.xml --message-format json {more}");
            let said = project.tool(&test).exits(3);
            let verdict = said.verdict(id);
            assert_eq!(verdict["status"], "timed-out");
            let has_come_far = verdict["tests"]["passed"] == passed;
            if has_come_far {
                assert_eq!(verdict["running"], serde_json::json!(running), "{said}");
                let said = said.says(&format!("still running:\n    {}\n", running.join("\n    ")));
                assert!(id != "app::slow" || said.stderr.contains("about to hang"), "{said}");
                assert_eq!(
                    project.read("../report.xml").matches("while this test was running\">").count(),
                    running.len()
                );
            }
            has_come_far
        });
    }
    project.tool("test --timeout 0").exits(2).says("it is zero");
    project.tool("test --timeout soon").exits(2).says("write it like 90s");
}

#[test]
fn fix_can_be_kept_from_waiting_for_ever() {
    if !crate::support::backends().is_empty() {
        let project = package("", FILES);
        project.tool("fix --test slow --timeout 1 -- --exact c_hangs").exits(3).says("still running:\n    c_hangs");
    }
}
