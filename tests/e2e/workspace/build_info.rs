//! `build-info`, and the labels of the workspace's build info.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;

use super::{project, staged};
use crate::support::{Project, Said, cargo, has_git, repository, skipped};

const BRANCH: &str = if cfg!(unix) { "say-\"é\"" } else { "say-'é'" };
/// Git keeps line feeds out of branches and authors, but not carriage returns.
const AUTHOR: &str = "A \"B\" \\n\rhost: \u{1b}C";

const LABELLED: &str = r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[package.metadata.runfiles.test.reads]
data = ["//:build_info.pbtxt", "//:build_info.json", "//:build_info.pb"]
env = { INFO = "$(location //:build_info.pbtxt)" }
-- tests/reads.rs
#[test]
fn reads() {
    println!("{}", std::fs::read_to_string(std::env::var("INFO").unwrap()).unwrap());
}
-- src/main.rs
fn main() {}
"#;

fn git(project: &Project, arguments: &[&str]) -> String {
    let mut git = project.command("git");
    git.env("GIT_CONFIG_GLOBAL", project.outside.join("none")).env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        git.env(format!("GIT_{role}_NAME"), AUTHOR).env(format!("GIT_{role}_EMAIL"), "a@example.org");
    }
    Said::by(git.args(arguments)).exits(0).stdout.trim().to_owned()
}

fn commit(project: &Project) -> String {
    git(project, &["commit", "--allow-empty", "-m", "Change"]);
    git(project, &["rev-parse", "HEAD"])
}

fn committed() -> Option<(Project, String)> {
    let project = has_git().then(|| project(LABELLED))?;
    git(&project, &["init", "--initial-branch", BRANCH]);
    git(&project, &["add", "."]);
    let commit = commit(&project);
    Some((project, commit))
}

fn json(project: &Project, binary: &str) -> Value {
    serde_json::from_str(&project.tool(&format!("build-info {binary} --format json")).exits(0).stdout).unwrap()
}

