//! A run on a worker gives the verdict, the paths and the files that a run here would.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::fixture::{Cluster, figure, ran_there, warned};
use crate::daily::fixture::package;
use crate::sandbox::fixture::{target, workspace};
use crate::sandbox::touches::check_table;
use crate::support::{Project, Said, TOOL, repository};

#[test]
fn the_table_of_touches_holds() {
    let home = Project::new("");
    let Some(cluster) = Cluster::start(&home) else { return };
    let own = if cluster.server.is_some() {
        "remote-platform = { unixUID = 1000, unixGID = 1000 }"
    } else {
        "remote-queue-timeout = 300"
    };
    let start = |project: &Project| {
        let settings = format!("remote-executor = '{}'\nremote-platform-pinned = true\n{own}", cluster.url);
        project.write("../.cargo/config.toml", format!("[runfiles]\n{settings}\n"));
        project.command(TOOL)
    };
    for said in check_table(start, "namespace") {
        warned(&said, None);
        let local = said.events("test-finished").into_iter().filter(|verdict| verdict["executor"] == "local");
        assert_eq!(Vec::from_iter(local.map(|verdict| verdict["id"].clone())), ["app::doc/app"], "{said}");
    }
}

#[test]
fn the_example_workspace_fares_as_it_does_here() {
    let project = Project::new("-- README");
    let Some(cluster) = Cluster::start(&project) else { return };
    let run = |arguments: &str| {
        let mut command = project.tool_command(arguments);
        command
            .args(["--locked", "--target-dir", "target", "--manifest-path"])
            .arg(repository("examples/shop/Cargo.toml"));
        Said::by(&mut command).exits(0)
    };
    let here = run("test --message-format json");
    let there = run(&cluster.json(""));
    warned(&there, None);
    for expected in here.events("test-finished") {
        let (id, verdict) = (expected["id"].as_str().unwrap(), there.verdict(expected["id"].as_str().unwrap()));
        ["status", "tests", "undeclared", "notes"]
            .iter()
            .for_each(|field| assert_eq!(verdict[field], expected[field], "{there}"));
        assert_eq!(verdict["executor"], if id.contains("::doc/") { "local" } else { "remote" }, "{there}");
    }
    let genrules = there.events("genrule-finished");
    assert!(!genrules.is_empty() && genrules.iter().all(|genrule| genrule["executor"] == "remote"), "{there}");
}

#[test]
fn files_have_their_modes_links_and_names_and_take_writes() {
    let project = workspace();
    let Some(cluster) = Cluster::start(&project) else { return };
    project.add("-- app/data/plain.txt\nold\n-- app/data/100%\n-- app/data/%\n-- app/data/closed/x\n-- app/build.rs\nfn main() { std::fs::write(std::env::var(\"OUT_DIR\").unwrap() + \"/made\", \"made\").unwrap() }");
    project.script("app/data/run.sh", "echo ran");
    let data = project.root.join("app/data");
    fs::write(data.join(std::ffi::OsStr::from_bytes(b"\xff")), "odd").unwrap();
    fs::create_dir(data.join("empty")).unwrap();
    symlink(data.join("plain.txt"), data.join("absolute")).unwrap();
    for (path, mode) in [("closed", 0o700), ("closed/x", 0o400)] {
        fs::set_permissions(data.join(path), fs::Permissions::from_mode(mode)).unwrap();
    }
    let body = r#"use std::os::unix::{ffi::OsStrExt, fs::PermissionsExt};
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("data/closed"), mode("data/closed/x")], [0o700, 0o400]);
        assert_eq!(fs::read_dir("data").unwrap().count(), 8);
        assert_eq!(fs::read(std::ffi::OsStr::from_bytes(b"data/\xff")).unwrap(), b"odd");
        assert_eq!(Command::new("data/run.sh").output().unwrap().stdout, b"ran\n");
        let in_tree = Path::new(&env::var("TEST_SRCDIR").unwrap()).join("_main/app/data/absolute");
        assert_eq!(fs::read(&in_tree).unwrap(), b"old\n");
        assert_eq!(fs::read(concat!(env!("OUT_DIR"), "/made")).unwrap(), b"made");
        for path in ["data/plain.txt", "data/100%", concat!(env!("OUT_DIR"), "/made"), concat!(env!("CARGO_TARGET_TMPDIR"), "/x")] {
            fs::write(path, "new").unwrap();
        }
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();"#;
    target(&project, "files", "data = ['data']\nhidden = ['$*']", body);
    // The second run would find what the first had written into the server's store.
    for _ in 0..2 {
        ran_there(&project.tool(&cluster.json("--no-cache")).exits(0), "app::files", "passed");
    }
    assert_eq!(project.read("app/data/plain.txt"), "old\n");
}

