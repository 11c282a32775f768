//! `test --watch`.

use super::fixture::{Running, package};
use crate::support::{TOOL, backends, can_trace, skipped, succeeds};

const FILES: &str = r#"-- src/lib.rs
pub const WORD: &str = include_str!("../word.txt");
-- build.rs
fn main() { println!("cargo::rerun-if-changed=setting.txt"); std::fs::read("setting.txt").unwrap(); }
-- tests/reads.rs
#[test] fn reads() { assert_eq!(std::fs::read_to_string("cases/a.txt").unwrap().trim(), "good") }
-- cases/a.txt
good
-- word.txt
-- setting.txt
-- README.md"#;

#[test]
fn a_change_to_a_source_a_manifest_or_data_starts_a_run_and_no_other_does() {
    let project =
        package("[lib]\ndoctest = false\n[package.metadata.runfiles.test.reads]\ndata = ['cases/*.txt']", FILES);
    let has_sandbox = !backends().is_empty();
    // In the second pass nothing is built at first, so only the cache knows what the sources are.
    for (scope, edits) in [("all", 0..9), ("needed", 3..5)] {
        if scope == "needed" {
            project.tool("test").exits(0);
            std::fs::remove_dir_all(project.root.join("target")).unwrap();
        }
        let mut watch = Running::start(project.tool_command(&format!("test --watch --build {scope}")));
        watch.until("Watching");
        let manifest = project.read("Cargo.toml");
        let steps = [
            ("cases/a.txt", "bad", "FAIL"),
            ("cases/a.txt", "good", if has_sandbox { "(2 cached)" } else { "PASS" }),
            ("cases/new.txt", "", "2 passed"),
            ("word.txt", scope, "Compiling"),
            ("setting.txt", scope, "Compiling"),
            ("tests/new.rs", "broken", "could not compile"),
            ("tests/new.rs", "", "3 passed"),
            ("Cargo.toml", "[broken", "error"),
            ("Cargo.toml", &manifest, "3 passed"),
        ];
        for (step, (path, text, outcome)) in steps.into_iter().enumerate().filter(|(step, _)| edits.contains(step)) {
            // If one of these counted, it would be named with the change that follows it.
            for other in ["README.md", "cases/notes.md", "src/.lib.rs.swp", "src/.#lib.rs", "target/left.rs"] {
                project.write(other, format!("{scope} {step}"));
            }
            project.write(path, format!("{text}\n"));
            let run = watch.until("Watching");
            assert!(run.contains(&format!("Changed {path}\n")) && run.contains(outcome), "{path}: {run}");
        }
    }
}

#[test]
fn what_only_rustdoc_reads_and_what_a_failed_build_looked_for_are_watched() {
    let files = r#"-- src/lib.rs
#[cfg(doctest)] #[doc = include_str!("../README.md")] struct Readme;
pub const WORD: &str = include_str!("../words/new/word.txt");
-- README.md"#;
    let Some(project) = can_trace().then(|| package("", files)) else { return };
    let mut watch = Running::start(project.tool_command("test --watch --doc"));
    assert!(watch.until("Watching").contains("couldn't read"));
    project.write("words/new/word.txt", "");
    assert!(watch.until("Watching").contains("1 passed"));
    project.write("README.md", "```\nassert_eq!(1 + 1, 3);\n```\n");
    assert!(watch.until("Watching").contains("1 failed"));
    watch.interrupt();
    watch.exits(130);
}

#[test]
fn an_edit_stops_a_run_and_a_script_that_writes_a_source_starts_none() {
    let files = r#"-- build.rs
fn main() { std::fs::write("src/made.rs", "pub const ONE: u8 = 1;").unwrap(); }
-- src/lib.rs
pub mod made;
-- tests/waits.rs
#[test] fn waits() { println!("waiting"); std::thread::sleep(std::time::Duration::from_secs(1000)) }"#;
    let project = package("[lib]\ndoctest = false\ntest = false", files);
    let mut watch = Running::start(project.tool_command("test --watch --nocapture"));
    watch.until("waiting\n");
    project.write("tests/waits.rs", "#[test] fn ends() {}");
    let runs = watch.until("Watching");
    assert!(runs.contains("Interrupted") && runs.contains("test ends ... ok"), "{runs}");

    // Neither the script's write nor the same bytes again count, or they would be named here.
    project.write("src/lib.rs", project.read("src/lib.rs"));
    project.write("tests/more.rs", "");
    assert!(
        watch.until("Watching").trim_start_matches(|c| c != '\n').trim_start().starts_with("Changed tests/more.rs\n")
    );
}

