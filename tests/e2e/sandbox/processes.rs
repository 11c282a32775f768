//! However a run ends, nothing of it is left; and runs do not disturb the tool or each other.

use std::fs;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::fixture::{expect, target, workspace};
use crate::support::{Project, can_trace, has_namespaces, succeeds, with_enough_time};

/// Starts a copy of itself as a daemon. Both outlast [`PATIENCE`], yet end by themselves.
const HANG: &str = r#"
    if env::args().nth(1).is_none() {
        println!("about to hang");
        assert!(Command::new("setsid").arg("-f").arg(env::current_exe().unwrap()).arg("as-daemon").status().unwrap().success());
        println!("daemon started");
        if env::var_os("LEAVE").is_some() { return; }
    }
    std::thread::sleep(std::time::Duration::from_secs(300));"#;
/// Only a fault makes a test wait this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn nothing_is_left_in_namespaces() {
    if has_namespaces() {
        check_endings("namespace");
    }
}

#[test]
fn nothing_is_left_under_trace() {
    if can_trace() {
        check_endings("trace");
    }
}

#[test]
fn nothing_is_left_without_a_sandbox() {
    check_endings("none");
}

fn check_endings(backend: &str) {
    let project = workspace();
    // Or the target that fails might wait for its turn behind one that hangs.
    project.append("app/Cargo.toml", "[package.metadata.runfiles.tests]\ntags = ['concurrent']");
    target(&project, "fails", "", "panic!();");
    target(&project, "hangs", "", HANG);
    target(&project, "times_out", "", HANG);
    let test = format!("test --sandbox {backend} --message-format json");
    let nothing_is_left = || {
        wait_until("every process has ended", || processes(&project).is_empty());
        assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(project.outside.to_str().unwrap()));
    };

    let manifest = project.read("app/Cargo.toml");
    with_enough_time(|seconds| {
        let declared = format!("[package.metadata.runfiles.test.times_out]\ntimeout = '{seconds}s'");
        project.write("app/Cargo.toml", format!("{manifest}{declared}"));
        let said = project.tool(&format!("{test} --test times_out")).exits(3);
        expect(&said, "app::times_out", "timed-out", &[]);
        nothing_is_left();
        said.to_string().contains("daemon started")
    });
    project.write("app/Cargo.toml", manifest);

    project.tool(&format!("{test} --test hangs --test-env LEAVE=1")).exits(0);
    nothing_is_left();

    for signal in ["INT", "KILL"] {
        let mut command = project.tool_command(&format!("{test} --test hangs"));
        let tool = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the daemon runs", || processes(&project).iter().any(|line| line.contains("as-daemon")));
        assert!(succeeds(Command::new("sh").args(["-c", &format!("kill -{signal} {}", tool.id())])));
        let ended = tool.wait_with_output().unwrap();
        assert!(!ended.status.success());
        assert_eq!(String::from_utf8_lossy(&ended.stderr).contains("about to hang"), signal == "INT");
        nothing_is_left();
    }

    // One target is stopped, whether it had started or not, and the next never starts.
    let said = project.tool(&format!("{test} --fail-fast -j 2")).exits(3);
    expect(&said, "app::fails", "failed", &[]);
    expect(&said, "app::hangs", "skipped", &[]);
    expect(&said, "app::times_out", "skipped", &[]);
    nothing_is_left();
}

#[test]
fn two_runs_at_once_do_not_meet() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../gate/closed");
    let body = r#"let _port = std::net::TcpListener::bind("127.0.0.1:4000").unwrap();
        let files = ["mine", "/tmp/mine", concat!(env!("CARGO_TARGET_TMPDIR"), "/mine")];
        for file in files { fs::File::create_new(file).unwrap(); }
        Command::new("timeout").args(["300", "sh", "-c", "while [ -e ../../gate/closed ]; do sleep 0.05; done"]).status().unwrap();
        for file in files { fs::remove_file(file).unwrap(); }
        fs::read_dir(env::var("RUNFILES_DIR").unwrap()).unwrap();"#;
    target(&project, "waits", r#"host-paths = ["../../gate"]"#, body);
    let tools = [(); 2].map(|()| start(&project, "test --sandbox namespace"));
    let waiting = || processes(&project).iter().filter(|line| line.starts_with("timeout")).count();
    wait_until("both tests run", || waiting() >= 2);
    fs::remove_file(project.outside.join("gate/closed")).unwrap();
    for mut tool in tools {
        assert!(tool.wait().unwrap().success());
    }
}

#[test]
fn output_does_not_grow_our_memory() {
    let project = workspace();
    let body =
        "for _ in 0..300 { std::io::Write::write_all(&mut std::io::stdout(), &[b'x'; 1 << 20]).unwrap(); } panic!();";
    target(&project, "loud", "", body);
    let mut tool = project.tool_command("test").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut printed = tool.stdout.take().unwrap();
    // The tool cannot exit while the last megabytes are unread.
    assert_eq!(io::copy(&mut printed.by_ref().take(296 << 20), &mut io::sink()).unwrap(), 296 << 20);
    let status = fs::read_to_string(format!("/proc/{}/status", tool.id())).unwrap();
    assert!(io::copy(&mut printed, &mut io::sink()).unwrap() >= 4 << 20);
    assert_eq!(tool.wait().unwrap().code(), Some(3));
    let kilobytes: u64 = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(kilobytes < 50_000, "the peak was {kilobytes} kB");
}

fn start(project: &Project, arguments: &str) -> Child {
    project.tool_command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// The command lines of the tool, its helpers and its tests: each has the project's path in a variable.
fn processes(project: &Project) -> Vec<String> {
    let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = all.filter(|process| text(process.join("environ")).contains(project.outside.to_str().unwrap()));
    ours.map(|process| text(process.join("cmdline"))).collect()
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
