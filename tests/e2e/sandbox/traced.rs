//! What is particular to the `trace` backend.

use std::process::Command;

use super::fixture::{expect, target, workspace};
use crate::support::{Project, Said, TOOL, WITHOUT_NAMESPACES, can_trace, succeeds};

fn in_container(project: &Project, arguments: &str) -> Command {
    let mut command = project.command(WITHOUT_NAMESPACES);
    command.arg(TOOL).args(arguments.split_whitespace());
    command
}

fn tool(project: &Project, arguments: &str) -> Said {
    Said::by(&mut in_container(project, arguments))
}

#[test]
fn auto_says_once_what_it_took_and_the_cure() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    ["one", "two"].iter().for_each(|name| target(&project, name, "", ""));
    let said = tool(&project, "test")
        .exits(0)
        .says("(sandbox: trace)")
        .says("cannot make a user namespace")
        .says("seccomp=unconfined");
    assert_eq!(said.stderr.matches("tests run in the `trace` sandbox").count(), 1, "{said}");
    tool(&project, "test --sandbox trace").exits(0).never_says("warning");
    tool(&project, "test --sandbox namespace").exits(1).says("apparmor_restrict_unprivileged_userns");
}

#[test]
fn a_path_is_judged_anew_once_it_leads_elsewhere() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add("-- app/data/one.txt");
    let places = [("scratch", "env::temp_dir()"), ("host", r#"Path::new("../..").to_owned()"#)];
    for (name, folder) in places {
        let body = format!(
            r#"let (place, read) = ({folder}.join("way"), |place: &Path| drop(fs::read(place.join("one.txt"))));
            fs::create_dir(&place).unwrap(); read(&place); fs::remove_dir(&place).unwrap();
            std::os::unix::fs::symlink(env::current_dir().unwrap().join("data"), &place).unwrap();
            read(&place); fs::remove_file(&place).unwrap();"#
        );
        target(&project, name, "", &body);
    }
    let said = tool(&project, "test --message-format json").exits(3);
    places.iter().for_each(|(name, _)| expect(&said, &format!("app::{name}"), "failed", &["app/data/one.txt"]));
}

#[test]
fn a_path_that_another_process_makes_is_not_taken_for_missing() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add("-- app/one.txt");
    let ready = project.outside.join("ready");
    let waits = r#"let asked = Path::new(&env::var("TEST_UNDECLARED_OUTPUTS_DIR").unwrap()).join("asked");
        while { let _ = fs::read("../../ready"); fs::symlink_metadata("../../ready").is_err() } { fs::write(&asked, "").unwrap(); }
        let _ = fs::read("../../ready");"#;
    target(&project, "waits", "", waits);
    let has_asked = || {
        Said::by(project.command("find").args(["target/runfiles/scratch", "-name", "asked"])).stdout.contains("asked")
    };
    let run = |make: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            let run = scope.spawn(|| tool(&project, "test --explain --message-format json"));
            while !(has_asked() || run.is_finished()) {}
            make();
            run.join().unwrap()
        })
    };
    run(&|| std::fs::write(&ready, "").unwrap()).exits(0).says("ready changed while it ran");
    std::fs::remove_file(&ready).unwrap();
    let said = run(&|| std::os::unix::fs::symlink(project.root.join("app/one.txt"), &ready).unwrap()).exits(3);
    expect(&said, "app::waits", "failed", &["app/one.txt"]);
}

