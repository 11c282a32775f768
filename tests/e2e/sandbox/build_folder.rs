//! Tests that run Cargo, and build folders in unusual places.

use std::fs;

use super::fixture::{expect, follow_advice, in_own_namespace, target, workspace};
use crate::support::{self, Project, Said, backends, has_namespaces};

const TEST: &str = "test --sandbox namespace --message-format json";

#[test]
fn a_test_that_runs_cargo_is_told_the_tag() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    target(&project, "builds", "", r#"assert!(Command::new(env!("CARGO")).arg("build").status().unwrap().success());"#);
    // The variable is part of what Cargo builds with, and the test's own Cargo would not get it.
    let run = || Said::by(project.tool_command("test --sandbox namespace").env_remove("CARGO_INCREMENTAL"));
    follow_advice(&project, &run().exits(3).says(r#"tags = ["uses-cargo"]"#));
    run().exits(0);
    let mut cargo = project.command(support::cargo());
    Said::by(cargo.args(["test", "--no-run"]).env_remove("CARGO_INCREMENTAL")).exits(0).never_says("Compiling");
}

#[test]
fn its_cargo_finds_a_compiler_wrapper_that_is_not_on_the_path() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    let builds = r#"assert!(Command::new(env!("CARGO")).arg("build").status().unwrap().success());"#;
    target(&project, "builds", r#"tags = ["uses-cargo"]"#, builds);
    let wrapper = project.outside.join("wrapper");
    fs::write(&wrapper, "#!/bin/sh\nexec \"$@\"\n").unwrap();
    fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    Said::by(project.tool_command(TEST).env("RUSTC_WRAPPER", wrapper)).exits(0);
}

#[test]
fn what_a_passing_test_asks_for_is_given_or_fails_it() {
    let project = workspace();
    project.add("-- target/fixtures/bad.txt");
    target(&project, "lists", "", r#"assert_eq!(fs::read_dir("../target/fixtures").unwrap().count(), 1);"#);
    target(&project, "quits", "", r#"println!("running 2 tests");"#);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connects = format!(r#"let _ = std::net::TcpStream::connect("{}");"#, listener.local_addr().unwrap());
    target(&project, "skips", "", &connects);
    let serves = r#"let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        std::net::TcpStream::connect(own.local_addr().unwrap()).unwrap();"#;
    target(&project, "serves", "", &format!("{connects} {serves}"));
    for backend in backends() {
        // The second run is answered from the cache.
        for _ in 0..2 {
            let is_withheld = backend == "namespace";
            let said = project.tool(&format!("test --sandbox {backend} --message-format json"));
            let said = said.exits(if is_withheld { 3 } else { 0 });
            let notes = |name: &str| said.verdict(&format!("app::{name}"))["notes"].to_string();
            expect(&said, "app::lists", "passed", &[]);
            assert!(notes("quits").contains("before its tests had ended"), "{said}");
            for name in ["skips", "serves"] {
                expect(&said, &format!("app::{name}"), if is_withheld { "failed" } else { "passed" }, &[]);
                assert_eq!(notes(name).contains("requires-network"), is_withheld, "{said}");
            }
        }
    }
}

#[test]
fn a_workspace_may_hold_mounts() {
    if !has_namespaces() {
        return;
    }
    let project = reader_and_peeker();
    project.add("-- ../volume/data/one.txt\n-- ../volume/data/two.txt");
    fs::create_dir(project.root.join("target")).unwrap();
    let mounts = "mount -t tmpfs tmpfs target && mount --bind ../volume/data app/data";
    check(&Said::by(&mut in_own_namespace(&project, mounts, TEST)));
}

#[test]
fn the_build_folder_may_be_a_symlink() {
    if !has_namespaces() {
        return;
    }
    let project = reader_and_peeker();
    fs::create_dir(project.outside.join("elsewhere")).unwrap();
    std::os::unix::fs::symlink("../elsewhere", project.root.join("target")).unwrap();
    check(&project.tool(TEST));
}

fn reader_and_peeker() -> Project {
    let project = workspace();
    project.add("-- top.txt\n-- app/data/one.txt\n-- app/data/two.txt");
    let reads = r#"fs::read("data/one.txt").unwrap(); fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/x"), "").unwrap();
        fs::read(Path::new(&env::var("RUNFILES_DIR").unwrap()).join("_main/app/data/one.txt")).unwrap();"#;
    target(&project, "reads", r#"data = ["data/one.txt"]"#, reads);
    let peeks = r#"Path::new("data/two.txt").exists(); Path::new("../top.txt").exists();"#;
    target(&project, "peeks", r#"data = ["data/one.txt"]"#, peeks);
    project
}

#[track_caller]
fn check(said: &Said) {
    expect(said, "app::reads", "passed", &[]);
    expect(said, "app::peeks", "failed", &["app/data/two.txt", "top.txt"]);
}
