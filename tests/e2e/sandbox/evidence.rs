//! When the record of touches is lost or partial, the verdict is never a clean pass.

use std::ffi::{c_int, c_ulong};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::fixture::{expect, in_own_namespace, target, workspace};
use crate::support::{Said, has_namespaces};

/// Remounts the sandbox's overlay on the workspace, which empties its name cache.
const FORGET: &str = r#"
    unsafe extern "C" { fn mount(from: usize, at: *const std::ffi::c_char, kind: usize, flags: usize, data: usize) -> i32; }
    assert!(env::var("TEST_TMPDIR").unwrap().starts_with("/tmp/.runfiles-test"), "not in a sandbox");
    assert_eq!(unsafe { mount(0, c"..".as_ptr(), 0, 32, 0) }, 0);"#;
const STOP_IF_TRACED: &str = r#"assert!(fs::read_to_string("/proc/self/status").unwrap().contains("TracerPid:\t0"));"#;

#[test]
fn lost_evidence_is_no_clean_pass() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/one.txt\n-- app/deep/x.txt");
    target(&project, "innocent", "", FORGET);
    target(&project, "guilty", "", &format!(r#"Path::new("one.txt").exists(); {FORGET}"#));
    target(&project, "shy", "", &format!(r#"{STOP_IF_TRACED} Path::new("one.txt").exists(); {FORGET}"#));
    let body = format!(r#"Path::new("deep/no").exists(); {STOP_IF_TRACED} Path::new("deep/x.txt").exists();"#);
    target(&project, "cut_short", "", &body);
    let tool = || in_own_namespace(&project, "true", "test --sandbox namespace --message-format json");

    let said = Said::by(&mut tool()).exits(3);
    expect(&said, "app::innocent", "passed", &[]);
    assert!(said.verdict("app::innocent")["notes"].to_string().contains("was lost"), "{said}");
    expect(&said, "app::guilty", "failed", &["app/one.txt"]);
    expect(&said, "app::shy", "failed", &[]);
    expect_cut_short(&said);

    let said = Said::by(without_ptrace(&mut tool())).exits(3);
    for id in ["app::innocent", "app::guilty"] {
        expect(&said, id, "failed", &[]);
        assert!(said.verdict(id)["reason"].to_string().contains("was lost"), "{said}");
    }
    expect_cut_short(&said);
}

/// Where memory is short, the record of this target's touch may really be lost.
#[track_caller]
fn expect_cut_short(said: &Said) {
    let verdict = said.verdict("app::cut_short");
    let is_lost = verdict.to_string().contains("was lost") && verdict["undeclared"][0].is_null();
    expect(said, "app::cut_short", "failed", if is_lost { &[] } else { &["app/deep"] });
}

/// Makes `ptrace` fail for `command` and its descendants, as some containers do.
pub(crate) fn without_ptrace(command: &mut Command) -> &mut Command {
    #[repr(C)]
    struct Instruction(u16, u8, u8, u32);
    #[repr(C)]
    struct Program(u16, *const Instruction);
    unsafe extern "C" {
        fn prctl(option: c_int, ...) -> c_int;
    }
    const PTRACE: u32 = if cfg!(target_arch = "x86_64") { 101 } else { 117 };
    const SET_NO_NEW_PRIVS: c_int = 38;
    const SET_SECCOMP: c_int = 22;
    let install = || {
        // Load the call's number; if it is `ptrace`, give EPERM; else allow it.
        let code = [
            Instruction(0x20, 0, 0, 0),
            Instruction(0x15, 0, 1, PTRACE),
            Instruction(0x06, 0, 0, 0x5_0001),
            Instruction(0x06, 0, 0, 0x7fff_0000),
        ];
        let program = Program(4, code.as_ptr());
        let [zero, on, filter] = [0 as c_ulong, 1, 2];
        // SAFETY: the calls only read `program` and `code`, which have the kernel's layout and outlive them.
        let failed = unsafe {
            prctl(SET_NO_NEW_PRIVS, on, zero, zero, zero) != 0 || prctl(SET_SECCOMP, filter, &raw const program) != 0
        };
        if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: `install` makes two system calls and allocates nothing.
    unsafe { command.pre_exec(install) }
}