#[test]
fn a_run_that_uses_its_freedom_is_not_cached() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add("-- ../host/read.txt\n-- ../models/a\n-- app/in.txt");
    let scratch = r#"for name in ["HOME", "TMPDIR", "TEST_TMPDIR"] { fs::File::create_new(Path::new(&env::var(name).unwrap()).join(name)).unwrap(); }
        std::os::unix::net::UnixListener::bind(env::temp_dir().join("socket")).unwrap();
        assert!(Command::new("sh").args(["-c", "cat in.txt ../../models/a > /dev/null"]).status().unwrap().success());"#;
    target(&project, "calm", "data = ['in.txt']\nhost-paths = ['../../models']", scratch);
    target(&project, "looks", "", r#"assert!(!Path::new("../../host/later").exists());"#);
    target(&project, "lists", "", r#"assert_eq!(fs::read_dir("../../models").unwrap().count(), 1);"#);
    target(&project, "reads", "", r#"assert_eq!(fs::read("../../host/read.txt").unwrap(), b"\n");"#);
    // Cargo may open a socket only to learn whether there is IPv6.
    let as_cargo = |then: &str| {
        format!(
            r#"unsafe extern "C" {{ fn socket(family: i32, kind: i32, protocol: i32) -> i32; }}
            if env::args().len() > 1 {{ unsafe {{ socket(10, 2, 0) }}; {then} return; }}
            let cargo = env::temp_dir().join("cargo");
            fs::copy(env::current_exe().unwrap(), &cargo).unwrap();
            assert!(Command::new(cargo).arg("probe").status().unwrap().success());"#
        )
    };
    target(&project, "probes", "", &as_cargo(""));
    let binds = as_cargo(r#"std::net::UdpSocket::bind("192.0.2.1:0");"#);
    let free = [
        ("binds", &*binds, "the host's network"),
        ("listens", r#"std::net::TcpListener::bind("192.0.2.1:0");"#, "the host's network"),
        (
            "writes",
            r#"fs::write("out", "").unwrap(); fs::remove_file("out").unwrap();"#,
            "app/out, which is outside its scratch",
        ),
        ("writes_host", r#"fs::write("../../host/out", "").unwrap();"#, "host/out, which is outside its scratch"),
    ];
    free.iter().for_each(|(name, body, _)| target(&project, name, "", body));
    let run = || tool(&project, "test -j 1 --explain --message-format json");
    run().exits(0);
    let said = run().exits(0);
    for (name, _, why) in free {
        let verdict = said.verdict(&format!("app::{name}"));
        assert!(verdict["cached"] == false && verdict["explain"].to_string().contains(why), "{name} in {said}");
    }
    let watched = ["app::looks", "app::lists", "app::reads"];
    assert!(watched.iter().chain(&["app::calm", "app::probes"]).all(|id| said.verdict(id)["cached"] == true), "{said}");
    project.add("-- ../host/later\n-- ../models/b\n-- ../host/read.txt\nother");
    let said = run().exits(3);
    watched.iter().for_each(|id| expect(&said, id, "failed", &[]));
}

#[test]
fn what_is_unseen_is_neither_shown_nor_harmed() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add(
        "-- app/local\nmine\n-- app/other\nmine\n-- app/d/shown\n-- app/src/main.rs\nfn main() {}\n-- target/stale/x",
    );
    // More than one call's worth of entries in a row is hidden.
    (0..3000).for_each(|number| project.write(&format!("app/d/{number}.log"), ""));
    let body = r#"assert!(!Path::new("local").exists());
        fs::File::create_new("local").unwrap(); fs::write("local", "theirs").unwrap(); assert_eq!(fs::read("local").unwrap(), b"theirs");
        assert_eq!(fs::read_dir("../target/stale").unwrap().count(), 1);
        assert_eq!(fs::read_dir("d").unwrap().map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["shown"]);
        assert_eq!(fs::rename("d", "e").unwrap_err().kind(), std::io::ErrorKind::CrossesDevices);"#;
    target(&project, "hides", "data = ['d']\nhidden = ['local', 'd/*.log']", body);
    target(
        &project,
        "harms",
        "",
        r#"fs::write("other", ""); fs::remove_file("other"); fs::rename("Cargo.toml", "other");"#,
    );
    let said = tool(&project, "test --message-format json").exits(3);
    expect(&said, "app::hides", "passed", &[]);
    expect(&said, "app::harms", "failed", &["app/other"]);
    assert_eq!([project.read("app/local"), project.read("app/other")], ["mine\n", "mine\n"]);
}

#[test]
fn a_run_that_cannot_be_followed_is_no_clean_pass() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    // A call of the 32-bit or x32 ABI, whose number means something else.
    let foreign = r#"unsafe extern "C" { fn syscall(number: i64, ...) -> i64; } unsafe { syscall(0x4000_0000 + 39) };"#;
    target(&project, "foreign", "", foreign);
    let debugs =
        r#"unsafe extern "C" { fn ptrace(request: i32, ...) -> i64; } assert_eq!(unsafe { ptrace(0, 0, 0, 0) }, 0);"#;
    target(&project, "debugs", "", debugs);
    let said =
        tool(&project, "test --message-format json").exits(3).says("the paths that one process used could not be read");
    expect(&said, "app::foreign", "failed", &[]);
    said.says("it calls ptrace, which cannot work in the `trace` sandbox");
}

#[test]
fn fix_and_update_work() {
    if !can_trace() {
        return;
    }
    let project = workspace();
    project.add("-- .gitignore\n*.out\n-- app/cases/1.txt\n-- app/cases/2.txt\n-- app/last.out");
    assert!(succeeds(project.command("git").arg("init")));
    let body = r#"for case in fs::read_dir("cases").unwrap() { fs::read(case.unwrap().path()).unwrap(); }
        fs::write("last.out", "").unwrap();
        if env::var_os("UPDATE_EXPECT").is_some() { fs::write("cases/1.txt", "new").unwrap(); fs::write("cases/3.txt", "").unwrap(); }"#;
    target(&project, "cases", "", body);
    tool(&project, "fix").exits(0);
    assert!(project.read("app/Cargo.toml").contains("data = [\"cases\"]\noptional-data = [\"last.out\"]\n"));
    tool(&project, "test").exits(0);
    let said = Said::by(in_container(&project, "test --update").env("UPDATE_EXPECT", "1")).exits(0);
    said.says("Changed app/cases/1.txt").says("Created app/cases/3.txt").says("Changed app/last.out");
    assert_eq!(project.read("app/cases/1.txt"), "new");
}
