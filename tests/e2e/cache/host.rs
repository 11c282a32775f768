//! What a run inherits from the machine is in its key, and a failure takes a pass back.

use super::fixture::{BACKEND, backend_works, expect_explained, expect_ran, json, package};
use crate::support::{backends, skipped};

#[test]
fn what_the_process_inherits_reruns() {
    if !backend_works() {
        return;
    }
    let project = package(&[("one", "", "")]);
    let run = |first: &str| project.tool_after(&format!("umask 022 && {first}"), &json("")).exits(0);
    run("true");
    let one_cpu = r#"taskset -cp "$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')" $$ > /dev/null"#;
    let mut rows =
        vec![("umask 077", "umask"), ("ulimit -Sn 200", "`Max open files`"), ("ulimit -Ss 4000", "`Max stack size`")];
    rows.push(("trap '' USR2", "ignored signals"));
    match std::thread::available_parallelism().unwrap().get() {
        1 => skipped("there is only one CPU"),
        _ => rows.push((one_cpu, "number of CPUs")),
    }
    for (first, name) in rows {
        expect_explained(&run(first), "app::one", &format!("process setting {name} changed"));
        expect_ran(&run("true"), &[], &format!("taking back `{first}`"));
    }
}

#[test]
fn a_folder_to_run_or_load_from_counts_with_its_links_and_its_absence() {
    for backend in backends() {
        BACKEND.set(backend);
        let runs = r#"if let Ok(status) = Command::new("checker").status() { assert!(status.success()); }"#;
        let loads = r#"unsafe extern "C" { fn dlopen(name: *const std::ffi::c_char, flags: i32) -> usize; fn dlerror() -> *const std::ffi::c_char; }
            unsafe { dlopen(c"libbad.so".as_ptr(), 2); assert!(std::ffi::CStr::from_ptr(dlerror()).to_str().unwrap().contains("No such")); }"#;
        let project = package(&[("runs", "", runs), ("loads", "", loads), ("made", "data = [':made']", "")]);
        let rule = r#"outs = ["made.txt"]
            cmd = ["sh", "-c", 'if command -v checker; then checker; fi && touch "$$0"', "$(OUTS)"]"#;
        project.append("Cargo.toml", &format!("[package.metadata.runfiles.genrule.made]\n{rule}"));
        project.script("../sdk/v1/bin/checker", "exit 0");
        project.script("../sdk/v2/bin/checker", "exit 1");
        project.add("-- ../sdk/v1/lib/other\n-- ../sdk/v2/lib/libbad.so\n-- ../local/other");
        let paths = "export PATH=${PWD%/*}/local/sdk/bin:$PATH LD_LIBRARY_PATH=${PWD%/*}/local/sdk/lib";
        let expect = |change: &str, codes: [i32; 3]| {
            project.tool_after(&format!("cd .. && {change}"), "--version").exits(0);
            for (name, code) in ["runs", "loads", "made"].into_iter().zip(codes) {
                project.tool_after(paths, &json(&format!("--test {name}"))).exits(code);
            }
        };
        expect("true", [0; 3]);
        expect("ln -s ../sdk/current local/sdk && ln -s v2 sdk/current", [3, 3, 1]);
        expect("ln -sfn v1 sdk/current", [0; 3]);
        expect("ln -sfn v2 sdk/current", [3, 3, 1]);
    }
}

#[test]
fn folders_count_with_their_permissions() {
    if !backend_works() {
        return;
    }
    let project = package(&[("one", "data = ['whole', 'part/one']\nhost-paths = ['../host']", "")]);
    project.add("-- whole/deep/one\n-- part/one\n-- part/two\n-- ../host/deep/one");
    project.tool(&json("")).exits(0);
    for (folder, line) in [
        ("whole/deep", "data whole/deep changed"),
        ("part", "data part changed"),
        ("src", "permissions of the folder src changed"),
        ("../host/deep", "host path /*/host/deep changed"),
    ] {
        expect_explained(&project.tool_after(&format!("chmod 701 {folder}"), &json("")).exits(0), "app::one", line);
    }
}

#[test]
fn a_failure_without_the_cache_evicts_the_pass() {
    if !backend_works() {
        return;
    }
    // How nice a process is, is not tracked.
    let body = r#"assert_ne!(fs::read_to_string("/proc/self/stat").unwrap().split(' ').nth(18), Some("19"));"#;
    let project = package(&[("flaky", "", body)]);
    let nicely = |more: &str| project.tool_after("renice -n 19 -p $$ > /dev/null", &json(more));
    project.tool(&json("")).exits(0);
    expect_ran(&nicely("").exits(0), &[], "nothing");
    nicely("--no-cache").exits(3);
    expect_explained(&nicely("").exits(3), "app::flaky", "it has failed with these inputs");
    expect_ran(&project.tool(&json("")).exits(0), &["app::flaky"], "a failure");
    expect_ran(&project.tool(&json("")).exits(0), &[], "a pass");
}
