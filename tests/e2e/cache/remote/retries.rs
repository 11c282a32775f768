//! A fault that passes costs nothing, and one that stays costs a bounded number of calls.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::server::{Gateway, Server, expect_traffic, forget, unobserved, with};
use crate::cache::fixture::{expect_ran, package};
use crate::support::Project;

/// Prints a megabyte, which goes as a stream. Its argument makes it one that the server does not have yet.
const LARGE: &str = r#"let seed = env::args().nth(1).unwrap(); (0..125_000).for_each(|n| print!("{seed}{n:07}"));"#;
/// The bytes in each message that the tool writes.
const CHUNK: u64 = 64 << 10;

/// Runs the tool behind a gateway with these `faults`, and checks what was downloaded and uploaded.
#[track_caller]
fn run(
    project: &Project,
    server: &Server,
    faults: Value,
    more: &str,
    traffic: [u64; 2],
    warning: Option<&str>,
) -> Gateway {
    let gateway = server.behind_gateway(json!({ "faults": faults }));
    let said = project.tool(&with(&format!("grpc://{}", gateway.address), more)).exits(0);
    expect_traffic(&said, traffic, warning);
    forget(project);
    gateway
}

#[test]
fn every_call_outlasts_the_codes_that_may_pass() {
    let project = unobserved(package(&[("large", "", LARGE)]));
    let Some(server) = Server::start(&project) else { return };
    let codes = |codes: &[&str]| codes.iter().map(|code| json!({ "code": code })).collect::<Value>();
    let faults = json!({
        "GetCapabilities": codes(&["UNAVAILABLE", "UNAVAILABLE"]),
        "GetActionResult": codes(&["INTERNAL", "UNKNOWN"]),
        "FindMissingBlobs": codes(&["DEADLINE_EXCEEDED", "CANCELLED"]),
        "BatchUpdateBlobs": codes(&["RESOURCE_EXHAUSTED", "INTERNAL"]),
        "Write": codes(&["UNAVAILABLE", "RESOURCE_EXHAUSTED"]),
        "UpdateActionResult": codes(&["ABORTED", "RESOURCE_EXHAUSTED"]),
        "BatchReadBlobs": codes(&["RESOURCE_EXHAUSTED", "UNAVAILABLE"]),
        "Read": codes(&["INTERNAL", "UNAVAILABLE"]),
    });
    assert_eq!(run(&project, &server, faults.clone(), "--remote-upload -- a", [0, 1], None).calls("Write"), [0, 0, 0]);
    assert_eq!(run(&project, &server, faults, "-- a", [1, 0], None).calls("Read"), [0, 0, 0]);
}

