//! Which units are restored and which are compiled, and that a restored build folder is Cargo's own.

use super::fixture::{
    AT_FIRST, UNITS, cached, choose_native_library, clone_at, printed, program, remove_build_folder, work,
};
use crate::support::Said;

fn counts(said: &Said) -> [u64; 4] {
    ["compiled", "restored", "fresh", "skipped"].map(|kind| said.events("build-finished")[0][kind].as_u64().unwrap())
}

#[test]
fn a_new_clone_compiles_nothing_and_plain_cargo_takes_the_files_for_its_own() {
    let Some(project) = program() else { return };
    project.append("src/main.rs", "fn never_called() {}");
    assert_eq!(work(&cached(&project, "build", &[("GITHUB_RUN_ID", "1")])), [UNITS, 0]);
    remove_build_folder(&project);
    let said = cached(&project, "build", &[("GITHUB_RUN_ID", "2")]).says("function `never_called` is never used");
    assert_eq!((work(&said), printed(&project).as_str()), ([0, UNITS], AT_FIRST));
    project.cargo("build").exits(0).never_says("Compiling").says("function `never_called` is never used");

    // Neither Cargo nor a write into a restored file reaches the store.
    std::fs::write(project.root.join("target/debug/app"), "overwritten").unwrap();
    project.write("src/edited.rs", "pub const TEXT: &str = \"by Cargo\";");
    project.cargo("build").exits(0);
    assert!(printed(&project).ends_with("|by Cargo"));
    clone_at(&project, "w").append("src/main.rs", "fn never_called() {}");
    assert_eq!((work(&cached(&project, "build", &[])), printed(&project).as_str()), ([0, UNITS], AT_FIRST));
}

#[test]
fn what_a_macro_or_a_script_reads_unannounced_is_never_stale() {
    let Some(project) = program() else { return };
    cached(&project, "build", &[]);
    let files = [
        ("macro/file.txt", "m1 1 |s0 1 |"),
        ("macro/folder/b", "m0 2 |s0 1 |"),
        ("script/file.txt", "m0 1 |m1 1 |"),
        ("script/folder/b", "m0 1 |s0 2 |"),
    ];
    // Each is tried in the kept build folder, and then in a new clone.
    for (file, start) in files {
        project.write(file, "m1");
        cached(&project, "build", &[]);
        assert!(printed(&project).starts_with(start), "{file}: {}", printed(&project));
        clone_at(&project, "w");
        assert_eq!((work(&cached(&project, "build", &[])), printed(&project).as_str()), ([0, UNITS], AT_FIRST));
    }
    for name in ["FOR_MACRO", "FOR_SCRIPT", "FOR_DOWNLOAD", "COMPILED_IN"] {
        cached(&project, "build", &[(name, "new")]);
        assert_eq!(printed(&project).matches("new").count(), 1, "{name}");
        assert_eq!((work(&cached(&project, "build", &[]))[0], printed(&project).as_str()), (0, AT_FIRST));
    }
    choose_native_library(&project, 1);
    remove_build_folder(&project);
    assert_eq!(work(&cached(&project, "build", &[])), [1, UNITS - 1]);
    assert!(printed(&project).contains("|1|false|"));
}

#[test]
fn only_what_differs_is_compiled() {
    let Some(project) = program() else { return };
    let test = "test --message-format json --build";
    let [all, ..] = counts(&project.tool(&format!("{test} all")).exits(0));
    assert_eq!(counts(&project.tool(&format!("{test} all")).exits(0)), [0, 0, all, 0]);

    // The script runs again, and sets a variable that no unit reads.
    clone_at(&project, "w").write("script/unread.txt", "u1");
    assert_eq!(counts(&project.tool(&format!("{test} all")).exits(0)), [1, all - 1, 0, 0]);

    // The program and its unit tests are compiled. The integration test only runs the program.
    clone_at(&project, "w").append("src/main.rs", "#[used] static EDIT: u8 = 1;");
    let said = project.tool(&format!("{test} needed")).exits(0);
    assert_eq!(said.verdict("app::runs")["cached"], false);
    // Nothing needs the library's unit tests.
    assert_eq!(counts(&said), [2, all - 3, 0, 1]);

    clone_at(&project, "w");
    assert_eq!(counts(&project.tool(&format!("{test} needed")).exits(0)), [0, 0, 0, all]);
    assert_eq!(counts(&project.tool(&format!("{test} needed --no-cache")).exits(0)), [all, 0, 0, 0]);
}

#[test]
fn an_incremental_unit_is_restored_without_its_incremental_state() {
    let Some(project) = program() else { return };
    let states = || std::fs::read_dir(project.root.join("target/debug/incremental")).unwrap().count();
    let build = || work(&cached(&project, "build", &[("CARGO_INCREMENTAL", "1")]));
    assert_eq!((build(), states() > 0), ([UNITS, 0], true));
    remove_build_folder(&project);
    assert_eq!((build(), states()), ([0, UNITS], 0));
    for text in ["e1", "e2"] {
        project.write("src/edited.rs", format!("pub const TEXT: &str = {text:?};"));
        assert_eq!((build(), states() > 0), ([2, 0], true));
        assert!(printed(&project).ends_with(text));
    }
}

#[test]
fn a_script_runs_again_if_what_it_left_outside_is_gone_or_it_used_the_network() {
    let Some(project) = program() else { return };
    let outside = project.outside.join("left.txt");
    let script = project.read("build.rs");
    let with = |line: &str| project.write("build.rs", script.replace("fn main() {", &format!("fn main() {{ {line};")));
    let compiled = || {
        let _ = std::fs::remove_dir_all(project.root.join("target"));
        work(&cached(&project, "build", &[]))[0]
    };
    with(&format!("fs::write({outside:?}, \"left\").unwrap()"));
    assert_eq!([compiled(), compiled()], [UNITS, 0]);
    std::fs::remove_file(&outside).unwrap();
    assert_eq!((compiled(), outside.exists()), (1, true));

    with("std::net::TcpListener::bind(\"127.0.0.1:0\").unwrap()");
    assert_eq!([compiled(), compiled()], [2, 1]);
}
