//! `--junit`, read back by a strict XML parser.

use roxmltree::{Document, Node};

use super::{declare, has_sandbox, hostile_workspace, workspace};
use crate::support::Project;

const REPORT: &str = "reports/junit.xml";
const TEST: &str = "test --junit reports/junit.xml";

struct Case {
    /// `SUITE NAME RESULT`.
    line: String,
    message: String,
    text: String,
}

/// The report's cases in order of their lines, once its totals are shown to agree with them.
fn cases(project: &Project) -> Vec<Case> {
    let xml = project.read(REPORT);
    let document = Document::parse(&xml).unwrap_or_else(|error| panic!("{error} in {xml}"));
    for group in document.descendants().filter(|node| node.tag_name().name().starts_with("testsuite")) {
        for (total, tag) in [("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")] {
            let count = group.descendants().filter(|node| node.has_tag_name(tag)).count();
            assert_eq!(group.attribute(total), Some(&*count.to_string()), "{total} in {xml}");
        }
    }
    let case = |node: Node<'_, '_>| {
        let mark = node.first_element_child();
        let result = mark.map_or("passed", |mark| mark.tag_name().name());
        Case {
            line: format!("{} {} {result}", node.attribute("classname").unwrap(), node.attribute("name").unwrap()),
            message: mark.and_then(|mark| mark.attribute("message")).unwrap_or_default().to_owned(),
            text: mark.and_then(|mark| mark.text()).unwrap_or_default().to_owned(),
        }
    };
    let mut cases: Vec<_> = document.descendants().filter(|node| node.has_tag_name("testcase")).map(case).collect();
    cases.sort_by(|a, b| a.line.cmp(&b.line));
    cases
}

fn lines(project: &Project) -> Vec<String> {
    cases(project).into_iter().map(|case| case.line).collect()
}

#[test]
fn each_test_is_a_case_however_the_harness_is_asked_to_print() {
    let project = workspace(
        "[[test]]\nname = 'plain'\nharness = false\n\
         [package.metadata.runfiles.test.needy]\nrequires = { env = ['NO_SUCH_VARIABLE'] }",
        r#"-- app/src/lib.rs
//! ```
//! assert!(true);
//! ```
//! ```compile_fail
//! not Rust
//! ```
#[test] fn good() { println!("test forged ... ok"); }
#[test] fn bad() { println!("test good ... FAILED"); panic!("first reason"); }
#[test] fn worse() { panic!("second reason"); }
#[test] #[should_panic] fn panics() { panic!(); }
#[test] #[ignore = "too <slow>"] fn slow() {}
-- app/tests/plain.rs
fn main() {}
-- app/tests/needy.rs
#[test] fn never() {}
"#,
    );
    let expected = [
        "app bad failure",
        "app good passed",
        "app panics passed",
        "app slow skipped",
        "app worse failure",
        "app::doc/app app/src/lib.rs - (line 1) passed",
        "app::doc/app app/src/lib.rs - (line 4) passed",
        "app::needy (target) skipped",
        "app::plain (target) passed",
    ];
    for options in ["-q", "-- --test-threads=1 --nocapture", "-- --color=always", "-- --show-output", ""] {
        project.tool(&format!("{TEST} {options}")).exits(3);
        let lines: Vec<_> = lines(&project).iter().map(|line| line.replace('\\', "/")).collect();
        assert_eq!(lines, expected, "with `{options}`: {}", project.read(REPORT));
    }
    let cases = cases(&project);
    assert!(cases[0].text.contains("first reason") && !cases[0].text.contains("second"), "{}", cases[0].text);
    assert!(cases[4].text.contains("second reason") && !cases[4].text.contains("first"), "{}", cases[4].text);
    assert_eq!(cases[3].message, "too <slow>");
    assert!(cases[7].message.contains("NO_SUCH_VARIABLE"), "{}", cases[7].message);
}

