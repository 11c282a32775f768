//! `check --packaged`. Nothing is compiled.

use serde_json::{Value, json};

use crate::support::{Project, Said, has_git, native, succeeds};

/// `app` with these lines at the end of its `[package]`, and the unpublished `tool`.
fn project(lines: &str) -> Project {
    Project::new(&format!(
        r#"
-- Cargo.toml
[workspace]
members = ["app", "tool"]
resolver = "3"
-- app/Cargo.toml
[package]
name = "app"
version = "0.1.0"
edition = "2024"
{lines}
-- app/src/lib.rs
-- app/tests/big.rs
-- app/assets/a.txt
-- app/assets/b.txt
-- shared/s.txt
-- tool/Cargo.toml
[package]
name = "tool"
edition = "2024"
publish = false
metadata.runfiles.data = ["../shared"]
-- tool/src/main.rs
"#
    ))
}

fn check(project: &Project) -> Said {
    project.tool("check --packaged --message-format json")
}

fn left_out(said: &Said) -> Vec<Value> {
    let events = said.events("package-checked");
    events[0]["left_out"].as_array().unwrap().iter().map(|omission| omission["files"].clone()).collect()
}

/// Does what the help says, by putting its patterns in place of `CURE`.
fn follow_help(project: &Project, said: &Said) {
    let events = said.events("package-checked");
    let helps = events[0]["left_out"].as_array().unwrap().iter().map(|omission| omission["help"].as_str().unwrap());
    let patterns: Vec<_> = helps.map(|help| help.split('`').nth(1).unwrap()).collect();
    project.write("app/Cargo.toml", project.read("app/Cargo.toml").replace("'CURE'", &patterns.join(", ")));
}

#[test]
fn a_whole_crate_passes_and_an_unpublished_one_is_named() {
    let project = project("metadata.runfiles.data = ['assets', '../app/src/lib.rs', 'Cargo.toml']");
    project.tool("check --packaged").exits(0).says("the packaged files of 1 package");
    project.tool("check --packaged --quiet").exits(0).says("tool: it has `publish = false`");
    let events = check(&project).exits(0).events("package-checked");
    assert_eq!([&events[0]["status"], &events[1]["status"]], ["passed", "skipped"]);
    project.tool("check --message-format json").exits(2).says("--packaged");
}

#[test]
fn the_lockfile_is_neither_made_nor_updated() {
    let project = project("metadata.runfiles.data = ['assets']");
    check(&project).exits(0);
    assert!(!project.root.join("Cargo.lock").exists());
    project.cargo("generate-lockfile --offline").exits(0);
    let stale = project.read("Cargo.lock").replace("0.1.0", "0.0.9");
    project.write("Cargo.lock", &stale);
    check(&project).exits(0);
    assert_eq!(project.read("Cargo.lock"), stale);
}

#[test]
fn the_patterns_offered_for_include_are_a_cure() {
    let project = project("include = ['/src', 'CURE']\nmetadata.runfiles.data = ['assets', 'odd/*.txt', 'many/*.txt']");
    project.add("-- app/odd/[é] {x}.txt\n-- app/odd/other.bin");
    (0..8).for_each(|index| project.write(&format!("app/many/{index}.txt"), ""));
    let said = check(&project).exits(2).says(&native("app/Cargo.toml:6:27")).says("and 3 more");
    let said = said.says("add `\"/assets\"` at the end of `include` under `[package]` in app/Cargo.toml");
    assert_eq!(left_out(&said)[0], json!(["app/assets/a.txt", "app/assets/b.txt"]));
    follow_help(&project, &said);
    check(&project).exits(0);
    project.cargo("package --list -p app").exits(0).never_says("other.bin");
}

#[test]
fn the_patterns_offered_for_dotfiles_are_a_cure() {
    let project = project("exclude = ['CURE']\nmetadata.runfiles.data = ['assets']");
    project.add("-- app/assets/.config/.inner\n-- app/assets/.config/plain");
    let said = check(&project).exits(2).says("passes over dotfiles");
    follow_help(&project, &said);
    check(&project).exits(0);
}

