//! Which units another checkout may restore, and that no program gets the paths of a checkout that is not its own.

use super::fixture::{AT_FIRST, UNITS, cached, clone_at, printed, program, work};
use crate::support::{Said, skipped, succeeds};

const PATH_INDEPENDENT: (&str, &str) = ("CARGO_RUNFILES_PATH_INDEPENDENT", "true");

#[test]
fn downloads_are_shared_between_paths_and_members_only_under_the_setting() {
    let Some(project) = program() else { return };
    cached(&project, "build", &[]);
    let other = clone_at(&project, "deep/other");
    assert_eq!((work(&cached(&other, "build", &[])), printed(&other).as_str()), ([UNITS - 3, 3], AT_FIRST));

    cached(&clone_at(&project, "w"), "build", &[PATH_INDEPENDENT]);
    // The native library lies beside the checkout, so it has to be at the same relative path too.
    let other = clone_at(&project, "a-longer-name");
    assert_eq!((work(&cached(&other, "build", &[PATH_INDEPENDENT])), printed(&other).as_str()), ([0, UNITS], AT_FIRST));
    std::fs::remove_dir_all(&project.root).unwrap();
    other.cargo("build").exits(0).never_says("Compiling");

    // A path that needs quotes cannot be told in a text, so nothing is shared with it.
    assert_eq!(work(&cached(&clone_at(&project, "with space"), "build", &[PATH_INDEPENDENT])), [UNITS, 0]);
}

#[test]
fn a_path_that_is_compiled_in_is_always_that_of_this_checkout() {
    let Some(project) = program() else { return };
    let library = project.beside("vendor/words");
    library.append("src/lib.rs", "pub const OUT: &str = env!(\"OUT_DIR\");");
    for (profile, folder) in [("", "debug"), ("--release", "release")] {
        for name in ["a", "deep/b", "a"] {
            let clone = clone_at(&project, name);
            let main = r#"fn main() { print!("{}\n{}", String::from(env!("CARGO_MANIFEST_DIR")), words::OUT); }"#;
            clone.write("src/main.rs", main);
            let said = cached(&clone, &format!("run {profile}"), &[PATH_INDEPENDENT]);
            let expected = format!("{0}\n{0}/target/{folder}/build/words", clone.root.display());
            assert!(said.stdout.starts_with(&expected), "{said}");
        }
    }
}

#[test]
fn a_debugger_finds_the_sources_of_the_checkout_that_has_restored_a_program() {
    let Some(project) = program() else { return };
    if !succeeds(project.command("gdb").arg("--version")) {
        return skipped("gdb is not installed");
    }
    let variables = [PATH_INDEPENDENT, ("CARGO_PROFILE_DEV_DEBUG", "true")];
    cached(&project, "build", &variables);
    let other = clone_at(&project, "other");
    assert_eq!(work(&cached(&other, "build", &variables)), [0, UNITS]);
    other.write("src/main.rs", "// This is the other checkout.");
    let arguments = ["-batch", "-nx", "-ex", "list main.rs:1,1", "target/debug/app"];
    Said::by(other.command("gdb").args(arguments)).says("This is the other checkout.");
}
