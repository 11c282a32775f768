//! The tracer in a pid namespace whose `/proc` is that of the namespace around it, as some workers start actions.

use super::fixture::{at, own_server, ran_there};
use crate::sandbox::fixture::{expect, target, workspace};
use crate::support::{Project, Said, TOOL, can_trace, has_namespaces};

/// A target that passes, and three that use an undeclared file by a relative path.
fn project() -> Project {
    let project = workspace();
    project.write("app/undeclared.txt", "");
    let read = r#"drop(fs::read("undeclared.txt"))"#;
    target(&project, "direct", "", read);
    target(&project, "thread", "", &format!("std::thread::spawn(|| {read}).join();"));
    // Without the user's variables, the programs that these start give no reason to leave the worker.
    target(&project, "child", "hidden = ['$*']", r#"Command::new("cat").arg("undeclared.txt").status();"#);
    // What it leaves running has to be found and ended.
    target(&project, "clean", "hidden = ['$*']", r#"Command::new("sleep").arg("1000").spawn().unwrap();"#);
    project
}

#[track_caller]
fn each_touch_is_seen(said: &Said) {
    ["app::direct", "app::thread", "app::child"]
        .iter()
        .for_each(|id| expect(said, id, "failed", &["app/undeclared.txt"]));
    expect(said, "app::clean", "passed", &[]);
}

#[test]
fn the_trace_backend_and_the_observer_of_builds_see_all() {
    if !has_namespaces() || !can_trace() {
        return;
    }
    let project = project();
    project.add("-- app/build.rs\nfn main() { std::thread::spawn(|| std::fs::read(\"input\")).join().unwrap().unwrap(); }\n-- app/input");
    let run = || {
        let mut command = project.command("unshare");
        command.args(["-rpf", "sh", "-c", "\"$@\"; exit", "sh", TOOL]);
        Said::by(command.args("test --build needed --sandbox trace --explain --message-format json".split(' ')))
            .exits(3)
    };
    each_touch_is_seen(&run().never_says("kept for this checkout only"));
    project.write("app/input", "changed");
    run().says("source app/input changed");
}

#[test]
fn a_worker_sees_all() {
    let project = project();
    let Some(server) = own_server(&project) else { return };
    // It gives our helper a pid namespace of its own, after some ids were used up in the one that /proc is of.
    let script = r#"for word; do
    shift
    case $word in
        */helper) touch "$0.used"; set -- "$@" sh -c 'for _ in $(seq 30); do env true; done; unshare -cpf "$@"' sh "$word" ;;
        *) set -- "$@" "$word" ;;
    esac
done
PATH=${PATH#*:} exec bwrap "$@""#;
    project.script("../server-tools/bwrap", script);
    let said = project.tool(&at(&server.address, "")).exits(3);
    each_touch_is_seen(&said);
    assert!(project.outside.join("server-tools/bwrap.used").exists());
    ran_there(&said, "app::clean", "passed");
    ran_there(&said, "app::thread", "failed");
}
