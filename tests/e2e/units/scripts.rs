//! Build scripts that do unusual things: a restored build still has all that a clean one has.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::fixture::{cached, remove_build_folder, work};
use crate::cache::fixture::{cache, files_in};
use crate::support::{Project, Said, can_trace};

/// A program that prints the `text` that its build `script` has made. Its test fails unless that ends with `good`.
fn printing(script: &str) -> Option<Project> {
    can_trace().then(|| {
        Project::new(&format!(
            r#"-- Cargo.toml
[package]
name = "app"
edition = "2024"
[workspace.metadata.runfiles]
build = "needed"
-- build.rs
use std::{{env, fs, path::Path}};
fn main() {{
    println!("cargo::rerun-if-changed=build.rs");
    let out = env::var("OUT_DIR").unwrap();
    let text: String = {{ {script} }};
    fs::write(Path::new(&out).join("text"), text).unwrap();
}}
-- src/main.rs
const TEXT: &str = include_str!(concat!(env!("OUT_DIR"), "/text"));
fn main() {{ print!("{{TEXT}}"); }}
#[test] fn is_good() {{ assert!(TEXT.ends_with("good")); }}"#
        ))
    })
}

#[track_caller]
fn expect_absent(project: &Project, text: &str) {
    for file in files_in(&cache(project)) {
        assert!(
            !fs::read(&file).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes()),
            "{}",
            file.display()
        );
    }
}

#[test]
fn the_text_of_path_counts_where_it_is_in_an_output() {
    let Some(project) = printing(r#"env::var("PATH").unwrap()"#) else { return };
    let test = |last: &str| {
        let path = format!("{}:/no/such/{last}", std::env::var("PATH").unwrap());
        Said::by(project.tool_command("test").env("PATH", path))
    };
    test("good").exits(0);
    test("bad").exits(3);
    remove_build_folder(&project);
    test("good").exits(0).says("not built");
    test("bad").exits(3);
}

#[test]
fn a_folder_that_a_script_finds_in_the_build_folder_is_an_input() {
    let Some(project) = printing(r#"if Path::new("target/site").is_dir() { "good" } else { "bad" }.into()"#) else {
        return;
    };
    fs::create_dir_all(project.root.join("target/site")).unwrap();
    project.tool("test").exits(0);
    remove_build_folder(&project);
    project.tool("test").exits(3);
}

#[test]
fn a_file_that_a_script_appends_to_in_the_build_folder_is_there_after_each_build() {
    let append = r#"let mut file = fs::File::options().create(true).append(true).open("target/bindings").unwrap();
        std::io::Write::write_all(&mut file, b"a;").unwrap(); String::new()"#;
    let Some(project) = printing(append) else { return };
    for _ in 0..2 {
        cached(&project, "build", &[]);
        assert_eq!(project.read("target/bindings"), "a;");
        remove_build_folder(&project);
    }
}

#[test]
fn a_private_file_in_out_dir_is_restored_as_private() {
    let script = r#"let key = out.clone() + "/key"; fs::write(&key, "").unwrap();
        fs::set_permissions(&key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap(); key"#;
    let Some(project) = printing(script) else { return };
    cached(&project, "build", &[]);
    remove_build_folder(&project);
    let said = cached(&project, "run", &[]);
    assert_eq!((work(&said), fs::metadata(&said.stdout).unwrap().permissions().mode() & 0o777), ([0, 3], 0o600));
}

#[test]
fn a_value_that_the_optimiser_cuts_up_is_not_stored() {
    let Some(project) = printing("String::new()") else { return };
    project.write("src/main.rs", r#"fn main() { println!("{}", std::hint::black_box(env!("TOKEN").to_string())); }"#);
    cached(&project, "run --release", &[("TOKEN", "madeupEEEE55556")]).says("madeupEEEE55556");
    if cfg!(target_arch = "x86_64") {
        ["madeupEE", "EEE55556"].into_iter().for_each(|piece| expect_absent(&project, piece));
    }
}

#[test]
fn an_outdated_unit_is_not_discarded_while_another_build_has_the_folder() {
    let Some(project) = printing(r#"env::var("UNANNOUNCED").unwrap_or_default()"#) else { return };
    cached(&project, "build", &[]);
    let printed = || {
        files_in(&project.root.join("target/debug/build"))
            .into_iter()
            .any(|file| file.ends_with("output") || file.ends_with("stdout"))
    };
    let locks =
        [".cargo-lock", ".cargo-build-lock"].map(|name| fs::File::open(project.root.join("target/debug").join(name)));
    locks.iter().flatten().for_each(|lock| lock.lock().unwrap());
    let mut command = project.tool_command("cached run");
    let waiting = command
        .env("UNANNOUNCED", "new")
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    // The kernel lists a process that waits for a lock with an arrow.
    let is_waiting = |line: &str| line.contains("->") && line.contains(&format!(" {} ", waiting.id()));
    while printed() && !fs::read_to_string("/proc/locks").unwrap().lines().any(is_waiting) {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(printed());
    drop(locks);
    assert_eq!(waiting.wait_with_output().unwrap().stdout, b"new");
}

#[test]
fn an_older_source_is_noticed_after_plain_cargo_and_a_build_elsewhere_is_warned_of() {
    let Some(project) = printing("String::new()") else { return };
    project.write("old.rs", r#"fn main() { print!("the older one"); }"#);
    project.cargo("build").exits(0);
    fs::rename(project.root.join("old.rs"), project.root.join("src/main.rs")).unwrap();
    cached(&project, "run", &[]).says("the older one");

    project.write(".cargo/config.toml", "alias.elsewhere = 'build --target-dir other'");
    cached(&project, "elsewhere", &[]).says("compiled units are not being cached").says("--target-dir");
}