#[test]
fn an_edit_counts_though_the_run_wrote_the_same_file_earlier() {
    let files = r#"-- build.rs
fn main() { std::fs::write("src/lib.rs", std::fs::read("src/lib.rs").unwrap()).unwrap(); }
-- src/lib.rs
-- tests/waits.rs
#[test] fn waits() { println!("waiting"); std::thread::sleep(std::time::Duration::from_secs(2)) }"#;
    let Some(project) = can_trace().then(|| package("[lib]\ndoctest = false\ntest = false", files)) else { return };
    let mut watch = Running::start(project.tool_command("test --watch --nocapture"));
    watch.until("Watching");
    project.write("src/lib.rs", "pub fn new() {}");
    watch.until("waiting\n");
    project.write("src/lib.rs", "broken");
    watch.until("could not compile");
}

#[test]
fn a_folder_made_anew_is_watched_and_neither_a_report_nor_the_same_data_starts_a_run() {
    let manifest = "[lib]\ndoctest = false\n[package.metadata.runfiles]\ndata = ['data/**']";
    let project = package(manifest, "-- src/lib.rs\n-- data/a.txt\nsame");
    let mut watch = Running::start(project.tool_command("test --watch --report data/report.html"));
    watch.until("Watching");
    project.write("data/a.txt", "same\n");
    std::fs::remove_dir_all(project.root.join("src")).unwrap();
    project.write("src/lib.rs", "#[test] fn one() {}");
    assert!(watch.until("1 passed").contains("Changed src/lib.rs\n"));
    watch.until("Watching");
    // Other tests' files in the folder above make the watcher look, so the kernel is asked.
    #[cfg(target_os = "linux")]
    {
        let inode = std::os::unix::fs::MetadataExt::ino(&project.root.join("src").metadata().unwrap());
        let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", watch.id())).unwrap();
        let watches: String = descriptors.flat_map(|entry| std::fs::read_to_string(entry?.path())).collect();
        assert!(watches.contains(&format!(" ino:{inode:x} ")), "{watches}");
    }
    project.append("src/lib.rs", "#[test] fn two() {}");
    assert!(watch.until("2 passed").contains("Changed src/lib.rs\n"));
}

#[test]
fn a_change_of_toolchain_is_followed() {
    let project = package("[lib]\ndoctest = false", "-- src/lib.rs");
    let Some(cargo) = succeeds(project.command("rustup").arg("--version")).then(crate::support::cargo) else {
        return skipped("rustup is not installed");
    };
    let real = cargo.ancestors().nth(2).unwrap().display().to_string();
    // Two toolchains with the same compiler, of which the second refuses to compile.
    for (name, first) in [("works", ":"), ("refuses", "case \"$*\" in *src/lib.rs*|*-vV*) echo no >&2; exit 1; esac")] {
        project.script(&format!("../rustup/toolchains/{name}/bin/cargo"), &format!("exec '{real}/bin/cargo' \"$@\""));
        project.script(
            &format!("../rustup/toolchains/{name}/bin/rustc"),
            &format!("{first}\nexec '{real}/bin/rustc' \"$@\""),
        );
        project.write(&format!("../rustup/toolchains/{name}/lib/empty"), "");
    }
    project.write("../bin/empty", "");
    std::os::unix::fs::symlink(TOOL, project.outside.join("bin/cargo-runfiles")).unwrap();
    project.write("rust-toolchain", "works");
    let mut command = project.command("cargo");
    command.args(["runfiles", "test", "--watch"]).env("RUSTUP_HOME", project.outside.join("rustup"));
    command.env("PATH", format!("{}/bin:{}", project.outside.display(), std::env::var("PATH").unwrap()));
    ["CARGO", "RUSTUP_TOOLCHAIN", "RUSTUP_TOOLCHAIN_SOURCE"].iter().for_each(|name| _ = command.env_remove(name));
    let mut watch = Running::start(command);
    assert!(watch.until("Watching").contains("1 passed"));
    project.write("rust-toolchain", "refuses");
    let run = watch.until("Watching");
    assert!(run.contains("error") && !run.contains("passed"), "{run}");
}
