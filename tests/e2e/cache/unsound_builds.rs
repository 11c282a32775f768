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
fn a_folder_that_a_macro_listed_is_named_once_it_has_grown() {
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
    project.tool("test --test all").exits(0).never_says("note:");
    project.add("-- others/two.txt\n-- samples/one.txt\nedited");
    project.tool("test --test all").exits(0).never_says("note:");
    project.add("-- samples/one.txt.notes\n-- samples/two.txt");
    for _ in 0..2 {
        project.tool("test --test all").exits(0).says("a listing of samples that lacked samples/two.txt");
    }
    project.append("tests/all.rs", "");
    project.tool("test --test all").exits(0).never_says("note:");
}

#[test]
fn an_executable_from_other_sources_is_named() {
    let [first, second] = ["", "panic!();"].map(|body| package(&[("one", "", body)]));
    let shared = first.outside.join("shared");
    let run = |project: &Project| Said::by(project.tool_command("test").env("CARGO_TARGET_DIR", &shared));
    run(&first).exits(0).never_says("note:");
    run(&second).exits(0).says(&format!("the sources in {}, which shares", first.root.display()));
    run(&first).exits(0).never_says("note:");
    fs::rename(second.root.join("tests/one.rs"), first.root.join("tests/one.rs")).unwrap();
    run(&first).exits(0).says("replaced by older files");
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