#[test]
fn output_saved_files_and_updates_come_back() {
    let project = workspace();
    let Some(cluster) = Cluster::start(&project) else { return };
    project.add("-- app/golden/kept.txt\nold\n-- app/golden/gone.txt");
    let save = r#"let outputs = env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap();
        fs::create_dir(format!("{outputs}/in")).unwrap();
        fs::write(format!("{outputs}/in/log"), "saved").unwrap();
        std::os::unix::fs::symlink("/nowhere", format!("{outputs}/link")).unwrap();"#;
    target(&project, "saves", "", save);
    target(
        &project,
        "fails",
        "",
        r#"fs::write(env::temp_dir().join("clue"), "here").unwrap(); println!("{}", "x".repeat(5 << 20)); panic!("the last words");"#,
    );
    target(&project, "hangs", "timeout = '1s'", r#"println!("begun"); loop { std::thread::park() }"#);
    target(
        &project,
        "updates",
        "data = ['golden']",
        r#"fs::write("golden/kept.txt", "new").unwrap(); fs::remove_file("golden/gone.txt").unwrap();"#,
    );

    let said = project.tool(&cluster.json("")).exits(3).says("the last words");
    for (name, status) in [("saves", "passed"), ("fails", "failed"), ("hangs", "timed-out"), ("updates", "passed")] {
        ran_there(&said, &format!("app::{name}"), status);
    }
    assert_eq!(project.read("target/runfiles/outputs/app.saves/in/log"), "saved");
    assert_eq!(
        fs::read_link(project.root.join("target/runfiles/outputs/app.saves/link")).unwrap().to_str(),
        Some("/nowhere")
    );
    assert_eq!(project.read("target/runfiles/failed/app.fails/tmp/clue"), "here");
    assert_eq!(project.read("app/golden/kept.txt"), "old\n");

    ran_there(&project.tool(&cluster.json("app::updates --update")).exits(0), "app::updates", "passed");
    assert_eq!(project.read("app/golden/kept.txt"), "new");
    assert!(!project.root.join("app/golden/gone.txt").exists());
}

#[test]
fn a_pass_is_kept_until_what_it_saw_or_sought_changes() {
    let project = workspace();
    let Some(cluster) = Cluster::start(&project) else { return };
    project.add("-- app/input.txt\none");
    target(&project, "reads", "data = ['input.txt']", r#"assert_eq!(fs::read("input.txt").unwrap(), b"one\n");"#);
    target(&project, "seeks", "", r#"Path::new("optional.txt").exists();"#);
    target(&project, "manifest", "", r##"assert!(!fs::read_to_string("Cargo.toml").unwrap().contains("# later"));"##);
    let run = |code, expected: [(&str, bool); 3]| {
        let said = project.tool(&cluster.json("--build needed")).exits(code);
        for (id, (status, is_cached)) in ["app::reads", "app::seeks", "app::manifest"].into_iter().zip(expected) {
            ran_there(&said, id, status);
            assert_eq!(said.verdict(id)["cached"], is_cached, "{id} in {said}");
        }
    };
    run(0, [("passed", false); 3]);
    project.write("app/unrelated.txt", "");
    run(0, [("passed", true); 3]);
    project.write("app/optional.txt", "");
    run(3, [("passed", true), ("failed", false), ("passed", true)]);
    project.write("app/input.txt", "two");
    project.append("app/Cargo.toml", "# later");
    run(3, [("failed", false); 3]);
}

#[test]
fn each_shard_is_an_action() {
    let tests = String::from_iter((0..7).map(|number| format!("#[test] fn t{number}() {{}}\n")));
    let project = package("[package.metadata.runfiles.test.many]\nshards = 3", &format!("-- tests/many.rs\n{tests}"));
    let Some(cluster) = Cluster::start(&project) else { return };
    let said = project.tool(&cluster.json("")).exits(0);
    ran_there(&said, "app::many", "passed");
    assert_eq!((said.verdict("app::many")["tests"]["passed"].as_u64(), figure(&said, "actions")), (Some(7), 3));
}
