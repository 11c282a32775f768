//! `cached` with each kind of Cargo command: the output, the status and the programs that it starts are Cargo's.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;

use super::fixture::{AT_FIRST, UNITS, cached, printed, program, remove_build_folder, work};
use crate::sandbox::without_ptrace;
use crate::support::{Project, Said, skipped};

#[test]
fn each_command_is_restored_with_its_messages() {
    let Some(project) = program() else { return };
    project.append("src/main.rs", "#[allow(dead_code)] fn lint(n: u8) -> u8 { return n; }");
    for (command, text) in
        [("check", "Finished"), ("clippy", "unneeded `return`"), ("doc", "Generated"), ("test", "test runs ... ok")]
    {
        cached(&project, command, &[]).says(text);
        remove_build_folder(&project);
        let [compiled, restored] = work(&cached(&project, command, &[]).says(text));
        assert!(compiled == 0 && restored > 0, "{command}: {compiled} compiled, {restored} restored");
        remove_build_folder(&project);
    }
    // Clippy gets its own arguments in a variable.
    project.tool("cached clippy -- -D warnings").exits(101).says("unneeded `return`");
}

#[test]
fn a_failure_has_cargos_status_and_is_never_restored_as_a_success() {
    let Some(project) = program() else { return };
    project.write("src/main.rs", "fn main() { missing() }");
    for _ in 0..2 {
        project.tool("cached build").exits(101).says("cannot find function `missing`");
    }
    project.tool("cached no-such-command").exits(101).says("no such command");
}

#[test]
fn a_program_is_not_traced_and_has_the_users_input_signals_and_status() {
    let Some(project) = program() else { return };
    let main = r#"
        extern "C" { fn signal(number: i32, handler: extern "C" fn(i32)); fn _exit(status: i32); }
        extern "C" fn stop(_: i32) { unsafe { _exit(42) } }
        fn is_traced() -> bool { !std::fs::read_to_string("/proc/self/status").unwrap().contains("TracerPid:\t0\n") }
        #[test] fn is_not_traced() { assert!(!is_traced()); }
        fn main() {
            unsafe { signal(15, stop) };
            println!("{} {}", is_traced(), std::io::stdin().lines().next().unwrap().unwrap());
            loop { std::thread::park(); }
        }"#;
    project.write("src/main.rs", main);
    cached(&project, "test --bin app", &[]).says("1 passed");

    let mut child = project.tool_command("cached run -q").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "typed").unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "false typed");
    Said::by(project.command("sh").args(["-c", &format!("kill -TERM {}", child.id())])).exits(0);
    assert_eq!(child.wait().unwrap().code(), Some(42));
}

#[test]
fn where_a_build_cannot_be_observed_plain_cargo_runs_and_the_tool_says_so() {
    let Some(project) = program() else { return };
    let said = Said::by(without_ptrace(&mut project.tool_command("cached run"))).exits(0);
    said.says("running plain Cargo, without the cache").says(AT_FIRST).never_says("restored");
    Project::new("-- a.txt").tool("cached --version").exits(0).says("running plain Cargo").says("cargo 1.");
}

#[test]
fn the_build_folder_and_the_manifest_may_be_named() {
    let Some(project) = program() else { return };
    let arguments = "build --manifest-path ../Cargo.toml --target-dir=../../elsewhere";
    let build = || {
        work(
            &Said::by(project.tool_command(&format!("cached {arguments}")).current_dir(project.root.join("src")))
                .exits(0),
        )
    };
    assert_eq!(build(), [UNITS, 0]);
    std::fs::remove_dir_all(project.outside.join("elsewhere")).unwrap();
    assert_eq!(build(), [0, UNITS]);
}

#[test]
fn verify_names_the_unit_whose_outputs_differ() {
    let Some(project) = program() else { return };
    cached(&project, "build", &[]);
    remove_build_folder(&project);
    cached(&project, "--verify build", &[]).says(&format!("{UNITS} compared with the cache")).never_says("differs");

    let by_chance =
        "fs::write(env::var(\"OUT_DIR\").unwrap() + \"/time\", format!(\"{:?}\", std::time::Instant::now())).unwrap();";
    project.write("build.rs", project.read("build.rs").replace("fn main() {", &format!("fn main() {{ {by_chance}")));
    cached(&project, "build", &[]);
    remove_build_folder(&project);
    let said = project.tool("cached --verify build").exits(1);
    assert_eq!(said.stderr.matches("differs from").count(), 1, "{said}");
    said.says("the run of the build script of `app` differs from the cached one, in time");
}

#[test]
fn rust_1_75_is_cached_too() {
    let Some(toolchain) = std::env::var_os("RUNFILES_TEST_OLD_RUST").map(PathBuf::from) else {
        return skipped("RUNFILES_TEST_OLD_RUST does not name a folder with Rust 1.75");
    };
    let Some(project) = program() else { return };
    let path = format!("{}:{}", toolchain.join("bin").display(), std::env::var("PATH").unwrap());
    let cargo = toolchain.join("bin/cargo");
    let variables = [("PATH", &*path), ("CARGO", cargo.to_str().unwrap())];
    cached(&project, "--version", &variables).says("cargo 1.75");
    assert_eq!(work(&cached(&project, "build", &variables)), [UNITS, 0]);
    remove_build_folder(&project);
    assert_eq!((work(&cached(&project, "build", &variables)), printed(&project).as_str()), ([0, UNITS], AT_FIRST));
    project.write("macro/file.txt", "m1");
    cached(&project, "run", &variables).says("m1 1 |");
}