fn printed(project: &Project, format: &str) -> Vec<u8> {
    let output = project.tool_command(&format!("build-info --format {format}")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
fn the_command_gives_every_field_and_keeps_text_as_text() {
    let Some((project, commit)) = committed() else { return };
    let info = json(&project, "");
    assert_eq!(info["git_commit"], commit);
    assert_eq!(info["git_branch"], BRANCH);
    assert_eq!(info["git_commit_author"], format!("{AUTHOR} <a@example.org>"));
    assert_eq!(info["repo_dirty"], false);

    let proto = fs::read_to_string(repository("build-info/proto/build_info.proto")).unwrap();
    let lines = proto.lines().filter(|line| line.starts_with(' ') && !line.trim().starts_with("//"));
    let mut declared: Vec<_> = lines.filter_map(|line| line.split_once(" = ")?.0.rsplit(' ').next()).collect();
    declared.sort();
    let mut given: Vec<_> = info.as_object().unwrap().keys().collect();
    given.sort();
    assert_eq!(given, declared);

    project.append("src/main.rs", "// Changed.");
    let said = project.tool("build-info").exits(0).says("\nrepo_dirty: true\n");
    said.says(r#"git_commit_author: "A \"B\" \\n\rhost: \033C <a@example.org>""#);
}

#[test]
fn the_labels_follow_the_commit_and_are_made_only_on_demand() {
    let Some((project, first)) = committed() else { return };
    project.tool("query data app::reads").exits(0).says("build_info.pb (made from the workspace's build info)");
    project.tool("test --bins").exits(0);
    assert!(!project.root.join("target/runfiles/made").exists());

    project.tool("test --test reads -- --nocapture").exits(0).says(&format!("git_commit: \"{first}\""));
    let second = commit(&project);
    project
        .tool("test --test reads -- --nocapture")
        .exits(0)
        .says(&format!("git_commit: \"{second}\""))
        .never_says("Compiling");

    let stage = || staged(&project.tool("stage-runfiles --tests --message-format json").exits(0), "app::reads", true).1;
    fs::write(stage().join("_main/build_info.pb"), "spoilt").unwrap();
    let tree = stage();
    for (extension, format) in [("pbtxt", "text"), ("json", "json"), ("pb", "binary")] {
        assert_eq!(fs::read(tree.join(format!("_main/build_info.{extension}"))).unwrap(), printed(&project, format));
    }
    project.write("build_info.json", "{}");
    project.tool("check").exits(2).says("`build_info.json` has two sources");
}

#[test]
fn protoc_reads_the_binary_and_the_text_alike() {
    let python = std::env::var_os("RUNFILES_TEST_PYTHON");
    if python.is_none() && Command::new("protoc").arg("--version").output().is_err() {
        return skipped("protoc is not on PATH, and RUNFILES_TEST_PYTHON is not set");
    }
    let Some((project, commit)) = committed() else { return };
    let protoc = |verb: &str, input: &[u8]| {
        project.write("input", input);
        let mut protoc = Command::new(python.as_deref().unwrap_or("protoc".as_ref()));
        if python.is_some() {
            protoc.args(["-m", "grpc_tools.protoc"]);
        }
        protoc.current_dir(repository("build-info/proto")).stdin(File::open(project.root.join("input")).unwrap());
        let output = protoc.args(["-I.", &format!("--{verb}=build_info.BuildInfo"), "build_info.proto"]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    let binary = printed(&project, "binary");
    let decoded = String::from_utf8(protoc("decode", &binary)).unwrap();
    assert!(decoded.contains(&format!("git_commit: \"{commit}\"")), "{decoded}");
    assert_eq!(protoc("encode", &printed(&project, "text")), binary);
}

#[test]
fn a_built_file_gives_its_own_stamp_or_the_reason_why_not() {
    let project = project(
        r#"
-- Cargo.toml
$PACKAGE app
[workspace]
[dependencies]
cargo-runfiles-build-info = { path = "$REPOSITORY/build-info" }
[build-dependencies]
cargo-runfiles-build-info = { path = "$REPOSITORY/build-info", features = ["stamp-lite"] }
-- build.rs
fn main() { build_info::stamp(); }
-- src/main.rs
build_info::embed!();
fn main() { print!("{}", build_info::github_commit_url().unwrap()); }
-- src/bin/plain.rs
fn main() {}
"#,
    );
    let built_from = "0123456789abcdef0123456789abcdef01234567";
    let given = [("BUILD_INFO_COMMIT", built_from), ("BUILD_INFO_REMOTE", "git@github.com:acme/shop.git")];
    Said::by(project.command(cargo()).args(["build", "--offline"]).envs(given)).exits(0);
    let [app, plain] = ["app", "plain"].map(|name| format!("target/debug/{name}{}", std::env::consts::EXE_SUFFIX));
    let info = json(&project, &app);
    assert_eq!(info["git_commit"], built_from);
    assert_eq!(info["package_name"], "app");
    let link = Said::by(&mut project.command(project.root.join(&app))).exits(0).stdout;
    assert_eq!(link, format!("https://github.com/acme/shop/commit/{built_from}"));

    let mut bytes = fs::read(project.root.join(&app)).unwrap();
    project.write("short", &bytes[..1000]);
    while let Some(at) = bytes.windows(built_from.len()).position(|window| window == built_from.as_bytes()) {
        bytes[at] ^= 1;
    }
    project.write("changed", bytes);
    project.write("empty", "");
    for (file, cause) in [
        (plain.as_str(), "it has no stamp"),
        ("changed", "damaged"),
        ("short", "cut short"),
        ("Cargo.toml", "not an executable"),
        ("empty", "not an executable"),
        ("src", "not an executable"),
        ("missing", "os error 2"),
    ] {
        project.tool(&format!("build-info {file}")).exits(1).says(file).says(cause);
    }

    if has_git() {
        git(&project, &["init", "--initial-branch", BRANCH]);
        git(&project, &["add", "Cargo.toml", "build.rs", "src"]);
        let built_from = commit(&project);
        project.cargo("build --offline").exits(0);
        assert_ne!(commit(&project), built_from);
        let info = json(&project, &app);
        assert_eq!(info["git_commit"], built_from);
        assert_eq!(info["git_branch"], BRANCH);
    }
}

#[test]
fn an_xtask_crate_needs_no_stamp_for_the_version() {
    let said = project(LABELLED).tool("--version").exits(0);
    assert_eq!(said.stdout, concat!("cargo-runfiles ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[test]
fn a_stamp_that_lacks_something_warns() {
    let Some((project, commit)) = committed() else { return };
    project.write(".git/index", "damaged".repeat(20));
    project.tool("build-info").exits(0).says(&commit).says("warning: build info: cannot compare the files");
    project.tool("test -q --no-run").exits(0).says("warning: build info: cannot compare the files");
}