#[test]
fn an_inherited_list_is_mended_in_the_root_of_a_manifest_saved_on_windows() {
    let project = project("exclude.workspace = true\nmetadata.runfiles.data = ['assets']");
    project.append("Cargo.toml", "package.exclude = ['b.txt']");
    project.write("app/Cargo.toml", format!("\u{feff}{}", project.read("app/Cargo.toml").replace('\n', "\r\n")));
    let said = check(&project).exits(2).says("from `exclude` under `[workspace.package]` in Cargo.toml");
    assert_eq!(left_out(&said), [json!(["app/assets/b.txt"])]);
}

#[test]
fn what_git_ignores_is_left_out_unless_it_is_hidden_or_tracked() {
    let project = project("metadata.runfiles = { data = ['assets'], hidden = ['assets/b.txt'] }");
    project.add("-- .gitignore\n*.txt");
    let git = |line: &str| succeeds(project.command("git").args(line.split(' ')));
    if !has_git() {
        return;
    }
    assert!(git("init") && git("add ."));
    assert_eq!(left_out(&check(&project).exits(2).says("git add --force")), [json!(["app/assets/a.txt"])]);
    assert!(git("add --force app/assets/a.txt"));
    check(&project).exits(0);
}

#[test]
fn what_no_crate_can_hold_is_told_apart() {
    let project = project("metadata.runfiles.tests.data = ['../shared', '//tool', 'fixture', 'empty']");
    project.add("-- app/fixture/Cargo.toml");
    std::fs::create_dir(project.root.join("app/empty")).unwrap();
    let said = check(&project).exits(2).says("only its own folder").says("no other package's program");
    let said = said.says("`app/fixture`, which has a `Cargo.toml`").says("no empty folder");
    let files = ["shared/s.txt", "tool/src/main.rs", "app/fixture/Cargo.toml", "app/empty"];
    assert_eq!(left_out(&said), files.map(|file| json!([file])));
}

#[cfg(unix)]
#[test]
fn a_symlink_brings_outside_files_in() {
    let project = project("metadata.runfiles.data = ['linked']");
    std::os::unix::fs::symlink("../shared", project.root.join("app/linked")).unwrap();
    check(&project).exits(0);
}

#[test]
fn the_workspace_and_other_platforms_count() {
    let project = project("metadata.runfiles.target.'cfg(target_os = \"none\")'.data = ['../shared', 'missing']");
    project.append("Cargo.toml", "metadata.runfiles.tests.data = ['Cargo.toml']");
    assert_eq!(left_out(&check(&project).exits(2)), [json!(["Cargo.toml"]), json!(["shared/s.txt"])]);
}

#[test]
fn a_target_that_is_left_out_needs_no_data() {
    let data = "metadata.runfiles.test.big.data = ['assets']";
    check(&project(&format!("exclude = ['assets']\n{data}"))).exits(2);
    check(&project(&format!("exclude = ['assets', 'tests']\n{data}"))).exits(0).says("the data of app::big");
}

#[test]
fn the_inputs_of_genrules_count_and_their_outs_and_archives_do_not() {
    let project = project(
        "exclude = ['b.txt']
[package.metadata.runfiles]
tests.data = [':g', '@far']
genrule.g = { srcs = ['assets'], matrix.n = ['1', '2'], outs = ['out$(n)'], cmd = ['cp', '$(SRCS)', '$(OUTS)'] }",
    );
    let archive = format!("metadata.runfiles.archive.far = {{ urls = ['file://far.tar'], sha256 = '{:064}' }}", 0);
    project.append("Cargo.toml", &archive);
    let said = check(&project).exits(2).says("through `:g`, `@far`").says(&native("app/Cargo.toml:8:"));
    assert_eq!(left_out(&said), [json!(["app/assets/b.txt"])]);
}
