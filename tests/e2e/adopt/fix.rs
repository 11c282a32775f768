//! The declarations that `fix` writes.

use crate::sandbox::fixture::{target, workspace};
use crate::support::{Project, Said, backends, has_namespaces, repository, skipped, succeeds};

/// The lines that a manifest has gained in one place since it was `before`.
#[track_caller]
fn added(project: &Project, manifest: &str, before: &str) -> String {
    let after = project.read(manifest);
    let (start, end) = before.split_at(before.find("[lib]").unwrap());
    after.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)).expect(&after).trim().to_owned()
}

#[test]
fn it_writes_what_a_person_would_and_only_once() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "worker"]"#));
    project.add(
        r#"-- .gitignore
*.local
target
-- app/tests/cases/a/1.txt
-- app/tests/cases/b/2.txt
-- app/grammar.txt
-- app/settings.local
-- worker/samples/x.cl
-- worker/Cargo.toml
[package]
name = "worker"
edition = "2024"
-- worker/src/main.rs
fn main() {}"#,
    );
    assert!(succeeds(project.command("git").arg("init")));
    let cases = r#"fs::read("tests/cases/a/1.txt").unwrap(); fs::read("tests/cases/b/2.txt").unwrap();"#;
    target(
        &project,
        "one",
        "",
        &format!(r#"{cases} fs::read("grammar.txt").unwrap(); env::var("SHOP_URL").unwrap(); env::var("OLDPWD");"#),
    );
    target(&project, "two", "", &format!(r#"{cases} fs::read("settings.local"); Path::new("../.git").exists();"#));
    let worker = r#"let worker = env::current_exe().unwrap().ancestors().find(|it| it.ends_with("debug")).unwrap().join("worker");
        assert!(Command::new(worker).status().unwrap().success()); fs::read("../worker/samples/x.cl").unwrap();"#;
    target(&project, "three", "", worker);
    let tool = |arguments| Said::by(project.tool_command(arguments).env("SHOP_URL", "x").env("OLDPWD", "/"));
    let before = project.read("app/Cargo.toml");

    tool("fix --dry-run").exits(0).says("+++ b/app/Cargo.toml").says("+data = [\"grammar.txt\"]");
    assert_eq!(project.read("app/Cargo.toml"), before);
    tool("fix").exits(0).says(r#"data "grammar.txt": app::one used app/grammar.txt"#);
    let expected = r#"[package.metadata.runfiles.tests]
data = ["tests/cases"]

[package.metadata.runfiles.test.one]
data = ["grammar.txt"]

[package.metadata.runfiles.test.three]
data = ["//worker", "//worker:samples"]

[package.metadata.runfiles.test.two]
data = ["//:.git"]
optional-data = ["settings.local"]"#;
    assert_eq!(added(&project, "app/Cargo.toml", &before), expected);
    let after = project.read("app/Cargo.toml");
    tool("test").exits(0);
    tool("fix").exits(0).says("there is nothing to declare").never_says("unused");
    assert_eq!(project.read("app/Cargo.toml"), after);
}

#[test]
fn a_filter_that_matches_no_test_is_named_and_makes_nothing_unused() {
    let declared = "[lib]\ndoctest = false\n[package.metadata.runfiles.tests]\ndata = ['a.txt']";
    let files = "-- a.txt\n-- src/lib.rs\n#[test] fn reads() { std::fs::read(\"a.txt\").unwrap(); }";
    let Some(project) = has_namespaces().then(|| crate::daily::fixture::package(declared, files)) else { return };
    project.tool("fix app::other").exits(0).says("no test ran, as none has `app::other`").never_says("unused");
    project.tool("fix app::lib/app").exits(2).says("`fix` takes no target ids");
    project.tool("fix reads").exits(0).never_says("no test ran");
}

#[test]
fn it_hides_no_failure_and_removes_nothing() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- .gitignore\n*.local\n-- app/wrong.local\n-- app/spare.txt");
    assert!(succeeds(project.command("git").arg("init")));
    target(&project, "red", "", r#"assert!(!Path::new("wrong.local").exists());"#);
    target(&project, "green", r#"data = ["spare.txt"]"#, "");
    project.tool("fix").exits(3).says("no failure was hidden").says(r#""spare.txt" at app/Cargo.toml:14 is unused"#);
    let manifest = project.read("app/Cargo.toml");
    assert!(manifest.contains("spare.txt") && !manifest.contains("hidden"), "{manifest}");
    project.tool("test").exits(3);
}

#[test]
fn it_declares_nothing_of_the_machine_that_a_test_gets_anyway() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- ../models/weights\n-- ../optional/file");
    let body = r#"fs::read("../../optional/file"); fs::read("../../models/weights").unwrap();
        env::var(["COMPUTED", "NAME"].join("_")).unwrap();"#;
    target(&project, "host", "", body);
    let before = project.read("app/Cargo.toml");
    let tool = |arguments| Said::by(project.tool_command(arguments).env("COMPUTED_NAME", "x"));
    tool("fix").exits(0);
    assert_eq!(project.read("app/Cargo.toml"), before);
    tool("test").exits(0).never_says("note");
}

#[test]
fn it_never_hides_an_ignored_corpus() {
    for backend in backends() {
        let project = workspace();
        project.add("-- .gitignore\ncorpus\ntarget\n-- app/corpus/one\ngood");
        assert!(succeeds(project.command("git").arg("init")));
        let body = r#"for file in fs::read_dir("corpus").into_iter().flatten() { assert_eq!(fs::read(file.unwrap().path()).unwrap(), b"good\n"); }"#;
        target(&project, "checks", "", body);
        let tool = |verb: &str| project.tool(&format!("{verb} --sandbox {backend}"));
        tool("fix").exits(0).says(r#"optional-data "corpus""#);
        tool("test").exits(0);
        project.write("app/corpus/two", "bad");
        tool("test").exits(3).never_says("touched");
        // Another checkout lacks it.
        std::fs::remove_dir_all(project.root.join("app/corpus")).unwrap();
        tool("test").exits(0);
    }
}

#[test]
fn it_tags_a_test_that_runs_cargo() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    target(
        &project,
        "drives",
        "",
        r#"assert!(Command::new(env!("CARGO")).args(["build", "--offline"]).status().unwrap().success());"#,
    );
    let before = project.read("app/Cargo.toml");
    project.tool("fix").exits(0).says("runs Cargo");
    assert_eq!(
        added(&project, "app/Cargo.toml", &before),
        "[package.metadata.runfiles.test.drives]\ntags = [\"uses-cargo\"]"
    );
    project.tool("test").exits(0);
}

#[test]
fn data_goes_to_the_package_that_reads_it_and_what_is_made_gets_a_label() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.write("Cargo.toml", project.read("Cargo.toml").replace(r#"["app"]"#, r#"["app", "worker"]"#));
    project
        .append("app/Cargo.toml", &format!("[dependencies.data-path]\npath = '{}'", repository("data-path").display()));
    let archive = project.outside.join("empty");
    project.write("../empty", "");
    let pin = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    let table = format!("urls = ['file://{}']\nsha256 = '{pin}'\nextract = false", archive.display());
    project.append("Cargo.toml", &format!("[workspace.metadata.runfiles.archive.set]\n{table}"));
    project.add(
        r#"-- worker/label.txt
-- worker/Cargo.toml
[package]
name = "worker"
edition = "2024"
[package.metadata.runfiles.genrule.list]
outs = ["made/list.txt"]
cmd = ["touch", "$(OUTS)"]
-- worker/src/main.rs
fn main() { std::fs::read("../worker/label.txt").unwrap(); }"#,
    );
    let body = r#"let [made, set] = ["_main/worker/made/list.txt", "set/empty"].map(data_path::find);
        assert!(data_path::command("_main/worker/worker").unwrap().status().unwrap().success());
        made.unwrap(); set.unwrap();"#;
    target(&project, "uses", "", body);
    let before = project.read("app/Cargo.toml");

    project.tool("test").exits(3).says(r#"data = ["//worker", "//worker:list", "@set"]"#);
    let said = project.tool("fix").exits(0);
    assert_eq!(said.stderr.matches("Finished").count(), 1, "{said}");
    let expected = "[package.metadata.runfiles.test.uses]\ndata = [\"//worker\", \"//worker:list\", \"@set\"]";
    assert_eq!(added(&project, "app/Cargo.toml", &before), expected);
    assert!(project.read("worker/Cargo.toml").contains("[package.metadata.runfiles]\ndata = [\"label.txt\"]"));
    project.tool("test").exits(0);
}

#[test]
fn it_leaves_an_exclusion_and_says_so() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/cases/small\n-- app/cases/huge");
    target(&project, "reads", r#"data = ["cases", "!cases/huge"]"#, r#"fs::read("cases/huge");"#);
    let before = project.read("app/Cargo.toml");
    project.tool("fix").exits(3).says("a `!` entry takes it out").never_says("Added").never_says("no-sandbox");
    assert_eq!(project.read("app/Cargo.toml"), before);
}

#[test]
fn what_the_c_library_looks_for_by_itself_fails_no_test() {
    if !has_namespaces() {
        return;
    }
    if !std::path::Path::new("/var/run").exists() {
        return skipped("this machine has no /var/run");
    }
    let project = workspace();
    let user = r#"unsafe extern "C" { fn getpwuid(id: u32) -> *const u8; } unsafe { getpwuid(0) };"#;
    target(&project, "user", "", user);
    target(&project, "own", "", r#"Path::new("/var/run/no-such-file").exists();"#);
    project.tool("test").exits(0).never_says("it looked");
}
