//! A shell, a debugger and Ctrl-C on a real pseudo-terminal.

use std::fs::File;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::fixture::{Running, package};
use crate::support::{Project, Said, TOOL, backends, can_trace, has_namespaces, skipped, succeeds};

const CTRL_C: &str = "\x03";
const FILES: &str = r#"-- tests/slow.rs
#[test] fn a_quick() {}
#[test] fn b_hangs() {
    let answer = std::hint::black_box(41 + 1);
    spin(answer);
}
#[inline(never)] fn spin(answer: u32) {
    std::io::Write::write_all(&mut std::io::stdout(), format!("spinning on {answer}\n").as_bytes()).unwrap();
    std::process::Command::new("sleep").arg("300").status().unwrap();
}
-- secret.txt"#;

/// Starts the tool as a terminal's foreground job, and also returns the terminal.
fn on_terminal(project: &Project, arguments: &[&str]) -> (Running, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = File::from(openpt(flags).unwrap());
    unlockpt(&ours).unwrap();
    resize(&ours, 200);
    let theirs = || ioctl_tiocgptpeer(&ours, flags).unwrap();
    // What a script starts in the background inherits an ignored SIGINT.
    let mut command = project.command("env");
    command
        .args(["--default-signal=INT", "setsid", "--ctty", TOOL])
        .args(arguments)
        .envs([("TERM", "dumb"), ("SHELL", "/bin/bash")]);
    let child = command.stdin(theirs()).stdout(theirs()).stderr(theirs()).spawn().unwrap();
    (Running::of(child, ours.try_clone().unwrap(), ours.try_clone().unwrap()), ours)
}

fn resize(terminal: &File, columns: u16) {
    tcsetwinsize(terminal, Winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
}

#[test]
fn a_shell_has_job_control_and_gives_the_terminal_back() {
    let project = package("", FILES);
    for backend in backends() {
        let (mut shell, terminal) = on_terminal(&project, &["shell", "app::slow", "--sandbox", backend]);
        shell.until("Entering");
        shell.types("test -t 0 && stty size\n").until("50 200");
        resize(&terminal, 150);
        shell
            .types("until [ \"$(stty size)\" = '50 150' ]; do sleep 0.02; done; echo re$((1))sized\n")
            .until("re1sized");
        shell.types("sh -c 'echo be$((1))gun; exec sleep 300'\n").until("be1gun");
        shell.types(CTRL_C).types("echo status $?\n").until("status 130");
        // The `trace` backend lets a touch through.
        shell.types("cat secret.txt; echo status $?\n").until(if backend == "trace" {
            "status 0"
        } else {
            "status 1\r"
        });
        let last = shell.types("exit 5\n").until(r#"data = ["secret.txt"]"#);
        assert!(last.contains("touched 1 path") && !last.contains("note: app::slow: it looked"), "{last}");
        assert!(tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        shell.exits(5);
    }
}

#[test]
fn a_debugger_stops_at_a_breakpoint_and_takes_ctrl_c() {
    let project = package("[profile.test]\ndebug = true\n[package.metadata.runfiles.tests]\ntimeout = '1ms'", FILES);
    if !(has_namespaces() && can_trace()) {
        return;
    } else if !succeeds(project.command("gdb").arg("--version")) {
        return skipped("gdb is not installed");
    }
    let debug = |backend| {
        on_terminal(&project, &["test", "app::slow", "hangs", "--sandbox", backend, "--run-under", "gdb -q --args"]).0
    };
    let mut gdb = debug("namespace");
    gdb.until("(gdb) ");
    gdb.types("break slow::spin\n").until("(gdb) ");
    assert!(gdb.types("run\n").until("(gdb) ").contains("spinning on {answer}"), "it shows the source");
    gdb.types("print answer + 100\n").until("142");
    gdb.types("continue\n").until("spinning on 42");
    gdb.types(CTRL_C).until("received signal SIGINT");
    gdb.until("(gdb) ");
    let last = gdb.types("signal SIGKILL\n").until("(gdb) ") + &gdb.types("quit 9\n").until("Summary");
    assert!(last.contains("exited with status 9") && !last.contains("does not declare"), "{last}");
    gdb.exits(3);

    let mut gdb = debug("trace");
    gdb.until("(gdb) ");
    gdb.types("run\n").until("(gdb) ");
    gdb.types("quit\n").until("a debugger cannot work in the `trace` sandbox; add `--sandbox none`");
}

#[test]
fn ctrl_c_names_the_test_that_hangs() {
    let project = package("", FILES);
    for backend in backends() {
        let (mut run, _) =
            on_terminal(&project, &["test", "--sandbox", backend, "--", "--nocapture", "--test-threads=2"]);
        let first = run.until("spinning on 42");
        if !first.contains("ok") {
            run.until("ok");
        }
        let last = run.types(CTRL_C).until("Interrupted");
        assert!(last.contains("when 1 test had passed, and these were still running:\r\n    b_hangs\r\n"), "{last}");
        run.exits(130);
    }
}

#[test]
fn a_test_finds_a_terminal_of_its_own_only_if_the_tool_has_one() {
    let files = r#"-- tests/raw.rs
use std::io::{Read, Write};
#[test] fn raw() {
    let mut terminal = std::fs::File::options().read(true).write(true).open("/dev/tty").unwrap();
    write!(terminal, "password: ").unwrap();
    assert_eq!(terminal.read(&mut [0]).unwrap(), 0);
    assert!(std::process::Command::new("stty").arg("raw").stdin(terminal).status().unwrap().success());
}
-- tests/plain.rs"#;
    let project = package("", files);
    for backend in backends().into_iter().chain(["none"]) {
        let (mut run, terminal) = on_terminal(&project, &["test", "--sandbox", backend]);
        run.until("2 passed");
        assert!(tcgetattr(&terminal).unwrap().local_modes.contains(LocalModes::ICANON));
        run.exits(0);
        let mut detached = project.command("setsid");
        detached.args(["--wait", TOOL, "test", "--message-format=json", "--sandbox", backend]).env("TERM", "dumb");
        let said = Said::by(&mut detached).exits(3).says("No such device");
        assert_eq!(said.verdict("app::plain")["cached"], backend != "none");
    }
}
