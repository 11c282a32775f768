//! Genrules that fail, and bad declarations.

use std::fs;
use std::path::Path;

use super::{JSON, declare, expect_ran, finished, seen, workspace};
use crate::support::has_namespaces;

/// A genrule with two outputs, `$0` and `$1` of a script.
fn rule(script: &str) -> String {
    let head = "tests.data = [':pair']\ntests.env.SHOW = 'first.txt'\n[package.metadata.runfiles.genrule.pair]";
    format!("{head}\nouts = ['first.txt', 'second.txt']\ncmd = ['sh', '-c', '{script}', '$(OUTS)']\n")
}

/// Whether a file below `folder` has just this text.
fn holds(folder: &Path, text: &str) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries
        .any(|path| if path.is_dir() { holds(&path, text) } else { fs::read(path).is_ok_and(|b| b == text.as_bytes()) })
}

#[test]
fn a_failure_is_told_and_nothing_of_it_is_kept() {
    if !has_namespaces() {
        return;
    }
    let project = workspace("", "-- app/secret.txt\nsecret");
    let is_kept = || ["w/target/runfiles", "cache"].iter().any(|folder| holds(&project.outside.join(folder), "42\n"));
    let both = "echo 42 > $$0; echo 42 > $$1";
    for (declared, status, told) in [
        (rule(&format!("{both}; expr 1000 + 234; exit 7")), "failed", "1234"),
        (rule("echo 42 > $$0"), "failed", "second.txt"),
        (rule("echo 42 > $$0; mkdir $$1"), "failed", "second.txt"),
        (rule(&format!("{both}; sleep 300")) + "timeout = '200ms'", "timed-out", "//app:pair"),
        (rule(&format!("{both}; cat secret.txt; true")), "failed", r#"srcs = ["secret.txt"]"#),
    ] {
        declare(&project, &declared);
        project.tool("test --sandbox namespace").exits(1).says("//app:pair").says(told);
        let said = project.tool(JSON).exits(1);
        expect_ran(&said, &["//app:pair"]);
        assert_eq!(finished(&said, "//app:pair")["status"], status, "{said}");
        assert!(!is_kept(), "{declared}");
    }
    let said = project.tool("stage-runfiles --message-format json").exits(1);
    assert_eq!(finished(&said, "//app:pair")["undeclared"], serde_json::json!(["app/secret.txt"]));

    project.append("app/Cargo.toml", r#"srcs = ["secret.txt"]"#);
    project.tool(JSON).exits(0);
    assert!(seen(&project) == "42\n" && is_kept());
}

#[test]
fn a_failed_command_stops_those_after_it() {
    let commands = "[['false'], ['touch', '$(OUTS)']]";
    let project = workspace(&format!("data = [':x']\ngenrule.x = {{ outs = ['o'], cmd = {commands} }}"), "");
    project.tool("test").exits(1).says("//app:x");
    declare(&project, "data = [':x']\ngenrule.x = { outs = ['o'], cmd = ['no-such-program'] }");
    project.tool("test").exits(1).says("no-such-program");
}

#[test]
fn no_genrule_runs_until_the_tools_and_archives_of_all_are_there() {
    let project = workspace("", "-- app/examples/broken.rs\nfn main() { broken }");
    let archive = format!("archive.gone = {{ urls = ['file:///gone.tar'], sha256 = '{}' }}", "1".repeat(64));
    project.append("Cargo.toml", &format!("[workspace.metadata.runfiles]\n{archive}"));
    for (fields, told) in [("srcs = [':a', '@gone']", "gone"), ("srcs = [':a'], tools = [':broken']", "broken")] {
        let first = "genrule.a = { outs = ['a'], cmd = ['touch', '$(OUTS)'] }";
        declare(
            &project,
            &format!("tests.data = [':b']\n{first}\ngenrule.b = {{ {fields}, outs = ['b'], cmd = ['true'] }}"),
        );
        let said = project.tool("test --test reads").exits(1).says(told);
        assert!(!said.to_string().contains("//app:a"), "{said}");
    }
}

#[test]
fn bad_declarations_point_at_their_line() {
    let project = workspace("", "-- app/source.txt");
    let other = "\ngenrule.y = { srcs = [':x'], outs = ['p'], cmd = ['true'] }";
    for (fields, more, cause) in [
        ("outs = ['o']", "", "cmd"),
        ("cmd = ['true']", "", "outs"),
        ("outs = ['../../o'], cmd = ['true']", "", "../../o"),
        ("outs = ['o'], cmd = ['echo', '$(bits)']", "", "bits"),
        ("outs = ['o'], cmd = ['echo', '--in=$(SRCS)']", "", "SRCS"),
        ("outs = ['o'], cmd = ['cat', '$(location source.txt)']", "", "source.txt"),
        ("outs = ['same'], matrix.bits = ['32', '64'], cmd = ['true']", "", "same"),
        ("srcs = [':y'], outs = ['o'], cmd = ['true']", other, "cycle"),
    ] {
        declare(&project, &format!("data = [':x']\ngenrule.x = {{ {fields} }}{more}"));
        project.tool("check").exits(2).says(cause).says("app/Cargo.toml:");
    }
}

#[test]
fn a_variable_that_it_asks_for_in_vain_gets_a_note_but_the_locale_does_not() {
    if !has_namespaces() {
        return;
    }
    let project = workspace("", "");
    declare(&project, &rule("date > $$0; sort /dev/null > $$1"));
    let mut command = project.tool_command("test --sandbox namespace");
    crate::support::Said::by(command.env("TZ", "UTC0").env("LANG", "C.UTF-8")).exits(0).says("TZ").never_says("LANG");
}
