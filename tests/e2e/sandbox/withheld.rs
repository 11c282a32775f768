//! Whatever is withheld and asked for is named, and `fix` writes the cure.

use super::fixture::{in_own_namespace, target, workspace};
use crate::support::{Project, Said, backends, has_namespaces, is_new_layout, succeeds};

/// Gives the user a home beside the workspace, and a version manager.
const USER: &str = r#"export CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup} HOME=$PWD/../home \
    PATH=$PWD/../manager/shims:$PATH STRICT=1 PICKY=1"#;

/// A target, its declarations, what it does, a part of its note, and whether `trace` withholds that too.
#[rustfmt::skip]
const ROWS: [(&str, &str, &str, &str, bool); 12] = [
    ("beside", "host-paths = ['../../share/small']", r#"check("../../share/large/one")"#, "share/large", false),
    ("behind", "host-paths = ['../../share/small']", r#"check("../../share/small/link")"#, "store", false),
    ("lists", "host-paths = ['../../share/small']",
        r#"assert_eq!(fs::read_dir("../../share").unwrap().count(), 1)"#, "share,", false),
    ("shim", "", r#"assert_ne!(Command::new("checker").status().unwrap().code(), Some(9))"#, "manager/versions", false),
    ("above", "", r#"assert!(!Command::new("git").arg("rev-parse").output().unwrap().status.success())"#, ".git", false),
    ("home", "", r#"check(&(env::var("HOME").unwrap() + "/.apprc"))"#, ".apprc", true),
    ("home_default", "", r#"let own = env::var("HOME").unwrap() + "/.apprc"; check(&own); fs::write(own, "").unwrap()"#, ".apprc", true),
    ("home_beside", "host-paths = ['~/.config/given']",
        r#"check(&(env::var("HOME").unwrap() + "/.config/other"))"#, ".config/other", true),
    ("profile", "", r#"check("../target/debug/settings.ini")"#, "target/debug/settings.ini", true),
    ("deps", "", r#"check("../target/debug/deps/libplugin.so")"#, "libplugin.so", true),
    ("binary", "", r#"assert!(Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success())"#, "STRICT", true),
    ("script", "data = ['check.sh']", r#"assert!(Command::new("./check.sh").status().unwrap().success())"#, "PICKY", true),
];

const CHECK: &str = "let check = |path: &str| assert!(fs::read(path).is_err());";

/// Each target passes only because something is withheld.
fn project() -> Project {
    let project = workspace();
    project.add(
        r#"-- ../share/small/one
-- ../share/large/one
-- ../store/one
-- ../home/.apprc
-- ../home/.config/given
-- ../home/.config/other
-- target/debug/settings.ini
-- target/debug/deps/libplugin.so
-- app/src/main.rs
fn main() { assert!(std::env::var_os("STRICT").is_none()); }"#,
    );
    std::os::unix::fs::symlink("../../store/one", project.outside.join("share/small/link")).unwrap();
    project.script("../manager/shims/checker", r#"exec "${0%/*}/../versions/1/checker""#);
    project.script("../manager/versions/1/checker", "exit 9");
    project.script("app/check.sh", r#"test -z "$PICKY""#);
    assert!(succeeds(project.command("git").args(["init", ".."])));
    for (name, declared, body, ..) in ROWS {
        target(&project, name, declared, &format!("{CHECK} {body};"));
    }
    project
}

fn notes(said: &Said, name: &str) -> String {
    said.verdict(&format!("app::{name}"))["notes"].to_string()
}

#[test]
fn each_gets_a_note_whether_it_runs_or_is_cached() {
    let project = project();
    for backend in backends() {
        for _ in 0..2 {
            let said = project.tool_after(USER, &format!("test --sandbox {backend} --message-format json"));
            for (name, _, _, note, under_trace) in ROWS {
                // In the new layout no test sees a part of `deps`, so the note names the whole folder.
                let note = if name == "deps" && is_new_layout() { "target/debug/deps" } else { note };
                let is_withheld = under_trace || backend == "namespace";
                let status = &said.verdict(&format!("app::{name}"))["status"];
                assert_eq!(status, if is_withheld { "passed" } else { "failed" }, "{name} in {said}");
                assert_eq!(notes(&said, name).contains(note), is_withheld, "{name} in {said}");
            }
        }
    }
}

#[test]
fn after_fix_each_fails_as_under_cargo() {
    if has_namespaces() {
        let project = project();
        project.tool_after(USER, "fix").exits(3).never_says("no-sandbox");
        let said = project.tool_after(USER, "test --message-format json").exits(3);
        for (name, ..) in ROWS {
            let verdict = said.verdict(&format!("app::{name}"));
            assert!(verdict["status"] == "failed" && verdict["undeclared"][0].is_null(), "{name} in {said}");
        }
    }
}

#[test]
fn a_cached_pass_gets_its_note_once_the_path_exists() {
    for backend in backends() {
        let project = workspace();
        project.add("-- ../home/other\n-- target/debug/other");
        let looks = r#"check(&(env::var("HOME").unwrap() + "/.apprc")); check("../target/debug/late.ini");"#;
        target(&project, "looks", "", &format!("{CHECK} {looks}"));
        let makes = r#"let own = env!("CARGO_TARGET_TMPDIR").to_owned() + "/../debug/other"; check(&own); fs::write(&own, "").unwrap(); fs::remove_file(own).unwrap();"#;
        target(&project, "makes", "", &format!("{CHECK} {makes}"));
        let run = || project.tool_after(USER, &format!("test --sandbox {backend} --message-format json")).exits(0);
        let said = run();
        assert_eq!([notes(&said, "looks"), notes(&said, "makes")], ["[]", "[]"]);
        project.add("-- ../home/.apprc\n-- target/debug/late.ini");
        let said = run();
        assert_eq!(said.verdict("app::looks")["cached"], true, "{said}");
        assert!([".apprc", "late.ini"].iter().all(|name| notes(&said, "looks").contains(name)), "{said}");
    }
}

#[test]
fn a_build_folder_in_memory_loses_no_note() {
    if has_namespaces() {
        let project = workspace();
        project.add("-- ../home/.apprc\n-- target/empty");
        target(&project, "home", "", &format!(r#"{CHECK} check(&(env::var("HOME").unwrap() + "/.apprc"));"#));
        let first = format!("{USER} && mount -t tmpfs tmpfs target");
        Said::by(&mut in_own_namespace(&project, &first, "test --sandbox namespace"))
            .exits(0)
            .says(".apprc, which exists");
    }
}

#[test]
fn a_variable_in_a_script_is_declared_only_if_it_matters() {
    if has_namespaces() {
        let project = workspace();
        project.add("-- app/cases/read.sh\necho $STRICT");
        project.script("app/cases/run.sh", "echo $PICKY");
        target(&project, "one", "data = ['cases']", r#"Command::new("cases/run.sh").status().unwrap();"#);
        project.tool_after(USER, "fix").exits(0).says("nothing to declare").says("PICKY").never_says("STRICT");
    }
}

#[test]
fn an_empty_submodule_is_named() {
    let project = workspace();
    project.add("-- .gitmodules\n[submodule \"cases\"]\n\tpath = app/tests/cases");
    std::fs::create_dir_all(project.root.join("app/tests/cases")).unwrap();
    target(&project, "loops", "data = ['tests']", "");
    project.tool("test").exits(0).says("app/tests/cases is a submodule that is not checked out");
    project.add("-- app/tests/cases/one");
    project.tool("test").exits(0).never_says("submodule");
}