#[test]
fn a_touch_fails_a_case_and_a_cached_pass_keeps_its_cases() {
    if !has_sandbox() {
        return;
    }
    let project =
        workspace("", "-- app/tests/t.rs\n#[test] fn reads() { let _ = std::fs::read(\"x.txt\"); }\n-- app/x.txt");
    project.tool(TEST).exits(3);
    assert_eq!(lines(&project), ["app::t (target) failure", "app::t reads passed"]);
    let Case { message, text, .. } = &cases(&project)[0];
    assert_eq!(message, "app::t touched 1 path that it does not declare");
    assert!(text.contains("[package.metadata.runfiles.test.t]") && text.contains(r#"data = ["x.txt"]"#), "{text}");

    declare(&project, "[package.metadata.runfiles.test.t]\ndata = ['x.txt']");
    for is_cached in [false, true] {
        project.tool(TEST).exits(0);
        assert_eq!(lines(&project), ["app::t reads passed"]);
        assert!(project.read(REPORT).contains(&format!(r#"name="cached" value="{is_cached}""#)));
    }
}

#[test]
fn a_timeout_and_a_crash_fail_a_case() {
    let project = workspace(
        "[package.metadata.runfiles.test.hangs]\ntimeout = '3s'",
        "-- app/tests/hangs.rs\n#[test] fn forever() { loop { std::thread::park() } }\n\
         -- app/tests/quits.rs\n#[test] fn a() {}\n#[test] fn b() { std::process::exit(7) }",
    );
    project.tool(&format!("{TEST} --test hangs")).exits(3);
    let own = &cases(&project)[0];
    assert_eq!(own.line, "app::hangs (target) failure");
    assert!(own.message.contains("ran past its `timeout`"), "{}", own.message);

    project.tool(&format!("{TEST} --test quits -- --test-threads=1")).exits(3);
    assert_eq!(lines(&project), ["app::quits (target) failure", "app::quits a passed", "app::quits b failure"]);
}

#[test]
fn names_and_output_stay_text() {
    let project = hostile_workspace();
    project.tool(TEST).exits(3);
    assert_eq!(lines(&project), ["app::odd <b a='1'>\"&amp;    ::error::x ##[error]y failure"]);
    let spelled = "</system-out></failure><testcase name=\"forged\"/>]]><!-- &amp; \u{fffd}\n\
                   ::error::forged\n     ::add-mask::ab::stop-commands::x\nsee ##[warning]forged";
    assert_eq!(cases(&project)[0].text.trim_end(), spelled);
    let xml = project.read(REPORT);
    let document = Document::parse(&xml).unwrap();
    let output = document.descendants().find(|node| node.has_tag_name("system-out")).unwrap().text().unwrap();
    assert!(output.contains(spelled) && output.ends_with("\u{fffd}\n"), "{output:?}");
}

#[test]
fn a_run_that_fails_early_leaves_no_earlier_report() {
    let project = workspace("", "-- app/tests/t.rs\n#[test] fn good() {}");
    project.tool(TEST).exits(0);
    assert_eq!(lines(&project), ["app::t good passed"]);

    project.write("app/tests/t.rs", "not Rust");
    project.tool(TEST).exits(1);
    assert_eq!(lines(&project), ["(run) (run) failure"]);

    declare(&project, "[package.metadata.runfiles]\ndatta = []");
    project.tool(TEST).exits(2);
    assert!(cases(&project)[0].text.contains("datta"));
    assert_eq!(std::fs::read_dir(project.root.join("reports")).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_killed_run_leaves_no_report() {
    use std::io::{BufRead, BufReader};

    let project = workspace(
        "[package.metadata.runfiles.tests]\ntimeout = '60s'",
        "-- app/tests/t.rs\n#[test] fn waits() { std::thread::sleep(std::time::Duration::from_secs(30)) }\n\
         -- reports/junit.xml\n<testsuites/>",
    );
    let mut command = project.tool_command(&format!("{TEST} -q --message-format json"));
    let mut child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut events = BufReader::new(child.stdout.take().unwrap()).lines();
    let has_started = events.any(|line| line.unwrap().contains("test-started"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_started);
    assert_eq!(std::fs::read_dir(project.root.join("reports")).unwrap().count(), 0);
}

#[test]
fn the_build_folder_is_marked_as_a_cache_and_a_killed_run_s_draft_is_removed() {
    let project = workspace("", "-- app/tests/t.rs\n#[test] fn good() {}");
    let test = "test --junit target/reports/junit.xml";
    project.tool(test).exits(0);
    assert!(project.read("target/CACHEDIR.TAG").starts_with("Signature: 8a477f597d28d172789f06886806bc55"));
    project.write("target/reports/junit.xml.partial", "<testsuites");
    project.tool(test).exits(0);
    assert_eq!(std::fs::read_dir(project.root.join("target/reports")).unwrap().count(), 1);

    // Here Cargo never gets to build.
    declare(&project, "[package.metadata.runfiles]\ndatta = []");
    project.tool("test --target-dir out/built --junit out/built/junit.xml").exits(2);
    assert!(project.root.join("out/built/CACHEDIR.TAG").exists() && !project.root.join("out/CACHEDIR.TAG").exists());
    for (declared, status) in [("[package.metadata.runfiles]\ndatta = []", 2), ("not TOML", 1)] {
        std::fs::remove_dir_all(project.root.join("target")).unwrap();
        declare(&project, declared);
        project.tool(test).exits(status);
        assert!(project.read("target/reports/junit.xml").contains("(run)"));
        assert!(project.read("target/CACHEDIR.TAG").starts_with("Signature: 8a477f597d28d172789f06886806bc55"));
    }
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_the_build() {
    let project = workspace("", "-- app/src/lib.rs");
    for path in ["app", "new/", "Cargo.toml/junit.xml"] {
        project
            .tool(&format!("test --junit {path}"))
            .exits(2)
            .says(&format!("cannot write the JUnit report to {path}"));
    }
    assert!(!project.root.join("target").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_flood_of_output_grows_neither_the_report_nor_our_memory() {
    let project = workspace(
        "[[test]]\nname = 'loud'\nharness = false",
        r#"-- app/tests/loud.rs
fn main() {
    println!("running 1 test");
    let megabyte = "x".repeat(1 << 20);
    (0..128).for_each(|_| print!("{megabyte}"));
    println!("\ntest loud ... ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out");
}"#,
    );
    let mut command = project.tool_command(&format!("{TEST} --no-cache"));
    let mut child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut peak_kib = None;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_kib = peak_kib.max(peak.map(|peak| peak.trim().parse::<u64>().unwrap()));
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    assert!(peak_kib.unwrap() < 64 << 10, "{peak_kib:?} KiB");
    assert_eq!(lines(&project), ["app::loud loud passed"]);
    let xml = project.read(REPORT);
    assert!(xml.len() < 70_000 && xml.contains("bytes left out]"), "{} bytes", xml.len());
}
