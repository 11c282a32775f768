//! `stage-runfiles` and `run`.

use std::env::consts::EXE_SUFFIX;
use std::fs;

use super::{contents, manifest_of, names, project, staged};
use crate::support::Said;

const SHOP: &str = r#"
-- Cargo.toml
[workspace]
members = ["app", "worker"]
resolver = "3"
metadata.runfiles.name = "shop"
dependencies.data-path.path = "$REPOSITORY/data-path"
-- app/Cargo.toml
$PACKAGE app
[dependencies]
data-path.workspace = true
[package.metadata.runfiles]
data = ["logo.txt"]
tests.data = ["cases"]
bin.app.data = ["//worker"]
example.demo.data = ["demo.txt"]
-- app/src/main.rs
fn main() {
    print!("{}", std::fs::read_to_string(data_path::here!("logo.txt").unwrap()).unwrap());
    assert!(data_path::find("shop/app/secret.txt").is_err());
    assert!(data_path::command("shop/worker/worker").unwrap().status().unwrap().success());
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    println!("{arguments:?}");
    std::process::exit(arguments.len() as i32);
}
-- app/examples/demo.rs
fn main() { print!("{}", std::fs::read_to_string(data_path::here!("demo.txt").unwrap()).unwrap()); }
-- app/tests/cases.rs
-- app/logo.txt
the logo
-- app/demo.txt
the demo
-- app/secret.txt
-- app/cases/one.txt
-- worker/Cargo.toml
$PACKAGE worker
[dependencies]
data-path.workspace = true
[package.metadata.runfiles]
data = ["label.txt"]
-- worker/src/main.rs
fn main() { print!("{}", std::fs::read_to_string(data_path::here!("label.txt").unwrap()).unwrap()); }
-- worker/label.txt
the label
"#;