#[test]
fn of_a_batch_only_the_blob_that_failed_goes_again() {
    let project = unobserved(package(&[("small", "", r#"print!("small");"#)]));
    let Some(server) = Server::start(&project) else { return };
    let faults =
        json!([{ "blob": true, "code": "RESOURCE_EXHAUSTED" }, { "blob": true, "code": "ABORTED", "delay": 1 }]);
    for (method, more, traffic) in [("BatchUpdateBlobs", "--remote-upload", [0, 1]), ("BatchReadBlobs", "", [1, 0])] {
        let blobs = run(&project, &server, json!({ method: faults }), more, traffic, None).calls(method);
        assert!(matches!(blobs[..], [all, 1, 1] if all > 1), "{method}: {blobs:?}");
    }
}

#[test]
fn a_wait_that_the_server_asks_for_is_kept_or_it_is_left_alone() {
    let project = unobserved(package(&[("quick", "", "")]));
    let Some(server) = Server::start(&project) else { return };
    let asking = |delay| json!({ "UpdateActionResult": [{ "code": "RESOURCE_EXHAUSTED", "delay": delay }] });
    let more = "--remote-upload";
    let gateway = run(&project, &server, asking(3600), more, [0, 0], Some("it asks for a wait of 3600s"));
    assert_eq!(gateway.calls("UpdateActionResult").len(), 1);
    // The gateway refuses a retry that comes early.
    run(&project, &server, asking(1), more, [0, 1], None);
}

#[test]
fn a_fault_that_stays_costs_its_result_and_a_few_of_them_end_the_uploads() {
    let names: Vec<_> = (0..8).map(|number| format!("t{number}")).collect();
    let project = unobserved(package(&names.iter().map(|name| (&**name, "", "")).collect::<Vec<_>>()));
    let Some(server) = Server::start(&project) else { return };
    let failing = |code, times| json!({ "UpdateActionResult": vec![json!({ "code": code }); times] });
    let tries = |code, more: &str| {
        let more = format!("--remote-upload --remote-timeout 60 {more}");
        run(&project, &server, failing(code, 100), &more, [0, 0], Some("on purpose")).calls("UpdateActionResult").len()
    };
    assert_eq!(tries("INVALID_ARGUMENT", "--test t0"), 1);
    assert_eq!(tries("INTERNAL", "--test t0"), 6);
    // Three are given up, and each other of the four uploaders may be at work on one by then.
    let all = tries("INTERNAL", "");
    assert!((3 * 6..=6 * 6).contains(&all), "{all}");

    project.write("tests/t0.rs", r#"fn main() { print!("{}", "x".repeat(600_000)); }"#);
    let project = unobserved(project);
    let full = json!({ "Write": vec![json!({ "code": "RESOURCE_EXHAUSTED" }); 100] });
    run(&project, &server, full, "--remote-upload", [0, 7], Some("on purpose"));
}

#[test]
fn a_write_goes_on_from_what_the_server_has_or_starts_over() {
    let project = unobserved(package(&[("large", "", LARGE)]));
    let Some(server) = Server::start(&project) else { return };
    let cut = |messages: u64| json!({ "code": "UNAVAILABLE", "after": messages });
    let cases = [
        // More faults than one call is retried for, with headway between them.
        (json!({ "Write": vec![cut(2); 7] }), (0..8).map(|step| 2 * step * CHUNK).collect()),
        (json!({ "Write": [cut(16)] }), vec![0, 1_000_000]),
        (json!({ "Write": [cut(17)] }), vec![0]),
        (json!({ "Write": [cut(3)], "QueryWriteStatus": [{ "code": "UNAVAILABLE" }] }), vec![0, 3 * CHUNK]),
        (json!({ "Write": [cut(3)], "QueryWriteStatus": [{ "code": "UNIMPLEMENTED" }] }), vec![0, 0]),
        (json!({ "Write": [cut(3), { "code": "INVALID_ARGUMENT" }] }), vec![0, 3 * CHUNK, 0]),
    ];
    for (seed, (faults, offsets)) in cases.into_iter().enumerate() {
        let gateway = run(&project, &server, faults.clone(), &format!("--remote-upload -- {seed}"), [0, 1], None);
        assert_eq!(gateway.calls("Write"), offsets, "{faults}");
        assert!(
            server.place_of((0..125_000).map(|n| format!("{seed}{n:07}")).collect::<String>()).exists(),
            "{faults}"
        );
    }
}

#[test]
fn a_read_goes_on_from_what_has_arrived() {
    let project = unobserved(package(&[("large", "", LARGE)]));
    let Some(server) = Server::start(&project) else { return };
    run(&project, &server, json!({}), "--remote-upload -- a", [0, 1], None);
    let cut = |bytes: u64| json!({ "code": "INTERNAL", "after": bytes });
    let offsets =
        |faults: Vec<Value>| run(&project, &server, json!({ "Read": faults }), "-- a", [1, 0], None).calls("Read");
    assert_eq!(offsets(vec![cut(100_000); 7]), (0..8).map(|step| step * 100_000).collect::<Vec<_>>());
    assert_eq!(offsets(vec![cut(1_000_000)]), [0]);
}

#[test]
fn transfers_outlast_a_connection_that_breaks() {
    let project = unobserved(package(&[("large", "", LARGE)]));
    let Some(server) = Server::start(&project) else { return };
    for (more, traffic) in [("--remote-upload -- a", [0, 1]), ("-- a", [1, 0])] {
        let moved = Arc::new(AtomicUsize::new(0));
        let address = server.behind_relay(move |from, to| {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && let before = moved.fetch_add(length, Ordering::Relaxed)
                && !(before..before + length).contains(&500_000)
                && to.write_all(&buffer[..length]).is_ok()
            {}
        });
        let said = project.tool(&with(&format!("grpc://{address}"), more)).exits(0);
        expect_traffic(&said, traffic, None);
        expect_ran(&said, &["app::large"][traffic[0] as usize..], "a broken connection");
        forget(&project);
    }
}

#[test]
fn what_the_passes_under_both_keys_share_is_sent_once() {
    let project = package(&[("large", "", LARGE)]);
    let Some(server) = Server::start(&project) else { return };
    assert_eq!(run(&project, &server, json!({}), "--remote-upload -- a", [0, 1], None).calls("Write"), [0]);
}
