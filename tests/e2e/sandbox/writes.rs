//! Writes, links and calls that work under `cargo test` work here, or `fix` finds the cure.

use std::process::Command;

use super::fixture::{expect, in_own_namespace, target, workspace};
use crate::support::{Said, TOOL, backends, can_trace, has_namespaces, skipped, succeeds};

#[test]
fn fix_finds_the_least_that_lets_a_failing_test_pass() {
    if !(has_namespaces() && can_trace()) {
        return;
    }
    let project = workspace();
    project.add("-- app/one.txt\n-- app/unseen.txt");
    let links = r#"let link = Path::new(env!("CARGO_TARGET_TMPDIR")).join("link");
        fs::hard_link("one.txt", &link).unwrap(); fs::remove_file(link).unwrap();"#;
    target(&project, "links", "data = ['one.txt']", links);
    project.tool("test").exits(3).says("real-filesystem");
    target(&project, "wrong", "", r#"fs::write(env::var("HOME").unwrap() + "/marker", "").unwrap(); panic!();"#);
    let is_free = r#"let status = fs::read_to_string("/proc/self/status").unwrap();
        assert!(status.contains("TracerPid:\t0") && !env::var("TEST_TMPDIR").unwrap().starts_with("/tmp/.runfiles-test"));"#;
    target(&project, "free", "", is_free);

    project.add("-- ../home/other");
    let at_home = "export CARGO_HOME=${CARGO_HOME:-~/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-~/.rustup} HOME=$PWD/../home";
    project.tool_after(at_home, "fix --dry-run").exits(3).never_says("real-filesystem\":");
    let said = project.tool_after(at_home, "fix").exits(3).says("mends 2 failing targets");
    assert_eq!(said.stderr.matches("no-sandbox").count(), 1, "{said}");
    assert!(!project.outside.join("home/marker").exists());
    let manifest = project.read("app/Cargo.toml");
    assert!(manifest.matches("tags").count() == 1 && manifest.contains(r#"tags = ["real-filesystem"]"#), "{manifest}");
    assert_eq!(
        project.tool("test --test links --message-format json").exits(0).verdict("app::links")["sandbox"],
        "trace"
    );
    project.write("app/tests/links.rs", r#"fn main() { std::path::Path::new("unseen.txt").exists(); }"#);
    project.tool("test --test links").exits(3).says("app/unseen.txt");
}

#[test]
fn a_folder_can_be_made_anew_where_the_build_folder_lacks_attributes() {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).take(2).map(|part| part.trim().parse().unwrap()).collect();
    if version < vec![6, 6] {
        skipped("before Linux 6.6, tmpfs has no attributes to stand in with");
    } else if has_namespaces() {
        let project = workspace();
        project.add("-- app/out/old\n-- target/empty");
        let body = r#"fs::remove_dir_all("out").unwrap(); fs::create_dir("out").unwrap();
            assert_eq!(fs::read_dir("out").unwrap().count(), 0);"#;
        target(&project, "afresh", "data = ['out']", body);
        Said::by(&mut in_own_namespace(&project, "mount -t ramfs ramfs target", "test --sandbox namespace")).exits(0);
    }
}

#[test]
fn files_of_a_team_s_group_can_be_written() {
    // With only the power to change groups left, root needs a user namespace as anyone does.
    let as_member = ["--groups=4343", "--bounding-set=-all,+setfcap", "--inh-caps=-all"];
    if !has_namespaces() {
        return;
    } else if !succeeds(Command::new("setpriv").args(as_member).arg("true")) {
        return skipped("only root can act as a user with two groups");
    }
    let project = workspace();
    project.add("-- app/cases/deep/theirs\nold\n-- app/cases/mine\nold");
    let body = r#"for path in ["cases/deep/theirs", "cases/deep/new", "cases/mine", "new", concat!(env!("OUT_DIR"), "/made")] { fs::write(path, "new").unwrap(); }
        fs::remove_dir_all("cases").unwrap();"#;
    target(&project, "writes", "data = ['cases']", body);
    let script = r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made", "").unwrap(); }"#;
    project.write("app/build.rs", script);
    let shares =
        "chgrp -R 4343 . && chmod -R g+w . && find . -type d -exec chmod g+s {} + && chown -R 4242 app/cases/deep";
    assert!(succeeds(project.command("sh").args(["-c", shares])));
    let mut tool = project.command("setpriv");
    Said::by(tool.args(as_member).args([TOOL, "test", "--sandbox", "namespace"])).exits(0);
    assert_eq!(project.read("app/cases/deep/theirs"), "old\n");
}

#[test]
fn a_socket_fits_in_the_scratch_folder_of_any_backend() {
    let project = workspace();
    let deep = project.outside.join("a-folder-with-a-long-name/".repeat(4));
    std::fs::create_dir_all(&deep).unwrap();
    let binds =
        r#"std::os::unix::net::UnixListener::bind(env::var("TEST_TMPDIR").unwrap() + "/server.sock").unwrap();"#;
    target(&project, "listens", "", binds);
    for backend in backends().into_iter().chain(["none"]) {
        let mut tool = project.tool_command(&format!("test --sandbox {backend}"));
        Said::by(tool.env("CARGO_TARGET_DIR", deep.join("target")).env("TMPDIR", &deep)).exits(0);
    }
}

#[test]
fn the_tracer_follows_a_confined_open_and_interrupts_no_call() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add("-- app/one.txt\n-- app/data/shown");
    std::os::unix::fs::symlink("/one.txt", project.root.join("app/data/link")).unwrap();
    for (name, path) in [("rooted", "/one.txt"), ("climbs", "../../one.txt"), ("linked", "data/link")] {
        let body = format!(
            r#"use std::os::{{fd::AsRawFd, unix::fs::OpenOptionsExt}};
            unsafe extern "C" {{ fn syscall(number: i64, ...) -> i64; }}
            let root = fs::File::options().read(true).custom_flags(0o10000000).open(".").unwrap();
            assert_eq!(unsafe {{ syscall(437, root.as_raw_fd(), c"{path}".as_ptr(), &[0_u64, 0, 0x10], 24_usize) }}, -1);"#
        );
        target(&project, name, "data = ['data']", &body);
    }
    // The child ends once its parent sleeps in `read`, and the writer waits until the tracer has passed that on.
    let waits = r#"use std::io::Read;
        let (mut reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
        reader.set_read_timeout(Some(std::time::Duration::from_secs(300))).unwrap();
        let asleep = format!("until grep -q '^State:.S' /proc/{}/status; do :; done", std::process::id());
        let child = Command::new("sh").args(["-c", &format!("(until grep -q '^State:.Z' /proc/$$/status; do :; done; {asleep}; echo) & {asleep}")])
            .stdout(std::os::fd::OwnedFd::from(writer)).spawn().unwrap();
        assert_eq!(reader.read(&mut [0]).unwrap(), 1);"#;
    target(&project, "waits", "", waits);
    let said = project.tool("test --sandbox trace --message-format json").exits(3);
    for name in ["rooted", "climbs", "linked"] {
        expect(&said, &format!("app::{name}"), "failed", &["app/one.txt"]);
    }
    if cfg!(target_arch = "x86_64") {
        expect(&said, "app::waits", "passed", &[]);
    }
}

#[test]
fn a_backend_that_cannot_start_names_the_cause() {
    if !(has_namespaces() && can_trace()) {
        return;
    }
    let project = workspace();
    target(&project, "one", "", "");
    project.tool("test").exits(0);
    // The limits are those of the namespace that this test makes.
    for (limit, cure) in [("max_net_namespaces", "user.max_net_namespaces"), ("max_inotify_instances", "inotify")] {
        let mut tool =
            in_own_namespace(&project, &format!("echo 0 > /proc/sys/user/{limit}"), "test --sandbox namespace");
        Said::by(&mut tool).exits(1).says(cure).never_says("apparmor");
    }
    let mut tool = project.tool_command("test --sandbox trace");
    Said::by(tool.env("TMPDIR", "/no/such/folder")).exits(1).says("/no/such/folder").never_says("ptrace_scope");
}

#[test]
fn a_passing_tests_write_to_a_declared_file_is_told_of_also_from_the_cache() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/bindings/User.ts\nold\n-- app/same.txt\nsame");
    target(&project, "exports", "data = ['bindings']", r#"fs::write("bindings/User.ts", "new").unwrap();"#);
    target(
        &project,
        "quiet",
        "data = ['same.txt']",
        r#"fs::write("same.txt", "same\n").unwrap(); fs::write("litter", "").unwrap();"#,
    );
    let note = "app::exports: it changed app/bindings/User.ts, and the sandbox threw that away; to keep it, run \
                `cargo xtask test --update app::exports`";
    project.tool("test").exits(0).says(note).never_says("app::quiet: it changed");
    project.tool("test").exits(0).says(note).says("2 cached");
    project.tool("test --update app::exports").exits(0).never_says("threw");
    assert_eq!(project.read("app/bindings/User.ts"), "new");
    project.tool("test").exits(0).never_says("threw");
}

#[test]
fn a_file_can_be_renamed_from_one_scratch_folder_to_another() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    for (name, folder) in [
        ("home", r#"env::var("HOME").unwrap()"#),
        ("outputs", r#"env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap()"#),
        ("built", r#"env!("CARGO_TARGET_TMPDIR")"#),
    ] {
        // Its failure would print nothing about mounts.
        let body = format!(
            r#"let draft = env::temp_dir().join("draft"); fs::create_dir(&draft).unwrap(); fs::write(draft.join("a"), "").unwrap();
            assert!(fs::rename(draft, Path::new(&{folder}).join("saved")).is_ok());"#
        );
        target(&project, name, "", &body);
    }
    project.tool("test --no-cache").exits(0);
    project.tool("test").exits(0);
    project.tool("test").exits(0).says("3 cached");
}
