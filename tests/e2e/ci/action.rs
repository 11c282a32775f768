//! The GitHub Action, replayed by `.ci/replay-job`.

use std::path::Path;

use crate::support::{Project, Said, TOOL, can_trace, has_git, repository, skipped};

const WORKSPACE: &str = r#"-- Cargo.toml
[workspace]
members = ["base", "left", "right"]
resolver = "3"
[workspace.metadata.runfiles]
build = "needed"
[profile.dev]
debug = false
-- base/Cargo.toml
package = { name = "base", edition = "2024" }
lib = { doctest = false, test = false }
-- base/src/lib.rs
pub const ONE: u8 = 1;
-- left/Cargo.toml
package = { name = "left", edition = "2024" }
lib.doctest = false
dependencies.base.path = "../base"
-- left/src/lib.rs
#[test] fn adds() { assert_eq!(base::ONE + 1, 2) }
-- right/Cargo.toml
package = { name = "right", edition = "2024" }
lib.doctest = false
-- right/src/lib.rs
#[test] fn passes() {}"#;

/// A committed workspace, and beside it a release that holds the tool. `None` where a job cannot be replayed.
fn released() -> Option<Project> {
    if std::env::var_os("RUNFILES_TEST_PYTHON").is_none() {
        skipped("RUNFILES_TEST_PYTHON names no Python with PyYAML");
        return None;
    }
    let project = (has_git() && can_trace()).then(|| Project::new(WORKSPACE))?;
    project.cargo("generate-lockfile --offline").exits(0);
    let version = env!("CARGO_PKG_VERSION");
    let script = format!(
        "git init -q . && mkdir -p ../releases/v{version} && cd ../releases/v{version} \
         && name=cargo-runfiles-$(uname -m)-unknown-linux-gnu-v{version} && mkdir $name && ln -s '{TOOL}' $name/cargo-runfiles \
         && tar czf $name.tgz $name && sha256sum $name.tgz > $name.tgz.sha256"
    );
    Said::by(project.command("sh").args(["-c", &script])).exits(0);
    commit(&project);
    Some(project)
}

fn commit(project: &Project) {
    let script = "git add . && git -c user.name=A -c user.email=a@example.org -c commit.gpgsign=false commit -qm next";
    Said::by(project.command("sh").args(["-c", script])).exits(0);
}

fn job(project: &Project, command: &str, inputs: &[&str]) -> std::process::Command {
    let mut replay = project.command(std::env::var_os("RUNFILES_TEST_PYTHON").unwrap());
    replay.arg(repository(".ci/replay-job")).args(["../state", ".", command]);
    replay.arg(format!("--with=releases=file://{}/releases", project.outside.display()));
    replay.args(inputs.iter().map(|input| format!("--with={input}")));
    replay
}

#[test]
fn the_second_job_compiles_only_what_was_edited_and_old_outputs_are_trimmed() {
    let Some(project) = released() else { return };
    let test = || {
        // What was used in the second before a job started counts as used by that job.
        let command = "sleep 1.1; cargo runfiles test --workspace --report ../report.html; sleep 1.1";
        Said::by(&mut job(&project, command, &["keep-jobs=1"])).exits(0)
    };
    let edit = |text: &str| {
        project.append("left/src/lib.rs", text);
        commit(&project);
    };
    test().says("3 units compiled, 0 restored").never_says("warning");
    edit("#[test] fn more() {}");
    test().says("1 unit compiled, 1 restored, 0 fresh, 1 skipped").says("2 passed (1 cached, 1 not built)");
    for report in ["summary.md", "report.html"].map(|name| project.read(&format!("../state/runner/{name}"))) {
        assert!(report.contains("1 unit compiled, 1 restored") && report.contains("source left/src/lib.rs changed"));
    }

    // These jobs need no unit, and still the units that the next edit needs stay.
    test().says("0 units compiled, 0 restored, 0 fresh, 3 skipped").says("did not use: freed");
    test().says("0 units compiled, 0 restored");
    edit("#[test] fn again() {}");
    test().says("1 unit compiled, 1 restored");
    assert!(!project.read("../state/runner/summary.md").contains("is lost"), "the last inputs were trimmed");
    project.add(WORKSPACE);
    commit(&project);
    test().says("1 unit compiled, 1 restored");
}

#[test]
fn a_download_is_checked_and_inputs_stay_text() {
    let Some(project) = released() else { return };
    let wrong = format!("sha256={}", "0".repeat(64));
    Said::by(&mut job(&project, "echo went on", &[&wrong]))
        .exits(1)
        .says("has the SHA-256 digest")
        .never_says("went on");
    Said::by(&mut job(&project, "true", &["version=9.9.9"])).exits(1).says("cannot download");
    Said::by(&mut job(&project, "true", &["cache=yes"])).exits(1).says("save, restore or none");

    let header = "remote-header=a=$(touch made)\nFORGED=1\nEOF";
    let command = r#"echo "<$CARGO_RUNFILES_REMOTE_CACHE|$CARGO_RUNFILES_REMOTE_HEADER|$FORGED>"; test ! -e made"#;
    let inputs = [header, "remote-cache=grpc://127.0.0.1:9", "cache=restore"];
    Said::by(&mut job(&project, command, &inputs))
        .exits(0)
        .says("<grpc://127.0.0.1:9|a=$(touch made)\nFORGED=1\nEOF|>");
    assert_eq!(Path::read_dir(&project.outside.join("state/saved")).unwrap().count(), 0);
}

#[test]
fn namespaces_are_allowed_only_on_a_runner_of_githubs() {
    let Some(project) = released() else { return };
    project.script("../refusing/unshare", "exit 1");
    let path = format!("{}/refusing:{}", project.outside.display(), std::env::var("PATH").unwrap());
    let on = |runner: &str| {
        let said = Said::by(job(&project, "true", &[]).env("PATH", &path).env("RUNNER_ENVIRONMENT", runner));
        said.exits(0).says("tests will run in the `trace` sandbox")
    };
    on("github-hosted").says("sudo --non-interactive sysctl --write kernel.apparmor_restrict_unprivileged_userns=0");
    on("self-hosted").never_says("sudo");
}
