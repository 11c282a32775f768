//! `shards`: one target as several runs, in which each test runs once.
#![cfg(target_os = "linux")]

use serde_json::json;

use crate::daily::fixture::package;
use crate::support::{Project, backends, has_namespaces, with_enough_time};

/// Each test saves the name of its process's first test, which tells the shards apart.
const TESTS: &str = r#"-- tests/many.rs
use std::{env, fs, io::Write};
fn note(name: &str) {
    let first = env::args().skip_while(|word| word != "--").nth(1).unwrap_or_default();
    let path = format!("{}/{name}", env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap());
    fs::File::create_new(path).unwrap().write_all(first.as_bytes()).unwrap();
    match env::var("ODD").as_deref() {
        Ok("fails") if name == "b" => panic!("b is wrong"),
        Ok("writes") => panic!("{:?}", fs::write(format!("{name}.new"), "")),
        Ok("aborts") if name == "a" => std::process::abort(),
        Ok("touches") if name == "c" => drop(fs::read("undeclared.txt")),
        Ok("hangs") if name.starts_with('a') => loop { std::thread::park() },
        _ => {}
    }
}
macro_rules! tests { ($($name:ident)*) => { $(#[test] fn $name() { note(stringify!($name)) })* } }
tests!(a ab abc b c);
#[test] #[ignore] fn slow() { note("slow") }
-- undeclared.txt
"#;

fn project() -> Project {
    package("[package.metadata.runfiles.tests]\nshards = 3", TESTS)
}

/// The tests that ran, each with the first of its shard.
fn ran(project: &Project) -> String {
    let folder = project.root.join("target/runfiles/outputs/app.many");
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    Vec::from_iter(names.iter().map(|name| format!("{name}:{}", std::fs::read_to_string(folder.join(name)).unwrap())))
        .join(" ")
}

#[test]
fn each_test_runs_once_and_the_counts_are_those_of_one_run() {
    let project = project();
    for backend in backends() {
        for (arguments, expected, [passed, ignored, filtered_out]) in [
            ("", "a:a ab:ab abc:abc b:a c:ab", [5, 1, 0]),
            ("b", "ab:ab abc:abc b:b", [3, 0, 3]),
            ("-- --exact a c --skip b", "a:a c:c", [2, 0, 4]),
            ("-- --include-ignored --skip b -q -- a c slow", "a:a c:c slow:slow", [3, 0, 3]),
            ("-- --ignored", "slow:", [1, 0, 5]),
        ] {
            for is_cached in [false, true] {
                let said =
                    project.tool(&format!("test --message-format json --sandbox {backend} {arguments}")).exits(0);
                let verdict = said.verdict("app::many");
                let counts = json!({ "passed": passed, "failed": 0, "ignored": ignored, "filtered_out": filtered_out });
                assert_eq!((&verdict["tests"], &verdict["cached"]), (&counts, &is_cached.into()), "{said}");
                assert_eq!((ran(&project), said.events("test-finished").len()), (expected.to_owned(), 1), "{said}");
            }
        }
    }
}

#[test]
fn one_bad_shard_fails_the_target_and_the_others_still_count() {
    let project = project();
    if backends().is_empty() {
        return;
    }
    let run = |odd: &str| {
        project.tool(&format!("test --message-format json --junit report.xml --test-env ODD={odd}")).exits(3)
    };
    let verdict = run("fails").says("b is wrong").verdict("app::many");
    assert_eq!(verdict["tests"], json!({ "passed": 4, "failed": 1, "ignored": 1, "filtered_out": 0 }));
    let report = project.read("report.xml");
    let report = roxmltree::Document::parse(&report).unwrap();
    let cases = || report.descendants().filter(|node| node.has_tag_name("testcase"));
    let failed = cases().filter(|case| case.children().any(|inner| inner.has_tag_name("failure")));
    assert_eq!((cases().count(), Vec::from_iter(failed.map(|case| case.attribute("name").unwrap()))), (6, vec!["b"]));

    if has_namespaces() {
        run("writes").says("a.new").says("ab.new").says("abc.new");
    }
    assert_eq!(run("aborts").says("SIGABRT").verdict("app::many")["tests"]["passed"], 3);
    assert_eq!(run("touches").verdict("app::many")["undeclared"], json!(["undeclared.txt"]));
    with_enough_time(|seconds| {
        let verdict = run(&format!("hangs --timeout {seconds} -j 3 -- --test-threads 1")).verdict("app::many");
        verdict["status"] == "timed-out" && verdict["running"] == json!(["a", "ab", "abc"])
    });
}

#[test]
fn another_harness_runs_once_and_whole() {
    let declared = "[[test]]\nname = 'own'\nharness = false\n[package.metadata.runfiles.tests]\nshards = 3";
    let main = r#"fn main() { assert_eq!(std::env::args().count(), 1); std::fs::File::create_new("ran").unwrap(); }"#;
    let project = package(declared, &format!("-- tests/own.rs\n{main}"));
    project.tool("test --explain --sandbox none").exits(0).says("not split into shards: only Rust's own harness");
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_program_prints_before_its_harness_is_not_taken_for_a_name() {
    let files = r#"-- src/lib.rs
extern "C" fn greet() { std::io::Write::write_all(&mut std::io::stderr(), b"mode: test\nloading").unwrap() }
#[used] #[unsafe(link_section = ".init_array")] static GREET: extern "C" fn() = greet;
#[test] fn one() {}
#[test] fn two() {}
#[test] fn three() {}"#;
    let project = crate::daily::fixture::package("[package.metadata.runfiles.tests]\nshards = 2", files);
    project.tool("test --lib --verbose").exits(0).says("shard 2 of 2").says("app: 3 passed");
}
