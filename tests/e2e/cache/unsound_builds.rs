//! What Cargo builds may change, or fail to, in ways that its messages do not show.

use std::fs;

use super::fixture::{backend_works, files_in, human, package};
use crate::support::{Project, Said, succeeds};

const PACKAGE: &str =
    "-- Cargo.toml\n[package]\nname = 'app'\nedition = '2021'\n[workspace]\n[profile.dev]\ndebug = false";

#[test]
fn a_doctest_reruns_when_a_bundled_library_changes() {
    if !backend_works() {
        return;
    }
    let project = Project::new(&format!(
        r#"{PACKAGE}
-- build.rs
fn main() {{ println!("cargo::rerun-if-changed=native/libversion.a"); }}
-- src/lib.rs
#[link(name = "version", kind = "static")]
extern "C" {{ fn version() -> i32; }}
/// ```
/// assert_eq!(app::native(), 1);
/// ```
pub fn native() -> i32 {{ unsafe {{ version() }} }}"#
    ));
    for (version, code) in [(1, 0), (2, 3)] {
        project.write("native/version.c", format!("int version(void) {{ return {version}; }}"));
        assert!(succeeds(
            project.command("sh").args(["-c", "cd native && cc -c version.c && ar rcs libversion.a version.o"])
        ));
        Said::by(project.tool_command(&human("--doc")).env("RUSTFLAGS", "-L native=native")).exits(code);
    }
}

#[test]
fn a_test_is_compiled_again_when_a_folder_that_a_macro_listed_has_grown() {
    if !crate::support::can_trace() {
        return;
    }
    let project =
        package(&[("all", "data = ['samples', 'others']", "each::file!(); fs::read_dir(\"others\").unwrap();")]);
    project.add(
        r#"-- each/Cargo.toml
[package]
name = "each"
edition = "2021"
[lib]
proc-macro = true
-- each/src/lib.rs
#[proc_macro]
pub fn file(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let paths = std::fs::read_dir("samples").unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| format!("fs::read({path:?}).unwrap();")).collect::<String>().parse().unwrap()
}
-- samples/one.txt
-- others/one.txt"#,
    );
    project.append("Cargo.toml", "[dev-dependencies]\neach.path = 'each'");
    project.tool("test --test all").exits(0);
    project.add("-- others/two.txt\n-- samples/one.txt\nedited");
    project.tool("test --test all").exits(0).never_says("Compiling");
    // A folder cannot be read as a file, so a test that is made from the new listing fails.
    project.add("-- samples/two/inner.txt");
    project.tool("test --test all").exits(3).says("Is a directory");
}

#[test]
fn an_executable_from_other_sources_is_compiled_again() {
    if !crate::support::can_trace() {
        return;
    }
    let [first, second] = ["", "panic!();"].map(|body| package(&[("one", "", body)]));
    let run = |project: &Project| {
        let mut command = project.tool_command("test");
        command.env("CARGO_RUNFILES_CACHE_DIR", first.outside.join("cache"));
        Said::by(command.env("CARGO_TARGET_DIR", first.outside.join("shared")))
    };
    run(&first).exits(0);
    run(&second).exits(3);
    run(&first).exits(0);
    fs::rename(second.root.join("tests/one.rs"), first.root.join("tests/one.rs")).unwrap();
    run(&first).exits(3);
}

#[test]
fn without_the_list_of_its_sources_all_of_a_package_counts() {
    if !backend_works() {
        return;
    }
    let project = package(&[("one", "", r#"assert_eq!(fs::read("data.txt").unwrap(), b"first\n");"#)]);
    project.cargo("test --no-run").exits(0);
    let lists = files_in(&project.root.join("target/debug")).into_iter();
    lists
        .filter(|file| file.extension().is_some_and(|ending| ending == "d"))
        .for_each(|file| fs::remove_file(file).unwrap());
    project.tool(&human("")).exits(0).says("the compiler's list of the sources of `one` is missing");
    project.write("data.txt", "second\n");
    project.tool(&human("")).exits(3);
}
