//! What cannot run on a worker runs here, and says why.

use super::fixture::{Cluster, PINNED, at, figure, own_server, ran_here, ran_there, warned};
use crate::sandbox::fixture::{target, workspace};
use crate::support::Said;

#[test]
fn what_needs_this_machine_runs_here() {
    let project = workspace();
    let Some(cluster) = Cluster::start(&project) else { return };
    let rows = [
        ("tagged", "tags = ['no-remote']", "", "tagged `no-remote`"),
        ("cargo", "tags = ['uses-cargo']", "", "tagged `uses-cargo`"),
        ("network", "tags = ['requires-network']", "", "tagged `requires-network`"),
        ("host", "host-paths = ['../../models']", "", "`host-paths`"),
        (
            "traces",
            "",
            r#"unsafe extern "C" { fn ptrace(request: u32, ...) -> i64; } assert_eq!(unsafe { ptrace(0, 0, 0, 0) }, 0);"#,
            "ptrace",
        ),
    ];
    rows.iter().for_each(|(name, declared, body, _)| target(&project, name, declared, body));
    // On a worker it would pass, for want of what it checks.
    target(&project, "optional", "", r#"assert!(Command::new("only-here").status().is_err());"#);
    target(&project, "plain", "", r#"assert!(Command::new("true").status().unwrap().success());"#);
    project.script("../tools/only-here", "");
    let run = |more| {
        let path = format!("{}/tools:{}", project.outside.display(), std::env::var("PATH").unwrap());
        Said::by(project.tool_command(&cluster.json(more)).env("PATH", path))
    };

    let said = run("").exits(3);
    rows.iter().for_each(|(name, _, _, why)| ran_here(&said, &format!("app::{name}"), "passed", why));
    ran_here(&said, "app::optional", "failed", "tools/only-here, which the worker lacks");
    ran_there(&said, "app::plain", "passed");
    warned(&said, None);
    let again = run("app::traces").exits(0).verdict("app::traces");
    assert_eq!((&again["cached"], &again["executor"]), (&true.into(), &"local".into()));
    ran_here(&run("app::plain --nocapture").exits(0), "app::plain", "passed", "shown as it comes");
}

#[test]
fn a_secret_leaves_only_with_leave_and_undeclared_files_never_do() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    project.add("-- app/data/hush-name.key\nhush-content\n-- app/data/a.txt");
    target(
        &project,
        "inherits",
        "env-inherit = ['PASSWORD']",
        r#"assert_eq!(env::var("PASSWORD").unwrap().len(), 13);"#,
    );
    target(&project, "requires", "requires.env = ['PASSWORD']", "");
    target(
        &project,
        "lists",
        "data = ['data/*.txt']",
        r#"fs::read_dir("data").unwrap().for_each(|entry| drop(fs::read(entry.unwrap().path())));"#,
    );
    let run = |more| {
        let mut command = project.tool_command(&at(&server.address, more));
        Said::by(
            command
                .env("PASSWORD", "hush-password")
                .env("CARGO_REGISTRY_TOKEN", "hush-token")
                .env("OTHER", "hush-other"),
        )
    };
    let has = |text| Said::by(project.command("grep").args(["-rq", text]).arg(&server.folder)).code == Some(0);

    let said = run("").exits(3);
    ["app::inherits", "app::requires"].iter().for_each(|id| ran_here(&said, id, "passed", "`--remote-env PASSWORD`"));
    ran_there(&said, "app::lists", "failed");
    ran_here(&run("--test-env GIVEN=hush-given").exits(3), "app::lists", "failed", "`--remote-env GIVEN`");
    let said = Said::by(project.tool_command(&at(&server.address, "app::lists")).env("RUST_API_TOKEN", "hush-rust"));
    ran_there(&said, "app::lists", "failed");
    assert!(!has("hush-"));

    ran_there(&run("app::inherits --remote-env PASSWORD").exits(0), "app::inherits", "passed");
    assert!(has("hush-password") && !has("hush-[^p]"));
}

#[test]
fn a_pass_counts_for_its_platform_alone() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    target(&project, "one", "", "");
    let is_cached = |arguments: &str| project.tool(arguments).exits(0).verdict("app::one")["cached"] == true;
    let here = "test --message-format json";
    let there = at(&server.address, "");
    assert_eq!([here, &there, &there, here].map(is_cached), [false, false, true, true]);
    let other = project.tool(&there.replace("unixUID=1000", "unixUID=1001")).exits(0);
    assert_eq!(figure(&other.says("remote platform unixUID=1001 was added"), "actions"), 1);
}

