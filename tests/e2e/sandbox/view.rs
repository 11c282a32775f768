//! The files, variables and network that a test gets, and what tags change.

use std::fs;
use std::net::TcpListener;

use super::fixture::{expect, follow_advice, target, workspace};
use crate::support::{Said, has_namespaces};

const CONNECT: &str = r#"std::net::TcpStream::connect(env::var("LISTENER").unwrap())"#;

#[test]
fn a_test_sees_only_what_it_declares() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add("-- app/kept.txt\nold\n-- app/gone.txt\n-- ../given/x.txt\n-- ../withheld/x.txt");
    let add = |name, declared, body: &str| target(&project, name, declared, body);
    add("alone", r#"tags = ["exclusive"]"#, "");
    add(
        "writes",
        r#"data = ["kept.txt", "gone.txt"]"#,
        r#"fs::write("kept.txt", "new").unwrap(); assert_eq!(fs::read("kept.txt").unwrap(), b"new");
        fs::write("new.txt", "").unwrap(); fs::remove_file("gone.txt").unwrap();"#,
    );
    add(
        "scratch",
        "",
        r#"let (home, own) = (env::var("HOME").unwrap(), env::var("TEST_TMPDIR").unwrap());
        // To list it would bring the user's own files.
        fs::write(Path::new(&home).join("left-by-scratch"), "").unwrap();
        for folder in [&own, "/tmp", "/var/tmp", env!("CARGO_TARGET_TMPDIR")] {
            // The way to the workspace, the toolchain, a folder of programs or its own home may lead through it.
            let searched = ["PATH", "LD_LIBRARY_PATH", "CARGO_HOME", "RUSTUP_HOME"].map(|name| env::var_os(name).unwrap_or_default());
            let seen: Vec<_> = searched.iter().flat_map(env::split_paths).chain(env::current_dir()).chain([home.clone().into()]).collect();
            let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let others: Vec<_> = entries.filter(|path| !seen.iter().any(|seen| seen.starts_with(path))).collect();
            assert!(others.is_empty(), "{others:?}");
            fs::write(Path::new(folder).join("left-by-scratch"), "").unwrap();
        }"#,
    );
    add(
        "variables",
        "env = { SET = \"set\" }\nenv-inherit = [\"INHERITED\"]\nhidden = ['$WITHHELD']",
        r#"assert!(env::var_os("WITHHELD").is_none());
        let values = ["SET", "INHERITED", "PASSED", "GIVEN", "TEST_TARGET"].map(|name| env::var(name).unwrap());
        assert_eq!(values, ["set", "inherited", "passed", "a=b", "app::variables"]);"#,
    );
    add(
        "host",
        r#"host-paths = ["../../given", "../../absent"]"#,
        r#"fs::read("../../given/x.txt").unwrap();
        assert_eq!(fs::write("../../given/x.txt", "").unwrap_err().kind(), std::io::ErrorKind::ReadOnlyFilesystem);"#,
    );
    add("withheld", "hidden = ['../../withheld']", r#"assert!(!Path::new("../../withheld/x.txt").exists());"#);
    let own_loopback = r#"let _own = std::net::TcpListener::bind(env::var("LISTENER").unwrap()).unwrap();"#;
    add("offline", "tags = ['block-network']", &format!("{CONNECT}.unwrap_err(); {own_loopback} {CONNECT}.unwrap();"));
    add("online", r#"tags = ["requires-network"]"#, &format!("{CONNECT}.unwrap();"));
    add("free", r#"tags = ["no-sandbox"]"#, r#"fs::read("kept.txt").unwrap(); env::var("WITHHELD").unwrap();"#);
    add("unmet", r#"requires = { programs = ["no-such-program"] }"#, "panic!();");
    let save =
        r#"fs::write(Path::new(&env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap()).join("log"), "saved").unwrap();"#;
    add("saves", "", save);
    project.write("target/tmp/stale", "");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();

    let mut tool = project.tool_command("test --sandbox namespace --message-format json -j 2");
    tool.args(["--test-env", "PASSED", "--test-env", "GIVEN=a=b", "--test-env", "LISTENER"]);
    tool.envs([("WITHHELD", "x"), ("INHERITED", "inherited"), ("PASSED", "passed")]);
    let said = Said::by(tool.env("LISTENER", listener.local_addr().unwrap().to_string())).exits(0);

    for name in ["alone", "writes", "scratch", "variables", "host", "withheld", "offline", "online", "free", "saves"] {
        expect(&said, &format!("app::{name}"), "passed", &[]);
    }
    assert_eq!(project.read("app/kept.txt"), "old\n");
    let exists = |path| project.root.join(path).exists();
    assert!(exists("app/gone.txt") && !exists("app/new.txt") && !exists("target/tmp/left-by-scratch"));
    assert!(!fs::exists("/tmp/left-by-scratch").unwrap());
    assert!(!std::env::home_dir().unwrap().join("left-by-scratch").exists());
    assert_eq!(said.verdict("app::free")["sandbox"], "none");
    expect(&said, "app::unmet", "skipped", &[]);
    assert!(said.verdict("app::unmet")["reason"].to_string().contains("no-such-program"));
    for id in ["app::variables", "app::withheld", "app::scratch", "app::free"] {
        assert_eq!(said.verdict(id)["notes"], serde_json::json!([]), "{said}");
    }
    let events: Vec<_> = said.stdout.lines().filter(|line| line.contains(r#""event":"test-"#)).collect();
    assert!(events[events.len() - 2..].iter().all(|line| line.contains("app::alone")), "{said}");

    let said = project.tool("test --sandbox namespace --test saves").exits(0);
    let folder = said.stderr.split_once("its outputs are in ").unwrap().1.lines().next().unwrap();
    assert_eq!(project.read(&format!("{folder}/log")), "saved");
}

#[test]
fn without_a_sandbox_the_run_says_so() {
    let project = workspace();
    project.add("-- app/one.txt");
    target(&project, "reads", "", r#"fs::read("one.txt").unwrap();"#);
    project.tool("test --sandbox none --quiet").exits(0).says("tests run without a sandbox");
    assert_eq!(project.tool("test --sandbox none --message-format json").verdict("app::reads")["sandbox"], "none");
}

#[test]
fn data_path_does_not_find_an_undeclared_file() {
    if !has_namespaces() {
        return;
    }
    let project = workspace();
    project.add(
        r#"-- app/one.txt
-- app/Cargo.toml
[package]
name = "app"
edition = "2024"
[lib]
test = false
doctest = false
[dependencies]
data-path = { path = "$REPOSITORY/data-path" }"#,
    );
    let body = r#"for folder in [".", "..", "/"] {
        env::set_current_dir(folder).unwrap();
        println!("found: {:?}", data_path::find("_main/app/one.txt").map(drop).map_err(|error| error.kind()));
    }"#;
    target(&project, "asks", "", body);
    let run = || project.tool("test --sandbox namespace -- --nocapture");

    let said = run().exits(3).says("_main/app/one.txt, which is not declared");
    assert_eq!(said.stdout, "found: Err(NotFound)\n".repeat(3));
    follow_advice(&project, &said);
    assert_eq!(run().exits(0).never_says("not declared").stdout, "found: Ok(())\n".repeat(3));
}
