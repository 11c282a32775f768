//! To observe a build changes nothing about it, and misses none of it.

use super::fixture::{Origin, TEST, expect_work};
use super::unobserved::{COPIES, scripted};
use crate::support::{Project, Said, TOOL, can_trace, skipped};

#[test]
fn a_probe_that_the_tracer_would_spoil_gives_cargos_answer() {
    let probes = r#"let probe = out.clone() + "-probe";
        let works = |command: &mut Command| command.status().is_ok_and(|status| status.success());
        let has_asan = works(Command::new("cc").args(["-fsanitize=address", "probe.c", "-o", &probe])) && works(&mut Command::new(&probe));
        fs::write(out, if has_asan { "bad" } else { "good" }).unwrap();"#;
    let Some(origin) = scripted(probes, "") else { return };
    let probe = "-- probe.c\nint main(void) { return 0; }";
    if origin.clone_with(probe).cargo("test").code == Some(0) {
        return skipped("no sanitizer works here");
    }
    let clone = origin.clone_with(probe);
    clone.tool(TEST).exits(3).never_says("LeakSanitizer");
    clone.cargo("test").exits(101).never_says("Compiling");
}

#[test]
fn what_a_script_leaves_to_a_child_or_a_thread_is_observed() {
    for main in [
        r#"Command::new("sh").args(["-c", "sleep 0.2; cp word.txt $0", &out]).spawn().unwrap();"#,
        r#"use std::os::unix::process::CommandExt;
           std::thread::spawn(move || Command::new("cp").args(["word.txt", &out]).exec()).join().unwrap();"#,
    ] {
        let Some(origin) = scripted(main, "") else { return };
        origin.clone_with("").tool(TEST).exits(0);
        let clone = origin.clone_with("");
        expect_work(&clone, clone.tool(TEST), &[], &[]).never_says("Compiling");
        origin.clone_with("-- word.txt\nbad").tool(TEST).exits(3);
    }
}

#[test]
fn a_jobserver_on_a_named_pipe_and_a_file_of_arguments_are_no_inputs() {
    let features: String =
        (0..3000).map(|number| format!("a-feature-with-a-rather-long-name-and-the-number-{number} = []\n")).collect();
    let Some(origin) = scripted(COPIES, &format!("[features]\n{features}")) else { return };
    let under_make = |clone: &Project| {
        let pipe = clone.root.with_extension("fifo");
        let first = format!(
            "mkfifo {0} && exec 9<>{0} && printf + >&9 && export MAKEFLAGS='-j2 --jobserver-auth=fifo:{0}'",
            pipe.display()
        );
        clone.tool_after(&first, TEST)
    };
    under_make(&origin.clone_with("")).exits(0);
    let clone = origin.clone_with("");
    expect_work(&clone, under_make(&clone), &[], &[]).never_says("Compiling");
}

#[test]
fn a_script_that_writes_elsewhere_in_the_build_folder_runs_in_every_checkout() {
    let main =
        format!(r#"{COPIES} fs::write(out.split("debug").next().unwrap().to_owned() + "debug/api.h", "").unwrap();"#);
    let Some(origin) = scripted(&main, "") else { return };
    origin.clone_with("").tool(TEST).exits(0).says("which is outside its OUT_DIR");
    let clone = origin.clone_with("");
    clone.tool(TEST).exits(0);
    assert!(clone.root.join("target/debug/api.h").exists());
}

#[test]
fn the_builds_processor_time_is_counted_as_the_tools() {
    let files = r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
doctest = false
-- src/lib.rs
-- build.rs
unsafe extern "C" { safe fn clock() -> i64; }
fn main() { while clock() < 1_500_000 { (0..1_000_000).for_each(|it| _ = std::hint::black_box(it)); } }"#;
    let Some(Origin { project, .. }) = can_trace().then(|| Origin::new(files)) else { return };
    let said =
        Said::by(project.command("bash").args(["-c", r#"TIMEFORMAT="spent %U %S"; time "$0" test"#, TOOL])).exits(0);
    let spent = said.stderr.rsplit_once("spent ").unwrap().1.split_whitespace().map(|it| it.parse::<f64>().unwrap());
    assert!(spent.sum::<f64>() >= 1.5, "{said}");
}

#[test]
fn a_program_on_glibc_2_28_runs_in_an_observed_build() {
    let Ok(sysroot) = std::env::var("RUNFILES_TEST_OLD_GLIBC") else {
        return crate::support::skipped("RUNFILES_TEST_OLD_GLIBC does not name a folder with glibc 2.28");
    };
    let project = crate::support::Project::new(&format!(
        r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
-- build.rs
fn main() {{
    let words = ["--library-path", "{sysroot}/lib64", "{sysroot}/usr/bin/getconf", "GNU_LIBC_VERSION"];
    let output = std::process::Command::new("{sysroot}/lib64/ld-2.28.so").args(words).output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"glibc 2.28\n"[..], &b""[..]));
}}
-- src/lib.rs"#
    ));
    project.tool("test --lib").exits(0);
}
