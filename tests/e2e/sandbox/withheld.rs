//! A test that asks for a file of the host gets it, and depends on it, or else fails with the line to add.

use std::os::unix::net::UnixListener;

use super::fixture::{expect, follow_advice, in_own_namespace, target, workspace};
use crate::support::{Project, Said, backends, has_namespaces, is_new_layout, succeeds};

/// Gives the user a home beside the workspace, and a version manager.
const USER: &str = r#"export CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup} HOME=${PWD%/*}/home \
    PATH=$PWD/../manager/shims:$PATH STRICT=1 PICKY=1; mkdir -p ../tmp; export TMPDIR=${PWD%/*}/tmp"#;

/// A target, its declarations, and what it does.
#[rustfmt::skip]
const ROWS: [(&str, &str, &str); 14] = [
    ("beside", "host-paths = ['../../share/small']", r#"check("../../share/large/one")"#),
    ("behind", "host-paths = ['../../share/small']", r#"check("../../share/small/link")"#),
    ("lists", "host-paths = ['../../share/small']", r#"assert_eq!(fs::read_dir("../../share").unwrap().count(), 1)"#),
    ("shim", "", r#"assert_ne!(Command::new("checker").status().unwrap().code(), Some(9))"#),
    ("above", "", r#"assert!(!Command::new("git").arg("rev-parse").output().unwrap().status.success())"#),
    ("home", "", r#"check(&(home + "/.apprc"))"#),
    ("home_default", "", r#"let own = home + "/.apprc"; check(&own); fs::write(own, "").unwrap()"#),
    ("home_beside", "host-paths = ['~/.config/given']", r#"check(&(home + "/.config/other"))"#),
    ("home_beside_hidden", "hidden = ['~/.config/given']", r#"check(&(home + "/.config/other"))"#),
    ("home_listed", "", r#"assert_eq!(fs::read_dir(home).unwrap().count(), 0)"#),
    ("profile", "", r#"check("../target/debug/settings.ini")"#),
    ("deps", "", r#"check("../target/debug/deps/libplugin.so")"#),
    ("binary", "", r#"assert!(Command::new(env!("CARGO_BIN_EXE_app")).status().unwrap().success())"#),
    ("script", "data = ['check.sh']", r#"assert!(Command::new("./check.sh").status().unwrap().success())"#),
];

const CHECK: &str =
    r#"let home = env::var("HOME").unwrap(); let check = |path: &str| assert!(fs::read(path).is_err());"#;

/// Each target fails under Cargo, and would pass if something were withheld.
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
    for (name, declared, body) in ROWS {
        target(&project, name, declared, &format!("{CHECK} {body};"));
    }
    project
}

fn json(project: &Project, backend: &str) -> Said {
    project.tool_after(USER, &format!("test --sandbox {backend} --explain --message-format json"))
}

#[test]
fn each_fails_as_under_cargo_before_and_after_fix() {
    let project = project();
    let manifest = project.read("app/Cargo.toml");
    for backend in backends() {
        let said = json(&project, backend).exits(3);
        for (name, ..) in ROWS {
            let verdict = said.verdict(&format!("app::{name}"));
            // It is the test's own assertion that fails.
            assert!(verdict["status"] == "failed" && verdict["reason"].is_null(), "{name} in {said}");
            assert!(verdict["undeclared"][0].is_null() && verdict["suggestions"][0].is_null(), "{name} in {said}");
        }
        project.tool_after(USER, &format!("fix --sandbox {backend}")).exits(3).says("there is nothing to declare");
        assert_eq!(project.read("app/Cargo.toml"), manifest);
    }
}

#[test]
fn a_pass_lasts_until_what_it_looked_for_changes() {
    let places = [
        ("home", r#"home + "/.apprc""#, "../home/.apprc"),
        ("deep", r#"home + "/.config/app/rc""#, "../home/.config/app/rc"),
        ("beside", r#""../../late/one""#, "../late/one"),
        ("built", r#""../target/debug/late.ini""#, "target/debug/late.ini"),
        ("temporary", r#"env::temp_dir().join("late-corpus")"#, "../tmp/late-corpus"),
    ];
    for backend in backends() {
        let project = workspace();
        project.add("-- ../home/.config/other\n-- target/debug/other\n-- ../tmp/other");
        for (name, path, _) in places {
            target(
                &project,
                name,
                "",
                &format!(r#"{CHECK} assert_ne!(fs::read_to_string({path}).unwrap_or_default(), "bad");"#),
            );
        }
        let all_are = |status: &str, is_cached: bool| {
            let said = json(&project, backend);
            for (name, ..) in places {
                let verdict = said.verdict(&format!("app::{name}"));
                assert!(verdict["status"] == status && verdict["cached"] == is_cached, "{name} in {said}");
            }
        };
        all_are("passed", false);
        project.add("-- ../home/.unrelated\n-- ../home/.config/other\nedited");
        all_are("passed", true);
        places.iter().for_each(|(.., file)| project.write(file, "good"));
        all_are("passed", false);
        all_are("passed", true);
        places.iter().for_each(|(.., file)| project.write(file, "bad"));
        all_are("failed", false);
    }
}

#[test]
fn the_users_files_are_never_changed_nor_left_in_the_build_folder() {
    for backend in backends() {
        let project = workspace();
        project.add("-- ../home/.netrc\nmade-up-4f9c2e71\n-- ../home/.config/app/rc\nmine\n-- ../home/.config/app/old\n-- ../home/.secret");
        let body = r#"env::set_current_dir(&home).unwrap(); fs::read(".netrc").unwrap();
            assert_eq!(fs::read_to_string(".config/app/rc").unwrap(), "mine\n");
            fs::write(".config/app/rc", "theirs").unwrap(); fs::write(".config/app/new", "").unwrap(); fs::remove_file(".config/app/old").unwrap();
            let names: std::collections::BTreeSet<_> = fs::read_dir(".config/app").unwrap().map(|it| it.unwrap().file_name()).collect();
            assert_eq!(format!("{names:?} {}", fs::read_to_string(".config/app/rc").unwrap()), "{\"new\", \"rc\"} theirs");
            check(".secret"); std::process::exit(7);"#;
        target(&project, "writes", "hidden = ['~/.secret']", &format!("{CHECK} {body}"));
        project.tool_after(USER, &format!("test --sandbox {backend}")).exits(3).says("exited with status 7");
        assert_eq!(project.read("../home/.config/app/rc"), "mine\n");
        assert_eq!(
            ["old", "new"].map(|name| project.outside.join("home/.config/app").join(name).exists()),
            [true, false]
        );
        assert!(!succeeds(project.command("grep").args(["-rq", "made-up-4f9c2e71", "target", "../cache"])));
    }
}

#[test]
fn another_packages_library_fails_it_with_the_tag_to_add() {
    for backend in backends() {
        let project = workspace();
        project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "plugin"]"#));
        project.add("-- plugin/Cargo.toml\n[package]\nname = 'plugin'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib', 'rlib']\ntest = false\n-- plugin/src/lib.rs\n-- plugin/tests/links.rs");
        project.cargo("build --workspace").exits(0);
        // In the new layout no library is in `deps`.
        let library = if is_new_layout() { "target/debug/libplugin.so" } else { "target/debug/deps/libplugin.so" };
        target(&project, "loads", "", &format!(r#"fs::read("../{library}");"#));
        let tool = || project.tool(&format!("test --workspace --sandbox {backend}"));
        follow_advice(
            &project,
            &tool().exits(3).says(&format!("it looked for {library}, which is in the build folder")),
        );
        tool().exits(0);
    }
}

#[test]
fn what_a_target_asked_for_is_remembered_without_its_build_folder() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../home/.apprc");
    target(&project, "home", "", r#"println!("a run"); fs::read(env::var("HOME").unwrap() + "/.apprc");"#);
    let runs = || {
        let said = project.tool_after(USER, "test --sandbox namespace --nocapture --no-cache").exits(0);
        std::fs::remove_dir_all(project.root.join("target")).unwrap();
        said.stdout.matches("a run").count()
    };
    assert_eq!([runs(), runs()], [2, 1]);
}

#[test]
fn a_socket_of_the_host_fails_it_until_it_is_declared_or_hidden() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../run/other");
    let _server = UnixListener::bind(project.outside.join("run/db")).unwrap();
    let skips = r#"if std::os::unix::net::UnixStream::connect("../../run/db").is_ok() { std::process::exit(7); }"#;
    target(&project, "asks", "", skips);
    let said = project.tool("test").exits(3).says("it looked for ../../run/db, which exists").never_says("status 7");
    follow_advice(&project, &said);
    target(&project, "hides", "hidden = ['../../run/db']", skips);
    let said = project.tool("test --message-format json").exits(3).says("status 7");
    expect(&said, "app::hides", "passed", &[]);
}

#[test]
fn a_build_folder_in_memory_withholds_nothing() {
    if has_namespaces() {
        let project = workspace();
        project.add("-- ../home/.apprc\n-- target/empty");
        target(&project, "home", "", &format!(r#"{CHECK} fs::read(home + "/.apprc").unwrap();"#));
        let first = format!("{USER} && mount -t tmpfs tmpfs target");
        for flag in ["", "--no-cache"] {
            Said::by(&mut in_own_namespace(&project, &first, &format!("test --sandbox namespace {flag}"))).exits(0);
        }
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
