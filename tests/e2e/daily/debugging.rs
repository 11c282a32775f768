//! From a failure to its cause: the command that reruns it, its scratch folders, a shell, a wrapper and live output.

use std::process::Command;

use super::fixture::{Running, package};
use crate::support::{Project, Said, TOOL, backends};

const FAILS: &str = r#"-- src/lib.rs
/// ```
/// assert!(std::env::var("MODE").is_err());
/// ```
pub fn documented() {}
#[test] fn unit() { assert!(std::env::var("MODE").is_err()) }
-- tests/parser.rs
#[test] fn leaves_files() {
    for name in ["TMPDIR", "HOME", "TEST_TMPDIR"] {
        std::fs::write(std::path::Path::new(&std::env::var(name).unwrap()).join(name), "left").unwrap();
    }
    assert_eq!(std::fs::read_to_string("cases/a.txt").unwrap(), "good\n");
}
-- tests/other.rs
#[test] fn passes() {}
-- cases/a.txt
bad
-- secret.txt
secret"#;
const DECLARED: &str =
    "[features]\nextra = []\n[package.metadata.runfiles.test.parser]\ndata = ['cases']\nenv.MODE = 'strict'";

fn piped(project: &Project, input: &str, arguments: &str) -> Said {
    let line = format!("printf %s \"$1\" | \"$0\" {arguments}");
    Said::by(project.command("sh").args(["-c", &line, TOOL, input]).env("SHELL", "/bin/bash"))
}

#[test]
fn each_failure_prints_the_command_that_reruns_it_alone_from_the_same_build() {
    let project = package(&format!("{DECLARED}\n[package.metadata.runfiles.tests]\nenv.MODE = 'strict'"), FAILS);
    let mut first =
        project.tool_command("test --features extra --test-env TOKEN=hunter2 --message-format json -- --skip");
    let said = Said::by(first.arg("it's$odd")).exits(3).never_says("hunter2");
    assert!(said.verdict("app::other")["rerun"].is_null());
    for id in ["app", "app::parser", "app::doc/app"] {
        let command = said.verdict(id)["rerun"].as_str().unwrap().to_owned();
        assert!(said.stderr.contains(&format!("rerun: {command}\n")), "{said}");
        let again = command.replacen("cargo xtask test", "\"$0\" test --message-format json", 1);
        let again = Said::by(project.command("sh").args(["-c", &again, TOOL])).exits(3).never_says("Compiling");
        assert_eq!((again.events("test-finished").len(), &again.verdict(id)["status"]), (1, &"failed".into()));
        assert_eq!(again.verdict(id)["rerun"], command);
    }
}

#[test]
fn the_scratch_folders_of_a_failure_are_kept_until_its_next_run() {
    let project = package(DECLARED, FAILS);
    for backend in backends() {
        let test = format!("test app::parser --sandbox {backend}");
        project.write("cases/a.txt", "bad\n");
        project.tool(&test).exits(3).says("its scratch folders are in target/runfiles/failed/app.parser");
        project.tool(&format!("test app::other --sandbox {backend}")).exits(0);
        let own = if backend == "trace" { "tmp/TEST_TMPDIR" } else { "test-tmp/TEST_TMPDIR" };
        for file in ["tmp/TMPDIR", "home/HOME", own] {
            assert_eq!(project.read(&format!("target/runfiles/failed/app.parser/{file}")), "left");
        }
        project.write("cases/a.txt", "good\n");
        project.tool(&test).exits(0).never_says("scratch");
        assert!(!project.root.join("target/runfiles/failed/app.parser").exists());
    }
}

#[test]
fn what_rust_gdb_does_by_itself_is_no_touch() {
    let project = package(DECLARED, FAILS);
    if !(crate::support::has_namespaces() && crate::support::can_trace()) {
        return;
    } else if !crate::support::succeeds(project.command("rust-gdb").arg("--version")) {
        return crate::support::skipped("rust-gdb does not work here");
    }
    piped(&project, "run\nquit\n", "test app::other --run-under 'rust-gdb --args'").exits(0).says("1 passed");
}

#[test]
fn a_shell_reads_a_pipe_sees_what_the_target_does_and_names_its_touches() {
    let project = package(DECLARED, FAILS);
    for backend in backends() {
        let shell = |input, id| piped(&project, input, &format!("shell {id} --sandbox {backend}"));
        let said = shell("echo $MODE $TEST_TARGET; cat cases/a.txt; echo aside >&2", "app::parser").exits(0);
        assert_eq!(said.stdout, "strict app::parser\nbad\n", "{said}");
        said.says("aside").never_says("note").never_says("error");
        let said = shell("cat secret.txt; true", "app::parser").exits(3);
        // The `trace` backend lets a touch through.
        assert_eq!(said.stdout, if backend == "trace" { "secret\n" } else { "" }, "{said}");
        said.says("touched 1 path that it does not declare:\n    secret.txt").says(r#"data = ["secret.txt"]"#);
        shell("eval \"$TEST_COMMAND\"", "app::parser").exits(101).says("test leaves_files ... FAILED");
        for id in ["app", "app::doc/app"] {
            shell("eval \"$TEST_COMMAND\"; exit 7", id).exits(7).says("1 passed").never_says("error");
        }
    }
    project.tool("shell app::parsr").exits(2).says("did you mean `app::parser`?");
}

#[test]
fn a_wrapper_is_split_as_by_a_shell_wraps_doctests_too_and_is_never_cached() {
    let project = package(DECLARED, FAILS);
    project.script("tools/wrap", r#"echo "wrapped [$1]"; shift; exec "$@""#);
    project.write("cases/a.txt", "good\n");
    let under = |wrapper: &str, more: &str| -> Said {
        let mut command: Command = project.tool_command(&format!("test {more} --run-under"));
        Said::by(command.arg(wrapper))
    };
    project.tool("test").exits(0);
    for backend in backends() {
        for more in ["", "-j2"] {
            let said =
                under("tools/wrap 'two words'", &format!("--sandbox {backend} {more}")).exits(0).never_says("cached");
            assert_eq!(said.stdout.matches("wrapped [two words]").count(), 4, "{said}");
        }
    }
    project.tool("test").exits(0).says("(4 cached)");
    // A wrapper that hides the test's status hides no failure, and one that runs nothing says so.
    project.write("cases/a.txt", "bad\n");
    under(r#"sh -c '"$0"; true'"#, "app::parser").exits(3).says("its harness reported a failure");
    under("true", "app::parser").exits(0).says("only the wrapper's exit status");
    under("no-such-wrapper", "app::parser").exits(3).says("cannot start no-such-wrapper");
    under("'unclosed", "").exits(2).says("unclosed quote");
}

#[test]
fn without_capture_output_comes_while_the_test_runs_and_only_once() {
    let waits = r#"-- tests/waits.rs
#[test] fn waits() { println!("so far"); std::thread::sleep(std::time::Duration::from_secs(300)); }"#;
    let project = package("", waits);
    for arguments in ["test --nocapture", "test -- --nocapture"] {
        let mut run = Running::start(project.tool_command(arguments));
        assert!(run.until("so far\n").contains("START"));
        run.interrupt();
        assert!(!run.until("Interrupted").contains("so far"));
        run.exits(130);
    }
}
