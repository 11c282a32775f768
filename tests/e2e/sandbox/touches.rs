//! The table of touches, on which every backend that hides files has to agree.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use super::fixture::{expect, follow_advice, target, workspace};
use crate::support::{Project, Said, TOOL, WITHOUT_NAMESPACES, can_trace, has_namespaces, skipped, succeeds};

struct Row {
    name: &'static str,
    declared: &'static str,
    body: &'static str,
    /// Empty for a row that passes as it is.
    undeclared: &'static [&'static str],
}

const fn row(name: &'static str, declared: &'static str, body: &'static str, undeclared: &'static [&str]) -> Row {
    Row { name, declared, body, undeclared }
}

/// Every row has `shown`, `own/a.txt` and `part/a.txt` declared. None gets the user's variables, so that all can run on a worker.
#[rustfmt::skip]
const TABLE: &[Row] = &[
    row("relative", "", r#"fs::read("one.txt").unwrap();"#, &["app/one.txt"]),
    row("manifest_dir", "", r#"fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/one.txt")).unwrap();"#, &["app/one.txt"]),
    row("canonical", "", r#"fs::read(fs::canonicalize("shown").unwrap().join("../../top.txt")).unwrap();"#, &["top.txt"]),
    row("symlink", "", r#"fs::read("link").unwrap();"#, &["app/link", "app/two.txt"]),
    // Under `trace` the link is real, so it stands where no other row lists.
    row("own_symlink", "", r#"std::os::unix::fs::symlink("../two.txt", "own/made").unwrap(); fs::read("own/made").unwrap();"#, &["app/two.txt"]),
    row("child", "", r#"assert!(Command::new("cat").arg("one.txt").status().unwrap().success());"#, &["app/one.txt"]),
    row("swallowed", "", r#"Path::new("one.txt").exists();"#, &["app/one.txt"]),
    row("erased", "", r#"fs::metadata("erased.txt"); fs::write("erased.txt", "").unwrap(); fs::remove_file("erased.txt").unwrap();"#, &["app/erased.txt"]),
    row("listing", "", r#"for entry in fs::read_dir("part").unwrap() { fs::read(entry.unwrap().path()).unwrap(); }"#, &["app/part"]),
    row("binary", "", r#"let worker = env::current_exe().unwrap().ancestors().find(|it| it.ends_with("debug")).unwrap().join("worker");
        assert!(Command::new(worker).status().unwrap().success());"#, &["target/debug/worker"]),
    row("two_files", "", r#"fs::read("one.txt").unwrap(); fs::read("two.txt").unwrap();"#, &["app/one.txt", "app/two.txt"]),
    row("deep", "", r#"fs::read("deep/er/still/x.txt").unwrap();"#, &["app/deep/er/still/x.txt"]),
    row("create", "", r#"fs::write("deep/er/new.txt", "").unwrap();"#, &["app/deep/er"]),
    row("remove", "", r#"fs::remove_file("spare.txt");"#, &["app/spare.txt"]),
    row("missing_then_real", "", r#"Path::new("deep/no").exists(); Path::new("deep/er/still/x.txt").exists();"#, &["app/deep/er/still/x.txt"]),
    row("odd_name", "", r#"fs::read("!a \"[b]*\né").unwrap();"#, &["app/!a \"[b]*\né"]),
    row("empty_folder", "", r#"fs::read_dir("empty").unwrap().count();"#, &["app/empty"]),
    row("dangling", "", r#"fs::symlink_metadata("dangling");"#, &["app/dangling"]),
    row("dangling_needed", "", r#"fs::read_link("dangling").unwrap();"#, &["app/dangling"]),
    row("detour", "", r#"fs::read("deep/../part/a.txt").unwrap();"#, &["app/deep"]),
    row("remade_folder", "data = ['remade/a.txt']", r#"fs::remove_file("remade/a.txt"); fs::remove_dir("remade"); fs::create_dir("remade");"#, &["app/remade"]),
    row("threads", "", r#"std::thread::scope(|scope| for number in 0..16 {
            scope.spawn(move || for _ in 0..50 { fs::read("part/a.txt").unwrap(); if number == 9 { fs::read("one.txt"); } });
        });"#, &["app/one.txt"]),
    row("descriptor", "", r#"unsafe extern "C" { fn openat(folder: i32, path: *const std::ffi::c_char, flags: i32, ...) -> i32; }
        let folder = fs::File::open("shown").unwrap();
        env::set_current_dir("/").unwrap();
        assert!(unsafe { openat(std::os::fd::AsRawFd::as_raw_fd(&folder), c"../one.txt".as_ptr(), 0) } >= 0);"#, &["app/one.txt"]),
    row("through_proc", "", r#"fs::read("/proc/self/cwd/one.txt").unwrap();"#, &["app/one.txt"]),
    row("static_binary", "", r#"assert!(Command::new("shown/static").status().unwrap().success());"#, &["app/two.txt"]),
    row("daemon", "", r#"Command::new("setsid").args(["-f", "sh", "-c", "cat one.txt; touch $TMPDIR/done; exec sleep 300"]).status().unwrap();
        while !env::temp_dir().join("done").exists() { std::thread::sleep(std::time::Duration::from_millis(5)) }"#, &["app/one.txt"]),
    row("signals", "", r#"unsafe extern "C" { fn signal(number: i32, handler: extern "C" fn(i32)) -> usize; }
        extern "C" fn ignore(_: i32) {}
        unsafe { signal(10, ignore) };
        let storm = format!("while kill -USR1 {}; do :; done", std::process::id());
        let mut storm = Command::new("sh").args(["-c", &storm]).spawn().unwrap();
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..300 {
            fs::metadata("part/a.txt").unwrap();
            assert_eq!(fs::read_dir("shown").unwrap().count(), 2);
            seen.insert(fs::metadata("one.txt").err().map(|error| error.raw_os_error()));
        }
        storm.kill().unwrap();
        assert!(seen == [None].into() || seen == [Some(Some(2))].into(), "{seen:?}");"#, &["app/one.txt"]),
    row("repository", "", r#"Path::new("../.git/HEAD").exists();"#, &[".git/HEAD"]),
    row("list_package", "", r#"fs::read_dir(".").unwrap().count();"#, &["app"]),
    row("list_root", "", r#"fs::read_dir("..").unwrap().count();"#, &["."]),
    row("declared", "", r#"fs::read("part/a.txt").unwrap(); assert_eq!(fs::read_dir("shown").unwrap().count(), 2);"#, &[]),
    row("missing", "", r#"assert!(!Path::new("no.txt").exists() && !Path::new("deep/er/no.txt").exists());"#, &[]),
    row("hidden", r#"hidden = ["one.txt", "shown/x.txt", "deep/er"]"#,
        r#"for path in ["one.txt", "shown/x.txt", "deep/er/still/x.txt"] {
            assert_eq!(fs::read(path).unwrap_err().kind(), std::io::ErrorKind::NotFound);
        }"#, &[]),
];

const FILES: &str = r#"-- top.txt
-- .git/HEAD
-- app/one.txt
-- app/two.txt
-- app/remade/b.txt
-- app/shown/x.txt
-- app/own/a.txt
-- app/own/b.txt
-- app/part/a.txt
-- app/part/b.txt
-- app/deep/er/still/x.txt
-- app/src/lib.rs
//! ```
//! std::fs::read("two.txt").unwrap();
//! ```
-- worker/Cargo.toml
[package]
name = "worker"
edition = "2024"
[[bin]]
name = "worker"
test = false
-- worker/src/main.rs
fn main() {}
"#;

/// Runs the table, before and after its advice is followed. `start` gives a command for the tool, to which arguments
/// are added.
pub(crate) fn check_table(start: impl Fn(&Project) -> Command, backend: &str) -> [Said; 2] {
    let project = workspace();
    project.add(FILES);
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "worker"]"#));
    project.write("app/Cargo.toml", project.read("app/Cargo.toml").replace("doctest = false\n", ""));
    project.append(
        "app/Cargo.toml",
        "[package.metadata.runfiles.tests]\ndata = [\"shown\", \"own/a.txt\", \"part/a.txt\"]\nhidden = ['$*']",
    );
    symlink("two.txt", project.root.join("app/link")).unwrap();
    symlink("nowhere", project.root.join("app/dangling")).unwrap();
    fs::create_dir(project.root.join("app/empty")).unwrap();
    project.write("app/!a \"[b]*\né", "");
    TABLE.iter().for_each(|row| target(&project, row.name, row.declared, row.body));
    project.cargo("build -p worker").exits(0);
    project.write("../static.rs", r#"fn main() { std::fs::read("two.txt").unwrap(); }"#);
    // On aarch64, a static program from mold does not start.
    let options = ["-Ctarget-feature=+crt-static", "-Clink-arg=-fuse-ld=bfd"];
    Said::by(project.command("rustc").args(["../static.rs", "-oapp/shown/static"]).args(options)).exits(0);
    Said::by(Command::new(project.root.join("app/shown/static")).current_dir(project.root.join("app"))).exits(0);
    let run = |format| {
        // Under `trace`, writes are real.
        project.add("-- app/erased.txt\n-- app/spare.txt\n-- app/remade/a.txt");
        let _ = fs::remove_file(project.root.join("app/own/made"));
        Said::by(start(&project).args(["test", "--message-format", format]))
    };
    let rows = TABLE.iter().map(|row| (format!("app::{}", row.name), row.undeclared));
    let rows: Vec<_> = rows.chain([("app::doc/app".to_owned(), &["app/two.txt"][..])]).collect();

    let before = run("json").exits(3);
    for (id, undeclared) in &rows {
        expect(&before, id, if undeclared.is_empty() { "passed" } else { "failed" }, undeclared);
        assert_eq!(before.verdict(id)["sandbox"], backend);
    }
    let report = run("human").exits(3);
    // Its advice adds to a list that is there.
    project.write(
        "app/Cargo.toml",
        project
            .read("app/Cargo.toml")
            .replace("[package.metadata.runfiles.test.remade_folder]\ndata = ['remade/a.txt']\n", ""),
    );
    follow_advice(&project, &report);
    let after = run("json").exits(0);
    rows.iter().for_each(|(id, _)| expect(&after, id, "passed", &[]));
    [before, after]
}

#[test]
fn as_the_current_user() {
    if has_namespaces() {
        check_table(|project| project.command(TOOL), "namespace");
    }
}

#[test]
fn as_an_ordinary_user() {
    if fs::metadata("/proc/self").unwrap().uid() != 0 {
        return skipped("the current user is an ordinary one already");
    }
    let probe = format!("unshare -m {NOBODY} unshare -rmnpf --mount-proc true");
    if !succeeds(Command::new("sh").args(["-c", &probe])) {
        return skipped("cannot become an ordinary user who has user namespaces");
    }
    check_table(|project| as_nobody(project, "env"), "namespace");
}

#[test]
fn where_namespaces_are_refused() {
    if !can_trace() {
        return;
    }
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    if is_root && succeeds(Command::new("sh").args(["-c", &format!("unshare -m {NOBODY} true")])) {
        check_table(|project| as_nobody(project, WITHOUT_NAMESPACES), "trace");
        return;
    }
    let start = |project: &Project| {
        let mut command = project.command(WITHOUT_NAMESPACES);
        command.arg(TOOL);
        command
    };
    check_table(start, "trace");
}

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// Root's home may be closed to others, so the toolchain and the tool are shown beside the
/// workspace, by mounts that only this command has.
fn as_nobody(project: &Project, wrapper: &str) -> Command {
    let script = format!(
        r#"set -e
        mkdir -p "$HOME" "$0/toolchain"; touch "$0/tool"; chown -hR 65534:65534 "$0"
        mount --bind "$SYSROOT" "$0/toolchain"; mount --bind "$TOOL" "$0/tool"
        exec "$WRAPPER" {NOBODY} "$0/tool" "$@""#
    );
    let sysroot = Said::by(project.command("rustc").args(["--print", "sysroot"])).exits(0).stdout;
    let mut command = project.command("unshare");
    command.args(["-m", "sh", "-c", &script]).arg(&project.outside).env_clear();
    command.env("PATH", format!("{}/toolchain/bin:/usr/bin:/bin", project.outside.display()));
    command.env("HOME", project.outside.join("home")).env("SYSROOT", sysroot.trim_end()).env("TOOL", TOOL);
    command.env("CARGO_INCREMENTAL", "0").env("WRAPPER", wrapper);
    command
}