#[test]
fn a_pass_is_kept_only_where_the_platform_pins_the_workers() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    target(&project, "one", "", "");
    let unpinned = at(&server.address, "").replace(PINNED, "");
    let is_cached =
        |more: &str| project.tool(&format!("{unpinned} {more}")).exits(0).verdict("app::one")["cached"] == true;
    let said = project.tool(&unpinned).exits(0).says("not kept: the workers may change").says(PINNED);
    ran_there(&said, "app::one", "passed");
    let promised = "--config runfiles.remote-platform-pinned=true";
    assert_eq!(["", promised, promised, ""].map(is_cached), [false, false, true, false]);

    let tagged = "--remote-platform image=docker://debian:12";
    let by_digest = &format!("{tagged}@sha256:{}", "0".repeat(64));
    assert_eq!([tagged, tagged, by_digest, by_digest].map(is_cached), [false, false, false, true]);
    ran_there(&project.tool(&format!("{unpinned} {by_digest}")), "app::one", "passed");
}

#[test]
fn a_worker_without_namespaces_gives_no_verdict() {
    let project = workspace();
    let Some(server) = own_server(&project) else { return };
    target(&project, "one", "", "");
    let as_root = at(&server.address, "").replace("=1000", "=0");
    for _ in 0..2 {
        let said = project.tool(&as_root).exits(0);
        ran_here(&said, "app::one", "passed", "user namespace");
        warned(&said, Some("a worker could not run it"));
    }
}

#[test]
fn a_library_that_is_too_old_there_gives_no_verdict() {
    let project = workspace();
    let Some(cluster) = Cluster::start(&project) else { return };
    // Only this machine has a libm that has the version which the program asks for.
    project.add("-- ../new/m.c\nint newest(void) { return 0; }\n-- ../new/m.map\nGLIBC_9.9 { newest; };\n-- ../new/main.c\nint newest(void); int main(void) { return newest(); }");
    let cc = |line: &str| {
        Said::by(project.command("cc").args(line.split(' ')).current_dir(project.outside.join("new"))).exits(0)
    };
    cc("m.c -shared -fPIC -Wl,--version-script=m.map,-soname,libresolv.so.2 -o libresolv.so.2");
    cc("main.c libresolv.so.2 -o ../w/app/program");
    target(&project, "new", "data = ['program']", r#"assert!(Command::new("./program").status().unwrap().success());"#);
    let said = Said::by(project.tool_command(&cluster.json("")).env("LD_LIBRARY_PATH", project.outside.join("new")));
    ran_here(&said.exits(0), "app::new", "passed", "libresolv.so.2, which the worker lacks");
    // Here it fails in the same way, which the worker cannot know.
    ran_here(&project.tool(&cluster.json("")).exits(3), "app::new", "failed", "missing on the worker, or too old");
}

#[test]
fn a_setting_that_the_worker_lacks_is_never_passed_over_in_silence() {
    let project = workspace();
    // Its workers have no /etc/passwd.
    let Some(server) = own_server(&project) else { return };
    target(&project, "looks", "", r#"Path::new("/etc/passwd").exists();"#);
    target(&project, "needs", "", r#"fs::read("/etc/passwd").unwrap();"#);
    let said = project.tool(&at(&server.address, "")).exits(0);
    for id in ["app::looks", "app::needs"] {
        ran_here(&said, id, "passed", "/etc/passwd, which the worker lacks");
    }
    for said in [said, project.tool(&at(&server.address, "")).exits(0)] {
        assert_eq!(said.verdict("app::looks")["notes"], serde_json::json!([]), "{said}");
        said.says("app::needs: it failed on a worker and passed here");
    }
}
