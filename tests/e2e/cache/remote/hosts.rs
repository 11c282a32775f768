//! Hosts with different programs share one server, and each gets its own passes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::server::{Server, expect_traffic, unobserved, with};
use crate::cache::fixture::{cache, expect_explained, files_in, package};
use crate::support::{Project, Said};

fn project() -> Project {
    package(&[("runs", "", r#"assert!(Command::new("judge").status().unwrap().success());"#)])
}

/// Runs the tool on a fresh machine, whose program `judge` is this `script`.
fn on_host(project: &Project, script: &str, arguments: &str) -> Said {
    let folder = project.outside.join("bin");
    let path = std::env::var("PATH").unwrap();
    let _ = [&folder, &cache(project)].map(fs::remove_dir_all);
    project.write("../bin/judge", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(folder.join("judge"), fs::Permissions::from_mode(0o755)).unwrap();
    Said::by(project.tool_command(arguments).env("PATH", format!("{}:{path}", folder.display())))
}

#[test]
fn a_result_counts_only_where_the_host_programs_have_the_same_content() {
    let project = project();
    let Some(server) = Server::start(&project) else { return };
    let test = |script, more| on_host(&project, script, &server.json(more));
    expect_traffic(&test("exit 0", "--remote-upload").exits(0), [0, 1], None);
    expect_explained(
        &test("exit 1", "").exits(3),
        "app::runs",
        "remote cache: host program or library */judge changed",
    );
    expect_traffic(&test("exit 0", "").exits(0), [1, 0], None);
}

#[test]
fn eight_hosts_keep_their_passes_and_a_ninth_replaces_one() {
    let project = unobserved(project());
    let Some(server) = Server::start(&project) else { return };
    let test = |host, more| on_host(&project, &format!("echo host {host}"), &server.json(more)).exits(0);
    let downloads = |host| test(host, "").events("remote-cache")[0]["downloaded"].as_u64().unwrap();
    for host in 0..8 {
        expect_traffic(&test(host, "--remote-upload"), [0, 1], None);
    }
    assert_eq!((0..8).map(downloads).sum::<u64>(), 8);
    expect_traffic(&test(8, "--remote-upload"), [0, 1], None);
    assert_eq!(((0..8).map(downloads).sum::<u64>(), downloads(8)), (7, 1));
}

#[test]
fn a_pass_that_is_uploaded_again_keeps_its_slot() {
    let project = unobserved(package(&[("quick", "", "")]));
    let Some(server) = Server::start(&project) else { return };
    for _ in 0..2 {
        expect_traffic(&project.tool(&server.json("--remote-upload")).exits(0), [0, 1], None);
        assert_eq!(files_in(&server.folder.join("actioncache/objects")).len(), 2, "the pass and the inventory");
    }
    let gateway = server.behind_gateway(json!({ "faults": { "GetActionResult": [{ "code": "DATA_LOSS" }] } }));
    let said = project.tool(&with(&format!("grpc://{}", gateway.address), "--remote-upload")).exits(0);
    expect_traffic(&said, [0, 1], None);
    assert_eq!(gateway.calls("GetActionResult").len(), 1, "a damaged entry is replaced");
}

#[test]
fn the_loser_of_a_race_for_a_slot_takes_the_next() {
    let project = project();
    let Some(server) = Server::start(&project) else { return };
    let test = |script, more| on_host(&project, script, &server.json(more)).exits(0);
    expect_traffic(&test("echo loser", "--remote-upload"), [0, 1], None);
    // All that this host asks, it asks before the other's upload has landed.
    let gateway =
        server.behind_gateway(json!({ "faults": { "GetActionResult": vec![json!({ "code": "NOT_FOUND" }); 9] } }));
    let racing = with(&format!("grpc://{}", gateway.address), "--remote-upload");
    expect_traffic(&on_host(&project, "echo winner", &racing).exits(0), [0, 1], None);

    expect_traffic(&test("echo loser", "--remote-upload"), [0, 1], None);
    for script in ["echo winner", "echo loser"] {
        expect_traffic(&test(script, "--remote-upload"), [1, 0], None);
    }
}

#[test]
fn a_damaged_pass_of_another_host_hides_no_other() {
    let project = project();
    let Some(server) = Server::start(&project) else { return };
    let test = |script, more| on_host(&project, script, &server.json(more)).exits(0);
    for script in ["echo first", "echo second"] {
        expect_traffic(&test(script, "--remote-upload"), [0, 1], None);
    }
    let place = server.place_of("first\n");
    fs::remove_file(&place).unwrap();
    fs::write(&place, "FIRST\n").unwrap();
    expect_traffic(&test("echo second", ""), [1, 0], None);
    expect_traffic(&test("echo first", ""), [0, 0], Some("does not match its digest"));
}