#[test]
fn each_executable_gets_a_tree_that_follows_its_declarations() {
    let project = project(SHOP);
    let said = project.tool("stage-runfiles -p app --message-format json").exits(0);
    assert_eq!(said.events("staged").len(), 4, "{said}");
    let worker = &*format!("worker/worker{EXE_SUFFIX}");
    for (id, is_test, files) in [
        ("app::bin/app", false, &["app/logo.txt", "worker/label.txt", worker][..]),
        ("app::bin/app", true, &["app/cases/one.txt", "app/logo.txt", "worker/label.txt", worker]),
        ("app::example/demo", false, &["app/demo.txt", "app/logo.txt"]),
        ("app::cases", true, &["app/cases/one.txt", "app/logo.txt"]),
    ] {
        let (executable, tree) = staged(&said, id, is_test);
        assert!(executable.is_file());
        assert_eq!(tree.with_extension(""), executable);
        assert_eq!(names(&tree.join("shop")), files, "{id}");
        let manifest = fs::read_to_string(manifest_of(&tree)).unwrap();
        let keys: Vec<_> = manifest.lines().map(|line| line.split_once(' ').unwrap().0).collect();
        assert_eq!(keys, names(&tree), "{id}");
    }
    let (app, _) = staged(&said, "app::bin/app", false);
    let ran = Said::by(project.command(app).current_dir(&project.outside)).exits(0);
    assert_eq!(ran.stdout, "the logo\nthe label\n[]\n");

    // A whole folder is one link. Turning it into a real folder must not reach through to the sources.
    project.write("app/cases/two.txt", "");
    let manifest = project.read("app/Cargo.toml");
    project.write("app/Cargo.toml", manifest.replace(r#"["logo.txt"]"#, "[]").replace("cases", "cases/two.txt"));
    let said = project.tool("stage-runfiles -p app --test cases --message-format json").exits(0);
    assert_eq!(said.events("staged").len(), 1, "{said}");
    let (_, tree) = staged(&said, "app::cases", true);
    assert_eq!(names(&tree.join("shop")), ["app/cases/two.txt"]);
    let listed = fs::read_to_string(manifest_of(&tree)).unwrap();
    assert!(listed.contains("two.txt") && !listed.contains("one.txt") && !listed.contains("logo"), "{listed}");
    assert_eq!(names(&project.root.join("app/cases")), ["one.txt", "two.txt"]);
}

#[test]
fn an_export_stands_alone_and_replaces_only_its_own_files() {
    let project = project(SHOP);
    let out = project.outside.join("out");
    let app = format!("app{EXE_SUFFIX}");
    let export = || project.tool("stage-runfiles -p app --out ../out");
    for foreign in [app.clone(), format!("{app}.runfiles/mine.txt")] {
        project.write(&format!("../out/{foreign}"), "mine");
        export().exits(2).says("was not written by");
        assert_eq!(contents(&out), [(foreign.clone(), b"mine".to_vec())].into());
        fs::remove_file(out.join(foreign)).unwrap();
    }

    project.write("../out/notes.txt", "mine");
    let manifest = project.read("app/Cargo.toml");
    project.write("app/Cargo.toml", manifest.replace(r#""logo.txt""#, r#""logo.txt", "secret.txt""#));
    export().exits(0);
    let secret = out.join(format!("{app}.runfiles/shop/app/secret.txt"));
    assert!(secret.is_file());
    project.write("app/Cargo.toml", manifest);
    // What a killed export leaves.
    project.add("-- ../out/.cargo-runfiles-tmp\n-- ../out/.cargo-runfiles-tmp-a1B2c3/app");
    export().exits(0);
    assert!(!secret.exists());
    assert!(names(&out).iter().all(|name| !name.contains("-tmp")));
    assert_eq!(project.read("../out/notes.txt"), "mine");

    let moved = project.outside.join("moved away");
    fs::rename(&out, &moved).unwrap();
    fs::remove_dir_all(&project.root).unwrap();
    let run = |name: &str| Said::by(project.command(moved.join(name)).current_dir(&project.outside)).exits(0).stdout;
    assert_eq!(run("app"), "the logo\nthe label\n[]\n");
    assert_eq!(run("examples/demo"), "the demo\n");
}

#[test]
fn run_shows_the_build_and_hands_over_to_the_program() {
    let project = project(SHOP);
    project.append("app/src/main.rs", "fn idle() {}");
    let said = project.tool("run -p app -- a --b -- c").exits(4).says("Compiling app").never_says("record-as-runner");
    assert_eq!(said.stdout, "the logo\nthe label\n[\"a\", \"--b\", \"--\", \"c\"]\n");
    assert_eq!(said.stderr.matches("`idle` is never used").count(), 1, "{said}");
    let said = project.tool("run -q --example demo").exits(0);
    assert_eq!((&*said.stdout, &*said.stderr), ("the demo\n", ""));
    project.tool("run").exits(1).says("could not determine which binary to run");

    project.write("worker/src/bin/broken.rs", "fn main() { missing() }");
    let manifest = project.read("worker/Cargo.toml");
    project.write("worker/Cargo.toml", manifest.replace("[dependencies]", "default-run = \"worker\"\n[dependencies]"));
    Said::by(project.tool_command("run").current_dir(project.root.join("worker"))).exits(0).says("the label");
    project.tool("run --bin broken").exits(1).says("cannot find function `missing`");
}

#[cfg(target_os = "linux")]
mod without_symlinks {
    use std::os::unix::fs::{MetadataExt, symlink};

    use super::*;
    use crate::support::{Project, TOOL, can_trace};

    const CASES: &str = r#"
-- app/tests/cases.rs
#[test]
fn sees_the_sources_as_they_are() {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    assert_eq!(read(data_path::here!("cases/one.txt").unwrap()), read("cases/one.txt".into()));
}
-- app/cases/one.txt
first
"#;

    fn refused(project: &Project, arguments: &str) -> Said {
        let mut command = project.command(env!("CARGO_BIN_EXE_without-symlinks"));
        Said::by(command.arg(TOOL).args(arguments.split_whitespace()))
    }

    #[test]
    fn a_tree_holds_copies_that_follow_their_sources() {
        let project = project(SHOP);
        project.add(CASES);
        let manifest = project.read("app/Cargo.toml").replace(r#"["cases"]"#, r#"["cases", ":notes"]"#);
        project.write("app/Cargo.toml", manifest);
        project.append(
            "app/Cargo.toml",
            r#"genrule.notes = { outs = ["gen/"], cmd = ["sh", "-c", "echo made > \"$$0/n.txt\"", "$(OUTS)"] }"#,
        );
        symlink("../demo.txt", project.root.join("app/cases/linked.txt")).unwrap();
        symlink("nowhere", project.root.join("app/cases/dangling")).unwrap();
        let stage = "stage-runfiles -p app --test cases --message-format json";
        let (_, tree) = staged(&project.tool(stage).exits(0), "app::cases", true);
        let (app, source) = (tree.join("shop/app"), project.root.join("app/cases/one.txt"));
        assert!(app.join("logo.txt").is_symlink());
        let mut linked = contents(&tree.join("shop"));

        let test = || refused(&project, "test -p app --test cases --sandbox none").exits(0).says("1 passed");
        test();
        assert!(["logo.txt", "cases", "cases/linked.txt", "gen"].iter().all(|path| !app.join(path).is_symlink()));
        linked.remove("app/cases/dangling").unwrap();
        assert_eq!(contents(&tree.join("shop")), linked);
        assert_eq!(linked["app/gen/n.txt"], b"made\n");

        // An edit that keeps the size and the time arrives, and a copy that is right is left alone.
        let time = source.metadata().unwrap().modified().unwrap();
        fs::write(&source, "other\n").unwrap();
        fs::File::open(&source).unwrap().set_modified(time).unwrap();
        fs::remove_file(project.root.join("app/cases/linked.txt")).unwrap();
        let held = fs::File::open(app.join("logo.txt")).unwrap();
        test();
        assert_eq!(names(&app.join("cases")), ["one.txt"]);
        assert_eq!(held.metadata().unwrap().nlink(), 1);

        // Plain Cargo stages nothing, so the copy is old.
        project.write("app/cases/one.txt", "third\n");
        project.cargo("test -p app --test cases").exits(0).says("1 passed");

        project.tool(stage).exits(0);
        assert!(app.join("logo.txt").is_symlink());
    }

    #[test]
    fn programs_run_and_are_exported() {
        let project = project(SHOP);
        let expected = "the logo\nthe label\n[]\n";
        assert_eq!(refused(&project, "run -q -p app").exits(0).stdout, expected);
        refused(&project, "stage-runfiles --bin app --out ../out").exits(0);
        fs::remove_dir_all(&project.root).unwrap();
        let mut exported = project.command(project.outside.join("out/app"));
        assert_eq!(Said::by(exported.current_dir(&project.outside)).exits(0).stdout, expected);
    }

    #[test]
    fn a_pass_on_copies_is_not_kept() {
        if !can_trace() {
            return;
        }
        let project = project(SHOP);
        project.add(CASES);
        for _ in 0..2 {
            refused(&project, "test -p app --test cases --sandbox trace --explain")
                .exits(0)
                .says("runfiles are copies");
        }
    }
}
