//! Retries and repetitions.

use super::fixture::package;
use crate::support::{Project, Said, backends};

/// It counts its runs beside the workspace, and fails in those that its argument names.
const COUNTS: &str = r#"-- tests/counts.rs
#[test] fn steady() {}
#[test] fn unsteady() {
    let run = std::fs::read_to_string("../runs").unwrap_or_default() + "x";
    std::fs::write("../runs", &run).unwrap();
    assert!(!std::env::var("FAILING").unwrap().contains(&run.len().to_string()), "bad luck in run {}", run.len());
}"#;

fn counted(project: &Project, failing: &str, more: &str) -> (Said, [u64; 2]) {
    let _ = std::fs::remove_file(project.outside.join("runs"));
    let said =
        project.tool(&format!("test --test-env FAILING={failing} --junit ../report.xml --message-format json {more}"));
    let runs = ["runs", "failed_runs"].map(|field| said.verdict("app::counts")[field].as_u64().unwrap());
    assert_eq!(project.read("../runs").len() as u64, runs[0], "{said}");
    (said, runs)
}

#[test]
fn a_late_pass_is_flaky_in_every_report() {
    let project = package("[package.metadata.runfiles.tests]\ntags = ['no-sandbox']\nretries = 2", COUNTS);
    let (said, runs) = counted(&project, "12", "");
    assert_eq!((runs, &said.verdict("app::counts")["flaky"]), ([3, 2], &true.into()));
    assert_eq!(
        (&said.verdict("app::counts")["status"], &said.events("run-finished")[0]["flaky"]),
        (&"passed".into(), &1.into())
    );
    said.exits(0).says("TRY 2 FAIL").says("bad luck in run 1").says("FLAKY").says("1 passed (1 flaky)");
    let report = project.read("../report.xml");
    let document = roxmltree::Document::parse(&report).unwrap();
    let earlier: Vec<_> = document.descendants().filter(|node| node.has_tag_name("flakyFailure")).collect();
    assert!(earlier.iter().all(|node| node.parent().unwrap().attribute("name") == Some("unsteady")));
    assert!(
        earlier.len() == 2 && earlier[1].text().unwrap().contains("bad luck in run 2") && !report.contains("<failure")
    );

    let (said, runs) = counted(&project, "123", "");
    assert_eq!((runs, &said.exits(3).verdict("app::counts")["flaky"]), ([3, 3], &false.into()));
    assert_eq!(project.read("../report.xml").matches("<rerunFailure").count(), 2);
    assert_eq!(counted(&project, "1", "--retries 0").1, [1, 1]);
    assert_eq!(counted(&project, "123", "--retries 5").1, [4, 3]);
    assert_eq!(counted(&project, "2", "").1, [1, 0]);
}

#[test]
fn a_retry_runs_only_the_failed_tests_and_a_late_pass_can_fail_the_run() {
    let project = package("[package.metadata.runfiles.tests]\ntags = ['no-sandbox']\nretries = 2", COUNTS);
    project
        .append("tests/counts.rs", "#[test] #[ignore] fn idle() {}\n#[test] fn unsteady_not() { println!(\"once\") }");
    let (said, _) = counted(&project, "12", "-- --show-output --skip other");
    assert_eq!(said.stderr.matches("test steady ... ok").count(), 1, "{said}");
    assert_eq!(said.stderr.matches("test unsteady_not ... ok").count(), 1, "{said}");
    let counts = serde_json::json!({ "passed": 3, "failed": 0, "ignored": 1, "filtered_out": 0 });
    assert_eq!(said.exits(0).verdict("app::counts")["tests"], counts);
    let report = project.read("../report.xml");
    assert_eq!([report.matches("<testcase").count(), report.matches("<skipped").count()], [4, 1], "{report}");

    let (said, runs) = counted(&project, "1", "--flaky-result fail");
    let verdict = said.exits(3).says("passed only when it was retried").verdict("app::counts");
    assert_eq!((runs, &verdict["status"], &verdict["flaky"]), ([2, 1], &"failed".into(), &true.into()));
    assert!(project.read("../report.xml").contains("<failure"));
    counted(&project, "9", "--flaky-result fail").0.exits(0);

    // After a crash, the harness has not said which tests failed.
    project.write(
        "tests/counts.rs",
        project
            .read("tests/counts.rs")
            .replace("assert!(", "assert!(run.len() > 1 || { std::process::abort() }, \"\"); assert!("),
    );
    let (said, _) = counted(&project, "9", "-- --test-threads=1 --show-output");
    assert_eq!(said.exits(0).stderr.matches("test steady ... ok").count(), 2);
}

#[test]
fn a_repetition_fails_if_any_run_does_and_shows_the_first_that_did() {
    let project = package("[package.metadata.runfiles.tests]\ntags = ['no-sandbox']\nretries = 2", COUNTS);
    let (said, runs) = counted(&project, "24", "--repeat 5");
    assert_eq!(runs, [5, 2]);
    said.exits(3).says("failed in 2 of 5 runs").says("bad luck in run 2").never_says("bad luck in run 4");
    assert_eq!(counted(&project, "2", "--repeat 5 --fail-fast").1, [2, 1]);
    counted(&project, "9", "--repeat 3").0.exits(0).says("in each of 3 runs");
    project.tool("test --repeat 2 --retries 1").exits(2);
    project.tool("test --repeat 0").exits(2);
}

#[test]
fn a_flaky_pass_is_not_kept_and_a_failed_repetition_evicts_one() {
    let tosses = r#"-- tests/tosses.rs
#[test] fn tosses() { assert!(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 2 == 0) }"#;
    let project = package("[workspace.metadata.runfiles]\nbuild = 'needed'", tosses);
    if backends().is_empty() {
        return;
    }
    // Each argument has a key of its own, and the chance that none of them gives what is wanted is negligible.
    let run = |more: &str, key: u32| {
        project.tool(&format!("test --message-format json {more} -- --skip {key}")).verdict("app::tosses")
    };
    let flaky = (0..60).find(|key| run("--retries 60", *key)["flaky"] == true).unwrap();
    assert_eq!(run("--retries 60", flaky)["cached"], false);
    let steady = (100..160).find(|key| run("", *key)["status"] == "passed").unwrap();
    assert_eq!(run("--retries 3", steady)["cached"], true);
    assert_eq!(run("--repeat 60 --fail-fast", steady)["status"], "failed");
    assert_eq!(run("", steady)["cached"], false);
}

#[test]
fn a_touch_is_never_retried() {
    let project =
        package("", "-- tests/touches.rs\n#[test] fn touches() { std::fs::read(\"secret\").unwrap(); }\n-- secret");
    for backend in backends() {
        let said = project.tool(&format!("test --retries 3 --sandbox {backend} --message-format json")).exits(3);
        assert_eq!(said.never_says("TRY").verdict("app::touches")["runs"], 1);
    }
}
